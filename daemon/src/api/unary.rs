//! What the calls that only read a caller's files have in common.

use super::{failure, settings_of};
use crate::blocking;
use cowork_proto::v1;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Note, Result};
use indexmap::IndexSet;
use tonic::{Response, Status};

pub type Reply<T> = Result<Response<T>, Status>;

/// Does `work` where it holds up no run, and takes the caller's secrets out of its error.
pub fn for_caller<T>(caller: Option<v1::Caller>, work: impl FnOnce(&Settings) -> Result<T>) -> Reply<T> {
    let settings = settings_of(caller)?;
    let response = blocking(|| work(&settings)).map_err(|error| failure(Scrubber::new(&settings).error(error)))?;
    Ok(Response::new(response))
}

/// Each once, and without secrets.
pub fn wire_notes(notes: Vec<Note>, scrubber: &Scrubber) -> Vec<v1::Note> {
    let scrub = |note: v1::Note| v1::Note { message: scrubber.text(&note.message).into(), ..note };
    IndexSet::<_>::from_iter(notes).into_iter().map(v1::Note::from).map(scrub).collect()
}
