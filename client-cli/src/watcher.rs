//! Follows runs in the daemon, showing their progress and passing Ctrl-C on to them.

use crate::connection::{self, error_of, lost, note_of, refused};
use crate::flags::ViewArgs;
use crate::output::Exit;
use crate::terminal::line;
use crate::{Context, footer, progress};
use cowork_core::error::Context as _;
use cowork_core::{Error, Note, Result};
use cowork_sdk::v1;
use cowork_sdk::v1::run_event::Event;
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

const HEARTBEAT: Duration = Duration::from_secs(30);

pub struct Watcher<'a> {
    context: &'a Context,
    view: &'a ViewArgs,
    /// How many times the user has asked us to stop.
    interrupts: watch::Receiver<u32>,
    is_compact: bool,
}

impl<'a> Watcher<'a> {
    pub async fn connect(context: &'a Context, view: &'a ViewArgs, is_compact: bool) -> Result<Self> {
        connection::connect(context).await?;
        let (counter, interrupts) = watch::channel(0);
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            let (mut signals, counter) = (signal(kind).cannot("listen for signals")?, counter.clone());
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    counter.send_modify(|count| *count += 1);
                }
            });
        }
        Ok(Self { context, view, interrupts, is_compact })
    }

    pub fn was_interrupted(&self) -> bool {
        *self.interrupts.borrow() > 0
    }

    pub async fn interrupted(&self) {
        let _ = self.interrupts.clone().wait_for(|count| *count > 0).await;
    }

    pub fn exit(&self, otherwise: Exit) -> Exit {
        if self.was_interrupted() { Exit::INTERRUPTED } else { otherwise }
    }

    /// Returns the stored result.
    pub async fn watch(&self, request: v1::RunRequest) -> Result<Value> {
        let (output, mut interrupts) = (&self.context.output, self.interrupts.clone());
        let interrupted = || Error::runtime("the run was cancelled");
        if self.was_interrupted() {
            return Err(interrupted());
        }
        let shows_progress = !output.is_json && !self.view.quiet;
        // Each run connects anew, since an idle daemon exits.
        let client = connection::connect(self.context).await?;
        let mut events = client.runs().run(request).await.map_err(refused)?.into_inner();
        let (mut downloading, mut started, began) = (progress::Downloading::default(), None, Instant::now());
        loop {
            let event = tokio::select! {
                event = events.message() => event,
                Ok(()) = interrupts.changed() => {
                    // Leaving cancels the run too. The first time, stay to hear that it has been filed.
                    let Some((run_id, _)) = started.clone().filter(|_| *interrupts.borrow() == 1) else { return Err(interrupted()) };
                    let _ = client.runs().cancel_run(v1::CancelRunRequest { run_id }).await;
                    continue;
                }
                () = tokio::time::sleep(HEARTBEAT), if shows_progress => {
                    output.say(&format!("  … still running after {} s", began.elapsed().as_secs()));
                    continue;
                }
            };
            if !matches!(event, Ok(Some(v1::RunEvent { event: Some(Event::Download(_)), .. }))) {
                downloading.clear();
            }
            let event = event.map_err(refused)?.ok_or_else(|| lost("the run's stream ended early"))?;
            match event.event {
                Some(Event::Note(note)) if self.is_compact && note.level() == v1::note::Level::Notice => {}
                Some(Event::Note(note)) => output.note(&note_of(note)),
                Some(Event::Download(download)) => downloading.show(output, &download),
                Some(Event::Started(run)) => {
                    if !self.is_compact {
                        output.say(&format!("[status] {}", line(&run.run_dir)));
                    }
                    started = Some((event.run_id, run.run_dir));
                }
                Some(Event::Activity(activity)) if shows_progress => {
                    progress::activity(output, &activity, self.view.verbose)
                }
                Some(Event::Finished(finished)) => return self.conclude(finished, started.map(|(_, dir)| dir)),
                Some(Event::Activity(_)) | None => {}
            }
        }
    }

    fn conclude(&self, finished: v1::RunFinished, run_dir: Option<String>) -> Result<Value> {
        let output = &self.context.output;
        if let Some(stopped) = finished.stopped {
            run_dir
                .filter(|_| !self.is_compact)
                .into_iter()
                .for_each(|dir| output.note(&Note::Notice(format!("the partial run is in {dir}"))));
            return Err(error_of(stopped));
        }
        let result: Value = serde_json::from_str(&finished.result_json).cannot("read the daemon's result")?;
        if !output.is_json {
            if !finished.pass && !self.view.quiet && result["modelSource"] != "tape" {
                footer::transcript(output, &finished.transcript);
            }
            footer::show(output, &result, self.view.quiet);
        }
        Ok(result)
    }
}
