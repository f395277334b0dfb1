//! Once the container has stopped: puts what the checks look at into the session's folder.

use super::Container;
use crate::lock;
use crate::run::Run;
use crate::run::copy::{copy_entries, make_dir};
use cowork_plan::cloud::Cloud;
use cowork_plan::mounts::MountKind;
use cowork_plan::source_tree;
use cowork_store::file_tree::Tree;
use cowork_types::cloud::CLOUD;
use cowork_types::error::Context;
use cowork_types::files::Files;
use cowork_types::{Result, file_names};
use std::fs;
use std::path::Path;

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    make_dir(to).and_then(|()| copy_entries(from, &source_tree::list(from, |_, _| true)?, to))
}

impl Run<'_> {
    /// `outputs` gets what was left in the container's, and over that what was sent. Returns the files whose staged copies
    /// were changed and not committed.
    pub(in crate::run) fn export_container(&self, (container, cloud): (&Container, &Cloud)) -> Result<Vec<String>> {
        // What cannot be removed is only clutter, and a next turn says so.
        let _ = container.tidy();
        let (outputs, left) = (self.work_root.join("outputs"), container.path(&CLOUD.outputs));
        fs::remove_dir_all(&outputs).cannot_path("remove", &outputs)?;
        match container.has_folder(&CLOUD.outputs) {
            // A session that may be resumed keeps its own.
            true if self.pinned.is_some() => copy_folder(&left, &outputs)?,
            true => fs::rename(&left, &outputs).cannot_path("move", &left)?,
            false => make_dir(&outputs)?,
        }
        let sent = self.dir.join(file_names::SENT);
        if sent.is_dir() {
            copy_folder(&sent, &self.work_root)?;
        }
        let root = Tree::open(&container.root, Vec::new()).cannot_path("open", &container.root)?;
        for upload in self.plan.mounts.iter().filter(|mount| mount.kind == MountKind::Upload) {
            let Ok(mut file) = root.open_file(&cloud.upload_paths(upload)[0][1..]) else { continue };
            let target = self.work_root.join(&upload.at);
            let copied = fs::File::create_new(&target).and_then(|mut copy| std::io::copy(&mut file, &mut copy));
            copied.cannot_path("write", &target)?;
        }
        Ok(self.uncommitted(container, &root, &self.open_work_root()?))
    }

    fn uncommitted(&self, container: &Container, root: &Tree, users: &Tree) -> Vec<String> {
        let (staged, mut changed) = (lock(&container.staged), Vec::new());
        for folder in self.visible_roots().into_iter().filter(|at| at != "outputs") {
            let copies = &self.launch.places.of(&folder)[1..];
            for copy in root.walk(copies, &|_| true).files {
                let (at, digest) = (format!("{folder}{}", &copy.path[copies.len()..]), root.sha256(&copy.path).ok());
                let is_known = staged.get(&at) == digest.as_ref() || users.sha256(&at).ok() == digest;
                changed.extend((!is_known).then_some(at));
            }
        }
        changed
    }
}
