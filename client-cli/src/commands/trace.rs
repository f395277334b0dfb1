//! `cowork trace` and `cowork inspect`

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_pretty_json;
use crate::views::{one_with_help, write_lines};
use cowork_report::views as render;
use cowork_store::review::{Recording, inspect, trace};
use cowork_store::run_dir::host_loop_places;
use cowork_types::scrub::Scrubber;
use cowork_types::views::trace::TraceKind;
use cowork_types::{Note, Result};

const VIEWS: [(&str, &str, TraceKind); 8] = [
    ("tools", "Only the calls", TraceKind::Tools),
    ("questions", "Each question, its answer, and whether that arrived", TraceKind::Questions),
    ("dispatches", "The tree of sub-agents", TraceKind::Dispatches),
    ("tool-durations", "Time by tool", TraceKind::ToolDurations),
    ("tool-errors", "Each failed call in full", TraceKind::ToolErrors),
    ("files", "The files afterwards, and how each changed", TraceKind::Files),
    ("usage", "Tokens and cost by model", TraceKind::Usage),
    ("subagent-research", "The web searches of sub-agents", TraceKind::Research),
];

#[derive(clap::Args)]
pub struct Args {
    /// A run's id or folder, or a cassette
    run: String,
    /// [default: every step in order]
    #[arg(long, value_parser = one_with_help(&VIEWS))]
    view: Option<TraceKind>,
    /// Show a hostloop run's /sessions paths as this machine's
    #[arg(long)]
    translate_paths: bool,
    /// Show the input and result of calls that succeeded too
    #[arg(long)]
    full_results: bool,
}

fn open(context: &Context, run: &str) -> Result<Recording> {
    context.output.with_notes(|notes| Recording::open(run, &context.settings, notes))
}

pub fn trace(context: &Context, args: &Args) -> Result<Exit> {
    let (output, mut recorded) = (&context.output, open(context, &args.run)?);
    if args.translate_paths {
        match recorded.dir().and_then(host_loop_places).filter(|_| !output.is_json) {
            Some(places) => recorded.translate(&places),
            None => {
                output.note(&Note::Warning("--translate-paths needs text output and a hostloop run's folder".into()))
            }
        }
    }
    let trace = trace::trace(&recorded, args.view.unwrap_or_default(), args.full_results);
    Ok(output.print_view(true, &trace, render::trace::text))
}

pub fn inspect(context: &Context, run: &str) -> Result<Exit> {
    let view = inspect::inspect(&open(context, run)?, &Scrubber::default())?;
    if context.output.is_json {
        write_pretty_json(&view)
    } else {
        write_lines(&render::inspect::text(&view))
    }
    Ok(Exit::OK)
}
