//! What a plan needs for the cloud lane: where its container has each file, and how it differs from a local session.

pub mod bridge;
pub mod first_message;
pub mod hooks;

use crate::Plan;
use crate::mounts::{Mount, names};
use cowork_types::cloud::{CLOUD, Uploads};
use cowork_types::rules::tools::may_allow;
use cowork_types::session::{FirstMessage, Session};
use cowork_types::text::{listing, sha256_hex};
use cowork_types::tools::DEVICE_REQUEST_FOLDER;
use cowork_types::{Error, Result};

/// The container's folder for the MCP config. It is a mount of its own, so that a skill cannot put a link in its place.
pub const MCP_CONFIG_DIR: &str = "/.session";

pub struct Cloud {
    /// The day on which `uploads` was seen.
    pub uploads_seen: &'static str,
    pub uploads: &'static Uploads,
    pub expands_first_message: bool,
}

impl Cloud {
    /// `recorded` is the day of a recording's upload paths.
    pub(crate) fn new(session: &Session, recorded: Option<&str>) -> Result<Self> {
        let asked = session.cloud.uploads.as_deref().or(recorded);
        let found = asked.map_or(CLOUD.uploads.last(), |day| CLOUD.uploads.get_key_value(day));
        let (uploads_seen, uploads) = found.ok_or_else(|| {
            Error::usage(format!("cloud.uploads: no upload paths are known from {}", asked.unwrap_or_default()))
                .hint(format!("Name one of these days: {}.", listing(CLOUD.uploads.keys())))
        })?;
        let expands_first_message = session.cloud.first_message == Some(FirstMessage::Expanded);
        Ok(Self { uploads_seen, uploads, expands_first_message })
    }

    /// Each place of an upload in the container. A script's `{{uploads}}` is the first.
    pub fn upload_paths(&self, upload: &Mount) -> Vec<String> {
        let name = upload.name();
        let plain = self.uploads.read_only_copy.iter().map(|folder| format!("{folder}/{name}"));
        plain.chain([format!("{}/{:.8}-{name}", self.uploads.folder, sha256_hex(name))]).collect()
    }
}

impl Plan {
    /// Whether the run may need the user's computer, for which a second sandbox stands.
    pub fn has_device(&self) -> bool {
        self.cloud.is_some()
            && (!self.device_folders().is_empty() || may_allow(&self.scenario.answers, DEVICE_REQUEST_FOLDER))
    }

    /// The names under `mnt` of the folders that are connected, or may come to be.
    pub fn device_folders(&self) -> indexmap::IndexSet<String> {
        let later = self.requestable.iter().filter_map(|folder| names::basename(folder).ok());
        self.connected().map(|mount| mount.at.clone()).chain(later).collect()
    }
}
