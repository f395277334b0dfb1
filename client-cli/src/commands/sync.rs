//! `cowork sync`

use crate::Context;
use crate::connection::{block_on, caller, connect, refused};
use crate::output::Exit;
use cowork_report::views::baselines as render;
use cowork_sdk::v1;
use cowork_store::baselines;
use cowork_types::json::to_value;
use cowork_types::views::baselines::Synced;
use cowork_types::{Category, Error, Note, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Show what would change against `latest`, and write nothing
    #[arg(long)]
    diff: bool,
    /// Write all that could be read; what could not be explained keeps its old value
    #[arg(long, visible_alias = "allow-empty")]
    force: bool,
    /// Take the baseline from a file of cowork-harness, and not from Desktop
    #[arg(long, value_name = "FILE", conflicts_with_all = ["force", "app", "support"])]
    import: Option<PathBuf>,
    /// Claude Desktop [default: /Applications/Claude.app]
    #[arg(long, value_name = "DIR")]
    app: Option<String>,
    /// Its data [default: ~/Library/Application Support/Claude]
    #[arg(long, value_name = "DIR")]
    support: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let output = &context.output;
    let synced = match &args.import {
        Some(file) => output.with_notes(|notes| baselines::import(file, args.diff, &context.settings, notes))?,
        None => match derive(context, args) {
            Err(error) if error.category == Category::Runtime => return Ok(output.failure(&error).min(Exit::FAILED)),
            derived => derived?,
        },
    };
    render::synced(&synced).iter().for_each(|line| output.say(line));
    output.envelope(true, to_value(synced));
    Ok(Exit::OK)
}

fn derive(context: &Context, Args { diff: only_compares, force, app, support, .. }: Args) -> Result<Synced> {
    if !cfg!(target_os = "macos") && app.is_none() {
        return Err(Error::usage("sync reads Claude Desktop for macOS")
            .hint("Pass --app and --support, with copies of its two folders, or --import with a baseline file."));
    }
    let (output, request) = (&context.output, v1::DeriveBaselineRequest { caller: caller(context)?, app, support });
    let draft = block_on(async { connect(context).await?.setup().derive_baseline(request).await.map_err(refused) })?;
    let v1::DeriveBaselineResponse { baseline_json, deltas, notes } = draft.into_inner();
    output.notes(&Vec::from_iter(notes.into_iter().map(Note::from)));
    let derived = baselines::Derived { text: &baseline_json, deltas, only_compares, force };
    output.with_notes(|notes| baselines::add_derived(derived, &context.settings, notes))
}
