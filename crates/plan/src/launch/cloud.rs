//! Where the cloud's container has each of a session's files.

use super::places::{OWN_SKILLS, Places};
use crate::Plan;
use crate::cloud::Cloud;
use crate::mounts::{MountKind, names};
use cowork_types::cloud::{CLOUD, DEVICE_HOME, DEVICE_ROOT};

impl Plan {
    pub(super) fn cloud_places(&self, cloud: &Cloud) -> Places {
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
    pub(super) fn cloud_files(&self, places: &Places) -> String {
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
