//! Assertions: one registry entry for each key, and the evaluation of a scenario's list against evidence.

mod artifact_json;
pub mod conflicts;
mod files;
mod gates;
pub mod idle;
pub mod links;
mod live;
pub mod paths;
mod registry;
mod subagents;
mod tools;

pub use registry::{Basis, Check, KEYS, Key, Replay};

use crate::evidence::Evidence;
use crate::evidence::files::Files;
use crate::input::shapes::Regex;
use crate::judging::rubric::Grade;
use crate::plan::ModelSource;
use crate::scenario::Scenario;
use crate::text::{listing, nfc};
use crate::verdict::FailureKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// One entry of `assert`. Its keys are ANDed.
#[derive(Debug, Clone, Default)]
pub struct Assertion(pub Vec<Check>);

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
    /// It could not run, which fails a negative check too.
    Unavailable(String),
}

/// A check that passes says what it saw.
pub type Finding = Result<String, Miss>;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct AssertionResult {
    pub assertion: Value,
    pub pass: bool,
    pub message: Option<String>,
    pub evidence: Option<String>,
    /// Set on the failures that `cowork` adds itself.
    pub source: Option<FailureKind>,
    /// Set when the entry only checks what this model source dictated.
    pub restates: Option<ModelSource>,
    #[serde(flatten)]
    pub grade: Grade,
    #[serde(skip)]
    pub failed_key: Option<&'static str>,
}

pub fn checks(assertions: &[Assertion]) -> impl Iterator<Item = &Check> {
    assertions.iter().flat_map(|assertion| &assertion.0)
}

pub fn uses_key(assertions: &[Assertion], name: &str) -> bool {
    debug_assert!(KEYS.iter().any(|key| key.name == name), "{name} is no key");
    checks(assertions).any(|check| check.key().name == name)
}

pub fn delete_waivers(assertions: &[Assertion]) -> Vec<&str> {
    let lists = checks(assertions)
        .filter_map(|check| if let Check::allow_delete_in(mounts) = check { Some(mounts) } else { None });
    lists.flat_map(|mounts| mounts.iter().map(|mount| &**mount)).collect()
}

/// A scenario's `assert`, followed by one `egress_denied` for each `expect_denied` host.
pub fn all_of(scenario: &Scenario) -> Vec<Assertion> {
    let denied = scenario.expect_denied.iter().map(|host| Assertion(vec![Check::egress_denied(host.clone())]));
    scenario.assert.iter().cloned().chain(denied).collect()
}

/// Whether any key compares the files with how they were before the run.
pub fn needs_pre_run_manifest(assertions: &[Assertion]) -> bool {
    let keys = [
        "no_unexpected_files",
        "input_unmodified",
        "no_delete_in_outputs",
        "no_delete_in_mounts",
        "no_lost_write_back",
        "semantic_matches",
    ];
    keys.iter().any(|key| uses_key(assertions, key))
}

