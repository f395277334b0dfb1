//! Fills the container's root, and says how it is mounted.

use super::Container;
use crate::run::copy::{copy_mount, empty, make_dir};
use crate::run::{Run, stage};
use cowork_plan::cloud::hooks::files_with_start;
use cowork_plan::cloud::{Cloud, MCP_CONFIG_DIR};
use cowork_plan::mounts::MountKind;
use cowork_sandbox::files::MountPoint;
use cowork_sandbox::{SessionFiles, Spec, hand_over};
use cowork_store::file_tree::Tree;
use cowork_types::cloud::CLOUD;
use cowork_types::error::Context;
use cowork_types::{Error, Result};
use std::fs;
use std::os::unix::fs::PermissionsExt;

/// The folders of the root that last from one turn to the next. The rest is the system's, or temporary.
const KEPT: [&str; 3] = ["home", "root", "mnt"];

impl Container {
    /// Removes what the sandbox has put in the root to mount its system on, and whatever a skill has left beside that.
    pub(super) fn tidy(&self) -> Result<()> {
        let tidy = || {
            self.root.read_dir()?.try_for_each(|entry| {
                let entry = entry?;
                match entry.file_type()?.is_dir() {
                    true if KEPT.iter().any(|name| entry.file_name() == *name) => Ok(()),
                    true => fs::remove_dir_all(entry.path()),
                    false => fs::remove_file(entry.path()),
                }
            })
        };
        tidy().cannot_path("clear", &self.root)
    }

    /// Refuses a folder on whose way an earlier turn has put a link.
    fn make_folder(&self, inside: &str) -> Result<()> {
        let root = Tree::open(&self.root, Vec::new()).cannot_path("open", &self.root)?;
        let made = root.dir().create_dir_all(inside.trim_start_matches('/'));
        if self.has_folder(inside) {
            return Ok(());
        }
        let why = made.err().map_or("a link is in its way".into(), |error| error.to_string());
        Err(Error::boundary(format!("the container in {} cannot have {inside}: {why}", self.root.display()))
            .hint("If an earlier turn has changed that folder, start a new session."))
    }
}

impl Run<'_> {
    fn container_mounts(&self, cloud: &Cloud) -> Vec<MountPoint> {
        let point = |path: &str, is_writable| MountPoint { at: path[1..].into(), is_writable, host_folder: None };
        let mut points = Vec::from_iter(self.plan.mcp_config.iter().map(|_| point(MCP_CONFIG_DIR, false)));
        if let Some(uploads) = &cloud.uploads.read_only_copy {
            points.push(point(uploads, false));
            let staged = self.plan.device_folders().into_iter().map(|at| self.launch.places.of(&at));
            points.extend(staged.map(|folder| point(&folder, true)));
        }
        points
    }

    pub(in crate::run) fn mount_container(
        &self,
        (container, cloud): (&Container, &Cloud),
        files: &dyn SessionFiles,
    ) -> Result<Spec> {
        make_dir(&container.root).and_then(|()| container.tidy())?;
        let (points, mut spec) = (self.container_mounts(cloud), self.sandbox_spec());
        let folders = ["/tmp", &CLOUD.cwd, &CLOUD.config, &CLOUD.outputs].into_iter();
        folders.chain(points.iter().map(|point| &*point.at)).try_for_each(|folder| container.make_folder(folder))?;
        let tmp = container.path("/tmp");
        fs::set_permissions(&tmp, PermissionsExt::from_mode(0o1777)).cannot_path("create", &tmp)?;
        // The sandbox's user builds the system in there.
        hand_over(&container.root)?;
        files.mount("/", &points, &mut spec)?;
        Ok(Spec { has_root_user: true, ..spec })
    }

    /// It follows the staging of the session, and the listing of its inputs.
    pub(in crate::run) fn stage_container(&self, (container, cloud): (&Container, &Cloud)) -> Result<()> {
        let (plan, places, resumes) = (&self.plan, &self.launch.places, self.spec.resumes());
        if !resumes {
            stage::write_sandbox_config(self, &container.path(&places.config))?;
            stage::copy_fixture(self, &container.path(&CLOUD.outputs))?;
        }
        for mount in plan.mounts.iter().filter(|mount| !resumes && !mount.kind.is_connected()) {
            let is_upload = mount.kind == MountKind::Upload;
            for path in if is_upload { cloud.upload_paths(mount) } else { vec![places.of(&mount.at)] } {
                let target = container.path(&path);
                target.parent().map(make_dir).transpose()?;
                copy_mount(mount, &target)?;
            }
        }
        let root = Tree::open(&container.root, Vec::new()).cannot_path("open", &container.root)?;
        for plugin in plan.mounts.iter().filter(|mount| mount.kind.is_plugin()) {
            let folder = places.of(&plugin.at);
            container.make_folder(&folder)?;
            for file in files_with_start(plugin) {
                let path = std::path::Path::new(&folder[1..]).join(&file.path);
                let _ = root.dir().remove_file(&path);
                let written = root.dir().write(&path, if resumes { file.whole } else { file.without_start });
                written.cannot_path("write", &container.root.join(path))?;
            }
        }
        // The user's computer does not have them. They come back from the container, for the checks.
        let uploads = self.work_root.join("uploads");
        empty(&uploads).cannot_path("empty", &uploads).and_then(|()| hand_over(&container.root))
    }
}
