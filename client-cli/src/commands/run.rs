//! `cowork run`

use super::dry_run;
use crate::connection::{self, error_of, lost, note_of, refused};
use crate::output::Exit;
use crate::terminal::line;
use crate::{Context, footer, progress};
use cowork_core::error::Context as _;
use cowork_core::plan::{ModelSource, Overrides, Plan};
use cowork_core::scenario::{self, OnUnanswered, ScenarioFile};
use cowork_core::settings::Var;
use cowork_core::{Error, Note, Result};
use cowork_sdk::v1::run_event::Event;
use cowork_sdk::{Client, v1};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::signal::unix::{Signal, SignalKind, signal};

const HEARTBEAT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// A scenario file, or a folder of *.yaml and *.yml files
    #[arg(value_name = "SCENARIO|DIR")]
    target: PathBuf,
    /// Print the launch plan, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    live: LiveArgs,
    /// A tag for the result and the index
    #[arg(long, value_name = "TAG")]
    label: Option<String>,
    /// Also drop notices and the run dir's line
    #[arg(long)]
    compact: bool,
    /// As --compact, and show your home folder as ~
    #[arg(long)]
    demo: bool,
    /// No effect: every run dir is kept
    #[arg(long)]
    keep: bool,
}

/// The flags of every command that starts an agent.
#[derive(clap::Args)]
pub struct LiveArgs {
    /// [default: $COWORK_SANDBOX, else docker when its engine and image are there, else native]
    #[arg(long, value_parser = ["docker", "native", "auto"])]
    sandbox: Option<String>,
    /// Outranks the session's model
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// What to do with a question that no rule answers, unless the scenario says [default: fail]
    #[arg(long, value_name = "POLICY", value_parser = ["fail", "first"])]
    on_unanswered: Option<String>,
    /// Show only the verdict
    #[arg(long, short)]
    pub quiet: bool,
    /// Show thinking, and tool inputs in full
    #[arg(long)]
    verbose: bool,
}

impl LiveArgs {
    pub fn overrides(&self) -> Overrides {
        let policy = |name: &str| if name == "first" { OnUnanswered::First } else { OnUnanswered::Fail };
        Overrides { model: self.model.clone(), on_unanswered: self.on_unanswered.as_deref().map(policy) }
    }

    pub fn request(&self, context: &Context, scenario: &Path) -> Result<v1::RunRequest> {
        let mut caller = connection::caller(context)?;
        if let Some((caller, sandbox)) = caller.as_mut().zip(self.sandbox.clone()) {
            caller.env.insert(Var::Sandbox.name().into(), sandbox);
        }
        let on_unanswered = match self.overrides().on_unanswered {
            Some(OnUnanswered::First) => v1::run_request::OnUnanswered::First,
            Some(_) => v1::run_request::OnUnanswered::Fail,
            None => v1::run_request::OnUnanswered::Unspecified,
        };
        let scenario = scenario.to_string_lossy().into();
        Ok(v1::RunRequest {
            caller,
            scenario,
            model: self.model.clone(),
            on_unanswered: on_unanswered.into(),
            ..v1::RunRequest::default()
        })
    }
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let mut context = Context { settings: context.settings.clone(), output: context.output.clone(), ..*context };
    context.output.hidden_home =
        context.settings.get(Var::Home).filter(|home| args.demo && home.len() > 1).map(str::to_owned);
    let files = load(&context, &args.target)?;
    let resolve = |file| Plan::resolve(file, &args.live.overrides(), &context.settings);
    if args.dry_run {
        return dry_run::show(&context, &files.iter().map(resolve).collect::<Result<Vec<_>>>()?);
    }
    // The daemon resolves each one again. This is so that a fault in the last is met before the first spends anything.
    for file in files.iter().filter(|_| files.len() > 1) {
        if resolve(file)?.model_source() == ModelSource::Live {
            context.settings.require_credential()?;
        }
    }
    if args.keep {
        context.output.note(&Note::Notice("--keep has no effect: every run dir is kept".into()));
    }
    connection::block_on(run_all(&context, &args, &files))
}

fn load(context: &Context, target: &Path) -> Result<Vec<ScenarioFile>> {
    let found = scenario::find(target)?;
    for session in &found.sessions {
        context.output.note(&Note::Notice(format!("{} is no scenario, and is passed over", session.display())));
    }
    if found.scenarios.is_empty() {
        return Err(Error::usage(format!("{} holds no scenario", target.display())).hint("A scenario has a `prompt:`."));
    }
    found.scenarios.into_iter().map(|(_, loaded)| loaded).collect()
}

async fn run_all(context: &Context, args: &Args, files: &[ScenarioFile]) -> Result<Exit> {
    let output = &context.output;
    let mut watcher = Watcher::new(context, &args.live, connection::connect(context).await?)?;
    watcher.is_compact = args.compact || args.demo;
    let mut results = Vec::new();
    for file in files {
        let request = v1::RunRequest { label: args.label.clone(), ..args.live.request(context, &file.document.file)? };
        match watcher.watch(request).await {
            Ok(result) => results.push(result),
            Err(error) if watcher.was_interrupted => return Ok(output.failure(&error).max(Exit::INTERRUPTED)),
            Err(error) => return Err(error),
        }
    }
    if results.len() > 1 && !output.is_json {
        let passed = results.iter().filter(|result| result["verdict"]["pass"] == true).count();
        output.say(&format!("{passed} passed, {} failed", results.len() - passed));
    }
    Ok(Exit::passing(output.results(results, json!({}))))
}

/// Follows runs in the daemon, showing their progress and passing Ctrl-C on to them.
pub struct Watcher<'a> {
    context: &'a Context,
    live: &'a LiveArgs,
    client: Client,
    signals: [Signal; 2],
    is_compact: bool,
    pub was_interrupted: bool,
}

impl<'a> Watcher<'a> {
    pub fn new(context: &'a Context, live: &'a LiveArgs, client: Client) -> Result<Self> {
        let listen = |kind| signal(kind).cannot("listen for signals");
        let signals = [listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?];
        Ok(Self { context, live, client, signals, is_compact: false, was_interrupted: false })
    }

    /// Returns the stored result.
    pub async fn watch(&mut self, request: v1::RunRequest) -> Result<Value> {
        let output = &self.context.output;
        let interrupted = || Error::runtime("the run was cancelled");
        if self.was_interrupted {
            return Err(interrupted());
        }
        let shows_progress = !output.is_json && !self.live.quiet;
        let mut events = self.client.runs().run(request).await.map_err(refused)?.into_inner();
        let (mut downloading, mut started, began) = (progress::Downloading::default(), None, Instant::now());
        loop {
            let [interrupt, terminate] = &mut self.signals;
            let event = tokio::select! {
                event = events.message() => event,
                _ = async { tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () } } => {
                    // Leaving cancels the run too. The first time, stay to hear that it has been filed.
                    let is_first = !std::mem::replace(&mut self.was_interrupted, true);
                    let Some((run_id, _)) = started.clone().filter(|_| is_first) else { return Err(interrupted()) };
                    let _ = self.client.runs().cancel_run(v1::CancelRunRequest { run_id }).await;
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
                    progress::activity(output, &activity, self.live.verbose)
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
            if !finished.pass && !self.live.quiet {
                footer::transcript(output, &finished.transcript);
            }
            footer::show(output, &result, self.live.quiet);
        }
        Ok(result)
    }
}
