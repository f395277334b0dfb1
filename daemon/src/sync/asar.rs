//! Reads the main process's code out of an Electron archive: a JSON tree of names, then the files end to end.

use cowork_types::json::Fields;
use cowork_types::paths::normalize;
use cowork_types::pattern;
use serde_json::Value;
use std::fs::File;
use std::io::{Error, Result};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const ENTRY: &str = ".vite/build/index.js";
const MAX_BYTES: u64 = 256 << 20;

pub struct Chunk {
    pub path: PathBuf,
    pub code: String,
}

impl Chunk {
    /// Where a relative `require` in it leads.
    pub fn resolve(&self, required: &str) -> PathBuf {
        normalize(&self.path.with_file_name(required))
    }
}

/// The entry file and, breadth first, all that it requires.
pub fn chunks(archive: &Path) -> Result<Vec<Chunk>> {
    let (file, mut left) = (File::open(archive)?, MAX_BYTES);
    let mut read = |offset: u64, length: u64| {
        left = left.checked_sub(length).ok_or_else(|| Error::other("its code is past the limit of 256 MiB"))?;
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    };
    let sizes: Vec<_> = read(0, 16)?.as_chunks().0.iter().map(|word| u64::from(u32::from_le_bytes(*word))).collect();
    let (start, tree): (_, Value) = (8 + sizes[1], serde_json::from_slice(&read(16, sizes[3])?)?);
    let place = |path: &Path| {
        let entry = path.iter().fold(&tree, |folder, name| &folder["files"][&*name.to_string_lossy()]);
        Some((start.checked_add(entry.text("offset")?.parse().ok()?)?, entry["size"].as_u64()?))
    };
    let (mut paths, mut chunks) = (indexmap::IndexSet::from([PathBuf::from(ENTRY)]), Vec::new());
    while let Some(path) = paths.get_index(chunks.len()).cloned() {
        let (offset, size) = place(&path).ok_or_else(|| Error::other(format!("it has no {ENTRY}")))?;
        let chunk = Chunk { path, code: String::from_utf8_lossy(&read(offset, size)?).into_owned() };
        let required = pattern!(r#"require\(["'`](\.\.?/[^"'`]+)["'`]\)"#).captures_iter(&chunk.code);
        paths.extend(required.map(|found| chunk.resolve(&found[1])).filter(|path| place(path).is_some()));
        chunks.push(chunk);
    }
    Ok(chunks)
}
