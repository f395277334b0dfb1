//! The run's log. Every observation passes through here: to disk without its secrets, to the client, and into the fold.
//!
//! The fold gets it unscrubbed and in memory only, or `transcript_not_contains: <a secret>` could never fail.

use super::status::Status;
use super::{Reporter, Run};
use crate::blocking;
use crate::observer::Message;
use cowork_plan::fs::write_atomically;
use cowork_store::rerun::step_times::StepTimes;
use cowork_store::run_dir::RunDir;
use cowork_types::agent::event::Event;
use cowork_types::error::Context;
use cowork_types::evidence::faults::REFUSED_LINE;
use cowork_types::evidence::observation::Observation;
use cowork_types::json::{merged, to_value};
use cowork_types::{Error, Note, Result, file_names};
use cowork_verdict::fold::Fold;
use cowork_verdict::fold::timeline::TimelineBuilder;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MAX_EVENT_BYTES: usize = 256 << 20;
const MAX_STDERR_BYTES: usize = 16 << 20;
const MAX_EGRESS_ENTRIES: usize = 100_000;
const MAX_NOTES: usize = 100;
const ANNOUNCE_GAP: Duration = Duration::from_millis(20);

struct Log {
    path: PathBuf,
    file: File,
    /// Lines wait here until the next flush, so that the runtime is left once for all that one event causes.
    unwritten: String,
    lines: usize,
    bytes: usize,
}

#[derive(Clone, Copy)]
enum Stream {
    Events,
    ControlOut,
    Timeline,
    Stderr,
    Egress,
    Resources,
}

pub struct Recorder<'a> {
    pub fold: Fold,
    /// Only a rerun has one.
    pub step_times: Option<StepTimes>,
    pub started: Instant,
    pub stderr_tail: String,
    dir: RunDir,
    reporter: &'a Reporter,
    status: Status<'a>,
    /// In the order of [`Stream`].
    logs: Vec<Log>,
    timeline: TimelineBuilder,
    /// When subscribers last heard of a call.
    announced: Option<Instant>,
    notes_given: HashSet<String>,
    /// The first reason why the log cannot go on. A run whose log is incomplete gets no verdict.
    failure: Option<Error>,
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}

impl<'a> Recorder<'a> {
    pub fn create(run: &Run<'a>) -> Result<Self> {
        let dir = run.dir.clone();
        let make = || {
            std::fs::create_dir_all(dir.0.parent().unwrap_or(&dir.0))?;
            DirBuilder::new().mode(0o700).recursive(run.spec.resumes()).create(&dir.0)?;
            std::fs::create_dir_all(dir.join("proxy")).and_then(|()| std::fs::create_dir_all(dir.turn(run.turn())))
        };
        make()
            .cannot_path("create the run dir", &dir.0)
            .map_err(|error| error.hint("Pass --run-dir with a folder that you can write in."))?;
        let paths = [
            file_names::EVENTS,
            file_names::CONTROL_OUT,
            file_names::TIMELINE,
            file_names::AGENT_STDERR,
            file_names::EGRESS,
        ]
        .map(|name| dir.join(name));
        let open = |path: PathBuf| {
            let file = File::options().create(true).append(true).open(&path).cannot_path("create", &path)?;
            Ok(Log { file, path, unwritten: String::new(), lines: 0, bytes: 0 })
        };
        let mut recorder = Self {
            logs: paths
                .into_iter()
                .chain([dir.turn(run.turn()).join(file_names::RESOURCES)])
                .map(open)
                .collect::<Result<_>>()?,
            fold: Fold::default(),
            step_times: run.rerun.as_ref().map(|_| StepTimes::new(&run.plan.session)),
            started: Instant::now(),
            stderr_tail: String::new(),
            reporter: run.reporter,
            status: Status::new(run),
            timeline: TimelineBuilder::default(),
            announced: None,
            notes_given: HashSet::new(),
            failure: None,
            dir,
        };
        let monotonic = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        let nanoseconds = i128::from(monotonic.tv_sec) * 1_000_000_000 + i128::from(monotonic.tv_nsec);
        recorder.append(
            Stream::Timeline,
            &json!({"v": 1, "startedAtWall": crate::timestamp(), "startedAtMono": nanoseconds.to_string()}).to_string(),
        );
        recorder.observe(Observation::Timing);
        recorder.observe(Observation::Began(run.conditions()));
        recorder.observe(Observation::Answering);
        if run.spec.resumes() {
            recorder.agent_line(&cowork_store::run_dir::turn_marker(run.turn()));
            // The timeline counts each turn's lines from 0.
            recorder.logs[Stream::Events as usize].lines = 0;
        }
        recorder.failure = recorder.flush().err();
        run.pinned.iter().try_for_each(|pinned| pinned.write(&run.dir, &run.reporter.scrubber))?;
        let first = recorder.status.describe("running", recorder.progress());
        recorder.status.store(&first)?;
        run.reporter.started(&run.dir, &run.plan, &run.facts(), &first);
        Ok(recorder)
    }

