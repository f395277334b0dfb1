//! Small helpers for texts and messages.

use sha2::{Digest, Sha256};

/// The composed form, in which texts that look the same are the same.
pub fn nfc(text: &str) -> std::borrow::Cow<'_, str> {
    match text.is_ascii() {
        true => text.into(),
        false => icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text),
    }
}

/// The longest prefix of at most `units` UTF-16 code units, which is how stored formats count characters.
pub fn cut(text: &str, units: usize) -> &str {
    if let Some(head) = text.get(..units.min(text.len())).filter(|head| head.is_ascii()) {
        return head;
    }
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

/// The session's own root says nothing, and crowds out the rest.
pub fn without_root(text: &str) -> std::borrow::Cow<'_, str> {
    crate::pattern!(
        r"/sessions/[\w-]+/(mnt/\.local-plugins/marketplaces/[^/\s]+/)?|/root/\.claude/plugins/synced/[\w-]+/"
    )
    .replace_all(text, "…/")
}
