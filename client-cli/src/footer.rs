//! A result, for a person. It reads the stored form, so live and replayed runs look alike.

use crate::output::{Colour, Output};
use crate::terminal::{block, line};
use cowork_core::json::Fields;
use cowork_core::text::{cut, excerpt};
use serde_json::Value;

const TRANSCRIPT_CHARS: usize = 4000;

pub fn show(output: &Output, result: &Value, is_quiet: bool) {
    let (verdict, assertions) = (&result["verdict"], result.list("assertions"));
    let mark = |colour, mark: &str, text: &str| output.say(&format!("  {} {}", output.paint(colour, mark), line(text)));
    for passed in assertions.iter().filter(|entry| entry["pass"] == true && !is_quiet) {
        let restates = passed
            .text("restates")
            .map(|source| output.paint(Colour::Dim, &format!(" (restates the {})", line(source))));
        output.say(&format!(
            "  {} {}{}",
            output.paint(Colour::Green, "✓"),
            line(&summary(&passed["assertion"])),
            restates.unwrap_or_default()
        ));
    }
    for failure in verdict.list("failures") {
        mark(Colour::Red, "✗", failure.text("message").unwrap_or_default());
    }
    for warning in verdict.list("signals").iter().filter(|signal| signal["severity"] == "warn") {
        mark(Colour::Yellow, "⚠", warning.text("message").unwrap_or_default());
    }
    let word =
        if verdict["pass"] == true { output.paint(Colour::Green, "PASS") } else { output.paint(Colour::Red, "FAIL") };
    output.say(&format!(
        "{word} {} ({})",
        line(result.text("scenario").unwrap_or_default()),
        line(&facts(result).join(", "))
    ));
}

pub fn transcript(output: &Output, text: &str) {
    if !text.trim().is_empty() {
        let head = cut(text, TRANSCRIPT_CHARS);
        output.say(&format!(
            "  what the agent said:\n{}{}",
            block("  │ ", head),
            if head.len() < text.len() { "…" } else { "" }
        ));
    }
}

/// An entry much as it was written.
fn summary(assertion: &Value) -> String {
    let keys = assertion.as_object().into_iter().flatten();
    let written =
        keys.map(|(key, value)| format!("{key}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    excerpt(&written.collect::<Vec<_>>().join(", "), 130)
}

fn facts(result: &Value) -> Vec<String> {
    let assertions = result.list("assertions");
    let held = assertions.iter().filter(|entry| entry["pass"] == true).count();
    let skipped: u64 = ["full", "partial"].iter().filter_map(|key| result["skippedAssertions"][key].as_u64()).sum();
    let is_live = result["modelSource"] == "live" && result["command"] != "replay";
    let sandbox = result["sandbox"].text("backend").map(|backend| match result["sandbox"]["toolchain"] == "host" {
        true => format!("{backend} sandbox with the host's tools"),
        false => format!("{backend} sandbox"),
    });
    let facts = [
        Some(format!("{held} of {} checks", assertions.len())),
        Some(skipped).filter(|count| *count > 0).map(|count| format!("{count} skipped")),
        (result["command"] == "replay").then(|| "replayed".into()),
        result.text("modelSource").map(|source| format!("model: {source}")),
        sandbox,
        result["cost"]["usd"].as_f64().filter(|_| is_live).map(|usd| format!("${usd:.4}")),
        result["durationMs"].as_f64().filter(|ms| *ms > 0.0).map(|ms| format!("{:.1} s", ms / 1000.0)),
    ];
    facts.into_iter().flatten().collect()
}
