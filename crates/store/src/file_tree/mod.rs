//! The files that a run left. They are the skill's to shape, so no link is followed out of the tree and no pipe is opened.

pub mod read_only;

use cap_std::fs::{Dir, File, MetadataExt, OpenOptions, OpenOptionsExt};
use cowork_documents::{Format, MAX_FILE_BYTES};
use cowork_types::document::{Reading, Unreadable};
use cowork_types::files::{FileError, Files, too_large};
use read_only::Listing;
use sha2::{Digest, Sha256};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::{Arc, Mutex};

const MAX_DEPTH: usize = 128;
const MAX_FILES: usize = 500_000;

#[derive(Debug, Clone)]
pub struct Found {
    pub path: String,
    pub bytes: u64,
    pub mtime_ms: f64,
    pub is_symlink: bool,
    pub has_other_names: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Walk {
    /// Depth first, by name.
    pub files: Vec<Found>,
    /// The first place that could not be listed.
    pub gap: Option<String>,
}

pub struct Tree {
    dir: Dir,
    path: PathBuf,
    /// The host folders that were connected, where a link to a host path may also lead.
    sources: Vec<PathBuf>,
    /// Those of them in whose place the agent had a copy, each with that copy's path in this tree.
    copies: Vec<(PathBuf, String)>,
    /// Read on first use, since a run writes them after it has opened its tree.
    listings: OnceLock<Vec<Listing>>,
    /// The last few that were read, by their paths. Several checks often look at one.
    documents: Mutex<VecDeque<(String, Arc<Reading>)>>,
}

const KEPT_DOCUMENTS: usize = 4;

/// Whether a file of this name is a document that is no plain text.
pub fn is_packed_document(path: &str) -> bool {
    Format::of(path).is_some_and(|format| format != Format::Csv)
}

/// A file that is too large says nothing against itself.
pub(crate) fn read_document(files: &dyn Files, path: &str) -> Result<Option<Reading>, FileError> {
    match Format::of(path).map(|_| files.read(path, MAX_FILE_BYTES)).transpose() {
        Err(error) if error == too_large(MAX_FILE_BYTES) => {
            Ok(Some(Err(Unreadable::Unknown(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)))))
        }
        read => Ok(read?.map(|bytes| cowork_documents::read(path, &bytes))),
    }
}

impl Tree {
    pub fn open(path: &Path, sources: Vec<PathBuf>) -> io::Result<Self> {
        Ok(Self {
            dir: Dir::open_ambient_dir(path, cap_std::ambient_authority())?,
            path: path.to_owned(),
            sources,
            copies: Vec::new(),
            listings: OnceLock::new(),
            documents: Mutex::default(),
        })
    }

    /// For a run whose agent had copies at the paths of the user's folders.
    #[must_use]
    pub fn with_copies(self, copies: impl Iterator<Item = (PathBuf, String)>) -> Self {
        Self { copies: copies.collect(), ..self }
    }

    /// One of its folders, as a tree of its own.
    pub fn beneath(&self, folder: &str) -> io::Result<Self> {
        let (dir, path) = (self.dir.open_dir(folder)?, self.path.join(folder));
        Ok(Self {
            dir,
            path,
            sources: Vec::new(),
            copies: Vec::new(),
            listings: Vec::new().into(),
            documents: Mutex::default(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    fn listings(&self) -> &[Listing] {
        self.listings.get_or_init(|| Listing::all_of(&self.path))
    }

    /// The read-only folder in which a path lies, or into which a link on its way leads, and the path in that.
    fn listed(&self, path: &str) -> Option<(&Listing, String)> {
        let path = Path::new(path);
        let linked = path.ancestors().filter_map(|link| {
            Some(link.parent()?.join(self.dir.read_link(link).ok()?).join(path.strip_prefix(link).ok()?))
        });
        self.listings().iter().find_map(|listing| {
            std::iter::once(path.to_owned()).chain(linked.clone()).find_map(|path| {
                let rest = cowork_types::paths::normalize(&path).strip_prefix(&listing.at).ok()?.to_str()?.to_owned();
                (!rest.is_empty()).then_some((listing, rest))
            })
        })
    }

    pub fn open_file(&self, path: &str) -> Result<File, FileError> {
        if let Some((listing, rest)) = self.listed(path) {
            return listing.open_file(&rest);
        }
        let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        let file = self.dir.open_with(path, OpenOptions::new().read(true).custom_flags(flags))?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(FileError::Wrong("it is not a regular file".into())) }
    }

    /// Lists below `root` (the tree itself if empty), leaving out what `keep` refuses. A missing root is empty.
    pub fn walk(&self, root: &str, keep: &dyn Fn(&str) -> bool) -> Walk {
        let mut walk = Walk::default();
        let start = if root.is_empty() { "." } else { root };
        let listed = self.dir.symlink_metadata(start).and_then(|metadata| match metadata.is_dir() {
            true => descend(&self.dir.open_dir(start)?, root, keep, &mut walk),
            false => Err(io::Error::other("it is no longer a folder")),
        });
        if let Some(error) = listed.err().filter(|error| error.kind() != ErrorKind::NotFound) {
            walk.gap.get_or_insert(format!("{start}: {error}"));
        }
        let is_wanted = |file: &Found| {
            let mut way = Path::new(&file.path).ancestors().take_while(|part| *part != Path::new(root));
            Path::new(&file.path).starts_with(root) && way.all(|part| keep(&part.to_string_lossy()))
        };
        let on_disk = walk.files.len();
        walk.files.extend(self.listings().iter().flat_map(Listing::files).filter(is_wanted));
        if walk.files.len() > on_disk {
            walk.files.sort_by_cached_key(|file| Vec::from_iter(file.path.replace('/', "\0").encode_utf16()));
        }
        walk
    }
}

fn descend(dir: &Dir, prefix: &str, keep: &dyn Fn(&str) -> bool, walk: &mut Walk) -> io::Result<()> {
    let entries =
        dir.entries()?.map(|entry| entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry)));
    let mut entries = entries.take(MAX_FILES + 1).collect::<io::Result<Vec<_>>>()?;
    if prefix.matches('/').count() >= MAX_DEPTH || walk.files.len() + entries.len() > MAX_FILES {
        return Err(io::Error::other(format!("past the limit of {MAX_DEPTH} levels or {MAX_FILES} files")));
    }
    entries.sort_by(|(a, _), (b, _)| cowork_types::text::stored_order(a, b));
    for (name, entry) in entries {
        let path = if prefix.is_empty() { name } else { format!("{prefix}/{name}") };
        if !keep(&path) {
            continue;
        }
        let visited = entry.metadata().and_then(|metadata| {
            if metadata.is_dir() {
                return descend(&entry.open_dir()?, &path, keep, walk);
            }
            walk.files.push(Found {
                path: path.clone(),
                bytes: metadata.len(),
                mtime_ms: metadata.mtime() as f64 * 1e3 + metadata.mtime_nsec() as f64 / 1e6,
                is_symlink: metadata.is_symlink(),
                has_other_names: metadata.nlink() > 1,
            });
            Ok(())
        });
        if let Err(error) = visited {
            walk.gap.get_or_insert(format!("{path}: {error}"));
        }
    }
    Ok(())
}

impl Files for Tree {
    fn look(&self, path: &str) -> Result<(), FileError> {
        match self.listed(path) {
            Some((listing, rest)) => listing.look(&rest),
            None => Ok(self.dir.metadata(path).map(drop)?),
        }
    }

