//! `cowork analyze-skill`

use crate::Context;
use crate::output::Exit;
use cowork_analyze::paths;
use cowork_analyze::writeback::twin::confirm_pages;
use cowork_report::views::analysis::text;
use cowork_types::Result;
use cowork_types::views::analysis::Analysis;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Files, the folders of skills or plugins, or globs such as 'dir/**/*.md'
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Fail on an error
    #[arg(long)]
    strict: bool,
    /// Also work each HTML page's controls in a headless Chromium with no network. This runs its scripts
    #[arg(long)]
    runtime: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let report = paths::analyze(&args.paths)?;
    let is_whole = report.analysis_failures.is_empty();
    let runtime_confirmations = args.runtime.then(|| confirm_pages(&report.artifact_scanned, &context.settings));
    let analysis = Analysis { report, runtime_confirmations, strict: args.strict };
    let exit = context.output.say_view(is_whole && !analysis.has_failed(), &analysis, text);
    Ok(if is_whole || analysis.has_failed() { exit } else { Exit::BOUNDARY })
}
