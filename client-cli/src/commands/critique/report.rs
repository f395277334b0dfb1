//! A critique's report, as JSON and as text.

use crate::Context;
use crate::output::Exit;
use crate::terminal::{write_json, write_out};
use cowork_daemon::critique::items::Findings;
use cowork_plan::fs::{head, write_atomically, write_output};
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_types::Result;
use cowork_types::json::{Fields, merged, present};
use serde_json::{Value, json};
use std::path::Path;

const CAVEAT: &str =
    "One model's reading of one run. Each quotation was checked by machine; whether it supports its finding was not.";

#[derive(Default)]
pub struct Report {
    pub facts: Value,
    /// The stored results of the two turns.
    pub task: Value,
    pub reflection: Value,
    pub self_report: Option<String>,
    /// The phase, the kind and the message.
    pub failure: Option<(&'static str, String, String)>,
    pub passes: Vec<(v1::CompleteResponse, Findings)>,
    pub evaluator_error: Option<String>,
}

impl Report {
    pub fn new(facts: Value) -> Self {
        Self { facts, ..Self::default() }
    }

    fn is_complete(&self) -> bool {
        self.failure.is_none() && self.evaluator_error.is_none()
    }

    fn cost(&self) -> Value {
        let pass = |index: usize| self.passes.get(index).map(|(said, _)| said);
        let tokens = |index| {
            pass(index).map(|said| json!({"input": said.input_tokens, "output": said.output_tokens, "cacheRead": said.cache_read_tokens}))
        };
        let [task, reflection] = [&self.task, &self.reflection].map(|turn| turn["cost"]["usd"].as_f64());
        let parts = [task, reflection, pass(0).and_then(|said| said.cost_usd), pass(1).and_then(|said| said.cost_usd)];
        present(json!({
            "taskTurnUsd": parts[0], "reflectionTurnUsd": parts[1], "evaluatorPass1Usd": parts[2], "evaluatorPass2Usd": parts[3],
            "evaluatorPass1Tokens": tokens(0), "evaluatorPass2Tokens": tokens(1), "totalUsd": parts.iter().flatten().fold(0.0, |sum, part| sum + part),
            "complete": self.is_complete() && parts[..2 + self.passes.len()].iter().all(Option::is_some),
        }))
    }

    fn graded(&self) -> Value {
        let task = &self.task;
        let gate = |gate: &Value| json!({"question": gate["question"], "answer": gate["answer"], "answeredBy": gate["answeredBy"]});
        let is_it =
            |window: &Value, skill: &str| window.text("skillId").is_some_and(|id| id.rsplit(':').next() == Some(skill));
        let mut readers = [task].into_iter().chain(task.list("subagents"));
        json!({
            "outDir": task["outDir"], "taskResult": task["result"], "gradedEffectiveFidelity": task["effectiveFidelity"],
            "gradedBaseline": task["fingerprint"]["baseline"], "gradedSkillHash": task["fingerprint"]["skillHash"], "gradedOutcome": task["outcome"],
            "gradedModels": task["models"], "gradedErrorReason": task["errorMessage"],
            "skillInvocationObserved": self.facts.text("gradedSkill").map(|skill| task.list("skillActivity").iter().any(|window| is_it(window, skill))),
            "gateAnswers": Value::from_iter(task["gateProvenance"].list("gates").iter().map(gate)),
            "noSkillFilesRead": task["referencesAccessed"].is_array().then(|| readers.all(|reader| reader.list("referencesAccessed").is_empty())),
        })
    }

    fn document(&self) -> Value {
        let usable = if self.is_complete() { self.passes.as_slice() } else { &[] };
        let by_pass = |suffix: &str, value: fn(&Findings) -> Value| {
            let passes =
                (1..).zip(usable).map(|(pass, (_, findings))| (format!("pass{pass}{suffix}"), value(findings)));
            (!usable.is_empty()).then(|| Value::from_iter(passes))
        };
        let failure = self.failure.iter().map(|(phase, kind, message)| json!({"infraFailure": message, "infraFailurePhase": phase, "infraFailureKind": kind}));
        let evaluated = json!({
            "costUsd": self.cost(),
            "selfReportStatus": if self.self_report.is_some() { "captured" } else { "unavailable" },
            "evaluatorIntegrity": by_pass("Canary", |findings| findings.has_canary.into()),
            "droppedEvaluatorItems": by_pass("", |findings| findings.malformed.into()),
            "verdictProvenance": {"kind": "self-run", "advisory": true, "caveat": CAVEAT},
            "evaluatorModel": usable.first().map(|(said, _)| &said.model),
            "evaluatorError": self.evaluator_error,
            "items": Vec::from_iter(usable.iter().flat_map(|(_, findings)| &findings.items)),
        });
        present(merged([self.facts.clone(), self.graded(), evaluated].into_iter().chain(failure)))
    }

