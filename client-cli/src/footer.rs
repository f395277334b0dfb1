//! A result, for a person. It reads the stored form, so live and replayed runs look alike.

use crate::output::Output;
use cowork_report::text::Colour;
use cowork_report::text::{block, line, shell_word};
use cowork_types::agent::gate::Question;
use cowork_types::json::Fields;
use cowork_types::text::{cut, excerpt, listing};
use cowork_types::{Error, rules};
use serde::Deserialize;
use serde_json::Value;

const TRANSCRIPT_CHARS: usize = 20_000;
pub const NEEDS_LIVE_RUN: &str = "only a live run can check it";

pub fn show(output: &Output, result: &Value, is_quiet: bool) {
    let (verdict, assertions) = (&result["verdict"], result.list("assertions"));
    let mark =
        |colour, mark: &str, text: &str| output.say(&format!("  {} {}", output.style.paint(colour, mark), line(text)));
    for passed in assertions.iter().filter(|entry| entry["pass"] == true && !is_quiet) {
        let restates = passed
            .text("restates")
            .map(|source| output.style.paint(Colour::Dim, &format!(" (restates the {})", line(source))));
        output.say(&format!(
            "  {} {}{}",
            output.style.paint(Colour::Green, "✓"),
            line(&summary(&passed["assertion"])),
            restates.unwrap_or_default()
        ));
    }
    let divergences = result["rerun"].list("divergences");
    for divergence in divergences {
        let (colour, sign) = if divergence["fails"] == true { (Colour::Red, "✗") } else { (Colour::Yellow, "⚠") };
        mark(colour, sign, divergence.text("message").unwrap_or_default());
        divergence.text("diff").filter(|_| !is_quiet).into_iter().for_each(|text| diff(output, text));
    }
    let is_unsaid = |entry: &&Value| divergences.iter().all(|divergence| divergence["message"] != entry["message"]);
    for failure in verdict.list("failures").iter().filter(is_unsaid) {
        mark(Colour::Red, "✗", failure.text("message").unwrap_or_default());
    }
    for warning in verdict.list("signals").iter().filter(|signal| signal["severity"] == "warn").filter(is_unsaid) {
        mark(Colour::Yellow, "⚠", warning.text("message").unwrap_or_default());
    }
    for (check, reason) in skipped_checks(result).filter(|_| !is_quiet) {
        mark(Colour::Yellow, "-", &format!("skipped, since {reason}: {}", summary(check)));
    }
    let refused = result.list("egress").iter().filter(|entry| entry["decision"] == "deny" && !is_quiet);
    let hosts = std::collections::BTreeSet::from_iter(refused.filter_map(|entry| entry.text("host")));
    if !hosts.is_empty() {
        mark(Colour::Dim, "-", &format!("hosts that were refused: {}", Vec::from_iter(hosts).join(", ")));
    }
    if result["command"] != "replay" && result["command"] != "rerun" {
        unscripted(output, result);
    }
    let word = match output.marks_stale && is_only_stale(result) {
        true => output.style.paint(Colour::Yellow, "STALE"),
        false => output.style.verdict_word(verdict["pass"] == true),
    };
    output.say(&format!(
        "{word} {} ({})",
        line(result.text("scenario").unwrap_or_default()),
        line(&facts(result).join(", "))
    ));
}

/// What else had gone wrong in a run that `error` stopped, and may be why it did.
pub fn other_failures<'a>(partial: &'a Value, error: &'a Error) -> impl Iterator<Item = &'a str> {
    let failures = partial["verdict"].list("failures").iter().filter_map(|failure| failure.text("message"));
    failures.filter(|why| !why.contains(&error.message) && !error.message.contains(why))
}

pub fn stopped(output: &Output, partial: &Value, error: &Error) {
    for why in other_failures(partial, error).filter(|_| !output.is_json) {
        output.say(&format!("  {} {}", output.style.paint(Colour::Red, "✗"), line(why)));
    }
}

