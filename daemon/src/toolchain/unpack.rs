//! Unpacks one of conda's packages for the folder at which a sandbox will see it. It runs none of the package's scripts.

use cowork_types::glob;
use cowork_types::toolchain::Part;
use rattler_conda_types::package::{FileMode, PackageFile, PathsJson};
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Only compilers and readers of manuals have a use for these.
const UNUSED: [&str; 8] =
    ["include/", "info/", "man/", "share/doc/", "share/gir-1.0/", "share/gtk-doc/", "share/info/", "share/man/"];

/// Removes the archive.
pub fn package(archive: &Path, tree: &Path, part: &Part) -> io::Result<()> {
    fs::create_dir_all(tree)?;
    let (file, mut paths) = (BufReader::new(File::open(archive)?), String::new());
    if archive.extension().is_some_and(|ending| ending == "conda") {
        let mut outer = zip::ZipArchive::new(file)?;
        for index in 0..outer.len() {
            let inner = outer.by_index(index)?;
            if inner.name().ends_with(".tar.zst") {
                let decoder = ruzstd::decoding::StreamingDecoder::new(inner).map_err(io::Error::other)?;
                extract(decoder, tree, part, &mut paths)?;
            }
        }
    } else {
        extract(bzip2::read::MultiBzDecoder::new(file), tree, part, &mut paths)?;
    }
    for entry in PathsJson::from_str(&paths)?.paths {
        let path = tree.join(&entry.relative_path);
        if let Some(found) = entry.prefix_placeholder.filter(|_| path.symlink_metadata().is_ok_and(|it| it.is_file())) {
            let (content, mode) = (fs::read(&path)?, path.metadata()?.permissions().mode());
            let moved = relocate(&content, &found.placeholder, &part.prefix(), found.file_mode == FileMode::Binary)?;
            fs::set_permissions(&path, PermissionsExt::from_mode(mode | 0o200))?;
            fs::write(&path, moved)?;
        }
    }
    fs::remove_file(archive)
}

/// `paths` gets the package's list of its files.
fn extract(tarball: impl Read, tree: &Path, part: &Part, paths: &mut String) -> io::Result<()> {
    for entry in tar::Archive::new(BufReader::with_capacity(1 << 18, tarball)).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.to_string_lossy().into_owned();
        let is_among = |globs: &[String]| globs.iter().any(|wanted| glob::matches(wanted, &name));
        let is_unused = name.ends_with(".a") || UNUSED.iter().any(|folder| name.starts_with(folder));
        if name == "info/paths.json" {
            entry.read_to_string(paths)?;
        } else if !is_unused && (!is_among(&part.omit) || is_among(&part.keep)) {
            entry.unpack_in(tree)?;
        }
    }
    Ok(())
}

/// In a binary the placeholder starts a C string, which is padded so that nothing after it moves.
fn relocate(content: &[u8], placeholder: &str, prefix: &str, is_binary: bool) -> io::Result<Vec<u8>> {
    if is_binary && prefix.len() > placeholder.len() {
        return Err(io::Error::other(format!("it has no room for the path {prefix}")));
    }
    let (finder, mut moved, mut rest) = (memchr::memmem::Finder::new(placeholder), Vec::new(), content);
    while let Some(start) = finder.find(rest) {
        let end = memchr::memchr(0, &rest[start..]).filter(|_| is_binary).map_or(rest.len(), |length| start + length);
        let (whole_length, mut string) = (moved.len() + end, &rest[..end]);
        while let Some(at) = finder.find(string) {
            moved.extend_from_slice(&string[..at]);
            moved.extend_from_slice(prefix.as_bytes());
            string = &string[at + placeholder.len()..];
        }
        moved.extend_from_slice(string);
        if is_binary {
            moved.resize(whole_length, 0);
        }
        rest = &rest[end..];
    }
    moved.extend_from_slice(rest);
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_keeps_its_offsets_and_a_text_shrinks() {
        let content = b"a\0/build/x:/build/y\0b/build\0c";
        assert_eq!(relocate(content, "/build", "/p", true).unwrap(), b"a\0/p/x:/p/y\0\0\0\0\0\0\0\0\0b/p\0\0\0\0\0c");
        assert_eq!(relocate(content, "/build", "/p", false).unwrap(), b"a\0/p/x:/p/y\0b/p\0c");
        assert!(relocate(content, "/build", "/much/longer", true).is_err());
    }
}
