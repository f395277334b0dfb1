//! Writing to a terminal. Text from a run is shown, and never obeyed.

use std::io::Write;

/// A reader that has gone away, as `head` does, is no error of ours.
pub fn write_out(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{text}");
}

pub fn write_json(document: &serde_json::Value) {
    let mut stdout = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let _ = serde_json::to_writer(&mut stdout, document)
        .map_err(Into::into)
        .and_then(|()| writeln!(stdout))
        .and_then(|()| stdout.flush());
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
