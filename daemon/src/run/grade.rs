//! The two assertion keys that need more than the fold: a model's grade, and the write-back detector.

use super::{Run, cancelled};
use crate::egress::Helper;
use crate::model::{self, Payer};
use cowork_core::Result;
use cowork_core::assertions::{Check, checks, uses_key};
use cowork_core::evidence::Evidence;
use cowork_core::evidence::authored::Roots;
use cowork_core::judging::DEFAULT_MODEL;
use cowork_core::judging::rubric::{self, Captured, DEFAULT_TOTAL_BYTES, Grade, Rubric};
use cowork_core::settings::{Settings, Var};
use tokio_util::sync::CancellationToken;

const ATTEMPTS: usize = 2;

pub fn budget(settings: &Settings) -> Result<u64> {
    settings.positive(Var::AuthoredTotalBytes, DEFAULT_TOTAL_BYTES)
}

impl Run<'_> {
    pub(super) fn payer(&self, helper: Helper) -> Payer<'_> {
        Payer { meter: &self.gateway.meter, helper, accident: &self.helpers_accident }
    }

    /// It blocks while the judge is asked. An error stops the run.
    pub(super) fn examine(&self, evidence: &mut Evidence, roots: Roots, cancel: &CancellationToken) -> Result<()> {
        let assertions = &self.plan.scenario.assert;
        if uses_key(assertions, "no_lost_write_back") {
            evidence.lost_writes = Some(cowork_analyze::writeback::ANALYSER.lost_writes(evidence, roots));
        }
        let rubrics: Vec<_> = checks(assertions)
            .filter_map(|check| if let Check::semantic_matches(rubric) = check { Some(rubric) } else { None })
            .collect();
        if rubrics.is_empty() {
            return Ok(());
        }
        let files = rubric::capture(&rubrics, evidence, roots, budget(&self.order.settings)?, &self.reporter.scrubber);
        for rubric in rubrics {
            let graded = cancel.run_until_cancelled(self.grade(rubric, evidence, files.as_deref()));
            let grade = tokio::runtime::Handle::current().block_on(graded).ok_or_else(cancelled)?;
            evidence.grades.push((rubric.clone(), grade));
        }
        self.gateway.meter.overdrawn.get().cloned().map_or(Ok(()), Err)
    }

    async fn grade(&self, rubric: &Rubric, evidence: &Evidence, files: Option<&[Captured]>) -> Grade {
        let (settings, scrubber) = (&self.order.settings, &self.reporter.scrubber);
        let (prompt, showing) = match rubric.prompt(evidence, files, scrubber) {
            Ok(asked) => asked,
            Err(refusal) => return Grade { semantic_evidence: Some(refusal), ..Grade::default() },
        };
        let wanted = rubric.judge_model.as_deref().or(settings.get(Var::JudgeModel)).unwrap_or(DEFAULT_MODEL);
        let mut grade = Grade { semantic_evidence: Some(showing), ..Grade::default() };
        for _ in 0..ATTEMPTS {
            match model::ask_for(Some(self.payer(Helper::Judge)), self.daemon, settings, wanted, &prompt).await {
                Err(error) => return Grade { error: Some(error.message), ..grade },
                Ok(said) => {
                    (grade.semantic_claims, grade.judge_model) = (rubric.read_reply(&said.text), Some(said.model))
                }
            }
            if grade.semantic_claims.is_some() {
                return grade;
            }
        }
        Grade { judge_invalid: Some(true), ..grade }
    }
}
