//! The two assertion keys that need more than the fold: a model's grade, and the write-back detector.

use super::Run;
use crate::egress::Helper;
use crate::model::{self, BilledRun};
use cowork_types::Error;
use cowork_types::Result;
use cowork_types::assertions::KeyName;
use cowork_types::assertions::rubrics;
use cowork_types::assertions::uses_key;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::Observation;
use cowork_types::rubric::{Grade, Rubric};
use cowork_types::settings::{Settings, Var};
use cowork_verdict::authored::Roots;
use cowork_verdict::grading::DEFAULT_MODEL;
use cowork_verdict::grading::rubric::{self, Captured, DEFAULT_TOTAL_BYTES};
use tokio_util::sync::CancellationToken;

const ATTEMPTS: usize = 2;

pub fn budget(settings: &Settings) -> Result<u64> {
    settings.positive(Var::AuthoredTotalBytes, DEFAULT_TOTAL_BYTES)
}

impl Run<'_> {
    pub(super) fn billed_run(&self, helper: Helper) -> BilledRun<'_> {
        BilledRun { meter: &self.gateway.meter, helper, interruption: &self.helper_failure }
    }

    /// It blocks while the judge is asked. An error stops the run.
    pub(super) fn grade(
        &self,
        evidence: &Evidence,
        roots: Roots,
        cancel: &CancellationToken,
        found: &mut Vec<Observation>,
    ) -> Result<()> {
        let assertions = &self.plan.scenario.assert;
        if uses_key(assertions, KeyName::no_lost_write_back) {
            found.push(Observation::LostWrites(cowork_verdict::authored::lost_writes(
                &cowork_analyze::writeback::ANALYSER,
                evidence,
                roots,
            )));
        }
        let rubrics = Vec::from_iter(rubrics(assertions));
        if rubrics.is_empty() {
            return Ok(());
        }
        let files = rubric::capture(&rubrics, evidence, roots, budget(&self.spec.settings)?, &self.reporter.scrubber);
        for rubric in rubrics {
            let graded = cancel.run_until_cancelled(self.ask_judge(rubric, evidence, files.as_deref()));
            let grade = tokio::runtime::Handle::current().block_on(graded).ok_or_else(Error::cancelled)?;
            found.push(Observation::Graded(rubric.clone(), grade));
        }
        self.gateway.meter.overdrawn.get().cloned().map_or(Ok(()), Err)
    }

    async fn ask_judge(&self, rubric: &Rubric, evidence: &Evidence, files: Option<&[Captured]>) -> Grade {
        let (settings, scrubber) = (&self.spec.settings, &self.reporter.scrubber);
        let (prompt, showing) = match rubric::prompt(rubric, evidence, files, scrubber) {
            Ok(asked) => asked,
            Err(refusal) => return Grade { semantic_evidence: Some(refusal), ..Grade::default() },
        };
        let wanted = rubric.judge_model.as_deref().or(settings.get(Var::JudgeModel)).unwrap_or(DEFAULT_MODEL);
        let mut grade = Grade { semantic_evidence: Some(showing), ..Grade::default() };
        for _ in 0..ATTEMPTS {
            match model::ask_for(
                Some(self.billed_run(Helper::Judge)),
                self.daemon.sandboxes(),
                settings,
                wanted,
                &prompt,
            )
            .await
            {
                Err(error) => return Grade { error: Some(error.message), ..grade },
                Ok(said) => {
                    (grade.semantic_claims, grade.judge_model) =
                        (rubric::read_reply(rubric, &said.text), Some(said.model))
                }
            }
            if grade.semantic_claims.is_some() {
                return grade;
            }
        }
        Grade { judge_invalid: Some(true), ..grade }
    }
}
