//! The system folders of a sandbox. What lies under `/usr` is written to the cache once, so that it takes one mount.

use cowork_guest::layout::Step;
use cowork_types::Result;
use cowork_types::error::Context;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

#[derive(Hash)]
pub enum Entry {
    Link(PathBuf),
    /// An executable file.
    Text(String),
    /// A file of the host's. Its device, inode and time of change tell it from others, and from its next version.
    Copy(PathBuf, (u64, u64, i64)),
    /// A folder of the host's.
    Mount(PathBuf),
    /// An empty folder over a part of a mount.
    Cover,
}

/// By path in the sandbox, so parents come first.
#[derive(Default)]
pub struct Tree(BTreeMap<String, Entry>);

impl Tree {
    /// A later entry takes the place of an earlier one.
    pub fn add(&mut self, at: impl AsRef<Path>, entry: Entry) {
        self.0.insert(at.as_ref().to_string_lossy().into(), entry);
    }

    /// Returns the folder under `cache` that has become `/usr`, and the steps that put everything in place.
    pub fn build(self, cache: &Path) -> Result<(PathBuf, Vec<Step>)> {
        let mut digest = DefaultHasher::new();
        self.0.hash(&mut digest);
        let usr = cache.join(format!("{:016x}", digest.finish()));
        if !usr.is_dir() {
            self.write(cache, &usr).cannot_path("write", &usr)?;
        }
        let mut steps = vec![Step::ReadOnly { at: "/usr".into(), source: usr.clone() }];
        steps.extend(self.0.into_iter().filter_map(|(at, entry)| match entry {
            Entry::Mount(source) => Some(Step::ReadOnly { at: at.into(), source }),
            Entry::Cover => Some(Step::Empty { at: at.into() }),
            _ if at.starts_with("/usr/") => None,
            Entry::Link(target) => Some(Step::Symlink { at: at.into(), target }),
            Entry::Copy(source, _) => Some(Step::ReadOnly { at: at.into(), source }),
            Entry::Text(content) => Some(Step::File { at: at.into(), content: content.into() }),
        }));
        Ok((usr, steps))
    }

    fn write(&self, cache: &Path, usr: &Path) -> io::Result<()> {
        fs::create_dir_all(cache)?;
        let (draft, mut copies) = (tempfile::tempdir_in(cache)?, HashMap::new());
        for (at, entry) in &self.0 {
            let Some(path) = at.strip_prefix("/usr/").map(|rest| draft.path().join(rest)) else { continue };
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            match entry {
                Entry::Link(target) => symlink(target, &path)?,
                Entry::Text(text) => fs::write(&path, text)?,
                Entry::Mount(_) | Entry::Cover => fs::create_dir_all(&path)?,
                // One program may have a hundred names.
                Entry::Copy(source, stamp) => match copies.get(stamp) {
                    Some(first) => fs::hard_link(first, &path)?,
                    None => match fs::copy(source, &path) {
                        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                        copied => drop(copied.map(|_| copies.insert(stamp, path))?),
                    },
                },
            }
        }
        // Whatever the umask is, and with no set-user-id bit.
        for entry in walkdir::WalkDir::new(draft.path()).into_iter().flatten().filter(|it| !it.path_is_symlink()) {
            fs::set_permissions(entry.path(), PermissionsExt::from_mode(0o755))?;
        }
        fs::rename(draft.path(), usr).or_else(|error| if usr.is_dir() { Ok(()) } else { Err(error) })
    }
}