    pub fn status(&self) -> Status<'a> {
        self.status.clone()
    }

    fn progress(&self) -> Value {
        let (tool_counts, subagents) = self.fold.progress();
        json!({"toolCounts": tool_counts, "subagentCount": subagents})
    }

    pub fn refresh_status(&mut self) {
        let written = self.status.write("running", self.progress());
        self.failure = self.failure.take().or(written.err());
    }

    /// Writes a whole JSON file in the run dir.
    pub fn write(&self, name: &str, mut content: Value) -> Result<()> {
        self.reporter.scrubber.value(&mut content);
        write_atomically(&self.dir.join(name), &format!("{content:#}"))
    }

    fn append(&mut self, stream: Stream, line: &str) {
        let log = &mut self.logs[stream as usize];
        let line = format!("{}\n", self.reporter.scrubber.line(line));
        (log.lines, log.bytes) = (log.lines + 1, log.bytes + line.len());
        let excess = match stream {
            Stream::Events | Stream::ControlOut if log.bytes > MAX_EVENT_BYTES => {
                Some(format!("{} MiB of events", MAX_EVENT_BYTES >> 20))
            }
            Stream::Egress if log.lines > MAX_EGRESS_ENTRIES => Some(format!("{MAX_EGRESS_ENTRIES} network requests")),
            Stream::Stderr if log.bytes > MAX_STDERR_BYTES => return,
            _ => None,
        };
        let excess = excess.map(|limit| Error::boundary(format!("the run was stopped at the limit of {limit}")));
        log.unwritten.push_str(&line);
        self.failure = self.failure.take().or(excess);
    }

    /// Writes the lines that wait. An error says why the log cannot go on.
    pub fn flush(&mut self) -> Result<()> {
        let write = |log: &mut Log| {
            log.file.write_all(std::mem::take(&mut log.unwritten).as_bytes()).cannot_path("write", &log.path).err()
        };
        if self.logs.iter().any(|log| !log.unwritten.is_empty()) {
            let errors = blocking(|| Vec::from_iter(self.logs.iter_mut().filter_map(write)));
            self.failure = self.failure.take().or(errors.into_iter().next());
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Adds to the agent's log a line that the agent did not print.
    pub fn system_line(&mut self, subtype: &str, fields: Value) {
        let data = merged([json!({"type": "system", "subtype": subtype}), fields]);
        self.agent_line(&data.to_string());
        self.observe(Observation::Agent(Event::System { subtype: subtype.into(), data }));
    }

    /// A line of the agent's stdout, whose events follow.
    pub fn agent_line(&mut self, line: &str) {
        self.append(Stream::Events, line);
    }

    pub fn sent(&mut self, line: &str) {
        self.append(Stream::ControlOut, line);
    }

    pub fn observe(&mut self, observation: Observation) {
        self.reporter.observed(&observation);
        self.step_times.iter_mut().for_each(|step_times| step_times.observe(&observation, crate::epoch_ms()));
        match &observation {
            Observation::Agent(event) => {
                let line = self.logs[Stream::Events as usize].lines.saturating_sub(1);
                for entry in self.timeline.stamp(event, self.started.elapsed().as_millis() as u64, line as u64) {
                    self.append(Stream::Timeline, &to_value(&entry).to_string());
                    self.fold.apply(Observation::Timed(entry));
                }
            }
            Observation::Egress(entry) => self.append(Stream::Egress, &to_value(entry).to_string()),
            Observation::Sampled(sample) => self.append(Stream::Resources, &to_value(sample).to_string()),
            _ => {}
        }
        let is_call = matches!(observation, Observation::Agent(Event::Call(_)));
        self.fold.apply(observation);
        // Counting walks every call, so a burst of them is reported once, and the rest on the next tick.
        if is_call && self.announced.is_none_or(|last| last.elapsed() > ANNOUNCE_GAP) {
            self.announced = Some(Instant::now());
            self.reporter.status(self.status.describe("running", self.progress()));
        }
    }

    /// Each is given once, however often its cause recurs.
    pub fn note(&mut self, note: Note) {
        let (Note::Notice(message) | Note::Warning(message)) = &note;
        if self.notes_given.len() < MAX_NOTES && self.notes_given.insert(message.clone()) {
            self.reporter.note(note);
        }
    }

    pub fn receive(&mut self, message: Message) {
        match message {
            Message::Observed(observation) => self.observe(*observation),
            Message::Note(note) => self.note(note),
            Message::Download(download) => self.reporter.progress(crate::progress::Progress::Download(download)),
            Message::Broke(source, message) => {
                self.agent_line(&json!({"type": "infra_error", "source": source, "message": message}).to_string());
                self.observe(Observation::Agent(Event::InfraError { source: source.into(), message }));
            }
            Message::Refused(host) => self.system_line(REFUSED_LINE, json!({"host": host})),
            Message::Stderr(line) => {
                self.append(Stream::Stderr, &line);
                let tail = format!("{}{}\n", self.stderr_tail, self.reporter.scrubber.text(&line));
                self.stderr_tail = tail[tail.ceil_char_boundary(tail.len().saturating_sub(1500))..].to_owned();
            }
        }
    }
}