    pub fn deliver(&self, context: &Context, out: Option<&Path>) -> Result<Exit> {
        let (output, mut document) = (&context.output, self.document());
        output.scrubber.value(&mut document);
        let shown = if output.is_json { format!("{document:#}") } else { text(&document) };
        if output.is_json {
            write_json(&document);
        } else {
            write_out(&shown);
        }
        let dir = Path::new(self.task.text("outDir").unwrap_or_default());
        write_atomically(&dir.join("critique-report.json"), &format!("{document:#}"))?;
        if !self.is_complete() {
            let replies = (1..).zip(&self.passes).map(|(pass, (said, _))| json!({"pass": pass, "raw": said.text}));
            let mut salvage = present(json!({
                "infraFailure": document["infraFailure"], "evaluatorError": self.evaluator_error, "selfReport": self.self_report,
                "rawEvaluatorReplies": Value::from_iter(replies), "reportState": document,
            }));
            output.scrubber.value(&mut salvage);
            write_atomically(&dir.join("critique-salvage.json"), &format!("{salvage:#}"))?;
        }
        cowork_store::history::reindex::index_critique(&context.settings.runs_root()?, dir)?;
        out.map_or(Ok(()), |out| write_output(out, &(shown + "\n")))?;
        Ok(if self.is_complete() { Exit::OK } else { Exit::REFUSED })
    }
}

pub fn is_report(file: &Path) -> bool {
    cowork_types::pattern!(r#"(?s)\ACritique of [^\n]*\nRun: |\A\{\n.*"skillFolder": "#).is_match(&head(file, 4096))
}

fn group(item: &Value) -> &'static str {
    match item.text("classification") {
        _ if item["citationResolved"] != true => "DROPPED: the quotation is not in the evidence",
        Some("grounded-and-actionable") => "ACTIONABLE",
        Some("not-adjudicable") => "NOT ADJUDICABLE",
        _ => "OTHER CLASSIFIED FINDINGS",
    }
}

fn text(report: &Value) -> String {
    let word = |value: &Value, key| line(value.text(key).unwrap_or("unknown"));
    let usd = report["costUsd"]["totalUsd"].as_f64().unwrap_or_default();
    let mut lines = vec![format!(
        "Critique of {} (task: {}, ${usd:.4})\nRun: {}",
        word(report, "skillFolder"),
        word(report, "taskResult"),
        word(report, "outDir")
    )];
    if let Some(why) = report.text("infraFailure").or(report.text("evaluatorError")) {
        lines.push(format!(
            "NO CRITIQUE: the {} failed: {}",
            report.text("infraFailurePhase").unwrap_or("evaluator"),
            line(why)
        ));
        return lines.join("\n");
    }
    let cautions = [
        (
            report["evaluatorIntegrity"].as_object().into_iter().flatten().any(|(_, seen)| seen == false),
            "the evaluator skipped an instruction, so the evidence may have steered it",
        ),
        (report["skillInvocationObserved"] == false, "the run never invoked this skill"),
        (report["skillMdStatus"] != "readable", "the evaluator did not see SKILL.md"),
        (report["evidenceBudget"]["packageTruncated"] == true, "some evidence was cut"),
        (report["selfReportStatus"] != "captured", "the agent gave no self-report"),
    ];
    lines.extend(cautions.iter().filter(|(applies, _)| *applies).map(|(_, caution)| format!("Caution: {caution}.")));
    let mut items: Vec<_> = report.list("items").iter().collect();
    items.sort_by_key(|item| "AOND".find(&group(item)[..1]));
    for items in items.chunk_by(|a, b| group(a) == group(b)) {
        lines.push(format!("\n{}", group(items[0])));
        lines.extend(items.iter().map(|item| {
            let [idea, class, source, quote, action] =
                ["idea", "classification", "source", "evidence", "recommendedAction"].map(|key| word(item, key));
            format!("- {idea} ({class}, {source})\n  evidence: {quote}\n  action: {action}")
        }));
    }
    lines.extend(items.is_empty().then(|| "No findings.".into()));
    lines.join("\n") + "\n\n" + CAVEAT
}
