//! `cowork run`

use super::dry_run;
use crate::flags::{LiveArgs, ReportArgs};
use crate::output::Exit;
use crate::terminal::write_out;
use crate::watcher::Watcher;
use crate::{Context, batch, connection};
use cowork_core::plan::{ModelSource, Plan};
use cowork_core::scenario::{self, ScenarioFile};
use cowork_core::{Error, Note, Result};
use cowork_sdk::v1;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(mut_arg("decider_llm", |arg| arg.hide(true)), mut_arg("intent", |arg| arg.hide(true)))]
pub struct Args {
    /// A scenario file, or a folder of *.yaml and *.yml files
    #[arg(value_name = "SCENARIO|DIR")]
    target: PathBuf,
    /// Print the launch plan, and start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    live: LiveArgs,
    /// Print the run's id once it has started, and leave it running
    #[arg(long, conflicts_with_all = ["dry_run", "repeat", "decider_cmd", "decider_dir"])]
    detach: bool,
    /// Leave out every skill and plugin, as a control
    #[arg(long)]
    ablate_skill: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    batch: batch::Args,
    /// No effect: every run dir is kept
    #[arg(long)]
    keep: bool,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let context = args.report.context(context);
    args.live.refuse_prompt()?;
    if args.live.decider.decider_llm {
        return Err(Error::usage("`run` takes no --decider-llm").hint("Write `on_unanswered: llm` in the scenario."));
    }
    let decider = if args.dry_run { None } else { args.live.open_decider(&context)? };
    let files = load(&context, &args.target)?;
    if args.detach && files.len() > 1 {
        return Err(Error::usage(format!(
            "--detach starts one scenario, and {} holds {}",
            args.target.display(),
            files.len()
        )));
    }
    let resolve = |file| Plan::resolve(file, &args.live.overrides(args.ablate_skill), &context.settings);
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
    args.batch.check(&context, &args.live.decider, files.iter().map(|file| &file.scenario))?;
    let request = |file: &ScenarioFile| {
        let request = args.live.request(&context, &file.document.file)?;
        Ok((
            file.scenario.name.clone(),
            v1::RunRequest { label: args.report.label.clone(), ablate_skill: args.ablate_skill, ..request },
        ))
    };
    let mut requests = files.iter().map(request).collect::<Result<Vec<_>>>()?;
    connection::block_on(async {
        let watcher = Watcher::connect(&context, &args.live.view, decider.as_ref(), args.report.is_compact()).await?;
        match requests.pop_if(|_| args.detach) {
            Some((_, request)) => detach(&context, &watcher, request).await,
            None => args.batch.run(&context, &watcher, requests).await,
        }
    })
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

/// Stays only for whatever could refuse the run.
pub async fn detach(context: &Context, watcher: &Watcher<'_>, request: v1::RunRequest) -> Result<Exit> {
    let mut run = watcher.start(v1::RunRequest { detached: true, ..request }).await?;
    while run.started.is_none() {
        run.next().await?;
    }
    let (run_id, run_dir) = run.started.unwrap_or_default();
    if !context.output.is_json {
        write_out(&run_id);
    }
    context.output.envelope(true, json!({"detached": true, "runId": run_id, "runDir": run_dir}));
    Ok(Exit::OK)
}
