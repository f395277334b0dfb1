//! The marks that stand for redacted text.

use crate::pattern;
use crate::text::sha256_hex;

/// A shorter value turns up in other text by chance.
pub const SHORTEST: usize = 6;
pub const REDACTED: &str = "[REDACTED]";

pub fn token(label: &str, hidden: &str) -> String {
    format!("[REDACTED:{label}:{}]", &sha256_hex(hidden)[..12])
}

pub fn tokens() -> &'static regex::Regex {
    pattern!(r"\[REDACTED:[^\]]*:([0-9a-f]{12})\]")
}

/// Whether `redacted` is `original` with some parts replaced by their tokens.
pub fn could_be_redaction_of(redacted: &str, original: &str) -> bool {
    use sha2::Digest;
    let (mut rest, mut end) = (original, 0);
    for found in tokens().captures_iter(redacted).filter(|_| redacted != original) {
        let whole = found.get_match();
        let Some(hidden) = rest.strip_prefix(&redacted[end..whole.start()]) else { return false };
        let mut digest = sha2::Sha256::new();
        let ends_here = |(_, character): &(usize, char)| {
            digest.update(character.encode_utf8(&mut [0; 4]));
            hex::encode(&digest.clone().finalize()[..6]) == found[1]
        };
        let Some((at, last)) = hidden.char_indices().find(ends_here) else { return false };
        (rest, end) = (&hidden[at + last.len_utf8()..], whole.end());
    }
    rest == &redacted[end..]
}
