//! Reading and writing users' files, and small helpers for messages.

use crate::error::Context;
use crate::{Error, Result};
use sha2::{Digest, Sha256};
use std::io::Read;
use std::path::Path;

/// The limit for files that people write by hand.
pub const MAX_CONFIG_BYTES: u64 = 8 << 20;
/// The limit for logs, results and cassettes.
pub const MAX_RECORD_BYTES: u64 = 1 << 30;

/// Reads a text file that the user named. `what` says what the file is for.
pub fn read_text(path: &Path, what: &str, max_bytes: u64) -> Result<String> {
    let refuse = |why: String| Error::usage(format!("cannot read {what} {}: {why}", path.display()));
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(error.to_string()))?;
    if bytes.len() as u64 > max_bytes {
        return Err(refuse(format!("it is larger than the limit of {} MiB", max_bytes >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
        return Err(refuse(format!("line {line} is not UTF-8")).hint("Save the file as UTF-8."));
    }
    Ok(text.into_owned())
}

/// The composed form, in which texts that look the same are the same.
pub fn nfc(text: &str) -> std::borrow::Cow<'_, str> {
    match text.is_ascii() {
        true => text.into(),
        false => icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text),
    }
}

/// The longest prefix of at most `units` UTF-16 code units, which is how stored formats count characters.
pub fn cut(text: &str, units: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|(_, character)| {
        used += character.len_utf16();
        used > units
    });
    over.map_or(text, |(index, _)| &text[..index])
}

/// One short line standing for `text`.
pub fn excerpt(text: &str, units: usize) -> String {
    let head = cut(text.trim(), units);
    let line = head.split_whitespace().collect::<Vec<_>>().join(" ");
    if head.len() < text.trim().len() { line + "…" } else { line }
}

/// A short list for a message: `a, b and 3 more`, or `none`.
pub fn listing<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| excerpt(item.as_ref(), 160)).collect();
    match (shown.is_empty(), items.count()) {
        (true, _) => "none".into(),
        (false, 0) => shown.join(", "),
        (false, more) => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The candidate closest to `word`, if at most a third of the longer one differs.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = cut(word, 200).to_lowercase();
    let scored = candidates.into_iter().map(|other| (strsim::osa_distance(&word, &other.to_lowercase()), other));
    let (distance, best) = scored.min_by_key(|(distance, _)| *distance)?;
    (distance <= word.chars().count().max(best.chars().count()).div_ceil(3)).then_some(best)
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The order of stored formats: by UTF-16 code unit.
pub fn stored_order(a: &str, b: &str) -> std::cmp::Ordering {
    a.encode_utf16().cmp(b.encode_utf16())
}

/// A pattern of our own, compiled once.
#[macro_export]
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("a built-in pattern compiles"));
        &*PATTERN
    }};
}

/// Writes a file so that a reader sees all of it or none.
pub fn write_atomically(path: &Path, content: &str) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let draft = path.with_file_name(format!(".{}.{}.tmp", &sha256_hex(&*name)[..8], std::process::id()));
    let written = std::fs::write(&draft, content).and_then(|()| std::fs::rename(&draft, path));
    written.inspect_err(|_| drop(std::fs::remove_file(&draft))).cannot_path("write", path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cut_counts_utf16_units_and_keeps_characters_whole() {
        assert_eq!(cut("a😀b", 2), "a");
        assert_eq!(cut("a😀b", 3), "a😀");
        assert_eq!(cut("é", 9), "é");
    }

    #[test]
    fn nearest_names_only_close_words() {
        assert_eq!(nearest("promt", ["name", "prompt"]), Some("prompt"));
        assert_eq!(nearest("banana", ["name", "prompt"]), None);
    }

    #[test]
    fn files_are_read_as_editors_save_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(file.path(), bytes).unwrap();
            read_text(file.path(), "scenario", 16)
        };
        assert_eq!(read(b"\xef\xbb\xbfa: 1").unwrap(), "a: 1");
        assert_eq!(read(b"\xff\xfea\0\xe9\0").unwrap(), "aé");
        assert!(read(b"a\ncaf\xe9").unwrap_err().message.contains("line 2 is not UTF-8"));
        assert!(read(&[b'a'; 17]).unwrap_err().message.contains("larger than the limit"));
    }
}
