//! `cowork trace` and `cowork inspect`

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_pretty_json;
use crate::views::write_lines;
use cowork_report::views as render;
use cowork_store::review::{Recording, inspect, trace};
use cowork_store::run_dir::host_loop_places;
use cowork_types::scrub::Scrubber;
use cowork_types::views::trace::Trace;
use cowork_types::{Note, Result};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum View {
    /// Only the calls
    Tools,
    /// Each question, its answer, and whether that arrived
    Questions,
    /// The tree of sub-agents
    Dispatches,
    /// Time by tool
    ToolDurations,
    /// Each failed call in full
    ToolErrors,
    /// The files afterwards, and how each changed
    Files,
    /// Tokens and cost by model
    Usage,
    /// The web searches of sub-agents
    SubagentResearch,
}

#[derive(clap::Args)]
pub struct Args {
    /// A run's id or folder, or a cassette
    run: String,
    /// [default: every step in order]
    #[arg(long)]
    view: Option<View>,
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
    let view = match args.view {
        None | Some(View::Tools) => trace::steps(&recorded, args.view.is_some(), args.full_results),
        Some(View::Questions) => trace::questions(&recorded),
        Some(View::Dispatches) => trace::dispatches(&recorded),
        Some(View::ToolDurations) => trace::tool_durations(&recorded),
        Some(View::ToolErrors) => trace::tool_errors(&recorded),
        Some(View::Files) => trace::files(&recorded),
        Some(View::Usage) => trace::usage(&recorded),
        Some(View::SubagentResearch) => trace::research(&recorded),
    };
    Ok(output.print_view(true, &Trace { file: recorded.file.to_string_lossy().into(), view }, render::trace::text))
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
