//! The assertion keys that need more than the fold: the graders' texts, a model's grade, and the write-back detector.

use super::Run;
use crate::egress::Helper;
use crate::judge::Judge;
use crate::model::BilledRun;
use cowork_store::material::FinishedRun;
use cowork_types::assertions::{KeyName, rubrics, uses_key};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::Observation;
use cowork_types::{Error, Result};
use cowork_verdict::authored::lost_writes;
use tokio_util::sync::CancellationToken;

impl Run<'_> {
    pub(super) fn billed_run(&self, helper: Helper) -> BilledRun<'_> {
        BilledRun { meter: &self.gateway.meter, helper, interruption: &self.helper_failure }
    }

    /// It blocks while the judge is asked. An error stops the run.
    pub(super) fn grade(
        &self,
        run: &FinishedRun,
        cancel: &CancellationToken,
        found: &mut Vec<Observation>,
    ) -> Result<()> {
        let assertions = &self.plan.scenario.assert;
        if uses_key(assertions, KeyName::no_lost_write_back) {
            let lost = lost_writes(&cowork_analyze::writeback::ANALYSER, run.evidence, run.roots());
            found.push(Observation::LostWrites(lost));
        }
        let (material, rubrics) = (run.material(assertions), Vec::from_iter(rubrics(assertions)));
        found.extend(material.iter().cloned().map(|(focus, material)| Observation::Material(focus, material)));
        if rubrics.is_empty() {
            return Ok(());
        }
        let judge = Judge {
            billed_run: self.billed_run(Helper::Judge),
            sandboxes: self.daemon.sandboxes(),
            settings: &self.spec.settings,
            scrubber: &self.reporter.scrubber,
        };
        let run = FinishedRun { evidence: &Evidence { material, ..run.evidence.clone() }, ..*run };
        let graded = cancel.run_until_cancelled(judge.grade(&rubrics, &run));
        let grades = tokio::runtime::Handle::current().block_on(graded).ok_or_else(Error::cancelled)??;
        found.extend(grades.into_iter().map(|(rubric, grade)| Observation::Graded(rubric, grade)));
        self.gateway.meter.overdrawn.get().cloned().map_or(Ok(()), Err)
    }
}
