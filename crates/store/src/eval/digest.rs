//! Tells whether what an eval runs is still the same.

use cowork_plan::source_tree::{self, Entry, Kind};
use cowork_types::Result;
use cowork_types::error::Context;
use sha2::{Digest, Sha256};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A larger file goes by its size.
const MAX_READ_BYTES: u64 = 16 << 20;

pub fn of_entries(root: &Path, entries: &[Entry]) -> Result<String> {
    let mut digest = Sha256::new();
    for Entry { path, kind } in entries {
        let content = match kind {
            Kind::Dir => continue,
            Kind::File => of_file(&root.join(path))?.into_bytes(),
            Kind::Link(text) => text.as_os_str().as_bytes().into(),
        };
        digest.update([path.as_os_str().as_bytes(), &content, &[]].join(&0));
    }
    Ok(hex::encode(digest.finalize()))
}

fn of_file(file: &Path) -> Result<String> {
    let facts = file.metadata().cannot_path("read", file)?;
    let content =
        if facts.len() > MAX_READ_BYTES { Vec::new() } else { std::fs::read(file).cannot_path("read", file)? };
    Ok(format!("{} {} {}", facts.len(), facts.mode() & 0o100, cowork_types::text::sha256_hex(content)))
}

/// Of a file, or of all in a folder.
pub fn of_path(path: &Path) -> Result<String> {
    if path.is_dir() {
        of_entries(path, &source_tree::list(path, |path, _| !path.ends_with(".git"))?)
    } else {
        of_file(path)
    }
}
