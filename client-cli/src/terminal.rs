//! Writing to a terminal. Text from a run is shown, and never obeyed.

use serde::Serialize;
use serde_json::Value;
use std::borrow::Cow;
use std::io::Write;

/// A reader that has gone away, as `head` does, is no error of ours.
pub fn write_out(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{text}");
}

/// A CI runner takes this for the start of a command, anywhere in a line.
fn runner_marker() -> &'static regex::Regex {
    cowork_types::pattern!(r"(?i)(##(?:vso)?)\[")
}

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

pub fn serialize(writer: impl Write, value: &impl Serialize) -> std::io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(writer, Inert))?)
}

/// On one line. Says whether anyone is still reading.
pub fn write_json(document: &Value) -> bool {
    let mut stdout = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    serialize(&mut stdout, document).and_then(|()| writeln!(stdout)).and_then(|()| stdout.flush()).is_ok()
}

pub fn write_pretty_json(document: &Value) {
    let spell = |found: &regex::Captures| format!("\\u{:04x}", found[0].chars().next().map_or(0, u32::from));
    let text = format!("{document:#}");
    write_out(
        &runner_marker().replace_all(&cowork_types::pattern!(r"[\x7f-\x9f]").replace_all(&text, spell), r"$1\u005b"),
    );
}

/// As a POSIX shell reads one word.
pub fn shell_word(text: &str) -> String {
    let is_plain = cowork_types::pattern!(r"^[\w./-]+$").is_match(text);
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// A table that is written in parts. A column widens when a later part needs that.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// The cells have been through [`line`]. Says whether anyone is still reading.
    pub fn write(&mut self, rows: &[Vec<String>]) -> bool {
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            row.iter().zip(&mut self.widths).for_each(|(cell, width)| *width = cell.chars().count().max(*width));
        }
        let padded = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count());
        let text = |row: &Vec<String>| {
            format!("{}\n", defused(row.iter().zip(&self.widths).map(padded).collect::<String>().trim_end()))
        };
        std::io::stdout().write_all(rows.iter().map(text).collect::<String>().as_bytes()).is_ok()
    }
}

pub fn write_table(rows: &[Vec<String>]) {
    Table::default().write(rows);
}

pub fn write_err(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// One line, with control characters and changes of writing direction spelled out, and a runner's `##[` broken.
pub fn line(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\t' => safe.push(' '),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => safe.extend(character.escape_unicode()),
            _ if character.is_control() => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    if safe.contains("##") { runner_marker().replace_all(&safe, r"$1\[").into_owned() } else { safe }
}

/// CI runners take a line that starts with `::` for a command, so none does.
pub fn defused(text: &str) -> Cow<'_, str> {
    if text.contains("::") {
        cowork_types::pattern!(r"(?m)^([^\S\n]*::)").replace_all(text, "| $1")
    } else {
        text.into()
    }
}

/// Several lines, each behind `margin`.
pub fn block(margin: &str, text: &str) -> String {
    let shown = |text| match line(text) {
        text if margin.trim().is_empty() => format!("{margin}{}", defused(&text)),
        text => format!("{margin}{text}"),
    };
    text.lines().map(shown).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::terminal::block;
    use crate::terminal::serialize;
    #[test]
    fn escapes_and_ci_commands_are_inert() {
        assert_eq!(line("a\x1b[2J\r\u{9b}é\nb"), r"a\u{1b}[2J\r\u{9b}é b");
        assert_eq!(block("  ", "ok\n ::error::x"), "  ok\n  |  ::error::x");
        assert_eq!(line("log: ###[error]x ##vso[task] #[a]"), r"log: ###\[error]x ##vso\[task] #[a]");
    }

    #[test]
    fn json_hides_a_runners_command_and_keeps_its_value() {
        let (value, mut written) = (serde_json::json!({"##[a]": "b ##[error]\u{9b}"}), Vec::new());
        serialize(&mut written, &value).unwrap();
        assert!(!String::from_utf8_lossy(&written).contains("##["));
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&written).unwrap(), value);
    }
}
