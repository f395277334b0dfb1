//! What every command is given.

use crate::output::Output;
use cowork_store::cassette::replayer::ImageLookup;
use cowork_types::settings::Settings;

#[derive(Clone)]
pub struct Context {
    /// The release and source digest that the daemon must share.
    pub build: &'static str,
    /// It is passed in, so that this crate need not know Docker.
    pub local_image: ImageLookup,
    pub settings: Settings,
    pub output: Output,
}
