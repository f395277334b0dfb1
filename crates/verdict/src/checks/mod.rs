//! Evaluates a scenario's assertions against evidence.

pub mod artifact_json;
mod by_key;
mod calls;
mod content;
mod files;
mod gates;
mod graders;
mod hooks;
pub mod idle;
pub mod links;
mod live;
mod paths;
mod subagents;
mod table;
mod tools;
mod values;

use cowork_types::assertions::Assertion;
use cowork_types::assertions::Tag;
use cowork_types::assertions::arguments::Count;
use cowork_types::assertions::{Basis, Check};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::ending::Mishap;
use cowork_types::files::Files;
use cowork_types::input::shapes::Regex;
use cowork_types::result::assertion::{AssertionResult, as_written};
use cowork_types::text::{cut, listing, nfc};
use cowork_types::tier::ModelSource;
use std::fmt;

/// What the checks look at.
pub struct Subject<'a> {
    pub evidence: &'a Evidence,
    pub files: Option<&'a dyn Files>,
    /// The whole list, since a modifier acts from any entry.
    pub assertions: &'a [Assertion],
}

/// Why a check did not pass.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Miss {
    Failed(String),
    /// A failure with two values that can be shown side by side.
    Differs {
        why: String,
        expected: String,
        actual: String,
    },
    /// It could not run, which fails a negative check too.
    Unavailable(String),
}

/// A check that passes says what it saw.
pub type Finding = Result<String, Miss>;

impl Subject<'_> {
    pub fn evaluate(&self, source: ModelSource) -> Vec<AssertionResult> {
        self.assertions.iter().map(|assertion| evaluate(assertion, self, source)).collect()
    }
}

fn need<T>(collected: Option<T>, what: &str) -> Result<T, Miss> {
    collected.ok_or_else(|| Miss::Unavailable(format!("the run has no record of {what}")))
}

fn holds(is_true: bool, seen: String) -> Finding {
    if is_true { Ok(seen) } else { Err(Miss::Failed(seen)) }
}

/// Gives a failure what was expected and what was found.
fn with_values(finding: Finding, values: impl FnOnce() -> (String, String)) -> Finding {
    let Err(Miss::Failed(why)) = finding else { return finding };
    // Far more than a result keeps, since secrets are taken out before the last cut.
    let [expected, actual] = <[String; 2]>::from(values()).map(|text| cut(&text, 1 << 16).to_owned());
    Err(Miss::Differs { why, expected, actual })
}

/// Shows a missing text beside the one that lacks it. One that should be absent is not repeated, as it may be private.
fn with_text(finding: Finding, want: Want, matcher: &dyn Matcher, text: impl FnOnce() -> String) -> Finding {
    if want == Want::Some { with_values(finding, || (matcher.to_string(), text())) } else { finding }
}

fn at_most<T: PartialOrd + fmt::Display>(actual: Option<T>, limit: T, what: &str) -> Finding {
    let actual = need(actual, what)?;
    let finding = holds(actual <= limit, format!("{what}: {actual}, where at most {limit} may be"));
    with_values(finding, || (format!("at most {limit}"), actual.to_string()))
}

fn at_least(actual: Option<u64>, limit: u64, what: &str) -> Finding {
    let actual = need(actual, what)?;
    let finding = holds(actual >= limit, format!("{what}: {actual}, where at least {limit} must be"));
    with_values(finding, || (format!("at least {limit}"), actual.to_string()))
}

/// Holds a count to its bounds. `unsure` more may belong to it, and `seen` says what there was.
fn counted((sure, unsure): (u64, u64), wanted: Count, what: &str, seen: &str, run: &Subject) -> Finding {
    let said = format!("{what}: {sure}, where {wanted} must be; {seen}");
    let is_within = |count: u64| count >= wanted.least() && wanted.max.is_none_or(|max| count <= max);
    let may_hold = sure + unsure >= wanted.least() && wanted.max.is_none_or(|max| sure <= max);
    match run.evidence.mishap.filter(|_| wanted.max.is_some()) {
        _ if !may_hold => with_values(Err(Miss::Failed(said)), || (wanted.to_string(), sure.to_string())),
        Some(mishap) => Err(cut_short(mishap)),
        None if is_within(sure) && is_within(sure + unsure) => Ok(said),
        None => Err(Miss::Unavailable(format!("of {unsure} more, too little is known; {said}"))),
    }
}

fn cut_short(mishap: Mishap) -> Miss {
    Miss::Unavailable(format!("the run was cut short ({})", cowork_types::json::name_of(mishap)))
}

/// Whether a check wants to find something, or to find nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Some,
    None,
}

/// A way to recognise a text.
trait Matcher: fmt::Display {
    fn is_in(&self, text: &str) -> Result<bool, Miss>;
}

impl Matcher for cowork_types::input::shapes::Text {
    fn is_in(&self, text: &str) -> Result<bool, Miss> {
        Ok(nfc(text).contains(&*nfc(self)))
    }
}

impl Matcher for Regex {
    fn is_in(&self, text: &str) -> Result<bool, Miss> {
        self.is_match(text).map_err(Miss::Unavailable)
    }
}