/// Who answered the gates that no rule did, and the lines that would script those answers.
fn unscripted(output: &Output, result: &Value) {
    let decided = result.list("decisions").iter().filter(|decision| decision["by"] != "scripted");
    let script = |decision: &Value| {
        let questions = Vec::<Question>::deserialize(&decision["questions"]).unwrap_or_default();
        let rules =
            questions.iter().filter_map(|asked| Some(rules::giving(asked, decision["detail"].text(&asked.question)?)));
        let flag = |rule: &Value| {
            let pair = format!("{}={}", rule.text("when_question")?.replace('=', r"\x3d"), rule.text("choose")?);
            (result["command"] == "skill").then(|| format!("--answer {}", shell_word(&pair)))
        };
        rules.map(|rule| flag(&rule).unwrap_or_else(|| format!("- {rule}"))).collect::<Vec<_>>()
    };
    let lines: Vec<_> = decided.flat_map(script).collect();
    if !lines.is_empty() {
        let sources = result["gateProvenance"]["bySource"].as_object().into_iter().flatten();
        let place = if result["command"] == "skill" {
            "pass these flags, or put the rules in an --answer-policy file"
        } else {
            "add these to `answers:`"
        };
        output.say(&line(&format!(
            "  gates by source: {}. To script them, {place}:",
            listing(sources.map(|(by, count)| format!("{count} {by}")))
        )));
        lines.iter().for_each(|script| output.say(&format!("    {}", line(script))));
    }
}

fn diff(output: &Output, text: &str) {
    for row in text.lines() {
        let colour = match row.chars().next() {
            Some('-') => Colour::Red,
            Some('+') => Colour::Green,
            _ => Colour::Dim,
        };
        output.say(&format!("    │{}", output.style.paint(colour, &line(row))));
    }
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

fn summary(assertion: &Value) -> String {
    excerpt(&as_written(assertion), 130)
}

pub fn as_written(assertion: &Value) -> String {
    let keys = assertion.as_object().into_iter().flatten();
    let written =
        keys.map(|(key, value)| format!("{key}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    written.collect::<Vec<_>>().join(", ")
}

/// How many checks could not be made.
pub fn skipped(result: &Value) -> u64 {
    let counted = ["full", "partial"].iter().filter_map(|key| result["skippedAssertions"][key].as_u64());
    counted.fold(0, u64::saturating_add).max(skipped_checks(result).count() as u64)
}

/// Each check that the result names as skipped, and why it was.
pub fn skipped_checks(result: &Value) -> impl Iterator<Item = (&Value, &str)> {
    let named = result.list("skippedChecks");
    let judged = result["rerun"].list("skipped").iter().filter(|_| named.is_empty());
    let named = named.iter().map(|entry| (&entry["assertion"], entry.text("reason").unwrap_or(NEEDS_LIVE_RUN)));
    named.chain(judged.map(|check| (check, "it needs a judge")))
}

/// Whether nothing fails it but the age of its recording.
pub fn is_only_stale(result: &Value) -> bool {
    let failures = result["verdict"].list("failures");
    !failures.is_empty() && failures.iter().all(|failure| failure["kind"] == "staleness")
}

pub fn facts(result: &Value) -> Vec<String> {
    // An entry with a `source` is a finding of ours, and none of the user's checks.
    let assertions = Vec::from_iter(result.list("assertions").iter().filter(|entry| entry["source"].is_null()));
    let held = assertions.iter().filter(|entry| entry["pass"] == true).count();
    let is_live = result["modelSource"] == "live" && result["command"] != "replay";
    let has_spent = is_live || (result["command"] != "replay" && result["cost"]["usd"].as_f64() > Some(0.0));
    let unchecked = result["skippedAssertions"]["full"].as_u64().unwrap_or_default();
    let sandbox = result["sandbox"].text("backend").map(|backend| match result["sandbox"]["toolchain"] == "host" {
        _ if backend == "none" => "no sandbox".into(),
        true => format!("{backend} sandbox with the host's tools"),
        false => format!("{backend} sandbox"),
    });
    let facts = [
        Some(format!("{held} of {} checks", unchecked.saturating_add(assertions.len() as u64))),
        Some(skipped(result)).filter(|count| *count > 0).map(|count| format!("{count} skipped")),
        result.text("mishap").map(|kind| format!("inconclusive: {}", kind.replace('_', " "))),
        (result["ablated"] == true).then(|| "ABLATED: the control arm, with no skill".into()),
        result["turn"].as_u64().filter(|turn| *turn > 1).map(|turn| format!("turn {turn}")),
        (result["command"] == "replay").then(|| "replayed".into()),
        result.text("modelSource").map(|source| format!("model: {source}")),
        result["rerun"]["steps"].as_u64().map(|steps| format!("{steps} step(s)")),
        result["rerun"]["sideRequests"]
            .as_u64()
            .filter(|count| *count > 0)
            .map(|count| format!("{count} side request(s) answered without a model")),
        sandbox,
        result["cost"]["usd"].as_f64().filter(|_| has_spent).map(|usd| format!("${usd:.4}")),
        result["durationMs"].as_f64().filter(|ms| *ms > 0.0).map(|ms| format!("{:.1} s", ms / 1000.0)),
    ];
    facts.into_iter().flatten().collect()
}
