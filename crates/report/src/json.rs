//! JSON that is safe to print on a terminal or in a CI log.

use crate::text::runner_marker;
use serde::Serialize;
use std::io::Write;

/// JSON escapes only the first 32 control characters, and a terminal obeys others too.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, writer: &mut W, text: &str) -> std::io::Result<()> {
        let text = if text.contains("##") { runner_marker().replace_all(text, r"$1\u005b") } else { text.into() };
        let mut text = &*text;
        while let Some((at, control)) = text.char_indices().find(|(_, character)| character.is_control()) {
            write!(writer, "{}\\u{:04x}", &text[..at], u32::from(control))?;
            text = &text[at + control.len_utf8()..];
        }
        writer.write_all(text.as_bytes())
    }
}

/// On one line.
pub fn serialize(writer: impl Write, value: &impl Serialize) -> std::io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(writer, Inert))?)
}

pub fn pretty(document: &impl Serialize) -> String {
    let spell = |found: &regex::Captures| format!("\\u{:04x}", found[0].chars().next().map_or(0, u32::from));
    let text = format!("{:#}", cowork_types::json::to_value(document));
    runner_marker().replace_all(&cowork_types::pattern!(r"[\x7f-\x9f]").replace_all(&text, spell), r"$1\u005b").into()
}
