//! Follows runs in the daemon: shows their progress, puts their gates to the local decider, and passes Ctrl-C on.

use crate::connection::{self, lost, refused};
use crate::deciders::{Decider, Queue};
use crate::flags::ViewArgs;
use crate::output::Exit;
use crate::{Context, footer, progress};
use cowork_report::text::line;
use cowork_sdk::v1::run_event::Event;
use cowork_sdk::{Client, v1};
use cowork_types::error::Context as _;
use cowork_types::settings::Var;
use cowork_types::{Error, Note, Result};
use serde_json::Value;
use std::time::Instant;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

const HEARTBEAT_MS: u64 = 30_000;

pub struct Watcher<'a> {
    context: &'a Context,
    view: &'a ViewArgs,
    decider: Option<&'a Decider>,
    /// How many times the user has asked us to stop.
    interrupts: watch::Receiver<u32>,
    is_compact: bool,
}

/// One run, as its client sees it.
pub struct Following<'a> {
    watcher: &'a Watcher<'a>,
    pub client: Client,
    events: tonic::Streaming<v1::RunEvent>,
    interrupts: watch::Receiver<u32>,
    gates: Queue<'a>,
    open_gates: usize,
    downloading: progress::Downloading,
    /// Empty until its first event.
    pub run_id: String,
    /// Its id and its run dir.
    pub started: Option<(String, String)>,
}

/// A run that got no verdict of its own.
pub struct Stopped {
    pub error: Error,
    /// Its stored result, or null if it has none.
    pub partial: Box<Value>,
}

impl From<Error> for Stopped {
    fn from(error: Error) -> Self {
        Self { error, partial: Box::default() }
    }
}

pub fn interrupted() -> Error {
    Error::runtime("the run was cancelled")
}

/// Counts Ctrl-C and SIGTERM, which from now on do not end the process.
pub fn count_interrupts() -> Result<watch::Receiver<u32>> {
    let (counter, interrupts) = watch::channel(0);
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, counter) = (signal(kind).cannot("listen for signals")?, counter.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                counter.send_modify(|count| *count += 1);
            }
        });
    }
    Ok(interrupts)
}

impl<'a> Watcher<'a> {
    pub async fn connect(
        context: &'a Context,
        view: &'a ViewArgs,
        decider: Option<&'a Decider>,
        is_compact: bool,
    ) -> Result<Self> {
        if let Some(limit) = connection::connect(context).await?.inherited_limit() {
            context.output.note(&Note::Warning(format!(
                "the daemon has the {limit} of the command that started it, and is replaced only once it is idle"
            )));
        }
        Ok(Self { context, view, decider, interrupts: count_interrupts()?, is_compact })
    }

    pub fn was_interrupted(&self) -> bool {
        *self.interrupts.borrow() > 0
    }

    pub fn is_quiet(&self) -> bool {
        self.view.quiet
    }

    pub async fn interrupted(&self) {
        let _ = self.interrupts.clone().wait_for(|count| *count > 0).await;
    }

    pub fn exit(&self, otherwise: Exit) -> Exit {
        if self.was_interrupted() { Exit::INTERRUPTED } else { otherwise }
    }

