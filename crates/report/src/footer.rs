//! A result, for a person. Live and replayed runs look alike.

use crate::text::{Colour, Style, block, line, shell_word};
use cowork_types::evidence::records::{Decision, Passage};
use cowork_types::json::{Fields, name_of};
use cowork_types::location::Location;
use cowork_types::metrics::Measurement;
use cowork_types::report::other_failures;
use cowork_types::result::NetworkPolicy;
use cowork_types::result::RunResult;
use cowork_types::result::assertion::as_written;
use cowork_types::text::{cut, excerpt, listing};
use cowork_types::tier::ModelSource;
use cowork_types::{Error, rules};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::Path;

const TRANSCRIPT_CHARS: usize = 20_000;

#[derive(Clone, Copy)]
pub struct Footer<'a> {
    pub style: Style,
    /// Files are named from here.
    pub cwd: &'a Path,
    pub is_quiet: bool,
    /// A run that fails only for a stale recording is shown as STALE, and not as FAIL.
    pub marks_stale: bool,
}

fn summary(assertion: &Value) -> String {
    excerpt(&as_written(assertion), 130)
}

impl Footer<'_> {
    fn mark(self, colour: Colour, mark: &str, text: &str) -> String {
        format!("  {} {}", self.style.paint(colour, mark), line(text))
    }

    pub fn lines(self, result: &RunResult) -> Vec<String> {
        let (style, divergences, mut lines) = (self.style, result.divergences(), Vec::new());
        for passed in result.assertions.iter().filter(|entry| entry.pass && !self.is_quiet) {
            let restates =
                passed.restates.map(|by| style.paint(Colour::Dim, &format!(" (restates the {})", name_of(by))));
            lines.push(self.mark(Colour::Green, "✓", &summary(&passed.assertion)) + &restates.unwrap_or_default());
        }
        for divergence in divergences {
            let (colour, sign) = if divergence.fails { (Colour::Red, "✗") } else { (Colour::Yellow, "⚠") };
            lines.push(self.mark(colour, sign, &divergence.message));
            let diff = divergence.diff.iter().filter(|_| !self.is_quiet).flat_map(|diff| diff.lines());
            lines.extend(diff.map(|row| self.diff_row(row)));
        }
        let is_unsaid = |message: &str| divergences.iter().all(|divergence| divergence.message != message);
        for failure in result.verdict.failures.iter().filter(|failure| is_unsaid(&failure.message)) {
            let message = Location::prefix(failure.location.as_ref(), self.cwd, &failure.message);
            lines.push(self.mark(Colour::Red, "✗", &message));
        }
        let warnings = with_servers_merged(result.verdict.warnings().filter(|why| is_unsaid(why)));
        lines.extend(warnings.iter().map(|why| self.mark(Colour::Yellow, "⚠", why)));
        for (check, reason) in result.named_skips().filter(|_| !self.is_quiet) {
            lines.push(self.mark(Colour::Yellow, "-", &format!("skipped, since {reason}: {}", summary(check))));
        }
        for Measurement { id, value, unavailable } in result.metrics.iter().flatten().filter(|_| !self.is_quiet) {
            let said = value.as_ref().map_or_else(
                || format!("unavailable, as {}", unavailable.as_deref().unwrap_or_default()),
                ToString::to_string,
            );
            lines.push(self.mark(Colour::Dim, "-", &format!("{id}: {said}")));
        }
        let refused = result.evidence.egress.seen().iter().filter(|entry| entry.decision == Passage::Deny);
        let hosts = Vec::from_iter(BTreeSet::from_iter(refused.map(|entry| &*entry.host)));
        if !hosts.is_empty() && !self.is_quiet {
            lines.push(self.mark(Colour::Dim, "-", &format!("hosts that were refused: {}", hosts.join(", "))));
        }
        if !result.is_from("replay") && !result.is_from("rerun") {
            lines.extend(unscripted(result));
        }
        let word = match self.marks_stale && result.is_only_stale() {
            true => style.paint(Colour::Yellow, "STALE"),
            false => style.verdict_word(result.verdict.pass),
        };
        lines.push(format!("{word} {} ({})", line(&result.scenario), line(&facts(result).join(", "))));
        lines
    }

    /// For a run that `error` stopped.
    pub fn stopped(self, partial: &RunResult, error: &Error) -> Vec<String> {
        other_failures(partial, error).map(|why| self.mark(Colour::Red, "✗", why)).collect()
    }

    fn diff_row(self, row: &str) -> String {
        let colour = match row.chars().next() {
            Some('-') => Colour::Red,
            Some('+') => Colour::Green,
            _ => Colour::Dim,
        };
        format!("    │{}", self.style.paint(colour, &line(row)))
    }
}

/// Who answered the gates that no rule did, and the lines that would script those answers.
fn unscripted(result: &RunResult) -> Vec<String> {
    let is_ad_hoc = result.is_from("skill");
    let flag = |rule: &Value| {
        let pair = format!("{}={}", rule.text("when_question")?.replace('=', r"\x3d"), rule.text("choose")?);
        is_ad_hoc.then(|| format!("--answer {}", shell_word(&pair)))
    };
    let script = |decision: &Decision| {
        let asked = decision.questions.iter().flatten();
        let rules =
            asked.filter_map(|asked| Some(rules::giving(asked, decision.detail.as_ref()?.text(&asked.question)?)));
        Vec::from_iter(rules.map(|rule| format!("    {}", line(&flag(&rule).unwrap_or_else(|| format!("- {rule}"))))))
    };
    let decided = result.evidence.decisions.iter().filter(|decision| decision.by.as_deref() != Some("scripted"));
    let mut lines = Vec::from_iter(decided.flat_map(script));
    if !lines.is_empty() {
        let sources = result.evidence.gate_provenance.iter().flat_map(|gates| &gates.by_source);
        let sources = listing(sources.map(|(by, count)| format!("{count} {by}")));
        let place = if is_ad_hoc {
            "pass these flags, or put the rules in an --answer-policy file"
        } else {
            "add these to `answers:`"
        };
        lines.insert(0, line(&format!("  gates by source: {sources}. To script them, {place}:")));
    }
    lines
}

