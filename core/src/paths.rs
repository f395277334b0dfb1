//! Arithmetic on paths, and listing a folder.

use crate::{Error, Result};
use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` by the text alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match (component, clean.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(clean.pop()),
            (other, _) => clean.push(other),
        }
    }
    clean
}

/// Resolves links as far as the path exists. A link that leads nowhere is an error, and so is `..` in the rest.
pub fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()).unwrap_or(path);
    let mut real = existing.canonicalize()?;
    for component in path.components().skip(existing.components().count()) {
        let Component::Normal(name) = component else { return Err(std::io::ErrorKind::NotFound.into()) };
        real.push(name);
    }
    Ok(real)
}

/// How to reach `path` from the folder `base`. Both are absolute and normal.
pub fn relative_to(path: &Path, base: &Path) -> String {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
    if relative.as_os_str().is_empty() { ".".into() } else { relative.to_string_lossy().into_owned() }
}

/// Those with one of `endings`, sorted and not recursive.
pub fn files_in(target: &Path, endings: &[&str]) -> Result<Vec<PathBuf>> {
    let unreadable = |error: std::io::Error| Error::usage(format!("cannot list {}: {error}", target.display()));
    let mut files = Vec::new();
    for entry in target.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // macOS leaves `._name` beside each file in archives and on foreign disks.
        if endings.iter().any(|ending| name.ends_with(ending)) && !name.starts_with("._") && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