    pub async fn start(&self, request: v1::RunRequest) -> Result<Following<'_>> {
        if self.was_interrupted() {
            return Err(interrupted());
        }
        // Each run connects anew, since an idle daemon exits.
        let client = connection::connect(self.context).await?;
        Ok(Following {
            events: client.runs().run(request).await.map_err(refused)?.into_inner(),
            watcher: self,
            client,
            interrupts: self.interrupts.clone(),
            gates: Queue::default(),
            open_gates: 0,
            downloading: progress::Downloading::default(),
            run_id: String::new(),
            started: None,
        })
    }

    /// Returns the stored result.
    pub async fn watch(&self, request: v1::RunRequest) -> Result<Value> {
        self.attempt(request, true).await.map_err(|stopped| stopped.error)
    }

    /// The steps of a run that is not alone are not shown, since they would mingle with the others'.
    pub async fn attempt(&self, request: v1::RunRequest, is_alone: bool) -> Result<Value, Stopped> {
        let (output, began) = (&self.context.output, Instant::now());
        let settings = &self.context.settings;
        let (heartbeat, beats) =
            (settings.duration(Var::Heartbeat, HEARTBEAT_MS)?, settings.get(Var::NoHeartbeat).is_none());
        let (mut run, shows_progress) = (self.start(request).await?, is_alone && !output.is_json && !self.view.quiet);
        loop {
            match tokio::time::timeout(heartbeat, run.next()).await.ok().transpose()? {
                None if beats && shows_progress && run.open_gates == 0 => {
                    output.say(&format!("  … still running after {} s", began.elapsed().as_secs()))
                }
                Some(Event::Activity(activity)) if shows_progress => {
                    progress::activity(output, &activity, self.view.verbose)
                }
                Some(Event::Finished(finished)) => {
                    let run_dir = run.started.take().map(|(_, dir)| dir);
                    drop(run);
                    if let Some((decider, dir)) = self.decider.zip(run_dir.as_ref()) {
                        let kept = decider.archive(self.context, dir).await;
                        kept.err().into_iter().for_each(|error| output.note(&Note::Warning(error.message)));
                    }
                    return self.conclude(finished, run_dir);
                }
                _ => {}
            }
        }
    }

    fn conclude(&self, finished: v1::RunFinished, run_dir: Option<String>) -> Result<Value, Stopped> {
        let output = &self.context.output;
        let result: Value = serde_json::from_str(&finished.result_json).cannot("read the daemon's result")?;
        if let Some(stopped) = finished.stopped {
            run_dir
                .filter(|_| !self.is_compact)
                .into_iter()
                .for_each(|dir| output.note(&Note::Notice(format!("the partial run is in {dir}"))));
            let error = Error::from(stopped);
            footer::stopped(output, &result, &error);
            return Err(Stopped { error, partial: result.into() });
        }
        if !output.is_json {
            // An ad hoc run is made for its reply.
            let shows_words = result["command"] == "skill" || (!finished.pass && result["modelSource"] != "tape");
            if shows_words && !self.view.quiet {
                footer::transcript(
                    output,
                    finished.reply.as_ref().filter(|_| finished.pass).unwrap_or(&finished.transcript),
                );
            }
            footer::show(output, &result, self.view.quiet);
        }
        Ok(result)
    }
}

impl Following<'_> {
    /// The next event, once what every command shows of it has been shown. It loses nothing by being dropped.
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            tokio::select! {
                event = self.events.message() => {
                    let event = match event {
                        Ok(event) => event.ok_or_else(|| lost("the run's stream ended early")),
                        Err(status) => Err(connection::broken(self.watcher.context, status).await),
                    };
                    if !matches!(event, Ok(v1::RunEvent { event: Some(Event::Download(_)), .. })) {
                        self.downloading.clear();
                    }
                    if let v1::RunEvent { run_id, event: Some(event), .. } = event? {
                        self.take(&run_id, &event);
                        self.run_id = run_id;
                        return Ok(event);
                    }
                }
                answered = self.gates.advance() => answered?,
                Ok(()) = self.interrupts.changed() => {
                    // Leaving cancels the run too. The first time, stay to hear that it has been filed.
                    let (run_id, _) = self.started.clone().filter(|_| *self.interrupts.borrow() == 1).ok_or_else(interrupted)?;
                    let mut runs = self.client.runs();
                    tokio::spawn(async move { runs.cancel_run(v1::CancelRunRequest { run_id }).await });
                }
            }
        }
    }

    fn take(&mut self, run_id: &str, event: &Event) {
        let Watcher { context, decider, is_compact, .. } = *self.watcher;
        let output = &context.output;
        match event {
            Event::Note(note) if is_compact && note.level() == v1::note::Level::Notice => {}
            Event::Note(note) => output.note(&Note::from(note.clone())),
            Event::Download(download) => self.downloading.show(output, download),
            Event::Queued(_) if is_compact => {}
            Event::Queued(run) => output.note(&Note::Notice(format!(
                "{} is queued as {run_id}, since the daemon is at its limit",
                run.scenario
            ))),
            Event::Started(run) => {
                if !is_compact {
                    output.say(&format!("[status] {}", line(&run.run_dir)));
                }
                self.started = Some((run_id.into(), run.run_dir.clone()));
            }
            Event::GateOpened(gate) => {
                self.open_gates += 1;
                match decider {
                    Some(decider) => self.gates.add(context, decider, self.client.clone(), gate.clone()),
                    None => progress::parked(output, gate),
                }
            }
            Event::GateClosed(closed) => {
                self.open_gates = self.open_gates.saturating_sub(1);
                self.gates.remove(closed.number);
            }
            Event::Activity(_) | Event::TurnEnded(_) | Event::Finished(_) => {}
        }
    }
}