/// An ad hoc run is made for its reply, and a failure is explained by what was said.
pub fn transcript(result: &RunResult, transcript: &str, reply: Option<&str>) -> Option<String> {
    let (pass, is_rerun) = (result.verdict.pass, result.model_source == Some(ModelSource::Recording));
    let text = reply.filter(|_| pass).unwrap_or(transcript);
    let head = cut(text, TRANSCRIPT_CHARS);
    let rest = if head.len() < text.len() { "…" } else { "" };
    let is_wanted = (result.is_from("skill") || !(pass || is_rerun)) && !text.trim().is_empty();
    is_wanted.then(|| format!("  what the agent said:\n{}{rest}", block("  │ ", head)))
}

/// For `replay --explain`.
pub fn evidence(result: &RunResult) -> impl Iterator<Item = String> {
    result.assertions.iter().filter(|entry| entry.pass).map(|passed| {
        let restates = passed.restates.map(|by| format!(" (restates the {})", name_of(by))).unwrap_or_default();
        line(&format!("  ✓ {}{restates}", passed.evidence.as_deref().unwrap_or_default()))
    })
}

/// For `replay --mutate`.
pub fn mutation(result: &RunResult) -> impl Iterator<Item = String> {
    result.mutation.iter().flat_map(|found| {
        let (sampled, eligible, uncaught) = (found.sampled, found.eligible, found.uncaught.len());
        let head =
            format!("[mutate] {sampled} of {eligible} value(s) were changed, and no assertion noticed {uncaught}");
        std::iter::once(head).chain(found.uncaught.iter().map(|change| line(&format!("  - {change}"))))
    })
}

pub fn seconds(result: &RunResult) -> Option<f64> {
    result.duration_ms.filter(|ms| *ms > 0).map(|ms| ms as f64 / 1000.0)
}

pub fn facts(result: &RunResult) -> Vec<String> {
    // An entry with a `source` is a finding of ours, and none of the user's checks.
    let assertions = Vec::from_iter(result.assertions.iter().filter(|entry| entry.source.is_none()));
    let (held, is_replay) = (assertions.iter().filter(|entry| entry.pass).count(), result.is_from("replay"));
    let has_spent = |usd: &f64| !is_replay && (*usd > 0.0 || result.model_source == Some(ModelSource::Live));
    let unchecked = result.skipped_assertions.unwrap_or_default().full;
    let sandbox = result.sandbox.as_ref().map(|sandbox| match (&*sandbox.backend, &*sandbox.toolchain) {
        ("none", _) => "no sandbox".into(),
        (backend, _) if sandbox.network_policy == Some(NetworkPolicy::Unenforced) => {
            format!("{backend} sandbox with no enforced network policy")
        }
        (backend, "host") => format!("{backend} sandbox with the host's tools"),
        (backend, "cowork") => format!("{backend} sandbox with Cowork's tools"),
        (backend, _) => format!("{backend} sandbox"),
    });
    let side_requests = result.rerun.as_ref().map(|rerun| rerun.side_requests).filter(|count| *count > 0);
    let facts = [
        Some(format!("{held} of {} checks", unchecked.saturating_add(assertions.len() as u64))),
        Some(result.skip_count()).filter(|count| *count > 0).map(|count| format!("{count} skipped")),
        result.evidence.mishap.map(|kind| format!("inconclusive: {}", name_of(kind).replace('_', " "))),
        (result.ablated == Some(true)).then(|| "ABLATED: the control arm, with no skill".into()),
        result.turn.filter(|turn| *turn > 1).map(|turn| format!("turn {turn}")),
        result.evidence.cloud.as_ref().map(|_| "cloud lane".into()),
        is_replay.then(|| "replayed".into()),
        result.model_source.map(|source| format!("model: {}", name_of(source))),
        result.rerun.as_ref().map(|rerun| format!("{} step(s)", rerun.steps)),
        side_requests.map(|count| format!("{count} side request(s) answered without a model")),
        sandbox,
        result.evidence.cost_usd().filter(has_spent).map(|usd| format!("${usd:.4}")),
        seconds(result).map(|seconds| format!("{seconds:.1} s")),
    ];
    facts.into_iter().flatten().collect()
}

/// A plugin may name a dozen connectors, of which a test mocks one.
fn with_servers_merged<'a>(warnings: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut merged: Vec<(&str, &str, Vec<&str>)> = Vec::new();
    for warning in warnings {
        let untested = cowork_types::pattern!("(?s)^the MCP server (.+?) was not tested: (.+)").captures(warning);
        let [name, why] = untested.map_or(["", warning], |found| found.extract().1);
        match merged.iter_mut().find(|(_, other, _)| *other == why && !name.is_empty()) {
            Some((.., names)) => names.push(name),
            None => merged.push((warning, why, vec![name])),
        }
    }
    let say = |(first, why, names): (&str, &str, Vec<&str>)| match names.len() {
        1 => first.into(),
        count => format!("{count} MCP servers ({}) were not tested: {why}", names.join(", ")),
    };
    merged.into_iter().map(say).collect()
}