    fn read(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>, FileError> {
        let mut bytes = Vec::new();
        self.open_file(path)?.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > max_bytes { Err(too_large(max_bytes)) } else { Ok(bytes) }
    }

    fn sha256(&self, path: &str) -> Result<String, FileError> {
        const MAX_HASHED_BYTES: u64 = 16 << 30;
        let (mut file, mut digest) = (self.open_file(path)?, Sha256::new());
        if file.metadata()?.len() > MAX_HASHED_BYTES {
            return Err(too_large(MAX_HASHED_BYTES));
        }
        io::copy(&mut file, &mut digest)?;
        Ok(hex::encode(digest.finalize()))
    }

    fn list(&self, root: &str) -> Result<Vec<(String, bool)>, FileError> {
        let Walk { files, gap } = self.walk(root, &|_| true);
        let paths = files.into_iter().map(|file| (file.path, file.is_symlink || file.has_other_names)).collect();
        gap.map_or(Ok(paths), |gap| Err(FileError::Unknown(format!("cannot list {gap}"))))
    }

    fn document(&self, path: &str) -> Result<Option<Arc<Reading>>, FileError> {
        let mut kept = self.documents.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        if let Some((_, reading)) = kept.iter().find(|(known, _)| known == path) {
            return Ok(Some(Arc::clone(reading)));
        }
        let reading = read_document(self, path)?.map(Arc::new);
        reading.iter().for_each(|reading| kept.push_front((path.into(), Arc::clone(reading))));
        kept.truncate(KEPT_DOCUMENTS);
        Ok(reading)
    }

    fn look_on_host(&self, path: &str) -> Result<(), FileError> {
        let path = cowork_types::paths::normalize(Path::new(path));
        let in_copies = self
            .copies
            .iter()
            .filter_map(|(source, at)| Some((source, Path::new(at).join(path.strip_prefix(source).ok()?))));
        if let Some((_, copy)) = in_copies.max().filter(|_| !path.starts_with(&self.path)) {
            return self.look(&copy.to_string_lossy());
        }
        let mut roots = std::iter::once(&self.path).chain(&self.sources);
        let (root, rest) =
            roots.find_map(|root| Some((root, path.strip_prefix(root).ok()?))).ok_or(FileError::Absent)?;
        Self::open(root, Vec::new())?.look(&Path::new(".").join(rest).to_string_lossy())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_pipes_reach_nothing_outside() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("mnt");
        std::fs::create_dir(&root).unwrap();
        std::fs::write(dir.path().join("secret"), "s").unwrap();
        std::fs::write(root.join("real"), "r").unwrap();
        for (target, name) in
            [(dir.path().join("secret"), "absolute"), ("../secret".into(), "relative"), ("real".into(), "inside")]
        {
            std::os::unix::fs::symlink(target, root.join(name)).unwrap();
        }
        assert!(std::process::Command::new("mkfifo").arg(root.join("pipe")).status().unwrap().success());

        let tree = Tree::open(&root, Vec::new()).unwrap();
        for name in ["absolute", "relative", "pipe"] {
            assert!(matches!(tree.read(name, 9), Err(FileError::Wrong(_))), "{name}");
        }
        assert_eq!(tree.read("inside", 9), Ok(b"r".to_vec()));
        assert_eq!(tree.look("real/x"), Err(FileError::Absent));
        assert_eq!(tree.walk("", &|_| true).files.len(), 5);
    }
}
