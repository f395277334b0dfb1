//! Has a model grade the rubrics of a run that has ended, now or earlier.

use crate::model::{self, BilledRun, Question};
use crate::sandbox::Sandboxes;
use cowork_store::material::FinishedRun;
use cowork_types::Result;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::material::Material;
use cowork_types::rubric::{Claim, Grade, Rubric};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_verdict::grading::model_for;
use cowork_verdict::grading::rubric::{self, Captured, DEFAULT_TOTAL_BYTES};

/// For each vote, if the reply cannot be read.
const ATTEMPTS: usize = 2;

pub fn file_budget(settings: &Settings) -> Result<u64> {
    settings.positive(Var::AuthoredTotalBytes, DEFAULT_TOTAL_BYTES)
}

pub struct Judge<'a> {
    pub billed_run: BilledRun<'a>,
    pub sandboxes: Sandboxes<'a>,
    pub settings: &'a Settings,
    pub scrubber: &'a Scrubber,
}

impl Judge<'_> {
    /// The run's evidence holds the material that the rubrics focus on. It reads the run's files before it waits.
    pub async fn grade(&self, rubrics: &[&Rubric], run: &FinishedRun<'_>) -> Result<Vec<(Rubric, Grade)>> {
        let of_files = Vec::from_iter(rubrics.iter().copied().filter(|rubric| rubric.focus.is_none()));
        let budget = if of_files.is_empty() { 0 } else { file_budget(self.settings)? };
        let files = rubric::capture(&of_files, run.evidence, run.roots(), budget, self.scrubber);
        let mut grades = Vec::new();
        for rubric in rubrics {
            grades.push(((*rubric).clone(), self.grade_one(rubric, run.evidence, files.as_deref()).await));
        }
        Ok(grades)
    }

    async fn grade_one(&self, rubric: &Rubric, evidence: &Evidence, files: Option<&[Captured]>) -> Grade {
        let asked = match &rubric.focus {
            Some(focus) => rubric::focused_prompt(rubric, focus, evidence, self.scrubber),
            None => rubric::prompt(rubric, evidence, files, self.scrubber),
        };
        let (prompt, showing) = match asked {
            Ok(asked) => asked,
            Err(refusal) => return Grade { semantic_evidence: Some(refusal), ..Grade::default() },
        };
        let image = match rubric.focus.as_ref().and_then(|focus| evidence.material(focus)) {
            Some(Material::Image { media_type, bytes }) => Some((*media_type, bytes.as_slice())),
            _ => None,
        };
        let question = Question { model: model_for(rubric, self.settings), prompt: &prompt, image };
        let (mut grade, mut ballots) = (Grade { semantic_evidence: Some(showing), ..Grade::default() }, Vec::new());
        while grade.semantic_claims.is_none() {
            match self.vote(rubric, question, &mut grade).await {
                Ok(Some(claims)) => ballots.push(claims),
                Ok(None) => return Grade { judge_invalid: Some(true), ..grade },
                Err(error) => return Grade { error: Some(error.message), ..grade },
            }
            grade.semantic_claims = rubric::majority(&ballots, rubric.votes.map_or(1, |votes| votes.get().into()));
        }
        grade
    }

    async fn vote(&self, rubric: &Rubric, question: Question<'_>, grade: &mut Grade) -> Result<Option<Vec<Claim>>> {
        for _ in 0..ATTEMPTS {
            let said = model::ask_for(Some(self.billed_run), self.sandboxes, self.settings, question).await?;
            grade.judge_model = Some(said.model);
            if let Some(claims) = rubric::read_reply(rubric, &said.text) {
                return Ok(Some(claims));
            }
        }
        Ok(None)
    }
}
