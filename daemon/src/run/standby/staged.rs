//! What was staged for a standby agent, and how that is brought up to date with what its run has staged.

use super::opens::Opens;
use crate::mcp_config::CONFIG_DIR;
use cowork_plan::Plan;
use cowork_sandbox::hand_over;
use cowork_store::file_tree::Tree;
use cowork_types::error::Context;
use cowork_types::{Error, Result, file_names};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

/// The folders of a run dir that staging fills.
pub(super) const ROOTS: [&str; 2] = [file_names::BARE_MNT, CONFIG_DIR];
/// Past these, comparing two stagings takes much of the time that a standby agent saves.
const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;

struct Entry {
    /// With its type.
    mode: u32,
    /// The digest of a file, or the text of a link.
    content: Vec<u8>,
    is_file: bool,
    is_dir: bool,
    length: u64,
    inode: u64,
    modified: SystemTime,
}

pub(super) struct Staged {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
}

fn differs(path: &Path, how: &str) -> Error {
    Error::runtime(format!("{} {how}", path.display()))
}

impl Entry {
    fn read(path: &Path) -> io::Result<Self> {
        let found = path.symlink_metadata()?;
        let content = match found.file_type() {
            kind if kind.is_file() => Sha256::digest(fs::read(path)?).to_vec(),
            kind if kind.is_symlink() => path.read_link()?.as_os_str().as_bytes().into(),
            _ => Vec::new(),
        };
        let (is_file, is_dir, modified) = (found.is_file(), found.is_dir(), found.modified()?);
        Ok(Self { mode: found.mode(), content, is_file, is_dir, length: found.len(), inode: found.ino(), modified })
    }

    /// Whether nobody has moved, linked, dated or changed the mode of the file, none of which opens it.
    fn is_untouched(&self, found: &cap_std::fs::Metadata) -> bool {
        use cap_std::fs::MetadataExt;
        let modified = found.modified().ok().map(cap_std::time::SystemTime::into_std);
        (found.ino(), found.mode(), found.nlink(), modified) == (self.inode, self.mode, 1, Some(self.modified))
    }
}

impl Staged {
    /// Before anything is copied.
    pub fn refuse_too_much(plan: &Plan) -> Result<()> {
        let mounts = plan.mounts.iter().map(|mount| (&mount.source, &mount.entries));
        let trees = mounts.chain(plan.fixture.iter().map(|fixture| (&fixture.source, &fixture.entries)));
        let files =
            trees.flat_map(|(root, entries)| entries.iter().map(|it| root.join(&it.path)).chain([root.clone()]));
        let sizes = files.take(MAX_ENTRIES + 1).map(|file| file.symlink_metadata().map_or(0, |found| found.len()));
        match Vec::from_iter(sizes) {
            sizes if sizes.len() <= MAX_ENTRIES && sizes.iter().sum::<u64>() <= MAX_BYTES => Ok(()),
            _ => Err(Error::runtime(format!("it stages over {MAX_ENTRIES} files or {} MiB", MAX_BYTES >> 20))),
        }
    }

    /// No sandbox may have it yet.
    pub fn list(root: &Path) -> Result<Self> {
        let trees = ROOTS.iter().map(|name| root.join(name)).filter(|tree| tree.exists());
        let read = |found: walkdir::Result<walkdir::DirEntry>| {
            let path = found?.into_path();
            Ok((path.strip_prefix(root).unwrap_or(&path).to_owned(), Entry::read(&path)?))
        };
        let entries = trees.flat_map(WalkDir::new).map(read).collect::<io::Result<_>>();
        Ok(Self { root: root.into(), entries: entries.cannot_path("read", root)? })
    }

    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.entries.iter().filter(|(_, entry)| entry.is_dir).map(|(path, _)| path)
    }

    /// The files whose content alone has changed. Any other difference shows without an open, so it is an error.
    fn rewritten_in<'a>(&'a self, fresh: &'a Self) -> Result<Vec<(&'a PathBuf, &'a Entry, &'a Entry)>> {
        if let Some(added) = fresh.entries.keys().find(|path| !self.entries.contains_key(*path)) {
            return Err(differs(added, "is new"));
        }
        let compare = |(path, old): (&'a PathBuf, &'a Entry)| match fresh.entries.get(path) {
            None => Some(Err(differs(path, "is gone"))),
            Some(new) if new.mode != old.mode => Some(Err(differs(path, "has another type or mode"))),
            Some(new) if new.content == old.content => None,
            Some(new) if old.is_file && old.length > 0 && new.length > 0 => Some(Ok((path, old, new))),
            Some(_) => Some(Err(differs(path, "leads elsewhere, or is or was empty"))),
        };
        self.entries.iter().filter_map(compare).collect()
    }

    /// Moves the files that have changed from `fresh` to here. After an error neither tree is of any use.
    pub fn update_from(&self, fresh: &Self, opens: &mut Opens, has_run_programs: bool) -> Result<()> {
        let changed = self.rewritten_in(fresh)?;
        let opened = opens.so_far().cannot("see which files were opened")?;
        // A program can learn a file's size without opening it, if it has found the file's name somewhere.
        let resized = changed.iter().filter(|(_, old, new)| has_run_programs && old.length != new.length);
        for (path, ..) in resized {
            let name = memchr::memmem::Finder::new(path.file_name().unwrap_or_default().as_bytes());
            let is_code = |file: &&PathBuf| {
                fresh.entries.get(*file).is_some_and(|it| it.is_file) && file.extension().is_none_or(|it| it != "md")
            };
            let names_it = |file: &PathBuf| fs::read(fresh.root.join(file)).is_ok_and(|it| name.find(&it).is_some());
            if path.parent().is_some_and(|folder| opened.contains(folder))
                || opened.iter().filter(is_code).any(names_it)
            {
                return Err(differs(path, "has changed, and a hook or a server may have seen its size"));
            }
        }
        // Programs are running in this tree, so no link may lead out of it.
        let [from, to] = [&fresh.root, &self.root].map(|root| Tree::open(root, Vec::new()).cannot_path("open", root));
        let (from, to) = (from?, to?);
        for (path, old, _) in &changed {
            if !to.dir().symlink_metadata(path).is_ok_and(|found| old.is_untouched(&found)) {
                return Err(differs(path, "has changed, and was in use"));
            }
            let source = fresh.root.join(path);
            // In a cold run it is no newer than the files beside it.
            File::open(&source).and_then(|file| file.set_modified(old.modified)).cannot_path("date", &source)?;
            hand_over(&source)?;
            from.dir().rename(path, to.dir(), path).cannot_path("move", &source)?;
        }
        // Only now is it certain that nobody has opened an old one.
        let opened = opens.so_far().cannot("see which files were opened")?;
        let read = changed.iter().find(|(path, ..)| opened.contains(*path));
        read.map_or(Ok(()), |(path, ..)| Err(differs(path, "has changed, and was read")))
    }
}
