//! The two turns of a critique's session.

use super::corpus::Corpus;
use super::package::Package;
use super::prompts;
use super::report::{Breakdown, Report};
use crate::jobs::job::Job;
use cowork_plan::fs::write_atomically;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_proto::v1;
use cowork_proto::v1::job_event::Event;
use cowork_proto::v1::run_request::{OnUnanswered, Purpose};
use cowork_store::review::Recording;
use cowork_store::run_dir::RunDir;
use cowork_types::assertions::{Assertion, Basis, Check, checks};
use cowork_types::error::Context;
use cowork_types::evidence::records::RunOutcome;
use cowork_types::job::TestResult;
use cowork_types::json::to_value;
use cowork_types::json::{merged, name_of, present};
use cowork_types::paths::name;
use cowork_types::tier::Tier;
use cowork_types::{Result, file_names};
use cowork_verdict::fold::ending::is_spent_quota;
use cowork_verdict::grading::PromptFence;
use serde_json::{Value, json};

pub struct Turns<'a> {
    job: &'a Job,
    file: ScenarioFile,
    /// Both turns run at it, whatever `cowork` stands for meanwhile.
    tier: Tier,
    session_id: String,
}

/// Why a turn says nothing of the skill.
fn breakdown(phase: &'static str, turn: &TestResult) -> Option<Breakdown> {
    if let Some(error) = &turn.error {
        return Some(Breakdown { phase, kind: name_of(error.category), message: error.message.clone() });
    }
    let evidence = &turn.result.as_ref()?.evidence;
    let is_spent = evidence.error_message.as_deref().is_some_and(is_spent_quota);
    let kind = is_spent.then(|| "usage_limit".into()).or(evidence.mishap.map(name_of))?;
    Some(Breakdown { phase, message: evidence.error_message.clone().unwrap_or(kind.clone()), kind })
}

impl<'a> Turns<'a> {
    pub fn new(job: &'a Job, file: ScenarioFile) -> Result<Self> {
        let baseline = cowork_plan::baselines::load(&file.scenario.baseline, &job.settings)?;
        let tier = baseline.effective_tier(file.scenario.fidelity.unwrap_or_default(), &job.settings);
        Ok(Self { job, file, tier, session_id: format!("crit-{}", PromptFence::fresh().0) })
    }

    pub fn report(&self, folder: &str, corpus: &Corpus) -> Report {
        Report {
            folder: folder.into(),
            prompt: self.file.scenario.prompt.clone(),
            session_id: self.session_id.clone(),
            tier: self.tier,
            requested_tier: self.file.scenario.fidelity.filter(|asked| *asked != self.tier),
            skill: corpus.skill.clone(),
            skill_status: corpus.status,
            ..Report::default()
        }
    }

    /// `changes` replace keys of the scenario, and a null removes one.
    async fn turn(&self, index: usize, changes: Value, request: v1::RunRequest) -> TestResult {
        let (name, document) = (self.file.scenario.name.clone(), &self.file.document);
        let text = present(merged([document.value.clone(), json!({"name": name, "fidelity": self.tier}), changes]))
            .to_string();
        let request = v1::RunRequest {
            scenario_text: Some(text),
            session_id: Some(self.session_id.clone()),
            purpose: Purpose::Skill.into(),
            ..request
        };
        let test = self
            .job
            .attempt(TestResult { index, name, file: document.file.clone(), ..Default::default() }, request)
            .await;
        self.job.report(&test);
        test
    }

    fn inputs(&self) -> Result<String> {
        let (settings, mut listed) = (&self.job.settings, String::new());
        let (session, base) = self.file.session(settings)?;
        for upload in &session.uploads {
            let path = settings.path(upload, &base)?;
            listed += &format!("upload: {} ({} bytes)\n", name(&path), path.metadata().map_or(0, |file| file.len()));
        }
        for folder in &session.folders {
            listed += &format!("folder: {}\n", name(&settings.path(&folder.from, &base)?));
        }
        Ok(listed)
    }

    /// `None` when a turn broke down, which the report then says.
    pub async fn take(&self, corpus: &Corpus, report: &mut Report) -> Result<Option<Package>> {
        let job = self.job;
        let task = self.turn(0, Value::Null, job.template()).await;
        report.breakdown = breakdown("task turn", &task);
        report.task = match (task.result, task.error) {
            (None, Some(refusal)) => return Err(refusal),
            (result, _) => result.unwrap_or_default(),
        };
        if report.breakdown.is_some() {
            return Ok(None);
        }
        let (dir, mut notes) = (RunDir(report.task.out_dir.clone().into()), Vec::new());
        for (file, copy) in [(file_names::RESULT, "result.graded.json"), (file_names::TRACE, "trace.graded.json")] {
            std::fs::copy(dir.turn(1).join(file), dir.join(copy)).cannot_path("write", &dir.join(copy))?;
        }
        let graded = Recording::open(&report.task.out_dir, &job.settings, &mut notes)?;
        let package = Package::new(&graded, corpus, &self.inputs()?, &job.scrubber);
        write_atomically(&dir.join("critique-evidence-package.txt"), &package.text)?;
        report.evidence = json!({
            "evidenceBudget": package.budget, "turn1ResultDegraded": !graded.result.is_object(),
            "turn1SliceDegraded": !notes.is_empty(),
        });

        job.emit(Event::Phase("reflection turn".into()));
        let changes = json!({
            "prompt": prompts::REFLECTION, "answers": null, "timeout_ms": null, "on_unanswered": null, "expect_denied": null,
            "assert": Value::from_iter(self.reflections_assertions()),
        });
        let request =
            v1::RunRequest { resume: true, label: None, on_unanswered: OnUnanswered::First.into(), ..job.template() };
        let turn = self.turn(1, changes, request).await;
        let (broke, reflected) = (breakdown("reflection turn", &turn), turn.result.unwrap_or_default());
        let is_sound = reflected.evidence.result == RunOutcome::Success
            && reflected.turn > Some(1)
            && reflected.out_dir == report.task.out_dir;
        let message = reflected.evidence.error_message.clone().unwrap_or("it did not succeed as a second turn".into());
        report.breakdown =
            broke.or((!is_sound).then(|| Breakdown { phase: "reflection turn", kind: "agent".into(), message }));
        report.reflection_usd = reflected.evidence.cost_usd();
        report.self_report =
            reflected.evidence.final_message.filter(|text| report.breakdown.is_none() && !text.trim().is_empty());
        Ok(report.breakdown.is_none().then_some(package))
    }

    /// The task's checks say nothing of the reflection, and its waivers still hold.
    fn reflections_assertions(&self) -> impl Iterator<Item = Value> {
        let waivers = checks(&self.file.scenario.assert).filter(|check| check.key().basis == Basis::Modifier).cloned();
        [Check::result(RunOutcome::Success)].into_iter().chain(waivers).map(|check| to_value(Assertion(vec![check])))
    }
}
