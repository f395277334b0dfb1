//! `cowork run`

use super::dry_run;
use crate::flags::{LiveArgs, ReportArgs};
use crate::output::Exit;
use crate::watcher::Watcher;
use crate::{Context, connection};
use cowork_core::plan::{ModelSource, Plan};
use cowork_core::scenario::{self, ScenarioFile};
use cowork_core::{Error, Note, Result};
use cowork_sdk::v1;
use serde_json::json;
use std::path::{Path, PathBuf};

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
    #[command(flatten)]
    report: ReportArgs,
    /// No effect: every run dir is kept
    #[arg(long)]
    keep: bool,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let context = args.report.context(context);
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
    let watcher = Watcher::connect(context, &args.live.view, args.report.is_compact()).await?;
    let mut results = Vec::new();
    for file in files {
        let request =
            v1::RunRequest { label: args.report.label.clone(), ..args.live.request(context, &file.document.file)? };
        match watcher.watch(request).await {
            Ok(result) => results.push(result),
            Err(error) => return Ok(watcher.exit(output.failure(&error))),
        }
    }
    let (passed, total) = (results.iter().filter(|result| result["verdict"]["pass"] == true).count(), results.len());
    output.tally(passed, total);
    output.results(passed == total, results, json!({}));
    Ok(Exit::passing(passed == total))
}
