//! Lists a source folder without following links, and asks git which of its files are tracked.

use cowork_types::error::Context;
use cowork_types::paths::{normalize, relative_to};
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

const MAX_ENTRIES: usize = 500_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Relative to the folder.
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    Dir,
    File,
    /// The link's text.
    Link(PathBuf),
}

impl Entry {
    /// Where a link points, relative to the folder, by its text alone.
    fn link_target(&self) -> Option<PathBuf> {
        let Kind::Link(text) = &self.kind else { return None };
        Some(normalize(&self.path.parent()?.join(text)))
    }

    pub fn link_leaves_tree(&self) -> bool {
        self.link_target().is_some_and(|target| target.is_absolute() || target.starts_with(".."))
    }

    /// For a copy of `root` that no sandbox surrounds: a link is made to lead into the copy, or else there is no entry.
    pub fn kept_inside(self, root: &Path) -> Option<Self> {
        let Kind::Link(text) = &self.kind else { return Some(self) };
        let link = root.join(&self.path);
        let folder = link.parent()?;
        let target = link.canonicalize().unwrap_or_else(|_| normalize(&folder.join(text)));
        // The new text climbs only through real folders, and then descends, so no chain of such links leads out.
        let kind = Kind::Link(relative_to(&target, folder).into());
        target.starts_with(root).then_some(Self { kind, ..self })
    }
}

/// The entries that `keep` accepts, sorted, each folder before its contents. Sockets, pipes and devices are left out.
pub fn list(root: &Path, keep: impl Fn(&Path, std::fs::FileType) -> bool) -> Result<Vec<Entry>> {
    let relative = |entry: &walkdir::DirEntry| entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned();
    let walk = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter();
    let mut entries = Vec::new();
    for entry in walk.filter_entry(|entry| keep(&relative(entry), entry.file_type())) {
        let entry = entry.cannot_path("list", root)?;
        let kind = match entry.file_type() {
            kind if kind.is_dir() => Kind::Dir,
            kind if kind.is_file() => Kind::File,
            kind if kind.is_symlink() => {
                Kind::Link(entry.path().read_link().cannot_path("read the link", entry.path())?)
            }
            _ => continue,
        };
        entries.push(Entry { path: relative(&entry), kind });
        if entries.len() > MAX_ENTRIES {
            return Err(Error::usage(format!("{} holds more than the limit of {MAX_ENTRIES} files", root.display()))
                .hint("Name a smaller folder."));
        }
    }
    Ok(entries)
}

#[derive(Default)]
pub struct GitFiles {
    /// Tracked paths and their ancestors.
    tracked: HashSet<PathBuf>,
    /// Those that are neither tracked nor ignored.
    untracked: Vec<PathBuf>,
    /// Those that are not checked out.
    pub absent_submodules: Vec<PathBuf>,
}

impl GitFiles {
    pub fn covers(&self, path: &Path) -> bool {
        self.tracked.contains(path)
    }

    /// `dir` is the folder that was listed. What lies in `hidden` is not missed.
    pub fn count_untracked(&self, dir: &Path, hidden: &[PathBuf]) -> usize {
        let hidden = HashSet::<_>::from_iter(hidden.iter().filter_map(|path| path.strip_prefix(dir).ok()));
        self.untracked.iter().filter(|file| !file.ancestors().any(|path| hidden.contains(path))).count()
    }

    pub fn is_empty(&self) -> bool {
        self.tracked.is_empty()
    }
}

/// Runs git in `dir`, with none of the caller's `GIT_DIR` and kin.
pub fn git(dir: &Path, args: &[&str], settings: &Settings) -> std::io::Result<Output> {
    Command::new("git")
        .args(["-c", "core.fsmonitor=false"])
        .args(args)
        .current_dir(dir)
        .env_clear()
        .envs(settings.for_tools())
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
}

