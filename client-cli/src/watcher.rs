//! Follows runs in the daemon: shows their notes, puts their gates to the local decider, and passes Ctrl-C on.

use crate::connection::{self, lost};
use crate::deciders::{Decider, Queue};
use crate::flags::ViewArgs;
use crate::output::Exit;
use crate::{Context, progress};
use cowork_report::text::line;
use cowork_sdk::v1::run_event::Event;
use cowork_sdk::{Client, v1};
use cowork_types::error::Context as _;
use cowork_types::{Error, Note, Result};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

static WAS_TERMINATED: AtomicBool = AtomicBool::new(false);

/// Whether an interrupt was SIGTERM, and not Ctrl-C.
pub fn was_terminated() -> bool {
    WAS_TERMINATED.load(Relaxed)
}

pub struct Watcher<'a> {
    pub context: &'a Context,
    pub view: &'a ViewArgs,
    decider: Option<&'a Decider>,
    /// How many times the user has asked us to stop.
    interrupts: watch::Receiver<u32>,
    pub is_compact: bool,
}

/// An event of a run or of a job.
pub trait Followed: prost::Message + Default + 'static {
    fn id(&self) -> &str;
    fn of_a_run(&self) -> Option<&v1::RunEvent>;
    fn cancel(client: Client, id: String) -> impl Future<Output = ()> + Send;
}

impl Followed for v1::RunEvent {
    fn id(&self) -> &str {
        &self.run_id
    }

    fn of_a_run(&self) -> Option<&v1::RunEvent> {
        Some(self)
    }

    async fn cancel(client: Client, run_id: String) {
        let _ = client.runs().cancel_run(v1::CancelRunRequest { run_id }).await;
    }
}

impl Followed for v1::JobEvent {
    fn id(&self) -> &str {
        &self.job_id
    }

    fn of_a_run(&self) -> Option<&v1::RunEvent> {
        if let Some(v1::job_event::Event::Run(event)) = &self.event { Some(event) } else { None }
    }

    async fn cancel(client: Client, job_id: String) {
        let _ = client.jobs().cancel_job(v1::CancelJobRequest { job_id }).await;
    }
}

/// One run or job, as its client sees it.
pub struct Following<'a, E> {
    watcher: &'a Watcher<'a>,
    pub client: Client,
    events: tonic::Streaming<E>,
    interrupts: watch::Receiver<u32>,
    gates: Queue<'a>,
    pub open_gates: usize,
    /// Otherwise the runs' notes are left to the caller.
    pub shows_notes: bool,
    downloading: progress::Downloading,
    /// Empty until its first event.
    pub id: String,
}

/// Counts Ctrl-C and SIGTERM, which from now on do not end the process.
pub fn count_interrupts() -> Result<watch::Receiver<u32>> {
    let (counter, interrupts) = watch::channel(0);
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, counter) = (signal(kind).cannot("listen for signals")?, counter.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                WAS_TERMINATED.fetch_or(kind == SignalKind::terminate(), Relaxed);
                counter.send_modify(|count| *count += 1);
            }
        });
    }
    Ok(interrupts)
}

/// Connects, and does the work. Once the user has interrupted it, that is what the exit code says.
pub fn attend(
    context: &Context,
    view: &ViewArgs,
    decider: Option<&Decider>,
    is_compact: bool,
    work: impl AsyncFnOnce(&Watcher) -> Result<Exit>,
) -> Result<Exit> {
    connection::block_on(async {
        if let Some(limit) = connection::connect(context).await?.inherited_limit() {
            context.output.note(&Note::Warning(format!(
                "the daemon has the {limit} of the command that started it, and is replaced only once it is idle"
            )));
        }
        let watcher = Watcher { context, view, decider, interrupts: count_interrupts()?, is_compact };
        let exit = work(&watcher).await.unwrap_or_else(|error| context.output.failure(&error));
        Ok(if watcher.was_interrupted() { Exit::INTERRUPTED } else { exit })
    })
}

