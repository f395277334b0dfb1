//! A critique's report, and the files that keep it.

use super::items::{Findings, Item};
use cowork_plan::fs::write_atomically;
use cowork_proto::v1;
use cowork_store::history::reindex::index_critique;
use cowork_types::Result;
use cowork_types::evidence::records::AnsweredGate;
use cowork_types::job::{Critique, CritiqueFinding};
use cowork_types::json::{merged, name_of, present};
use cowork_types::result::RunResult;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::tier::Tier;
use serde_json::{Value, json};
use std::path::Path;

pub struct Breakdown {
    pub phase: &'static str,
    pub kind: String,
    pub message: String,
}

#[derive(Default)]
pub struct Report {
    pub folder: String,
    pub prompt: String,
    pub session_id: String,
    pub tier: Tier,
    /// When it is another than `tier`.
    pub requested_tier: Option<Tier>,
    pub skill: Option<String>,
    pub skill_status: &'static str,
    /// The fields that say how much of the evidence the evaluator was shown.
    pub evidence: Value,
    pub task: RunResult,
    pub reflection_usd: Option<f64>,
    pub self_report: Option<String>,
    pub breakdown: Option<Breakdown>,
    pub passes: Vec<(v1::CompleteResponse, Findings)>,
    pub evaluator_error: Option<String>,
}

impl Report {
    fn failure(&self) -> Option<String> {
        let of_turn = self.breakdown.as_ref().map(|broke| (broke.phase, &broke.message));
        let (phase, why) = of_turn.or(self.evaluator_error.as_ref().map(|why| ("evaluator", why)))?;
        Some(format!("the {phase} failed: {why}"))
    }

    /// None count unless all went well.
    fn usable_passes(&self) -> &[(v1::CompleteResponse, Findings)] {
        if self.failure().is_none() { &self.passes } else { &[] }
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.usable_passes().iter().flat_map(|(_, findings)| &findings.items)
    }

    /// Of the task, the reflection, and the evaluator's two passes.
    fn costs(&self) -> [Option<f64>; 4] {
        let pass = |index: usize| self.passes.get(index).and_then(|(said, _)| said.cost_usd);
        [self.task.evidence.cost_usd(), self.reflection_usd, pass(0), pass(1)]
    }

    fn total_usd(&self) -> f64 {
        self.costs().iter().flatten().fold(0.0, |sum, part| sum + part)
    }

    fn cost(&self) -> Value {
        let (parts, said) = (self.costs(), |index: usize| self.passes.get(index).map(|(said, _)| said));
        let tokens = |index| {
            said(index).map(|said| json!({"input": said.input_tokens, "output": said.output_tokens, "cacheRead": said.cache_read_tokens}))
        };
        present(json!({
            "taskTurnUsd": parts[0], "reflectionTurnUsd": parts[1], "evaluatorPass1Usd": parts[2], "evaluatorPass2Usd": parts[3],
            "evaluatorPass1Tokens": tokens(0), "evaluatorPass2Tokens": tokens(1), "totalUsd": self.total_usd(),
            "complete": self.failure().is_none() && parts[..2 + self.passes.len()].iter().all(Option::is_some),
        }))
    }

    /// `None` when the folder is itself the skill.
    fn was_invoked(&self) -> Option<bool> {
        let mut windows = self.task.evidence.skill_activity.seen().iter();
        self.skill.as_deref().map(|skill| windows.any(|window| window.skill_id.rsplit(':').next() == Some(skill)))
    }

    fn graded(&self) -> Value {
        let (task, evidence, fingerprint) = (&self.task, &self.task.evidence, self.task.fingerprint.as_ref());
        let gate = |gate: &AnsweredGate| json!({"question": gate.question, "answer": gate.answer, "answeredBy": gate.answered_by});
        let subagents_read =
            evidence.subagents.seen().iter().flat_map(|it| &it.references_accessed).flatten().next().is_some();
        json!({
            "outDir": task.out_dir, "taskResult": evidence.result, "gradedEffectiveFidelity": evidence.effective_fidelity,
            "gradedBaseline": fingerprint.map(|it| &it.baseline), "gradedSkillHash": fingerprint.map(|it| &it.skill_hash),
            "gradedOutcome": task.delivery, "gradedModels": Some(&evidence.models).filter(|models| !models.is_empty()),
            "gradedErrorReason": evidence.error_message, "skillInvocationObserved": self.was_invoked(),
            "gateAnswers": Value::from_iter(evidence.gate_provenance.iter().flat_map(|it| &it.gates).map(gate)),
            "noSkillFilesRead": evidence.references_accessed.get().map(|read| read.is_empty() && !subagents_read),
        })
    }

