//! Text for a terminal. What comes from a run is shown, and never obeyed.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Dim = 2,
}

/// Whether the stream takes colours.
#[derive(Clone, Copy, Default)]
pub struct Style {
    pub has_colour: bool,
}

impl Style {
    pub fn paint(self, colour: Colour, text: &str) -> String {
        if self.has_colour { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.to_owned() }
    }

    pub fn verdict_word(self, pass: bool) -> String {
        if pass { self.paint(Colour::Green, "PASS") } else { self.paint(Colour::Red, "FAIL") }
    }
}

/// A CI runner takes this for the start of a command, anywhere in a line.
pub(crate) fn runner_marker() -> &'static regex::Regex {
    cowork_types::pattern!(r"(?i)(##(?:vso)?)\[")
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
    /// The cells have been through [`line`]. Each row ends in a newline.
    pub fn render(&mut self, rows: &[Vec<String>]) -> String {
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            row.iter().zip(&mut self.widths).for_each(|(cell, width)| *width = cell.chars().count().max(*width));
        }
        let padded = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count());
        let text = |row: &Vec<String>| {
            format!("{}\n", defused(row.iter().zip(&self.widths).map(padded).collect::<String>().trim_end()))
        };
        rows.iter().map(text).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::serialize;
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