impl Watcher<'_> {
    pub fn was_interrupted(&self) -> bool {
        *self.interrupts.borrow() > 0
    }

    pub async fn interrupted(&self) {
        let _ = self.interrupts.clone().wait_for(|count| *count > 0).await;
    }

    pub fn follow<E>(&self, client: Client, events: tonic::Streaming<E>) -> Following<'_, E> {
        let (interrupts, gates, downloading) = (self.interrupts.clone(), Queue::default(), Default::default());
        Following {
            watcher: self,
            client,
            events,
            interrupts,
            gates,
            open_gates: 0,
            shows_notes: true,
            downloading,
            id: String::new(),
        }
    }

    /// Keeps a decider's files with the run that they belong to.
    pub async fn archive_gates(&self, run_dir: &str) {
        if let Some(decider) = self.decider
            && let Err(error) = decider.archive(self.context, run_dir).await
        {
            self.context.output.note(&Note::Warning(error.message));
        }
    }
}

impl<E: Followed> Following<'_, E> {
    /// The next event, once what every command shows of it has been shown. It loses nothing by being dropped.
    pub async fn next(&mut self) -> Result<E> {
        loop {
            tokio::select! {
                event = self.events.message() => {
                    let event = match event {
                        Ok(event) => event.ok_or_else(|| lost("its stream ended early")),
                        Err(status) => Err(connection::broken(self.watcher.context, status).await),
                    };
                    let of_a_run = event.as_ref().ok().and_then(E::of_a_run);
                    if !matches!(of_a_run, Some(v1::RunEvent { event: Some(Event::Download(_)), .. })) {
                        self.downloading.clear();
                    }
                    of_a_run.into_iter().for_each(|event| self.take(event));
                    return event.inspect(|event| self.id = event.id().into());
                }
                answered = self.gates.advance() => answered?,
                Ok(()) = self.interrupts.changed() => {
                    // Leaving cancels it too. The first time, stay to hear that its runs have been stored.
                    if self.id.is_empty() || *self.interrupts.borrow() > 1 {
                        return Err(Error::cancelled());
                    }
                    tokio::spawn(E::cancel(self.client.clone(), self.id.clone()));
                }
            }
        }
    }

    fn take(&mut self, v1::RunEvent { run_id, event, .. }: &v1::RunEvent) {
        let (Watcher { context, decider, is_compact, .. }, Some(event)) = (self.watcher, event) else { return };
        let output = &context.output;
        match event {
            Event::Note(_) if !self.shows_notes => {}
            Event::Note(note) if *is_compact && note.level() == v1::note::Level::Notice => {}
            Event::Note(note) => output.note(&Note::from(note.clone())),
            Event::Download(download) => self.downloading.show(output, download),
            Event::Queued(_) | Event::Started(_) if *is_compact => {}
            Event::Queued(v1::RunQueued { scenario, behind, shared_folder, .. }) => {
                let why = match (behind, shared_folder) {
                    (Some(run), Some(folder)) => format!("behind {run}, since they share the writable folder {folder}"),
                    (Some(run), None) => format!("behind {run}, since such runs go one at a time without --jobs"),
                    _ => "since the daemon is at its limit".into(),
                };
                output.note(&Note::Notice(format!("{scenario} is queued as {run_id}, {why}")));
            }
            Event::Started(run) => output.say(&format!("[status] {}", line(&run.run_dir))),
            Event::GateOpened(gate) => {
                self.open_gates += 1;
                match decider {
                    Some(decider) => self.gates.add(context, decider, self.client.clone(), gate.clone()),
                    None => progress::parked(output, gate),
                }
            }
            Event::GateClosed(closed) => {
                self.open_gates = self.open_gates.saturating_sub(1);
                self.gates.remove(run_id, closed.number);
            }
            Event::Activity(_) | Event::TurnEnded(_) | Event::Finished(_) => {}
        }
    }
}
