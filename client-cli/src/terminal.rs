//! Writing to a terminal. Text from a run is shown, and never obeyed.

use serde::Serialize;
use serde_json::Value;
use std::io::Write;

/// A reader that has gone away, as `head` does, is no error of ours.
pub fn write_out(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{text}");
}

/// JSON escapes only the first 32 control characters, and a terminal obeys others too.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, writer: &mut W, mut text: &str) -> std::io::Result<()> {
        while let Some((at, control)) = text.char_indices().find(|(_, character)| character.is_control()) {
            write!(writer, "{}\\u{:04x}", &text[..at], u32::from(control))?;
            text = &text[at + control.len_utf8()..];
        }
        writer.write_all(text.as_bytes())
    }
}

/// On one line. Says whether anyone is still reading.
pub fn write_json(document: &Value) -> bool {
    let mut stdout = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let written = document.serialize(&mut serde_json::Serializer::with_formatter(&mut stdout, Inert));
    written.is_ok() && writeln!(stdout).and_then(|()| stdout.flush()).is_ok()
}

pub fn write_pretty_json(document: &Value) {
    let spell = |found: &regex::Captures| format!("\\u{:04x}", found[0].chars().next().map_or(0, u32::from));
    write_out(&cowork_core::pattern!(r"[\x7f-\x9f]").replace_all(&format!("{document:#}"), spell));
}

/// As a POSIX shell reads one word.
pub fn shell_word(text: &str) -> String {
    let is_plain = cowork_core::pattern!(r"^[\w./-]+$").is_match(text);
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// The cells have been through [`line`].
pub fn write_table(rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    for row in rows {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()));
        write_out(cells.collect::<String>().trim_end());
    }
}

pub fn write_err(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// One line, with control characters and changes of writing direction spelled out.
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
    safe
}

/// Several lines, each behind `margin`. CI runners take a line that starts with `::` for a command, so none does.
pub fn block(margin: &str, text: &str) -> String {
    let shown = |text| match line(text) {
        text if margin.trim().is_empty() && text.trim_start().starts_with("::") => format!("{margin}| {text}"),
        text => format!("{margin}{text}"),
    };
    text.lines().map(shown).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_ci_commands_are_inert() {
        assert_eq!(super::line("a\x1b[2J\r\u{9b}é\nb"), r"a\u{1b}[2J\r\u{9b}é b");
        assert_eq!(super::block("  ", "ok\n ::error::x"), "  ok\n  |  ::error::x");
    }
}
