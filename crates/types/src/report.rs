//! What a report in JUnit, Markdown or HTML is made from.

use crate::eval::Eval;
use crate::evidence::activity::HookRun;
use crate::evidence::records::EgressEntry;
use crate::job::{NotRun, TestResult};
use crate::lanes::{SideBySide, side_by_side};
use crate::location::Location;
use crate::result::assertion::as_written;
use crate::result::{NEEDS_LIVE_RUN, Outcome, RunResult};
use crate::tier::Lane;
use crate::views::check::{Check, Coverage};
use crate::{Error, Note};
use std::collections::HashMap;
use std::path::PathBuf;

#[derive(Default)]
pub struct Report {
    pub command: String,
    /// The command's own verdict, which a pass rate or a cut matrix can set against its cases'.
    pub pass: bool,
    pub cases: Vec<Case>,
    pub not_run: Vec<NotRun>,
    /// What refused or ended the command.
    pub error: Option<Error>,
    pub findings: Vec<Finding>,
    pub check: Option<Check>,
    pub coverage: Option<Coverage>,
    pub eval: Option<std::rc::Rc<Eval>>,
}

/// What a linter or `verify-cassettes` found.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default)]
pub struct Finding {
    pub severity: String,
    pub rule: String,
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

/// One run, or one that was to be made and was not. All of it is scrubbed.
#[derive(Default)]
pub struct Case {
    pub name: String,
    /// The name that it has on either lane, and its own lane.
    pub on_lane: Option<(String, Lane)>,
    pub result: Option<RunResult>,
    pub error: Option<Error>,
    /// The scenario or cassette that was given.
    pub source: Option<PathBuf>,
    /// The run dir or cassette that holds its events.
    pub recording: Option<String>,
}

impl Finding {
    pub fn place(&self) -> String {
        self.line.map_or(self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}

impl Report {
    /// Makes names unique, and gives a failure that no case accounts for a case of its own, so that no reader sees all green.
    #[must_use]
    pub fn settled(mut self) -> Self {
        let mut seen = HashMap::<String, usize>::new();
        let compared = self.lanes();
        for case in &mut self.cases {
            if let Some((name, lane)) = case.on_lane.as_ref().filter(|(name, _)| compared.contains_key(name)) {
                case.name = format!("{name} [{lane}]");
            }
            let count = seen.entry(case.name.clone()).or_default();
            *count += 1;
            if *count > 1 {
                case.name = format!("{} #{count}", case.name);
            }
        }
        let is_told = |error: &Error| self.cases.iter().any(|case| case.error_message() == Some(&error.message));
        let is_green = self.count(Outcome::Passed) == self.cases.len()
            && self.findings.is_empty()
            && self.eval.as_ref().is_none_or(|eval| eval.summary.outcome == Outcome::Passed)
            && self.check.as_ref().is_none_or(|check| check.count(crate::views::lint::Severity::Error) == 0);
        let shortfall = self.coverage.as_ref().filter(|coverage| !coverage.is_enough()).map(Coverage::summary);
        let unexplained =
            || Error::runtime(shortfall.unwrap_or("the command failed as a whole; its output says why".into()));
        let error = self.error.take().filter(|error| !is_told(error)).or((!self.pass && is_green).then(unexplained));
        let name = format!("cowork {}", self.command);
        self.cases.extend(error.map(|error| Case { name, error: Some(error), ..Case::default() }));
        self
    }

    /// Every test was left out, so it has neither passed nor failed.
    pub fn is_idle(&self) -> bool {
        let has_other_parts = self.check.is_some() || self.eval.is_some();
        self.pass && self.cases.is_empty() && !self.not_run.is_empty() && !has_other_parts
    }

    pub fn lanes(&self) -> SideBySide {
        let run = |case: &Case| case.on_lane.clone().map(|(name, lane)| (name, lane, case.outcome()));
        side_by_side(self.cases.iter().filter_map(run))
    }

    pub fn count(&self, outcome: Outcome) -> usize {
        self.cases.iter().filter(|case| case.outcome() == outcome).count()
    }

    /// What has failed comes first.
    pub fn worst_first(&self) -> Vec<&Case> {
        let mut cases = Vec::from_iter(&self.cases);
        cases.sort_by_key(|case| case.outcome());
        cases
    }

    /// Such as `3 passed, 1 failed`.
    pub fn tally(&self) -> String {
        let counted = Outcome::ALL.into_iter().map(|outcome| (self.count(outcome), outcome));
        let parts = counted.filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {}", kind.word()));
        let skipped = self.cases.iter().map(Case::skip_count).fold(0, u64::saturating_add);
        let skipped = (skipped > 0).then(|| format!("{skipped} check(s) skipped"));
        let findings = (!self.findings.is_empty()).then(|| format!("{} finding(s)", self.findings.len()));
        parts
            .chain((!self.not_run.is_empty()).then(|| format!("{} not run", self.not_run.len())))
            .chain(skipped)
            .chain(findings)
            .chain(self.check.as_ref().map(Check::tally))
            .chain(self.eval.as_deref().map(Eval::tally))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl From<RunResult> for Case {
    fn from(result: RunResult) -> Self {
        let (name, recording) = (result.scenario.clone(), result.run_dir().map(Into::into));
        let on_lane = result.evidence.lane.map(|lane| (name.clone(), lane));
        Self { name, recording, on_lane, result: Some(result), ..Self::default() }
    }
}

impl From<TestResult> for Case {
    fn from(test: TestResult) -> Self {
        let (name, run) = (test.name_and_variant(), test.result.map(Self::from).unwrap_or_default());
        let on_lane = test.lane.or(run.on_lane.as_ref().map(|(_, lane)| *lane)).map(|lane| (name.clone(), lane));
        Self { name, on_lane, error: test.error, source: Some(test.file), ..run }
    }
}

/// What else had gone wrong in a run that `error` stopped, and may be why it did.
pub fn other_failures<'a>(partial: &'a RunResult, error: &'a Error) -> impl Iterator<Item = &'a str> {
    let failures = partial.verdict.failures.iter().map(|failure| &*failure.message);
    failures.filter(|why| !why.contains(&error.message) && !error.message.contains(why))
}

impl Case {
    pub fn outcome(&self) -> Outcome {
        Outcome::of(self.result.as_ref(), self.error.as_ref())
    }

    fn error_message(&self) -> Option<&String> {
        self.error.as_ref().map(|error| &error.message).or(self.result.as_ref()?.evidence.error_message.as_ref())
    }

    /// Never empty for a case that has not passed.
    pub fn failures(&self) -> Vec<(String, Option<&Location>)> {
        if let Some(error) = &self.error {
            let told = [Some(&*error.message), error.hint.as_deref()].into_iter().flatten();
            let others = self.result.iter().flat_map(|partial| other_failures(partial, error));
            return vec![(Vec::from_iter(told.chain(others)).join("\n"), None)];
        }
        let failures = self.result.iter().flat_map(|result| &result.verdict.failures);
        let mut failures = Vec::from_iter(failures.map(|failure| (failure.message.clone(), failure.location.as_ref())));
        if failures.is_empty() && self.outcome() != Outcome::Passed {
            failures.push((self.error_message().cloned().unwrap_or("the run did not pass".into()), None));
        }
        failures
    }

    /// What a reader should know that changes no verdict: warnings, staleness, and checks that were skipped.
    pub fn caveats(&self) -> Vec<String> {
        let (Some(result), failures) = (&self.result, self.failures()) else { return Vec::new() };
        let stale = result.staleness.iter().flatten().map(|finding| &finding.message);
        let stale = stale.filter(|why| !failures.iter().any(|(failure, _)| failure.contains(*why)));
        let skipped = self.skips().into_iter().map(|(check, reason)| format!("skipped, since {reason}: {check}"));
        let warnings = result.verdict.warnings().map(str::to_owned);
        warnings.chain(stale.map(|why| format!("stale: {why}"))).chain(skipped).collect()
    }

    /// How each run of a plugin's hook ended. Those that ended alike are counted.
    pub fn hook_runs(&self) -> Vec<String> {
        let events = self.result.iter().flat_map(|result| result.evidence.context_events.seen());
        let runs = events.filter(|event| event.subtype == HookRun::SUBTYPE).filter_map(|event| event.data.as_ref());
        let mut counts = indexmap::IndexMap::<_, usize>::new();
        runs.map(HookRun::of)
            .for_each(|run| *counts.entry(format!("{} → {}", run.name(), run.summary())).or_default() += 1);
        counts.into_iter().map(|(run, count)| if count > 1 { format!("{run} (×{count})") } else { run }).collect()
    }

    pub fn skip_count(&self) -> u64 {
        self.result.as_ref().map_or(0, RunResult::skip_count)
    }

    /// Each check that was skipped, and why.
    pub fn skips(&self) -> Vec<(String, &str)> {
        const MAX_UNNAMED: u64 = 10_000;
        let named = self.result.iter().flat_map(RunResult::named_skips);
        let mut all = Vec::from_iter(named.map(|(check, reason)| (as_written(check), reason)));
        let unnamed = all.len() as u64..self.skip_count().min(MAX_UNNAMED);
        all.extend(unnamed.map(|index| (format!("check {}", index + 1), NEEDS_LIVE_RUN)));
        all
    }
}

/// What the page shows of a recording, beyond its result.
pub struct RunDetails {
    pub steps: Vec<Step>,
    pub earlier_turns: usize,
    pub egress: Vec<EgressEntry>,
    /// `None` if they were not recorded.
    pub artifacts: Option<Vec<Preview>>,
    pub notes: Vec<Note>,
}

pub struct Preview {
    pub path: String,
    pub bytes: u64,
    pub is_git_ignored: bool,
    pub content: Option<Vec<u8>>,
    pub document: Option<std::sync::Arc<crate::document::Reading>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum StepKind {
    Prompt,
    Words,
    Thinking,
    #[default]
    Tool,
    Subagent,
    Gate,
    Hook,
    Egress,
    End,
}

#[derive(Debug, Default)]
pub struct Step {
    pub kind: StepKind,
    pub label: String,
    pub subject: String,
    /// All of a call's input, where `subject` is only its gist.
    pub input: Option<String>,
    pub outcome: Option<String>,
    pub is_fault: bool,
    /// How many sub-agents deep it happened.
    pub depth: usize,
    /// Since the turn began. Words have no time of their own.
    pub began_ms: Option<u64>,
    pub ended_ms: Option<u64>,
}

impl Step {
    pub fn new(kind: StepKind, label: &str, subject: &str) -> Self {
        Self { kind, label: label.into(), subject: subject.into(), ..Self::default() }
    }
}
