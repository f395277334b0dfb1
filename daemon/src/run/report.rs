//! What subscribers are told of a run while it goes on. Nothing here waits for them.

use crate::progress::Progress;
use crate::result_writer::Finished;
use crate::telemetry::{Reading, Trace};
use crate::workload::Work;
use crate::{Daemon, lock};
use cowork_plan::Plan;
use cowork_proto::v1::activity::Kind;
use cowork_proto::v1::run_status::State;
use cowork_proto::v1::{self, run_event};
use cowork_store::rerun::recorded_turns;
use cowork_store::run_dir::RunDir;
use cowork_types::agent::event::Event;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::records::Passage;
use cowork_types::json::{Fields, is_truthy, name_of};
use cowork_types::result::SandboxFacts;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::text::cut;
use cowork_types::{Error, Note, Result};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

const DETAIL_CHARS: usize = 2000;
const TEXT_CHARS: usize = 100_000;

pub struct Reporter {
    daemon: Arc<Daemon>,
    /// What the run goes by in the API.
    pub run_id: String,
    pub scrubber: Scrubber,
    pub trace: Trace,
    /// How deep each call is, and the call inside which it was made.
    calls: Mutex<HashMap<String, (u32, Option<String>)>>,
    /// The final `status.json`, which is announced with the run's end.
    last_status: Mutex<Option<Value>>,
    /// For showing the agent's words with paths that the user can open.
    pub places: std::sync::OnceLock<cowork_plan::launch::places::Places>,
    has_ended: bool,
}

fn apply(file: &Value, status: &mut v1::RunStatus) {
    let counts = file["toolCounts"].as_object().into_iter().flatten();
    status.tool_counts = counts.map(|(tool, count)| (tool.clone(), count.as_u64().unwrap_or_default())).collect();
    status.subagents = file["subagentCount"].as_u64().unwrap_or_default();
    status.status_json = file.to_string();
}

/// A task that panics must not leave its subscribers waiting.
impl Drop for Reporter {
    fn drop(&mut self) {
        if !self.has_ended {
            self.daemon.hub.end(
                &self.run_id,
                Err(Error::internal("the run's task failed; see `cowork daemon logs`").into()),
                |_| (),
            );
        }
    }
}

impl Reporter {
    pub fn new(daemon: Arc<Daemon>, run_id: &str, settings: &Settings) -> Self {
        let mut reporter = Self {
            daemon,
            run_id: run_id.into(),
            scrubber: Scrubber::new(settings),
            trace: Trace::default(),
            calls: Mutex::default(),
            last_status: Mutex::default(),
            places: Default::default(),
            has_ended: false,
        };
        match Trace::new(settings, &reporter.daemon.journal.id()) {
            Ok(trace) => reporter.trace = trace,
            Err(error) => reporter.note(Note::Warning(format!("no telemetry is sent: {error}"))),
        }
        reporter.trace.describe(json!({"cowork.run_id": run_id}));
        reporter
    }

    fn send(&self, event: run_event::Event) {
        self.daemon.hub.emit(&self.run_id, event);
    }

    /// No run waits for it.
    fn send_telemetry(&self, has_failed: bool) {
        let reading = || {
            let (pool, queue) = (self.daemon.pool.status(), self.daemon.queue_status());
            Reading {
                ready: pool.kinds.iter().map(|kind| kind.ready as u64).sum(),
                hits: pool.hits,
                misses: pool.misses,
                running: queue.running.into(),
                queued: queue.queued.into(),
                limit: queue.limit.into(),
            }
        };
        if let Some(export) = self.trace.finish(has_failed, &reading) {
            self.daemon.background.spawn(export);
        }
    }

    fn for_display(&self, text: &str) -> String {
        self.places.get().map_or_else(|| text.into(), |places| places.for_display(text))
    }

    /// The job is released first, so that whoever hears of the end finds the daemon idle.
    pub fn end(mut self, outcome: Result<Finished>, work: Work) {
        let failure = |error| v1::Failure::from(self.scrubber.error(error));
        let outcome = outcome.map_err(failure).map(|Finished { pass, result_json, transcript, reply, stopped }| {
            let (transcript, reply) = (self.for_display(&transcript), reply.map(|reply| self.for_display(&reply)));
            let result = v1::RunResult::from_json(&result_json);
            v1::RunFinished { pass, result_json, transcript, reply, stopped: stopped.map(failure), result }
        });
        match &outcome {
            Ok(finished) => tracing::info!(pass = finished.pass, stopped = finished.stopped.is_some(), "finished"),
            Err(refusal) => tracing::warn!(error = refusal.message, "refused"),
        }
        let pass = outcome.as_ref().is_ok_and(|finished| finished.pass);
        self.trace.describe(json!({"cowork.pass": pass}));
        self.send_telemetry(!pass);
        self.daemon.hub.end(&self.run_id, outcome, |status| {
            drop(work);
            lock(&self.last_status).iter().for_each(|file| apply(file, status));
        });
        self.has_ended = true;
    }

    pub fn note(&self, note: Note) {
        let note = v1::Note::from(note);
        self.send(run_event::Event::Note(v1::Note { message: self.scrubber.text(&note.message).into(), ..note }));
    }

