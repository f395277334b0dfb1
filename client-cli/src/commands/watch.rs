//! `cowork watch`

use crate::Context;
use crate::flags::{StrictnessArgs, ViewArgs};
use crate::job::{
    self,
    flags::{LaneArgs, SpendingArgs},
};
use crate::output::Exit;
use crate::watcher::attend;
use cowork_sdk::v1::{self, JobMode};
use cowork_types::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Scenarios, cassettes, or folders of them. A scenario with no `model_script` is rerun from its cassette
    #[arg(value_name = "SCENARIO|CASSETTE|DIR", required = true)]
    targets: Vec<PathBuf>,
    /// Run such a scenario on a real model instead, which spends tokens on every save
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    lanes: LaneArgs,
    #[command(flatten)]
    spending: SpendingArgs,
    #[command(flatten)]
    strictness: StrictnessArgs,
    #[command(flatten)]
    view: ViewArgs,
    /// Print the job's id, and leave it to the daemon
    #[arg(long)]
    detach: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let run = v1::RunRequest { rerun: Some(args.strictness.options()), ..args.view.request(context)? };
    let request = v1::JobRequest {
        lanes: args.lanes.lane.clone(),
        allow_spending: args.spending.yes,
        watch: Some(v1::WatchOptions { live: args.live }),
        ..job::request(JobMode::Watch, &args.targets, run)
    };
    attend(context, &args.view, None, false, async |watcher| match args.detach {
        true => watcher.detach(request).await,
        // Ctrl-C is how it is meant to end.
        false => match watcher.run_job(request).await {
            Err(error) if !watcher.was_interrupted() => Err(error),
            _ => Ok(Exit::INTERRUPTED),
        },
    })
}
