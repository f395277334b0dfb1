//! The names that Cowork gives to what it mounts.

use cowork_types::{Error, Result};
use sha2::{Digest, Sha256};
use std::path::Path;

/// A name that is safe as one path segment.
pub fn segment(name: &str) -> Result<String> {
    if ["", ".", ".."].contains(&name) || name.contains(|c: char| c.is_control() || "/\\:".contains(c)) {
        return Err(Error::usage(format!("{name:?} cannot be the name of a mount"))
            .hint("A name may not be `.` or `..`, or hold `/`, `\\`, `:` or a control character."));
    }
    Ok(name.to_owned())
}

pub fn basename(path: &Path) -> Result<String> {
    segment(&path.file_name().unwrap_or_default().to_string_lossy())
}

/// The name of a marketplace, plugin or version, which may be scoped, as in `@team/tool`.
pub fn package(name: &str) -> Result<String> {
    if !cowork_types::pattern!(r"^[A-Za-z0-9._@/+-]+$").is_match(name)
        || name.split('/').any(|part| segment(part).is_err())
    {
        return Err(Error::usage(format!("{name:?} cannot be the name of a marketplace, plugin or version"))
            .hint("Use letters, digits and `._@/+-`."));
    }
    Ok(name.to_owned())
}

/// Names folders by basename. All that clash gain a parent segment together, until they differ.
pub fn grow_together(paths: &[&Path]) -> Vec<String> {
    const ROUNDS: usize = 20;
    let segments: Vec<Vec<_>> =
        paths.iter().map(|path| path.iter().skip(1).map(|part| part.to_string_lossy()).collect()).collect();
    let names_at = |depths: &[usize]| -> Vec<String> {
        segments
            .iter()
            .zip(depths)
            .map(|(parts, depth)| parts[parts.len().saturating_sub(*depth)..].join("--"))
            .collect()
    };
    let mut depths = vec![1; paths.len()];
    for _ in 0..ROUNDS {
        let names = names_at(&depths);
        for (depth, name) in depths.iter_mut().zip(&names) {
            *depth += usize::from(names.iter().filter(|other| *other == name).count() > 1);
        }
    }
    names_at(&depths)
}

/// Names folders by basename. One whose name is taken or reserved gains parent segments until it is neither.
pub fn grow_in_order(paths: &[&Path]) -> Vec<String> {
    let mut names = Vec::<String>::new();
    for path in paths {
        let parts: Vec<_> = path.iter().skip(1).map(|part| part.to_string_lossy()).collect();
        let mut candidates = (0..parts.len()).rev().map(|first| parts[first..].join("--"));
        let free = candidates
            .find(|name| !names.contains(name) && !cowork_types::file_names::RESERVED.contains(&name.as_str()));
        names.push(free.unwrap_or_else(|| parts.join("--")));
    }
    names
}

/// `plugin_` and the 24 lowest base-62 digits of the SHA-256 of the path as written.
pub fn remote_plugin(written: &str) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let mut number: [u8; 32] = Sha256::digest(written).into();
    let mut lowest_digit = || {
        number.iter_mut().fold(0, |carry, byte| {
            let value = carry << 8 | usize::from(*byte);
            *byte = (value / 62) as u8;
            value % 62
        })
    };
    let low_first: Vec<_> = (0..24).map(|_| char::from(DIGITS[lowest_digit()])).collect();
    format!("plugin_{}", low_first.into_iter().rev().collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clashing_folders_grow_together() {
        let paths = ["/a/x", "/p/b/x", "/q/b/x", "/a/y"].map(Path::new);
        assert_eq!(grow_together(&paths), ["a--x", "p--b--x", "q--b--x", "y"]);
        assert_eq!(
            grow_in_order(&[&paths[..], &[Path::new("/a/outputs")]].concat()),
            ["x", "b--x", "q--b--x", "y", "a--outputs"]
        );
    }

    #[test]
    fn the_remote_id_is_base_62() {
        assert_eq!(remote_plugin("../plugins/demo"), "plugin_QvScoonytZycAuBlbiPcb1En");
    }

    #[test]
    fn names_cannot_traverse() {
        assert!(["../x", "a//b", "/a", "a b", "a/./b"].iter().all(|name| package(name).is_err()));
        assert!(package("@team/tool").is_ok());
    }
}
