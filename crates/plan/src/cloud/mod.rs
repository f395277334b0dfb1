//! What a plan needs for the cloud lane: where its container has each file, and how it differs from a local session.

pub mod bridge;
pub mod first_message;
pub mod hooks;

use crate::Plan;
use crate::launch::places::{OWN_SKILLS, Places};
use crate::mounts::{Mount, MountKind, names};
use cowork_types::cloud::{CLOUD, DEVICE_HOME, DEVICE_ROOT, Uploads};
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

    pub(crate) fn cloud_places(&self, cloud: &Cloud) -> Places {
        let uploads = self.mounts.iter().filter(|mount| mount.kind == MountKind::Upload);
        let mut elsewhere =
            Vec::from_iter(uploads.map(|mount| (mount.at.clone(), cloud.upload_paths(mount).swap_remove(0))));
        elsewhere.extend([
            ("uploads".into(), cloud.uploads.read_only_copy.as_ref().unwrap_or(&cloud.uploads.folder).clone()),
            ("outputs".into(), CLOUD.outputs.clone()),
            (OWN_SKILLS.into(), format!("{}/skills", CLOUD.config)),
        ]);
        let staged = |at: String| (at.clone(), format!("{}/{at}", CLOUD.staged_files));
        elsewhere.extend(self.device_folders().into_iter().map(staged));
        for mount in self.mounts.iter().filter(|mount| mount.kind.is_plugin()) {
            let plugin = self.catalog.plugins.iter().find(|plugin| plugin.at == mount.at);
            let name = plugin.and_then(|plugin| names::segment(&plugin.name).ok()).unwrap_or(mount.name().into());
            let mut path = format!("{}/{name}", CLOUD.plugins);
            while elsewhere.iter().any(|(_, taken)| *taken == path) {
                path.push('~');
            }
            elsewhere.push((mount.at.clone(), path));
        }
        Places {
            root: CLOUD.cwd.clone(),
            shell_mnt: format!("{DEVICE_HOME}/mnt"),
            mnt: CLOUD.user_data.clone(),
            config: CLOUD.config.clone(),
            elsewhere,
            empty_folder: None,
        }
    }

    /// The lines of the system prompt that say where the user's files are.
    pub(crate) fn cloud_files(&self, places: &Places) -> String {
        let uploads = self.mounts.iter().filter(|mount| mount.kind == MountKind::Upload);
        let mut lines = Vec::from_iter(uploads.map(|mount| format!("- The user uploaded {}", places.of(&mount.at))));
        lines.extend(self.connected().map(|mount| format!("- A connected folder: {DEVICE_ROOT}/{}", mount.at)));
        lines.push(match self.connected().next() {
            Some(_) => "- A connected folder is on the user's computer. Copy files here with device_stage_files, and \
                        write them back with device_commit_files. device_bash runs a command there."
                .into(),
            None => "- If the task needs the user's own files, ask with device_request_folder_access.".into(),
        });
        lines.join("\n")
    }
}
