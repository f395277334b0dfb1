//! What git says has changed in a work tree, and what it cannot see.

use cowork_plan::source_tree;
use cowork_types::paths::normalize;
use cowork_types::settings::Settings;
use cowork_types::text::excerpt;
use cowork_types::{Error, Result};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The paths are absolute, and have no link among their folders. A folder stands for all that it holds.
#[derive(Default)]
pub struct Changes {
    pub root: PathBuf,
    /// Committed, staged, unstaged, untracked and deleted. A submodule that differs in any way is here as a whole.
    pub changed: BTreeSet<PathBuf>,
    /// What git ignores, or has been told to take for unchanged.
    pub unseen: BTreeSet<PathBuf>,
    /// Those of `unseen` that it tracks.
    pub assumed: BTreeSet<PathBuf>,
    /// The symbolic links that it tracks.
    pub links: BTreeSet<PathBuf>,
}

struct Git<'a> {
    dir: &'a Path,
    settings: &'a Settings,
}

impl Git<'_> {
    /// The inner error is what git said as it failed.
    fn ask(&self, args: &[&str]) -> Result<Result<Vec<u8>, String>> {
        let output = source_tree::git(self.dir, &[&["--no-optional-locks"], args].concat(), self.settings)
            .map_err(|error| Error::runtime(format!("--changed needs git, which did not start: {error}")))?;
        let complaint = excerpt(&String::from_utf8_lossy(&output.stderr), 300);
        Ok(if output.status.success() { Ok(output.stdout) } else { Err(complaint) })
    }

    fn line(&self, args: &[&str]) -> Result<Option<String>> {
        Ok(self.ask(args)?.ok().map(|printed| String::from_utf8_lossy(&printed).trim_end().to_owned()))
    }

    fn entries(&self, args: &[&str]) -> Result<Vec<Vec<u8>>> {
        let printed = self.ask(args)?.map_err(|why| {
            Error::runtime(format!("--changed: `git {}` failed in {}: {why}", args[0], self.dir.display()))
        })?;
        Ok(printed.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()).map(Vec::from).collect())
    }

    fn path(&self, relative: &[u8]) -> PathBuf {
        normalize(&self.dir.join(OsStr::from_bytes(relative)))
    }

    fn paths(&self, args: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(self.entries(args)?.iter().map(|entry| self.path(entry)).collect())
    }

    fn merge_base(&self, since: &str) -> Result<String> {
        let resolve = |name| self.line(&["rev-parse", "--verify", "--quiet", "--end-of-options", name]);
        let root = self.dir.display();
        let head = resolve("HEAD")?.ok_or_else(|| {
            Error::usage(format!("--changed: the repository at {root} has no commit to compare with"))
                .hint("Commit once, or drop --changed.")
        })?;
        let other = resolve(since)?.ok_or_else(|| {
            Error::usage(format!("--changed: the repository at {root} has no branch, tag or commit {since:?}"))
                .hint("Check the name, or fetch it. On GitHub Actions, give actions/checkout `fetch-depth: 0`.")
        })?;
        self.ask(&["merge-base", &other, &head])?.map(|base| String::from_utf8_lossy(&base).trim_end().into()).or_else(
            |why| {
                let is_shallow = self.line(&["rev-parse", "--is-shallow-repository"])?.is_some_and(|it| it == "true");
                let why = if why.is_empty() { why } else { format!(": {why}") };
                Err(Error::usage(format!("--changed: {since:?} and HEAD have no commit in common{why}")).hint(
                    if is_shallow {
                        "The clone is shallow. Run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`."
                    } else {
                        "Name the branch that this one started from."
                    },
                ))
            },
        )
    }
}

impl Changes {
    /// Those of the work tree that holds the folder `dir`, since the last commit that HEAD has in common with `since`.
    pub fn read(dir: &Path, since: &str, settings: &Settings) -> Result<Self> {
        let root = Git { dir, settings }.ask(&["rev-parse", "--show-toplevel"])?.map_err(|why| {
            Error::usage(format!("--changed needs a git work tree, and git says of {}: {why}", dir.display()))
                .hint("Drop --changed to run every test.")
        })?;
        let root = PathBuf::from(OsStr::from_bytes(root.strip_suffix(b"\n").unwrap_or(&root)));
        let git = Git { dir: &root, settings };
        let (base, mut changes) = (git.merge_base(since)?, Self::default());
        // The index counts apart from the files, since a plugin delivers only what is tracked.
        for side in [&[][..], &["--cached"]] {
            let diff = ["diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=none"];
            changes.changed.extend(git.paths(&[&diff, side, &[&base, "--"]].concat())?);
        }
        changes.changed.extend(git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?);
        changes.add_unseen(&git)?;
        Ok(Self { root, ..changes })
    }

    fn add_unseen(&mut self, git: &Git) -> Result<()> {
        self.unseen.extend(git.paths(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ])?);
        // Each is `<tag> <mode> <object> <stage>\t<path>`.
        for entry in git.entries(&["ls-files", "-z", "-v", "--stage"])? {
            let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else { continue };
            let (tag, mode, path) = (entry[0], entry.get(2..8).unwrap_or_default(), || git.path(&entry[tab + 1..]));
            // These mark `assume-unchanged` and `skip-worktree`.
            if (tag.is_ascii_lowercase() || tag == b'S') && path().exists() {
                self.unseen.insert(path());
                self.assumed.insert(path());
            }
            if mode == b"120000" {
                self.links.insert(path());
            } else if mode == b"160000" && !path().is_symlink() && path().join(".git").exists() {
                self.add_unseen(&Git { dir: &path(), settings: git.settings })?;
            }
        }
        Ok(())
    }
}

/// Those of `paths` that are `folder` or lie in it.
pub fn within<'a>(paths: &'a BTreeSet<PathBuf>, folder: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
    paths.range(folder.to_owned()..).take_while(move |path| path.starts_with(folder))
}

/// The one of `paths` that is `path` or holds it.
pub fn around<'a>(paths: &'a BTreeSet<PathBuf>, path: &Path) -> Option<&'a PathBuf> {
    path.ancestors().find_map(|ancestor| paths.get(ancestor))
}