impl Assertion {
    pub fn evaluate(&self, subject: &Subject, source: ModelSource) -> AssertionResult {
        let is_dictated = source != ModelSource::Live && self.0.iter().any(|check| check.key().basis == Basis::Model);
        let is_only_that = self.0.iter().all(|check| check.key().basis != Basis::Run);
        let mut result = AssertionResult {
            assertion: crate::json::to_value(self),
            restates: (is_dictated && is_only_that).then_some(source),
            ..AssertionResult::default()
        };
        let mut seen = Vec::new();
        for check in &self.0 {
            let key = check.key();
            let tier = subject.evidence.tier();
            if let Check::semantic_matches(rubric) = check {
                result.grade = live::grade(rubric, subject).cloned().unwrap_or_default();
            }
            let finding = match key.tiers.is_empty() || key.tiers.contains(&tier) {
                true => check.run(subject).and_then(|seen| check.broken_pattern().map_or(Ok(seen), Err)),
                false => Err(Miss::Unavailable(format!(
                    "it works only at {}, and this run was at {tier}",
                    key.tiers.join(" and ")
                ))),
            };
            let finding = match subject.evidence.mishap.filter(|_| key.needs_whole_run && finding.is_ok()) {
                Some(mishap) => {
                    Err(Miss::Unavailable(format!("the run was cut short ({})", crate::json::name_of(mishap))))
                }
                None => finding,
            };
            result.message = Some(match finding {
                Ok(evidence) => {
                    seen.push(format!("{}: {evidence}", key.name));
                    continue;
                }
                Err(Miss::Failed(why)) => format!("{}: {why}", key.name),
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
}

impl Check {
    /// A cassette's patterns are not checked at load, and one that met no text was never compiled.
    fn broken_pattern(&self) -> Option<Miss> {
        let reading = crate::input::strict::read::<Assertion>(&crate::json::to_value(Assertion(vec![self.clone()])));
        reading.ok()?.broken_patterns().next().map(|issue| Miss::Unavailable(issue.message))
    }
}

impl AssertionResult {
    /// A failure that `cowork` adds itself, under `key` if it has one.
    pub fn added(source: FailureKind, key: Option<&str>, message: String) -> Self {
        let assertion = key.into_iter().map(|key| (key.to_owned(), Value::Bool(true))).collect();
        Self { assertion: Value::Object(assertion), message: Some(message), source: Some(source), ..Self::default() }
    }

    pub fn first_key(&self) -> Option<&str> {
        self.assertion.as_object()?.keys().next().map(String::as_str)
    }
}

impl Subject<'_> {
    pub fn evaluate(&self, source: ModelSource) -> Vec<AssertionResult> {
        self.assertions.iter().map(|assertion| assertion.evaluate(self, source)).collect()
    }
}

fn need<T>(collected: Option<T>, what: &str) -> Result<T, Miss> {
    collected.ok_or_else(|| Miss::Unavailable(format!("the run has no record of {what}")))
}

fn holds(is_true: bool, seen: String) -> Finding {
    if is_true { Ok(seen) } else { Err(Miss::Failed(seen)) }
}

fn at_most<T: PartialOrd + fmt::Display>(actual: Option<T>, limit: T, what: &str) -> Finding {
    let actual = need(actual, what)?;
    holds(actual <= limit, format!("{what}: {actual}, where at most {limit} may be"))
}

fn at_least(actual: Option<u64>, limit: u64, what: &str) -> Finding {
    let actual = need(actual, what)?;
    holds(actual >= limit, format!("{what}: {actual}, where at least {limit} must be"))
}

/// Whether a check wants to find something, or to find nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    Some,
    None,
}

/// A way to recognise a text.
trait Needle: fmt::Display {
    fn is_in(&self, text: &str) -> Result<bool, Miss>;
}

impl Needle for crate::input::shapes::Text {
    fn is_in(&self, text: &str) -> Result<bool, Miss> {
        Ok(nfc(text).contains(&*nfc(self)))
    }
}

impl Needle for Regex {
    fn is_in(&self, text: &str) -> Result<bool, Miss> {
        self.is_match(text).map_err(Miss::Unavailable)
    }
}

impl Needle for crate::input::shapes::ToolGlob {
    fn is_in(&self, tool: &str) -> Result<bool, Miss> {
        Ok(self.matches(tool))
    }
}

/// The items for which `test` holds.
fn select<T>(items: impl IntoIterator<Item = T>, test: impl Fn(&T) -> Result<bool, Miss>) -> Result<Vec<T>, Miss> {
    items.into_iter().filter_map(|item| test(&item).map(|is_kept| is_kept.then_some(item)).transpose()).collect()
}

/// Looks for `needle` among names. `what` is their plural.
fn among<'a>(want: Want, needle: &dyn Needle, names: impl IntoIterator<Item = &'a str>, what: &str) -> Finding {
    let names: indexmap::IndexSet<_> = names.into_iter().collect();
    match select(&names, |name| needle.is_in(name))?.as_slice() {
        [] => holds(want == Want::None, format!("{needle} matches none of the {what}: {}", listing(&names))),
        found => holds(want == Want::Some, format!("{needle} matches, among the {what}: {}", listing(found))),
    }
}

/// Looks for `needle` in texts, some of which may have lost their end. A miss on one of those proves nothing.
fn within<'a>(
    want: Want,
    needle: &dyn Needle,
    texts: impl IntoIterator<Item = (&'a str, bool)>,
    what: &str,
) -> Finding {
    let mut is_any_cut = false;
    for (text, is_cut) in texts {
        if needle.is_in(text)? {
            return holds(want == Want::Some, format!("`{needle}` is in {what}"));
        }
        is_any_cut |= is_cut;
    }
    if is_any_cut {
        return Err(Miss::Unavailable(format!(
            "`{needle}` is not in what was kept of {what}, and the rest was cut off"
        )));
    }
    holds(want == Want::None, format!("`{needle}` is not in {what}"))
}

/// Passes when there are no offenders.
fn none_of<T: AsRef<str>>(offenders: impl IntoIterator<Item = T>, what: &str) -> Finding {
    let mut offenders = offenders.into_iter().peekable();
    holds(offenders.peek().is_none(), format!("{what}: {}", listing(offenders)))
}

#[cfg(test)]
mod tests;