impl Matcher for cowork_types::input::shapes::ToolGlob {
    fn is_in(&self, tool: &str) -> Result<bool, Miss> {
        Ok(self.matches(tool))
    }
}

/// The items for which `test` holds.
fn select<T>(items: impl IntoIterator<Item = T>, test: impl Fn(&T) -> Result<bool, Miss>) -> Result<Vec<T>, Miss> {
    items.into_iter().filter_map(|item| test(&item).map(|is_kept| is_kept.then_some(item)).transpose()).collect()
}

/// Looks for `matcher` among names. `what` is their plural.
fn among<'a>(want: Want, matcher: &dyn Matcher, names: impl IntoIterator<Item = &'a str>, what: &str) -> Finding {
    let names: indexmap::IndexSet<_> = names.into_iter().collect();
    match select(&names, |name| matcher.is_in(name))?.as_slice() {
        [] => {
            let finding =
                holds(want == Want::None, format!("{matcher} matches none of the {what}: {}", listing(&names)));
            with_text(finding, want, matcher, || listing(&names))
        }
        found => holds(want == Want::Some, format!("{matcher} matches, among the {what}: {}", listing(found))),
    }
}

/// Looks for `matcher` in texts, some of which may have lost their end. A miss on one of those proves nothing.
fn within<'a>(
    want: Want,
    matcher: &dyn Matcher,
    texts: impl IntoIterator<Item = (&'a str, bool)>,
    what: &str,
) -> Finding {
    let mut is_any_cut = false;
    for (text, is_cut) in texts {
        if matcher.is_in(text)? {
            return holds(want == Want::Some, format!("`{matcher}` is in {what}"));
        }
        is_any_cut |= is_cut;
    }
    if is_any_cut {
        return Err(Miss::Unavailable(format!(
            "`{matcher}` is not in what was kept of {what}, and the rest was cut off"
        )));
    }
    holds(want == Want::None, format!("`{matcher}` is not in {what}"))
}

/// Passes when there are no offenders.
fn none_of<T: AsRef<str>>(offenders: impl IntoIterator<Item = T>, what: &str) -> Finding {
    let mut offenders = offenders.into_iter().peekable();
    holds(offenders.peek().is_none(), format!("{what}: {}", listing(offenders)))
}

pub fn evaluate(assertion: &Assertion, subject: &Subject, source: ModelSource) -> AssertionResult {
    let is_dictated = source != ModelSource::Live && assertion.0.iter().any(|check| check.key().basis == Basis::Model);
    let is_only_that = assertion.0.iter().all(|check| check.key().basis != Basis::Run && !calls::reads_result(check));
    let mut result = AssertionResult {
        assertion: cowork_types::json::to_value(assertion),
        restates: (is_dictated && is_only_that).then_some(source),
        ..AssertionResult::default()
    };
    let mut seen = Vec::new();
    for check in &assertion.0 {
        let key = check.key();
        let tier = subject.evidence.tier();
        if let Check::semantic_matches(rubric) = check {
            result.grade = live::grade(rubric, subject).cloned().unwrap_or_default();
        }
        let finding = match key.tiers.is_empty() || key.tiers.contains(&tier) {
            true if let Some(why) = check.flaw() => Err(Miss::Failed(why)),
            true => by_key::run(check, subject).and_then(|seen| broken_pattern(check).map_or(Ok(seen), Err)),
            false => Err(Miss::Unavailable(format!(
                "it works only at {}, and this run was at {tier}",
                key.tiers.join(" and ")
            ))),
        };
        let finding = match subject.evidence.mishap.filter(|_| key.has(Tag::WholeRun) && finding.is_ok()) {
            Some(mishap) => Err(cut_short(mishap)),
            None => finding,
        };
        result.unavailable = matches!(finding, Err(Miss::Unavailable(_))).then_some(true);
        result.message = Some(match finding {
            Ok(evidence) => {
                seen.push(format!("{}: {evidence}", key.name));
                continue;
            }
            Err(Miss::Failed(why)) => {
                let written = as_written(&serde_json::json!({key.name: check.argument()}));
                (result.expected, result.actual) = (Some(written), Some(why.clone()));
                format!("{}: {why}", key.name)
            }
            Err(Miss::Differs { why, expected, actual }) => {
                (result.expected, result.actual) = (Some(expected), Some(actual));
                format!("{}: {why}", key.name)
            }
            Err(Miss::Unavailable(why)) => format!("evidence unavailable: cannot verify {}: {why}", key.name),
        });
        result.failed_key = Some(key.name);
        return result;
    }
    match seen.is_empty() {
        true => AssertionResult { message: Some("the entry has no key, so it checks nothing".into()), ..result },
        false => AssertionResult { pass: true, evidence: Some(seen.join("; ")), ..result },
    }
}

/// A cassette's patterns are not checked at load, and one that met no text was never compiled.
fn broken_pattern(check: &Check) -> Option<Miss> {
    let reading =
        cowork_types::input::strict::read::<Assertion>(&cowork_types::json::to_value(Assertion(vec![check.clone()])));
    reading.ok()?.broken_patterns().next().map(|issue| Miss::Unavailable(issue.advice()))
}