    fn document(&self) -> Value {
        let usable = self.usable_passes();
        let by_pass = |suffix: &str, value: fn(&Findings) -> Value| {
            let passes =
                (1..).zip(usable).map(|(pass, (_, findings))| (format!("pass{pass}{suffix}"), value(findings)));
            (!usable.is_empty()).then(|| Value::from_iter(passes))
        };
        let asked = json!({
            "skillFolder": self.folder, "prompt": self.prompt, "sessionId": self.session_id, "fidelity": self.tier,
            "requestedFidelity": self.requested_tier, "gradedSkill": self.skill, "skillMdStatus": self.skill_status,
        });
        let evaluated = json!({
            "costUsd": self.cost(),
            "selfReportStatus": if self.self_report.is_some() { "captured" } else { "unavailable" },
            "evaluatorIntegrity": by_pass("Canary", |findings| findings.has_canary.into()),
            "droppedEvaluatorItems": by_pass("", |findings| findings.malformed.into()),
            "verdictProvenance": {"kind": "self-run", "advisory": true, "caveat": Critique::CAVEAT},
            "evaluatorModel": usable.first().map(|(said, _)| &said.model),
            "evaluatorError": self.evaluator_error,
            "items": Vec::from_iter(self.items()),
        });
        let broke = self
            .breakdown
            .iter()
            .map(|it| json!({"infraFailure": it.message, "infraFailurePhase": it.phase, "infraFailureKind": it.kind}));
        present(merged([asked, self.evidence.clone(), self.graded(), evaluated].into_iter().chain(broke)))
    }

    fn cautions(&self) -> Vec<String> {
        let was_steered = self.usable_passes().iter().any(|(_, findings)| !findings.has_canary);
        let cautions = [
            (was_steered, "the evaluator skipped an instruction, so the evidence may have steered it"),
            (self.was_invoked() == Some(false), "the run never invoked this skill"),
            (self.skill_status != "readable", "the evaluator did not see SKILL.md"),
            (self.evidence["evidenceBudget"]["packageTruncated"] == true, "some evidence was cut"),
            (self.self_report.is_none(), "the agent gave no self-report"),
        ];
        cautions.into_iter().filter(|(applies, _)| *applies).map(|(_, caution)| caution.into()).collect()
    }

    /// Writes it to the run dir, and what was paid for too if it is incomplete.
    pub fn store(&self, settings: &Settings, scrubber: &Scrubber) -> Result<Critique> {
        let (dir, mut report) = (Path::new(&self.task.out_dir), self.document());
        scrubber.value(&mut report);
        write_atomically(&dir.join("critique-report.json"), &format!("{report:#}"))?;
        if self.failure().is_some() {
            let replies = (1..).zip(&self.passes).map(|(pass, (said, _))| json!({"pass": pass, "raw": said.text}));
            let mut salvage = present(json!({
                "infraFailure": self.breakdown.as_ref().map(|it| &it.message), "evaluatorError": self.evaluator_error,
                "selfReport": self.self_report, "rawEvaluatorReplies": Value::from_iter(replies), "reportState": report,
            }));
            scrubber.value(&mut salvage);
            write_atomically(&dir.join("critique-salvage.json"), &format!("{salvage:#}"))?;
        }
        index_critique(&settings.runs_root()?, dir)?;
        let scrub = |text: &str| scrubber.text(text).into_owned();
        let finding = |item: &Item| CritiqueFinding {
            idea: scrub(&item.idea),
            classification: name_of(item.classification),
            source: item.source.clone(),
            quotation: scrub(&item.evidence),
            quotation_found: item.citation_resolved,
            action: scrub(&item.recommended_action),
        };
        Ok(Critique {
            folder: scrub(&self.folder),
            task_result: name_of(self.task.evidence.result),
            run_dir: self.task.out_dir.clone(),
            cost_usd: self.total_usd(),
            failure: self.failure().as_deref().map(scrub),
            cautions: self.cautions(),
            findings: self.items().map(finding).collect(),
            report,
        })
    }
}
