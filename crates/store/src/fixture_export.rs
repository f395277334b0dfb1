//! `fixture export`: a kept run's `outputs`, as a folder for `workspace_fixture`.

use crate::cassette::privacy::host_path;
use crate::file_tree::Tree;
use crate::run_dir::RunDir;
use cowork_plan::fixture::{AGENTS_NAMES, MAX_BYTES, ROOT_TOKENS};
use cowork_types::cloud::CLOUD;
use cowork_types::error::Context;
use cowork_types::files::Files;
use cowork_types::scrub::Scrubber;
use cowork_types::text::listing;
use cowork_types::{Error, Result, glob};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub struct Export<'a> {
    /// Globs, from `outputs`.
    pub excluded: &'a [String],
    /// The run's own paths become tokens, which staging fills in.
    pub marks_session_paths: bool,
    pub allows_host_paths: bool,
    pub scrubber: &'a Scrubber,
}

impl Export<'_> {
    /// An error says why it may not go into a fixture.
    fn vet(&self, bytes: Vec<u8>, dir: &RunDir) -> Result<Vec<u8>, &'static str> {
        let loosely = String::from_utf8_lossy(&bytes);
        if self.scrubber.finds(&loosely) || loosely.contains("[REDACTED") {
            return Err("holds a secret, or did");
        }
        let Ok(original) = str::from_utf8(&bytes) else { return Ok(bytes) };
        let roots = [dir.session().display().to_string(), format!("/sessions/{}", cowork_types::paths::name(&dir.0))];
        let text =
            roots.iter().zip(ROOT_TOKENS).fold(original.to_owned(), |text, (root, token)| text.replace(root, token));
        let has_host_path = host_path().captures_iter(&text).any(|found| !CLOUD.owns(&found[1]));
        match text == original || self.marks_session_paths {
            false => Err("holds a path of its session, which --session-paths would make fit any run"),
            true if has_host_path && !self.allows_host_paths => {
                Err("holds a path of this machine (--allow-host-paths)")
            }
            true => Ok(text.into()),
        }
    }

    /// Returns the paths that were written. If one file is refused, none is.
    pub fn write(&self, dir: &RunDir, out: &Path) -> Result<Vec<String>> {
        if out.read_dir().map_or(out.exists(), |mut entries| entries.next().is_some()) {
            return Err(Error::usage(format!("{} is there already", out.display())).hint("Name a new or empty folder."));
        }
        let tree = Tree::open(&dir.work_root(), Vec::new()).and_then(|mnt| mnt.beneath("outputs"));
        let tree = tree.cannot_path("open the outputs of", &dir.0)?;
        let walk = tree.walk("", &|path| !self.excluded.iter().any(|excluded| glob::matches(excluded, path)));
        let whole = match (&walk.gap, walk.files.iter().map(|file| file.bytes).sum::<u64>()) {
            (Some(gap), _) => Some(format!("cannot all be listed: {gap}")),
            _ if walk.files.is_empty() => Some("hold no file".into()),
            (_, bytes) => (bytes > MAX_BYTES).then(|| format!("are larger than a fixture's {} MiB", MAX_BYTES >> 20)),
        };
        whole.map_or(Ok(()), |why| Err(Error::usage(format!("the outputs of {} {why}", dir.0.display()))))?;
        let (mut files, mut refusals) = (Vec::new(), Vec::new());
        for file in walk.files {
            let content = match tree.read(&file.path, MAX_BYTES) {
                _ if file.is_symlink => Err("is a link"),
                _ if file.path.split('/').any(|name| AGENTS_NAMES.contains(&name)) => Err("is one of the agent's own"),
                read => read.map_err(|_| "cannot be read").and_then(|bytes| self.vet(bytes, dir)),
            };
            match content {
                Ok(content) => files.push((file.path, content)),
                Err(why) => refusals.push(format!("{} {why}", file.path)),
            }
        }
        if !refusals.is_empty() {
            return Err(Error::usage(format!("nothing is exported: {}", listing(refusals)))
                .hint("--exclude leaves a file out."));
        }
        for (path, content) in &files {
            let (target, source) =
                (out.join(path), tree.open_file(path).ok().and_then(|file| file.into_std().metadata().ok()));
            let mode = if source.is_some_and(|found| found.permissions().mode() & 0o100 != 0) { 0o755 } else { 0o644 };
            (target.parent().map_or(Ok(()), std::fs::create_dir_all))
                .and_then(|()| std::fs::write(&target, content))
                .and_then(|()| std::fs::set_permissions(&target, PermissionsExt::from_mode(mode)))
                .cannot_path("write", &target)?;
        }
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }
}
