//! Reads a run or a cassette for a person: `trace`, `inspect`, `scaffold` and `report`. Nothing here judges.

pub mod inspect;
pub mod scaffold;
pub mod steps;
pub mod trace;

use crate::cassette::manifest::{self, Manifest};
use crate::cassette::replay::{Playback, replies};
use crate::cassette::{Cassette, document};
use crate::file_tree::Tree;
use crate::locate;
use crate::run_dir::{RunDir, is_turn_marker, layout};
use cowork_plan::fs::{MAX_RECORD_BYTES, read_text};
use cowork_types::agent::event::{Call, Event, Request, ToolResult, parse_line};
use cowork_types::agent::gate::{Gate, Question};
use cowork_types::files::Files;
use cowork_types::json::{self, Fields, present};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Note, Result, file_names};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::PathBuf;

enum Source {
    Run(RunDir),
    Cassette(Box<Cassette>),
    /// An event log with no run dir around it.
    Log,
}

pub struct Recording {
    /// The event log or the cassette.
    pub file: PathBuf,
    /// Of the last turn.
    pub events: Vec<Event>,
    pub earlier_turns: usize,
    /// The last turn's `result.json`, or what a cassette shows of one. Null if there is none.
    pub result: Value,
    replies: HashMap<String, Value>,
    source: Source,
}

/// A question that the agent put to the user.
pub struct Asked<'a> {
    pub request_id: &'a str,
    pub questions: &'a [Question],
    pub call_id: Option<&'a str>,
    /// By the text of each question.
    pub answers: Option<&'a Value>,
}

impl Recording {
    pub fn open(argument: &str, settings: &Settings, notes: &mut Vec<Note>) -> Result<Self> {
        Self::open_scrubbed(argument, &Scrubber::default(), settings, notes)
    }

    /// Takes secrets out of the events and the result as they are read, so that no view cuts one in half.
    pub fn open_scrubbed(
        argument: &str,
        scrubber: &Scrubber,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let path = settings.absolute(argument.as_ref());
        if path.is_file() {
            match document::read_document(argument.as_ref()) {
                document if argument.ends_with(".json") => {
                    return Self::of_cassette(argument, document?, scrubber, settings, notes);
                }
                Ok(document) if document["events"].is_array() => {
                    return Self::of_cassette(argument, document, scrubber, settings, notes);
                }
                _ => {}
            }
        }
        let has_turns = !layout::turns(&RunDir(path.clone())).is_empty();
        let file = match path {
            _ if path.is_file() => path,
            _ if has_turns => path.join(file_names::EVENTS),
            _ => locate::run(argument, settings, notes)?.join(file_names::EVENTS),
        };
        let text = if has_turns && !file.exists() {
            String::new()
        } else {
            read_text(&file, "the event log", MAX_RECORD_BYTES)?
        };
        let is_a_log = text.trim().is_empty() || text.lines().take(100).any(|line| json::has_text(line, "type"));
        if !file.ends_with(file_names::EVENTS) && !is_a_log {
            return Err(cowork_types::Error::usage(format!(
                "{} is neither a cassette nor an event log",
                file.display()
            )));
        }
        let (lines, dir) = (Vec::from_iter(text.lines().map(str::to_owned)), RunDir(file.with_file_name("")));
        let sent = dir.lines(file_names::CONTROL_OUT).unwrap_or_default();
        if !file.ends_with(file_names::EVENTS) {
            return Ok(Self::new(file, &lines, &sent, Value::Null, Source::Log, scrubber, notes));
        }
        let last = layout::turns(&dir).into_iter().max();
        let result = last.map(|turn| dir.result(turn)).unwrap_or_default();
        Ok(Self::new(file, &lines, &sent, result, Source::Run(dir), scrubber, notes))
    }

    pub(crate) fn of_cassette(
        file: &str,
        document: Value,
        scrubber: &Scrubber,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let cassette = Cassette::from_document(file.as_ref(), document)?;
        let (lines, result) = (cassette.data.events.clone(), summary(&cassette)?);
        let sent = cassette.data.control_out.clone().unwrap_or_default();
        Ok(Self::new(
            settings.absolute(file.as_ref()),
            &lines,
            &sent,
            result,
            Source::Cassette(cassette.into()),
            scrubber,
            notes,
        ))
    }

