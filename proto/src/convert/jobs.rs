use crate::v1::{self, test_group};
use cowork_types::Error;
use cowork_types::error::Context;
use cowork_types::job::RecordOptions;
use cowork_types::job::{
    Cell, Critique, CritiqueFinding, Group, JobResult, NotRun, Stop, Tally, TestResult, Variant, WrittenCassette,
};
use cowork_types::json::{self, name_of};
use cowork_types::tier::Lane;
use std::path::Path;

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

impl From<&TestResult> for v1::TestResult {
    fn from(test: &TestResult) -> Self {
        let cassette = |WrittenCassette { file, artifacts, text: content }| v1::WrittenCassette {
            file: text(&file),
            artifacts: artifacts as u32,
            text: content,
        };
        Self {
            index: test.index as u32,
            group: test.group as u32,
            name: test.name.clone(),
            variant: test.variant.clone(),
            lane: test.lane.map(name_of),
            file: text(&test.file),
            outcome: v1::Outcome::from(test.outcome()).into(),
            run_id: test.run_id.clone(),
            result: test.result.as_ref().map(Into::into),
            result_json: test.result.as_ref().map(|result| json::to_value(result).to_string()).unwrap_or_default(),
            error: test.error.clone().map(Into::into),
            transcript: test.transcript.clone(),
            reply: test.reply.clone(),
            cassette: test.cassette.clone().map(cassette),
            not_started: test.not_started,
            ends_job: test.ends_job,
            notes: test.notes.iter().cloned().map(Into::into).collect(),
        }
    }
}

/// The result comes from its export, which has all of the evidence.
impl TryFrom<v1::TestResult> for TestResult {
    type Error = Error;

    fn try_from(test: v1::TestResult) -> Result<Self, Error> {
        let result = (!test.result_json.is_empty()).then(|| json::parse(&test.result_json)).transpose();
        let cassette = |v1::WrittenCassette { file, artifacts, text }| WrittenCassette {
            file: file.into(),
            artifacts: artifacts as usize,
            text,
        };
        Ok(Self {
            index: test.index as usize,
            group: test.group as usize,
            name: test.name,
            variant: test.variant,
            lane: test.lane.and_then(|lane| lane.parse().ok()),
            file: test.file.into(),
            run_id: test.run_id,
            result: result.cannot("read the daemon's result")?,
            error: test.error.map(Into::into),
            ends_job: test.ends_job,
            not_started: test.not_started,
            transcript: test.transcript,
            reply: test.reply,
            cassette: test.cassette.map(cassette),
            notes: test.notes.into_iter().map(Into::into).collect(),
        })
    }
}

const STOPS: [(Stop, test_group::Stop); 4] = [
    (Stop::Unanswered, test_group::Stop::Unanswered),
    (Stop::Error, test_group::Stop::Error),
    (Stop::Diverged, test_group::Stop::Diverged),
    (Stop::Budget, test_group::Stop::Budget),
];

impl From<Group> for v1::TestGroup {
    fn from(Group { index, scenario, cell, pass, requested, completed, passes, stop, error }: Group) -> Self {
        let cell = cell.map(|Cell { model, variant: Variant { baseline, skill_dir, lane } }| test_group::Cell {
            lane: lane.map(name_of),
            model,
            baseline,
            skill_dir,
        });
        let stop = STOPS.iter().find(|(own, _)| Some(*own) == stop).map_or(0, |(_, wire)| (*wire).into());
        Self {
            index: index as u32,
            scenario,
            cell,
            pass,
            requested,
            completed,
            passes,
            stop,
            error: error.map(Into::into),
        }
    }
}

impl From<v1::TestGroup> for Group {
    fn from(group: v1::TestGroup) -> Self {
        let stop = STOPS.iter().find(|(_, wire)| *wire == group.stop()).map(|(own, _)| *own);
        let v1::TestGroup { index, scenario, cell, pass, requested, completed, passes, error, .. } = group;
        let cell = cell.map(|test_group::Cell { model, baseline, skill_dir, lane }| Cell {
            model,
            variant: Variant { baseline, skill_dir, lane: lane.and_then(|lane| lane.parse().ok()) },
        });
        Self {
            index: index as usize,
            scenario,
            cell,
            pass,
            requested,
            completed,
            passes,
            stop,
            error: error.map(Into::into),
        }
    }
}

impl From<NotRun> for v1::NotRun {
    fn from(NotRun { name, file }: NotRun) -> Self {
        Self { name, file }
    }
}

