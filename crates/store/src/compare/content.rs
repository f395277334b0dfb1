//! What a file holds, in a form that two runs can be compared by when a cassette does not keep the file itself.

use super::noise::Clocks;
use super::packages::{self, Part};
use crate::file_tree::Tree;
use cap_std::fs::{OpenOptions, OpenOptionsExt};
use cowork_types::text::sha256_hex;
use sha2::{Digest, Sha256};
use std::io::{self, Read};
use std::path::PathBuf;

const MAX_OPENED_BYTES: u64 = 64 << 20;
const MAX_HASHED_BYTES: u64 = 16 << 30;

pub enum Content {
    Bytes(Vec<u8>),
    /// The digest of a file that is too large to look into.
    Large(String),
    Link(String),
    /// A FIFO, socket or device, which is never opened.
    Special,
    Unreadable,
}

/// The run that wrote a file, whose own times and id are not the file's content.
pub struct Writer<'a> {
    pub clocks: &'a Clocks,
    pub session_id: &'a str,
}

/// A listing has U+FFFD wherever a name is not UTF-8, so such a name is looked up in its folder.
fn real_name(tree: &Tree, path: &str) -> io::Result<PathBuf> {
    path.split('/').try_fold(PathBuf::from("."), |folder, name| {
        if !name.contains(char::REPLACEMENT_CHARACTER) {
            return Ok(folder.join(name));
        }
        let names = tree.dir().read_dir(&folder)?.flatten().map(|entry| entry.file_name());
        Ok(folder.join(names.filter(|real| real.to_string_lossy() == name).min().ok_or(io::ErrorKind::NotFound)?))
    })
}

impl Content {
    pub fn read(tree: &Tree, path: &str) -> Self {
        Self::try_read(tree, path).unwrap_or(Self::Unreadable)
    }

    fn try_read(tree: &Tree, path: &str) -> io::Result<Self> {
        let path = real_name(tree, path)?;
        let found = tree.dir().symlink_metadata(&path)?;
        if found.is_symlink() {
            return Ok(Self::Link(tree.dir().read_link_contents(&path)?.to_string_lossy().into()));
        } else if !found.is_file() {
            return Ok(Self::Special);
        } else if found.len() > MAX_HASHED_BYTES {
            return Ok(Self::Unreadable);
        }
        let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
        let mut file =
            tree.dir().open_with(&path, OpenOptions::new().read(true).custom_flags(flags))?.take(found.len());
        if found.len() > MAX_OPENED_BYTES {
            let mut digest = Sha256::new();
            return io::copy(&mut file, &mut digest).map(|_| Self::Large(hex::encode(digest.finalize())));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| Self::Bytes(bytes))
    }

    /// Two files are the same if they share one of these. The one with the run's times masked is not enough, since a
    /// date that is data can happen to be that of one run.
    pub fn digests(&self, writer: &Writer) -> Vec<String> {
        let mask = |text: &str| writer.clocks.mask(&text.replace(writer.session_id, "\0"));
        let mut digests = match self {
            Self::Bytes(bytes) => {
                let parts = packages::parts(bytes);
                let masked = |(name, content): &Part| {
                    (mask(name), str::from_utf8(content).map_or_else(|_| content.clone(), |text| mask(text).into()))
                };
                vec![digest_of(&parts), digest_of(&parts.iter().map(masked).collect::<Vec<_>>())]
            }
            Self::Large(digest) => vec![digest.clone()],
            Self::Link(target) => vec![sha256_hex(format!("link\0{}", mask(target)))],
            Self::Special => vec![sha256_hex("special\0")],
            Self::Unreadable => Vec::new(),
        };
        digests.dedup();
        digests
    }
}

/// For a plain file, its SHA-256.
fn digest_of(parts: &[Part]) -> String {
    match parts {
        [(name, content)] if name.is_empty() => sha256_hex(content),
        _ => sha256_hex(String::from_iter(
            parts.iter().map(|(name, content)| format!("{name}\0{}", sha256_hex(content))),
        )),
    }
}
