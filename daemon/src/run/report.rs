//! What the client that asked for a run is told while it goes on. Nothing here waits for that client.

use crate::agent::Progress;
use cowork_core::agent::event::Event;
use cowork_core::agent::gate::Answer;
use cowork_core::evidence::Observation;
use cowork_core::evidence::records::Passage;
use cowork_core::json::name_of;
use cowork_core::plan::Plan;
use cowork_core::result::SandboxFacts;
use cowork_core::run_dir::RunDir;
use cowork_core::scrub::Scrubber;
use cowork_core::text::cut;
use cowork_core::{Error, Note, tape};
use cowork_proto::v1::activity::Kind;
use cowork_proto::v1::{self, run_event};
use tokio::sync::mpsc;

const DETAIL_CHARS: usize = 2000;

pub struct Reporter {
    run_id: String,
    events: mpsc::Sender<Result<v1::RunEvent, tonic::Status>>,
    pub scrubber: Scrubber,
}

impl Reporter {
    pub fn new(run_id: &str, events: mpsc::Sender<Result<v1::RunEvent, tonic::Status>>, scrubber: Scrubber) -> Self {
        Self { run_id: run_id.to_owned(), events, scrubber }
    }

    pub fn event(&self, event: run_event::Event) -> v1::RunEvent {
        v1::RunEvent { run_id: self.run_id.clone(), event: Some(event) }
    }

    fn send(&self, event: run_event::Event) {
        let _ = self.events.try_send(Ok(self.event(event)));
    }

    pub fn scrubbed(&self, error: Error) -> Error {
        let scrub = |text: String| self.scrubber.text(&text).into_owned();
        Error { message: scrub(error.message), hint: error.hint.map(scrub), ..error }
    }

    pub fn note(&self, note: Note) {
        let note = crate::api::note(note);
        self.send(run_event::Event::Note(v1::Note { message: self.scrubber.text(&note.message).into(), ..note }));
    }

    pub fn progress(&self, progress: Progress) {
        match progress {
            Progress::Note(note) => self.note(note),
            Progress::Download(download) => self.send(run_event::Event::Download(download)),
        }
    }

    pub fn started(&self, dir: &RunDir, plan: &Plan, sandbox: &SandboxFacts) {
        self.send(run_event::Event::Started(v1::RunStarted {
            run_dir: dir.0.to_string_lossy().into(),
            scenario: plan.scenario.name.clone(),
            tier: plan.tier.to_string(),
            sandbox: sandbox.backend.clone(),
            model_source: name_of(plan.model_source()),
        }));
    }

    pub fn observed(&self, observation: &Observation) {
        let activity = |kind: Kind, subject: &str, detail: &str, nested| {
            // Scrubbed before it is cut, or half a secret would get through.
            let brief = |text| cut(&self.scrubber.text(text), DETAIL_CHARS).to_owned();
            self.send(run_event::Event::Activity(v1::Activity {
                kind: kind.into(),
                subject: brief(subject),
                detail: brief(detail),
                nested,
            }));
        };
        match observation {
            Observation::Agent(Event::Text { text, parent }) => activity(Kind::Text, "", text, parent.is_some()),
            Observation::Agent(Event::Thinking { text, parent, .. }) => {
                activity(Kind::Thinking, "", text, parent.is_some())
            }
            // A question is shown once, with its answer.
            Observation::Agent(Event::Call(call)) if call.name != cowork_core::agent::ASK_USER => {
                activity(Kind::ToolCall, &call.name, &tape::gist(&call.input), call.parent.is_some());
            }
            Observation::Agent(Event::ToolResult(result)) if result.is_error => {
                activity(Kind::ToolError, "", &result.text, false)
            }
            Observation::Decided { gate, ruling, .. } => {
                let subject = tape::gates::subject(gate);
                let answer = match &ruling.answer {
                    Answer::Answers(answers) => answers.values().cloned().collect::<Vec<_>>().join(" / "),
                    Answer::Allow { .. } | Answer::Dialog { is_ok: true, .. } => "allowed".into(),
                    Answer::Deny { .. } | Answer::Dialog { .. } => "denied".into(),
                    Answer::Elicit { action, .. } => action.clone(),
                };
                activity(Kind::Decision, &subject, &format!("{answer} ({})", ruling.by), false);
            }
            Observation::Egress(entry) if entry.decision == Passage::Deny => {
                activity(Kind::EgressDenied, &entry.host, "", false)
            }
            _ => {}
        }
    }
}