pub fn may_be_in_work_tree(dir: &Path) -> bool {
    dir.ancestors().any(|ancestor| ancestor.join(".git").exists())
}

pub struct Head {
    pub commit: String,
    pub branch: String,
}

pub fn git_head(dir: &Path, settings: &Settings) -> Option<Head> {
    let asked = may_be_in_work_tree(dir).then(|| git(dir, &["rev-parse", "HEAD", "--abbrev-ref", "HEAD"], settings));
    let printed = String::from_utf8(asked?.ok().filter(|output| output.status.success())?.stdout).ok()?;
    printed.trim_end().split_once('\n').map(|(commit, branch)| Head { commit: commit.into(), branch: branch.into() })
}

/// The lines of `git ls-files`, or why there are none. `None` outside a work tree.
fn ls_files(dir: &Path, options: &[&str], settings: &Settings) -> Result<Option<Vec<Vec<u8>>>, String> {
    if !may_be_in_work_tree(dir) {
        return Ok(None);
    }
    let args = [&["ls-files", "-z", "--exclude-standard"], options, &["--", "."]].concat();
    let output = git(dir, &args, settings).map_err(|error| format!("git did not start: {error}"))?;
    if !output.status.success() {
        let why = String::from_utf8_lossy(&output.stderr);
        return if why.contains("not a git repository (or any") { Ok(None) } else { Err(why.trim().into()) };
    }
    Ok(Some(output.stdout.split(|byte| *byte == 0).filter(|line| !line.is_empty()).map(Vec::from).collect()))
}

/// The files that git ignores, and the repositories in ignored folders. It does not look into another repository.
pub fn git_ignored(dir: &Path, settings: &Settings) -> Result<Vec<PathBuf>, String> {
    let lines = ls_files(dir, &["--others", "--ignored"], settings)?.unwrap_or_default();
    Ok(lines.iter().map(|line| normalize(Path::new(OsStr::from_bytes(line)))).collect())
}

/// Submodules count. `None` outside a work tree, or when the caller has turned the filter off.
pub fn git_files(dir: &Path, settings: &Settings) -> Result<Option<GitFiles>> {
    const SUBMODULE_MODE: &[u8] = b"160000";
    if settings.is(Var::Gitset, "0") {
        return Ok(None);
    }
    let listed = ls_files(dir, &["-t", "--stage", "--cached", "--others"], settings).map_err(|why| {
        Error::runtime(format!("cannot ask git which files of {} are tracked: {why}", dir.display()))
            .hint("Mend that, or set COWORK_HARNESS_GITSET=0 to copy everything.")
    });
    let Some(lines) = listed? else { return Ok(None) };
    let mut files = GitFiles::default();
    for line in lines {
        // A tracked one is `<tag> <mode> <object> <stage>\t<path>`.
        let (false, Some(tab)) = (line.starts_with(b"?"), line.iter().position(|byte| *byte == b'\t')) else {
            files.untracked.push(OsStr::from_bytes(line.get(2..).unwrap_or_default()).into());
            continue;
        };
        let path = Path::new(OsStr::from_bytes(&line[tab + 1..]));
        files.tracked.extend(path.ancestors().map(Path::to_owned));
        if !line.get(2..).is_some_and(|rest| rest.starts_with(SUBMODULE_MODE)) {
            continue;
        }
        let is_checked_out = !dir.join(path).is_symlink() && dir.join(path).join(".git").exists();
        match is_checked_out.then(|| git_files(&dir.join(path), settings)).transpose()?.flatten() {
            Some(inner) => {
                files.untracked.extend(inner.untracked.iter().map(|below| path.join(below)));
                files.tracked.extend(inner.tracked.iter().map(|below| normalize(&path.join(below))));
                files.absent_submodules.extend(inner.absent_submodules.iter().map(|below| path.join(below)));
            }
            None => files.absent_submodules.push(path.into()),
        }
    }
    Ok(Some(files))
}
