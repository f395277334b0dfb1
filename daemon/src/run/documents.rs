//! Finds the corrupt ones among the documents that a run has delivered.

use super::Run;
use super::recorder::Recorder;
use crate::lock;
use cowork_store::file_tree::{Tree, is_packed_document};
use cowork_types::Note;
use cowork_types::document::Unreadable;
use cowork_types::evidence::faults::{Code, FAULT_LINE, Fault};
use cowork_types::evidence::records::{FileClass, WorkspaceFile};
use cowork_types::files::Files;
use cowork_types::json::to_value;
use cowork_types::session::Mode;
use std::path::Path;
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(120);

impl Run<'_> {
    /// Keeps the digest of each document in a folder that the session has at `at`.
    pub(super) fn note_documents(&self, folder: &Path, at: &str) {
        let Ok(tree) = Tree::open(folder, Vec::new()) else { return };
        let documents = tree.walk("", &|_| true).files.into_iter().filter(|file| is_packed_document(&file.path));
        let digests = documents.filter_map(|file| Some((format!("{at}/{}", file.path), tree.sha256(&file.path).ok()?)));
        lock(&self.given_documents).extend(Vec::from_iter(digests));
    }

    /// Before the agent starts.
    pub(super) fn note_given_documents(&self) {
        let live = Vec::from_iter(self.plan.connected().filter(|mount| mount.is_live && mount.mode != Mode::R));
        live.iter().for_each(|mount| self.note_documents(&mount.source, &mount.at));
        let read_only = self.plan.roots_with_mode(Mode::R);
        let is_copy = |at: &&String| !read_only.contains(at) && live.iter().all(|mount| mount.at != **at);
        self.visible_roots().iter().filter(is_copy).for_each(|at| self.note_documents(&self.work_root.join(at), at));
    }

    /// It is logged, so that a recording holds it.
    pub(super) fn log_corrupt_documents(&self, files: &[WorkspaceFile], mnt: &Tree, recorder: &mut Recorder) {
        let (given, began) = (lock(&self.given_documents), Instant::now());
        let sent = self.container.as_ref().map(|container| container.sent.list());
        let is_delivered = |file: &&WorkspaceFile| match file.class {
            FileClass::Output => sent.as_ref().is_none_or(|sent| sent.iter().any(|it| it.to == file.path)),
            class => class == FileClass::Mount,
        };
        let is_written = |file: &&WorkspaceFile| {
            let digest = || file.sha256.clone().or_else(|| mnt.sha256(&file.path).ok());
            given.get(&file.path).is_none_or(|was| digest().is_some_and(|now| now != *was))
        };
        let is_hidden =
            |path: &str| path.split('/').skip(1).any(|name| name.starts_with('.') || name == "node_modules");
        let documents = files.iter().filter(|file| is_packed_document(&file.path) && !is_hidden(&file.path));
        for WorkspaceFile { path, .. } in documents.filter(is_delivered).filter(is_written) {
            if began.elapsed() > TIME_LIMIT {
                let why = format!(
                    "after {} s the documents from {path} on were not checked for damage",
                    TIME_LIMIT.as_secs()
                );
                return recorder.note(Note::Warning(why));
            }
            match mnt.document(path).ok().flatten().as_deref() {
                Some(Err(why @ Unreadable::Corrupt(_))) => {
                    let fault = Fault {
                        code: Code::CorruptArtifact,
                        message: format!("{path} {why}"),
                        names: vec![path.clone()],
                    };
                    recorder.system_line(FAULT_LINE, to_value(fault));
                }
                Some(Err(why @ Unreadable::Unknown(_))) => {
                    recorder.note(Note::Warning(format!("{path} was not checked for damage, as it {why}")))
                }
                _ => {}
            }
        }
    }
}
