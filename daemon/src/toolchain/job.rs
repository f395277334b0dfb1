//! What the installers share: the pinned digests, the folders of one install, and the count of bytes.

use crate::lock;
use cowork_types::settings::Settings;
use cowork_types::toolchain::{PLATFORM, Part, unpinned};
use cowork_types::{Error, Result};
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Deserialize)]
pub struct Digests {
    /// By part and platform: conda's files as `<path> <size> <sha256>`, or pip's requirements.
    parts: HashMap<String, HashMap<String, Vec<String>>>,
    /// The `packages` of a `package-lock.json`.
    pub npm: Value,
}

impl Digests {
    pub fn load() -> Result<Self> {
        let parsed = serde_json::from_str(include_str!("../../../images/digests.json"));
        parsed.map_err(|error| Error::internal(format!("the built-in digests are malformed: {error}")))
    }
}

pub struct Job<'a> {
    pub part: &'static Part,
    /// The toolchain's folder, which has the parts that this one needs.
    pub dir: &'a Path,
    pub scratch: &'a Path,
    pub settings: &'a Settings,
    pub meter: &'a Meter,
}

impl Job<'_> {
    /// It becomes the part's folder.
    pub fn tree(&self) -> PathBuf {
        self.scratch.join("tree")
    }

    pub fn pins(&self) -> Result<Vec<String>> {
        Digests::load()?.parts.remove(&self.part.id).and_then(|mut it| it.remove(PLATFORM)).ok_or_else(unpinned)
    }
}

#[derive(Default)]
pub struct Meter {
    own: AtomicU64,
    /// pip and npm report nothing, but write what they receive into these folders. With each, the most that it has held.
    watched: Mutex<Vec<(PathBuf, u64)>>,
}

impl Meter {
    pub fn add(&self, bytes: usize) {
        self.own.fetch_add(bytes as u64, Relaxed);
    }

    pub fn watch(&self, folder: PathBuf) {
        lock(&self.watched).push((folder, 0));
    }

    pub fn received_bytes(&self) -> u64 {
        let mut watched = lock(&self.watched);
        for (folder, most) in watched.iter_mut() {
            let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|it| it.file_type().is_file());
            *most = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum::<u64>().max(*most);
        }
        self.own.load(Relaxed) + watched.iter().map(|(_, most)| most).sum::<u64>()
    }
}