impl From<v1::NotRun> for NotRun {
    fn from(v1::NotRun { name, file }: v1::NotRun) -> Self {
        Self { name, file }
    }
}

impl v1::Job {
    /// It has passed, or had nothing to run.
    pub fn is_ok(&self) -> bool {
        matches!(self.outcome(), v1::Outcome::Passed | v1::Outcome::NotRun)
    }
}

impl From<Tally> for v1::Tally {
    fn from(Tally { passed, failed, inconclusive, causes, not_started, skipped_checks, not_run }: Tally) -> Self {
        Self {
            passed,
            failed,
            inconclusive,
            causes: causes.into_iter().collect(),
            not_started,
            skipped_checks,
            not_run,
        }
    }
}

impl From<v1::Tally> for Tally {
    fn from(
        v1::Tally { passed, failed, inconclusive, causes, not_started, skipped_checks, not_run }: v1::Tally,
    ) -> Self {
        Self {
            passed,
            failed,
            inconclusive,
            causes: causes.into_iter().collect(),
            not_started,
            skipped_checks,
            not_run,
        }
    }
}

impl From<Critique> for v1::Critique {
    fn from(
        Critique { folder, task_result, run_dir, cost_usd, failure, cautions, findings, report }: Critique,
    ) -> Self {
        let finding = |CritiqueFinding { idea, classification, source, quotation, quotation_found, action }| {
            v1::critique::Finding { idea, classification, source, quotation, quotation_found, action }
        };
        let findings = findings.into_iter().map(finding).collect();
        Self { folder, task_result, run_dir, cost_usd, failure, cautions, findings, report_json: report.to_string() }
    }
}

impl From<v1::Critique> for Critique {
    fn from(critique: v1::Critique) -> Self {
        let v1::Critique { folder, task_result, run_dir, cost_usd, failure, cautions, findings, report_json } =
            critique;
        let finding = |v1::critique::Finding { idea, classification, source, quotation, quotation_found, action }| {
            CritiqueFinding { idea, classification, source, quotation, quotation_found, action }
        };
        let (findings, report) =
            (findings.into_iter().map(finding).collect(), json::parse(&report_json).unwrap_or_default());
        Self { folder, task_result, run_dir, cost_usd, failure, cautions, findings, report }
    }
}

impl TryFrom<v1::Job> for JobResult {
    type Error = Error;

    fn try_from(job: v1::Job) -> Result<Self, Error> {
        Ok(Self {
            pass: job.is_ok(),
            id: job.job_id,
            error: job.error.map(Into::into),
            planned_runs: job.planned_runs,
            tally: job.tally.unwrap_or_default().into(),
            tests: job.tests.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
            groups: job.groups.into_iter().map(Into::into).collect(),
            not_run: job.not_run.into_iter().map(Into::into).collect(),
            matrix_cells: job.matrix_cells,
            critique: job.critique.map(Into::into),
            check: job.check.map(Into::into),
            coverage: job.coverage.map(Into::into),
            eval: job.eval.map(|eval| (eval.dir.into(), eval.exports.into_iter().map(Into::into).collect())),
        })
    }
}

impl v1::JobRequest {
    /// Empty if each scenario is to run on those that it names.
    pub fn wanted_lanes(&self) -> Result<Vec<Lane>, Error> {
        let of_run = self.run.as_ref().and_then(|run| run.lane.as_ref()).filter(|_| self.lanes.is_empty());
        self.lanes.iter().chain(of_run).map(|lane| lane.parse()).collect()
    }
}

impl From<&v1::JobRequest> for RecordOptions {
    fn from(request: &v1::JobRequest) -> Self {
        let (flags, run) = (request.record.clone().unwrap_or_default(), request.run.as_ref());
        Self {
            out: flags.out.map(Into::into),
            rerecord_stale: flags.rerecord_stale,
            from_embedded: flags.from_embedded,
            no_redact: flags.no_redact,
            allow_failing: flags.allow_failing,
            force: flags.force,
            allow_host_inventory_fixture: flags.allow_host_inventory_fixture,
            allow_host_inventory_findings: flags.allow_host_inventory_findings,
            max_artifact_bytes: flags.max_artifact_bytes.filter(|bytes| *bytes > 0),
            model: run.and_then(|run| run.model.clone()),
            has_model_decider: run.is_some_and(|run| run.on_unanswered() == v1::run_request::OnUnanswered::Llm),
            budget_usd: request.max_budget_usd,
            lanes: request.wanted_lanes().unwrap_or_default(),
        }
    }
}
