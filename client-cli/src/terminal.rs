//! Writing to stdout and stderr.

use cowork_report::json;
use serde::Serialize;
use std::io::Write;

/// A reader that has gone away, as `head` does, is no error of ours.
pub fn write_out(text: &str) {
    let _ = writeln!(std::io::stdout().lock(), "{text}");
}

/// On one line. Says whether anyone is still reading.
pub fn write_json(document: &impl Serialize) -> bool {
    let mut stdout = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    json::serialize(&mut stdout, document).and_then(|()| writeln!(stdout)).and_then(|()| stdout.flush()).is_ok()
}

pub fn write_pretty_json(document: &impl Serialize) {
    write_out(&json::pretty(document));
}

/// Says whether anyone is still reading.
pub fn write_part(text: &str) -> bool {
    std::io::stdout().write_all(text.as_bytes()).is_ok()
}

pub fn write_err(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}
