//! What the sources of the agent share.

use super::{Progress, Report};
use cowork_proto::v1::Download;
use cowork_types::settings::Settings;
use std::path::{Path, PathBuf};

/// One download: the sources write the agent to `scratch/claude`, having checked it against their own digest.
pub struct Fetch<'a> {
    pub version: &'a str,
    pub platform: &'static str,
    pub scratch: &'a Path,
    pub settings: &'a Settings,
    pub report: Report<'a>,
}

impl Fetch<'_> {
    pub fn target(&self) -> PathBuf {
        self.scratch.join("claude")
    }

    pub fn progress(&self, received_bytes: u64, total_bytes: Option<u64>) {
        (self.report)(Progress::Download(Download {
            what: format!("agent {}", self.version),
            received_bytes,
            total_bytes,
        }));
    }
}
