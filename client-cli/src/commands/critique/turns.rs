//! The two turns of a critique's session.

use super::Args;
use super::report::Report;
use crate::Context;
use crate::ad_hoc::{self, AdHoc};
use crate::watcher::{Stopped, Watcher};
use cowork_daemon::critique::corpus::Corpus;
use cowork_daemon::critique::package::Package;
use cowork_daemon::critique::prompts;
use cowork_plan::fs::write_atomically;
use cowork_sdk::v1;
use cowork_sdk::v1::run_request::{OnUnanswered, Purpose};
use cowork_store::review::Recording;
use cowork_store::run_dir::RunDir;
use cowork_types::error::Context as _;
use cowork_types::json::{self, Fields};
use cowork_types::tier::Tier;
use cowork_types::{Error, Result, file_names};
use cowork_verdict::grading::PromptFence;
use serde_json::{Value, json};

pub struct Turns<'a> {
    context: &'a Context,
    args: &'a Args,
    prompt: String,
    tier: String,
    session_id: String,
}

/// Why a turn says nothing of the skill: a kind, and a message.
fn mishap(turn: &Result<Value, Stopped>) -> Option<(String, String)> {
    match turn {
        Err(Stopped { error, .. }) => Some((json::name_of(error.category), error.message.clone())),
        Ok(result) => {
            let is_spent = result.text("errorMessage").is_some_and(cowork_verdict::fold::ending::is_spent_quota);
            let kind = is_spent.then_some("usage_limit").or(result.text("mishap"))?;
            Some((kind.into(), result.text("errorMessage").unwrap_or(kind).into()))
        }
    }
}

impl<'a> Turns<'a> {
    pub fn new(context: &'a Context, args: &'a Args) -> Result<Self> {
        let settings = &context.settings;
        let prompt = args
            .prompt_file
            .as_deref()
            .map(ad_hoc::read_prompt)
            .transpose()?
            .or(args.prompt.clone())
            .unwrap_or_default();
        let tier = match args.fidelity.as_str() {
            "cowork" => {
                cowork_plan::baselines::load("latest", settings)?.effective_tier(Tier::Cowork, settings).to_string()
            }
            named => named.into(),
        };
        Ok(Self { context, args, prompt, tier, session_id: format!("crit-{}", PromptFence::fresh().0) })
    }

    pub fn report(&self, corpus: &Corpus) -> Report {
        Report::new(json!({
            "skillFolder": self.args.source, "prompt": self.prompt, "sessionId": self.session_id, "fidelity": self.tier,
            "requestedFidelity": (self.tier != self.args.fidelity).then_some("cowork"), "gradedSkill": corpus.skill, "skillMdStatus": corpus.status,
        }))
    }

    fn request(&self, own: Value) -> Result<v1::RunRequest> {
        let (context, args) = (self.context, self.args);
        let shared = json!({
            "name": ad_hoc::name(context, "skill", &args.source), "fidelity": self.tier, "assert": ad_hoc::must_succeed(args.allow_missing_capability),
        });
        let scenario =
            AdHoc::new("critique", [args.market.added_to(args.session.scenario(Some(&args.source))), shared, own])?;
        let request = scenario.request(Purpose::Skill, args.live.request(context, scenario.place())?);
        Ok(v1::RunRequest { session_id: Some(self.session_id.clone()), ..request })
    }

    fn inputs(&self) -> String {
        let name = |path: &String| {
            self.context.settings.absolute(path.as_ref()).file_name().unwrap_or_default().to_string_lossy().into_owned()
        };
        let size = |path: &String| std::fs::metadata(path).map_or(0, |file| file.len());
        let uploads =
            self.args.session.upload.iter().map(|path| format!("upload: {} ({} bytes)\n", name(path), size(path)));
        uploads.chain(self.args.session.folder.iter().map(|path| format!("folder: {}\n", name(path)))).collect()
    }

    /// `None` when a turn broke down, which the report then says.
    pub async fn take(&self, watcher: &Watcher<'_>, corpus: &Corpus, report: &mut Report) -> Result<Option<Package>> {
        let (args, output) = (self.args, &self.context.output);
        let task =
            self.request(json!({"prompt": self.prompt, "answers": args.rules.rules()?, "timeout_ms": args.timeout}))?;
        let turn = watcher.attempt(v1::RunRequest { label: args.label.clone(), ..task }, true).await;
        report.failure = mishap(&turn).map(|(kind, message)| ("task turn", kind, message));
        report.task = match turn {
            Err(Stopped { error, partial }) if partial.is_null() => return Err(error),
            Err(stopped) => *stopped.partial,
            Ok(result) => result,
        };
        let dir =
            RunDir(report.task.text("outDir").ok_or_else(|| Error::internal("the result names no run dir"))?.into());
        if report.failure.is_some() {
            return Ok(None);
        }
        for (file, copy) in [(file_names::RESULT, "result.graded.json"), (file_names::TRACE, "trace.graded.json")] {
            std::fs::copy(dir.turn(1).join(file), dir.join(copy)).cannot_path("write", &dir.join(copy))?;
        }
        let mut notes = Vec::new();
        let graded = Recording::open(&dir.0.to_string_lossy(), &self.context.settings, &mut notes)?;
        let package = Package::new(&graded, corpus, &self.inputs(), &output.scrubber);
        write_atomically(&dir.join("critique-evidence-package.txt"), &package.text)?;
        report.facts["evidenceBudget"] = package.budget.clone();
        report.facts["turn1ResultDegraded"] = (!graded.result.is_object()).into();
        report.facts["turn1SliceDegraded"] = (!notes.is_empty()).into();

        output.say("[critique] reflection turn");
        let reflection = self.request(json!({"prompt": prompts::REFLECTION}))?;
        let turn = watcher
            .attempt(v1::RunRequest { resume: true, on_unanswered: OnUnanswered::First.into(), ..reflection }, false)
            .await;
        let broke = mishap(&turn);
        report.reflection = turn.unwrap_or_else(|stopped| *stopped.partial);
        let reflected = &report.reflection;
        let is_sound = reflected["result"] == "success"
            && reflected["turn"].as_u64() > Some(1)
            && reflected["outDir"] == report.task["outDir"];
        let unsound = (!is_sound).then(|| {
            ("agent".into(), reflected.text("errorMessage").unwrap_or("it did not succeed as a second turn").into())
        });
        report.failure = broke.or(unsound).map(|(kind, message)| ("reflection turn", kind, message));
        report.self_report =
            reflected.string("finalMessage").filter(|text| report.failure.is_none() && !text.trim().is_empty());
        Ok(report.failure.is_none().then_some(package))
    }
}