    pub fn progress(&self, progress: Progress) {
        match progress {
            Progress::Note(note) => self.note(note),
            Progress::Download(download) => self.send(run_event::Event::Download(download)),
        }
    }

    fn place(&self, dir: &RunDir, scenario: &str, change: impl FnOnce(&mut v1::RunStatus)) -> (String, String) {
        let (run_dir, scenario) = (dir.0.to_string_lossy().into_owned(), scenario.to_owned());
        self.daemon.hub.update(&self.run_id, |status| {
            (status.run_dir, status.scenario) = (run_dir.clone(), scenario.clone());
            change(status);
        });
        (run_dir, scenario)
    }

    pub fn queued(&self, dir: &RunDir, scenario: &str, blocker: Option<&crate::claims::Blocker>) {
        let (run_dir, scenario) = self.place(dir, scenario, |status| status.set_state(State::Queued));
        let behind = blocker.map(|blocker| blocker.run_id.clone());
        let shared_folder = blocker.and_then(|blocker| Some(blocker.folder.as_ref()?.to_string_lossy().into()));
        self.send(run_event::Event::Queued(v1::RunQueued { run_dir, scenario, behind, shared_folder }));
    }

    /// `file` is the first `status.json`.
    pub fn started(&self, dir: &RunDir, plan: &Plan, sandbox: &SandboxFacts, file: &Value) {
        let (run_dir, scenario) = self.place(dir, &plan.scenario.name, |status| {
            status.set_state(State::Running);
            apply(file, status);
        });
        self.trace.describe(json!({
            "cowork.scenario": scenario, "cowork.tier": plan.tier, "cowork.sandbox": sandbox.backend, "cowork.model_source": plan.model_source(),
        }));
        self.send(run_event::Event::Started(v1::RunStarted {
            run_dir,
            scenario,
            tier: plan.tier.to_string(),
            sandbox: sandbox.backend.clone(),
            model_source: name_of(plan.model_source()),
        }));
    }

    pub fn status(&self, file: Value) {
        match file["state"] == "running" {
            true => self.daemon.hub.update(&self.run_id, |status| apply(&file, status)),
            false => *lock(&self.last_status) = Some(file),
        }
    }

    pub fn awaits_turn(&self, is_waiting: bool) {
        let state = if is_waiting { State::WaitingForTurn } else { State::Running };
        self.daemon.hub.update(&self.run_id, |status| status.set_state(state));
    }

    pub fn observed(&self, observation: &Observation) {
        self.trace.observe(observation);
        // Scrubbed before it is cut, or half a secret would get through.
        let brief = |text: &str, limit| cut(&self.scrubber.text(text), limit).to_owned();
        let depth_inside = |parent: &String| lock(&self.calls).get(parent).map_or(0, |(depth, _)| *depth) + 1;
        let activity = |kind: Kind, subject: &str, detail: &str, parent: &Option<String>, call: &Option<String>| {
            let id = |call: &Option<String>| brief(call.as_deref().unwrap_or_default(), DETAIL_CHARS);
            self.send(run_event::Event::Activity(v1::Activity {
                kind: kind.into(),
                subject: brief(subject, DETAIL_CHARS),
                detail: brief(detail, if kind == Kind::Text { TEXT_CHARS } else { DETAIL_CHARS }),
                nested: parent.is_some(),
                tool_use_id: id(call),
                depth: parent.as_ref().map_or(0, depth_inside),
                parent_tool_use_id: id(parent),
            }));
        };
        match observation {
            Observation::Agent(Event::Text { text, parent }) => {
                activity(Kind::Text, "", &self.for_display(text), parent, &None)
            }
            Observation::Agent(Event::Thinking { text, parent, .. }) => {
                activity(Kind::Thinking, "", text, parent, &None)
            }
            Observation::Agent(Event::Call(call)) => {
                let place = (call.parent.as_ref().map_or(0, depth_inside), call.parent.clone());
                lock(&self.calls).extend(call.id.clone().map(|id| (id, place)));
                // A question is shown once, with its answer.
                if call.name != cowork_types::tools::ASK_USER {
                    activity(Kind::ToolCall, &call.name, &recorded_turns::gist(&call.input), &call.parent, &call.id);
                }
            }
            Observation::Agent(Event::ToolResult(result)) => {
                let kind = if result.is_error { Kind::ToolError } else { Kind::ToolResult };
                let parent = result.call_id.as_ref().and_then(|call| lock(&self.calls).get(call)?.1.clone());
                activity(kind, "", &result.text, &parent, &result.call_id)
            }
            Observation::Agent(Event::Result(result)) => {
                let why = result.text("result").or(result.text("subtype")).unwrap_or_default();
                let error = is_truthy(&result["is_error"]).then(|| brief(why, DETAIL_CHARS));
                self.send(run_event::Event::TurnEnded(v1::TurnEnded { error }));
            }
            Observation::Decided { gate, ruling, .. } => {
                activity(Kind::Decision, &gate.subject(), &format!("{} ({})", ruling.answer, ruling.by), &None, &None)
            }
            Observation::Egress(entry) if entry.decision == Passage::Deny => {
                activity(Kind::EgressDenied, &entry.host, "", &None, &None)
            }
            _ => {}
        }
    }
}
