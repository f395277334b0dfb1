use crate::v1::{self, run_result};
use cowork_types::evidence::records::Passage;
use cowork_types::json::{self, name_of};
use cowork_types::location::Location;
use cowork_types::result::assertion::{AssertionResult, as_written};
use cowork_types::result::rerun::Divergence;
use cowork_types::result::verdict::{Failure, FailureKind, Severity, Signal};
use cowork_types::result::{Outcome, RunResult};

impl From<Outcome> for v1::Outcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Passed => Self::Passed,
            Outcome::Failed => Self::Failed,
            Outcome::Inconclusive => Self::Inconclusive,
        }
    }
}

impl From<Location> for v1::Location {
    fn from(Location { file, line, column }: Location) -> Self {
        Self { file, line: line as u32, column: column as u32 }
    }
}

impl From<v1::Location> for Location {
    fn from(v1::Location { file, line, column }: v1::Location) -> Self {
        Self { file, line: line.into(), column: column.into() }
    }
}

impl From<FailureKind> for v1::FailureKind {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Assertion => Self::Assertion,
            FailureKind::Guard => Self::Guard,
            FailureKind::Staleness => Self::Staleness,
            FailureKind::CassetteFormat => Self::CassetteFormat,
            FailureKind::Coverage => Self::Coverage,
        }
    }
}

fn assertion(entry: &AssertionResult) -> v1::AssertionResult {
    v1::AssertionResult {
        key: entry.first_key().unwrap_or_default().into(),
        text: as_written(&entry.assertion),
        outcome: v1::Outcome::from(entry.outcome()).into(),
        message: entry.message.clone(),
        evidence: entry.evidence.clone(),
        location: entry.location.clone().map(Into::into),
        kind: v1::FailureKind::from(entry.source.unwrap_or(FailureKind::Assertion)).into(),
        expected: entry.expected.clone(),
        actual: entry.actual.clone(),
        restates: entry.restates.map(name_of),
    }
}

fn failure(Failure { kind, message, assertion, location }: Failure) -> v1::VerdictFailure {
    v1::VerdictFailure {
        kind: v1::FailureKind::from(kind).into(),
        message,
        assertion,
        location: location.map(Into::into),
    }
}

fn signal(Signal { code, severity, message, .. }: Signal) -> v1::Signal {
    v1::Signal { code, fails: severity == Severity::Fail, message }
}

fn divergence(divergence: Divergence) -> v1::Divergence {
    let acceptable = divergence.is_acceptable();
    let Divergence { step, tool, kind, fails, message, diff, texts, .. } = divergence;
    let (step, (recorded, current)) = (step.map(|step| step as u32), texts.map(|it| (it.recorded, it.current)).unzip());
    v1::Divergence { kind: name_of(kind), step, tool, fails, message, diff, recorded, current, acceptable }
}

/// It takes nothing out, so the result must be scrubbed already.
impl From<&RunResult> for v1::RunResult {
    fn from(result: &RunResult) -> Self {
        let evidence = &result.evidence;
        let skipped =
            result.named_skips().map(|(check, why)| v1::SkippedCheck { text: as_written(check), reason: why.into() });
        let stale = result.staleness.iter().flatten();
        let artifacts = evidence.artifacts.get().map(|files| {
            files
                .iter()
                .map(|file| run_result::artifacts::File { path: file.path.clone(), bytes: file.bytes })
                .collect()
        });
        let egress = evidence.egress.get().map(|entries| {
            let request = |host: &str, decision| run_result::egress::Request {
                host: host.into(),
                allowed: decision == Passage::Allow,
            };
            entries.iter().map(|entry| request(&entry.host, entry.decision)).collect()
        });
        let tool_counts = evidence.tool_counts.get().map(|counts| counts.clone().into_iter().collect());
        Self {
            scenario: result.scenario.clone(),
            scenario_file: result.scenario_file.clone(),
            outcome: v1::Outcome::from(result.outcome()).into(),
            assertions: result.assertions.iter().map(assertion).collect(),
            failures: result.verdict.failures.iter().cloned().map(failure).collect(),
            signals: result.verdict.signals.iter().cloned().map(signal).collect(),
            skipped_checks: skipped.collect(),
            mishap: evidence.mishap.map(name_of),
            partial: result.partial == Some(true),
            command: result.command.clone().unwrap_or_default(),
            model_source: result.model_source.map(name_of).unwrap_or_default(),
            lane: name_of(evidence.lane.unwrap_or_default()),
            tier: evidence.tier().into(),
            sandbox: result.sandbox.as_ref().map(|sandbox| sandbox.backend.clone()),
            baseline: result.baseline.clone(),
            run_dir: result.run_dir().map(Into::into),
            label: result.run_label.clone(),
            duration_ms: result.duration_ms,
            cost_usd: evidence.cost_usd(),
            tokens: evidence.tokens(),
            turns: evidence.turns(),
            final_message: evidence.final_message.clone(),
            error_message: evidence.error_message.clone(),
            tool_counts: tool_counts.map(|by_tool| run_result::ToolCounts { by_tool }),
            skills: evidence.skills_invoked.get().cloned().map(|invoked| run_result::Skills { invoked }),
            artifacts: artifacts.map(|files| run_result::Artifacts { files }),
            egress: egress.map(|requests| run_result::Egress { requests }),
            staleness: stale
                .map(|it| v1::Staleness { class: name_of(it.class), message: it.message.clone() })
                .collect(),
            divergences: result.divergences().iter().cloned().map(divergence).collect(),
        }
    }
}

impl v1::RunResult {
    /// From the text of a `result.json`.
    pub fn from_json(text: &str) -> Option<Self> {
        json::parse::<RunResult>(text).ok().as_ref().map(Self::from)
    }
}