    fn new(
        file: PathBuf,
        lines: &[String],
        sent: &[String],
        mut result: Value,
        source: Source,
        scrubber: &Scrubber,
        notes: &mut Vec<Note>,
    ) -> Self {
        let (mut events, mut earlier_turns, mut unreadable) = (Vec::new(), 0, Vec::new());
        for (index, line) in lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            match parse_line(&scrubber.line(line)) {
                _ if is_turn_marker(line) => earlier_turns += usize::from(!std::mem::take(&mut events).is_empty()),
                Ok(parsed) => events.extend(parsed),
                Err(_) => unreadable.push((index + 1).to_string()),
            }
        }
        if !unreadable.is_empty() {
            notes.push(Note::Warning(format!(
                "{}: these lines cannot be read, and are left out: {}",
                file.display(),
                cowork_types::text::listing(unreadable)
            )));
        }
        let mut replies = replies(sent, &mut Vec::new());
        replies.values_mut().chain([&mut result]).for_each(|value| scrubber.value(value));
        Self { file, events, earlier_turns, result, replies, source }
    }

    pub fn kind(&self) -> &'static str {
        if self.cassette().is_some() { "cassette" } else { "run" }
    }

    pub fn cassette(&self) -> Option<&Cassette> {
        if let Source::Cassette(cassette) = &self.source { Some(cassette) } else { None }
    }

    pub fn dir(&self) -> Option<&RunDir> {
        if let Source::Run(dir) = &self.source { Some(dir) } else { None }
    }

    /// For the commands that cannot read the layout before `turns/`.
    pub fn require_turns(&self) -> Result<()> {
        let Some(dir) = self.dir() else { return Ok(()) };
        layout::require_current(dir)?;
        match layout::turns(dir).is_empty() {
            true => Err(cowork_types::Error::runtime(format!("{} holds no finished run", dir.0.display()))
                .hint("`cowork trace` shows what it did so far.")),
            false => Ok(()),
        }
    }

    /// What the run left. A run dir that was moved is read where it is now.
    pub fn files(&self) -> Option<Box<dyn Files + '_>> {
        if let Some(artifacts) = self.cassette().and_then(|cassette| cassette.data.artifacts.as_ref()) {
            return Some(Box::new(Manifest::new(artifacts, &[], &[]).ok()?));
        }
        let mut places =
            [Some(self.dir()?.work_root()), self.result.text("workDir").map(PathBuf::from)].into_iter().flatten();
        Some(Box::new(places.find_map(|place| Tree::open(&place, Vec::new()).ok())?))
    }

    /// Turns the shell's paths into ones that the user can open, before any text is cut.
    pub fn translate(&mut self, places: &cowork_plan::launch::places::Places) {
        let mut translate = |text: &mut String| -> Result<(), std::convert::Infallible> {
            *text = places.for_display(text);
            Ok(())
        };
        for event in &mut self.events {
            let Ok(()) = match event {
                Event::Text { text, .. }
                | Event::Thinking { text, .. }
                | Event::ToolResult(ToolResult { text, .. }) => translate(text),
                Event::Call(call) => json::map_strings(&mut call.input, &mut translate),
                _ => Ok(()),
            };
        }
    }

    /// The main agent's words.
    pub fn said(&self) -> impl Iterator<Item = &str> {
        self.events.iter().filter_map(|event| match event {
            Event::Text { text, parent: None } => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.events.iter().filter_map(|event| if let Event::Call(call) = event { Some(call) } else { None })
    }

    /// By the id of the call.
    pub fn tool_results(&self) -> HashMap<&str, &ToolResult> {
        let results = self
            .events
            .iter()
            .filter_map(|event| if let Event::ToolResult(result) = event { Some(result) } else { None });
        results.filter_map(|result| Some((result.call_id.as_deref()?, result))).collect()
    }

    pub fn asked(&self) -> impl Iterator<Item = Asked<'_>> {
        self.events.iter().filter_map(|event| {
            let Event::Request { id, request: Request::Gate(Gate::Question { questions, call_id, .. }) } = event else {
                return None;
            };
            let answers = self.replies.get(id).and_then(|reply| reply["updatedInput"].get("answers"));
            Some(Asked { request_id: id, questions, call_id: call_id.as_deref(), answers })
        })
    }
}

/// A cassette in the shape of a live run's result.
fn summary(cassette: &Cassette) -> Result<Value> {
    let mut result = json::to_value(Playback::new(cassette)?.judge_as_recorded());
    result["fidelity"] = cassette.fidelity().into();
    result["effectiveFidelity"] = json!(cassette.data.effective_fidelity);
    result["durationMs"] =
        json!(cassette.data.timeline.as_ref().and_then(|entries| entries.as_array()?.last()?["ts"].as_u64()));
    if let Some(artifacts) = &cassette.data.artifacts {
        let file = |artifact: &manifest::Artifact| {
            let class = if artifact.is_input() {
                "input"
            } else if artifact.path.starts_with("outputs/") {
                "output"
            } else {
                "mount"
            };
            let digest = Some(&artifact.sha256).filter(|digest| !digest.is_empty());
            present(json!({"path": artifact.path, "class": class, "bytes": artifact.bytes, "sha256": digest}))
        };
        result["workspaceFiles"] = artifacts.iter().map(file).collect();
        let written = artifacts.iter().filter(|artifact| !artifact.is_input());
        result["artifacts"] = written.map(|artifact| json!({"path": artifact.path, "bytes": artifact.bytes})).collect();
    }
    Ok(result)
}
