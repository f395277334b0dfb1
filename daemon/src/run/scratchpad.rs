//! `session.scratchpad`. Its files are gathered, and its script is run, in a folder apart, which is then copied in.

use super::Run;
use super::commands::SideCommand;
use super::copy::{copy_entries, make_dir};
use crate::blocking;
use crate::mcp::ShellEnd;
use cowork_plan::scratchpad::Scratchpad;
use cowork_plan::source_tree::{self, Entry, Kind};
use cowork_sandbox::hand_over;
use cowork_store::file_tree::Tree;
use cowork_types::cloud::CLOUD;
use cowork_types::error::Context;
use cowork_types::evidence::faults::quote;
use cowork_types::evidence::workspace::PreRunManifest;
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const SCRIPT_LIMIT: Duration = Duration::from_secs(300);
/// In the script's session: where it runs, and where it lies. The first is a mount point, so it cannot be replaced by a link.
const WORKSPACE: &str = "mnt/outputs";
const SOURCES: &str = "sources";

pub(super) struct Prepared(tempfile::TempDir);

impl Prepared {
    fn session(&self) -> PathBuf {
        self.0.path().join("session")
    }

    fn workspace(&self) -> PathBuf {
        self.session().join(WORKSPACE)
    }

    pub(super) fn listing(&self, hash_cap: u64) -> Result<PreRunManifest> {
        let tree = Tree::open(&self.workspace(), Vec::new()).cannot_path("open", &self.workspace())?;
        Ok(cowork_store::workspace::list_scratchpad(&tree, hash_cap))
    }
}

impl Run<'_> {
    pub(super) async fn prepare_scratchpad(&self, cancel: &CancellationToken) -> Result<Option<Prepared>> {
        let wanted = self.plan.scratchpad.as_ref().filter(|_| !self.spec.resumes());
        let Some((wanted, backend)) = wanted.zip(self.backend.as_ref()) else { return Ok(None) };
        let prepared = blocking(|| self.gather(wanted))?;
        let Some((root, script)) = &wanted.script else { return Ok(Some(prepared)) };
        let inside = format!("{}/{SOURCES}/{}", self.side_root(), script.display());
        let command = SideCommand {
            line: format!("exec bash '{}'", inside.replace('\'', r"'\''")),
            folder: WORKSPACE,
            limit: SCRIPT_LIMIT,
            keeps_files: true,
        };
        let ran = self.run_aside(&**backend, &prepared.session(), command, cancel).await?;
        let failed = |how: String| format!("the script {} {how}: {}", root.join(script).display(), quote(&ran.output));
        match ran.end {
            ShellEnd::Exited(0) => Ok(Some(prepared)),
            ShellEnd::Exited(code) => Err(Error::usage(failed(format!("ended with exit code {code}")))),
            ShellEnd::TimedOut => Err(Error::usage(failed(format!("was killed after {} s", SCRIPT_LIMIT.as_secs())))),
            ShellEnd::Broke(_, why) => Err(Error::runtime(why)),
        }
    }

    fn gather(&self, wanted: &Scratchpad) -> Result<Prepared> {
        let folder = tempfile::Builder::new().prefix("scratchpad").tempdir_in(&self.dir.0);
        let prepared = Prepared(folder.cannot_path("write in", &self.dir.0)?);
        let copy_folder = |from: &Path, to: &Path, keep: &dyn Fn(&Path) -> bool| {
            let mut entries =
                source_tree::list(from, |path, _| keep(path) && !self.plan.withheld.covers(&from.join(path)))?;
            entries.retain(|entry| !entry.link_leaves_tree());
            make_dir(to).and_then(|()| copy_entries(from, &entries, to))
        };
        make_dir(&prepared.workspace())?;
        for (at, from) in &wanted.files {
            let to = prepared.workspace().join(at);
            if to.ancestors().take(at.components().count()).any(Path::is_symlink) {
                return Err(Error::boundary(format!(
                    "scratchpad.files: an earlier entry has put a link on the way to {}",
                    at.display()
                )));
            } else if from.is_dir() {
                copy_folder(from, &to, &|_| true)?;
            } else {
                make_dir(&to.with_file_name(""))?;
                std::fs::copy(from, to).cannot_path("copy", from)?;
            }
        }
        if let Some((root, _)) = &wanted.script {
            let is_wanted =
                |path: &Path| ![".git", "node_modules", "evals/results"].iter().any(|name| path.ends_with(name));
            copy_folder(root, &prepared.session().join(SOURCES), &is_wanted)?;
            hand_over(&prepared.session())?;
        }
        Ok(prepared)
    }

    pub(super) fn fill_scratchpad(&self, prepared: &Prepared) -> Result<()> {
        let from = prepared.workspace();
        let to = self.container.as_ref().map_or_else(|| self.dir.session(), |container| container.path(&CLOUD.cwd));
        let entries = source_tree::list(&from, |path, _| path != Path::new("mnt"))?;
        copy_entries(&from, &entries, &to)?;
        // The scratchpad holds Cowork's own folders too, which are no part of the script's repository.
        if entries.contains(&Entry { path: ".git/info/exclude".into(), kind: Kind::File }) {
            let file = to.join(".git/info/exclude");
            let own = std::fs::read(&file).cannot_path("read", &file)?;
            std::fs::write(&file, [&own[..], b"\n/mnt/\n/.cache/\n"].concat()).cannot_path("write", &file)?;
        }
        hand_over(&to)
    }
}
