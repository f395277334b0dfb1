//! `cowork report`

use crate::Context;
use crate::output::Exit;
use crate::reports::Files;
use cowork_report::text::line;
use cowork_types::Result;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Kept runs, cassettes or a folder of them, or files that hold a command's JSON output
    #[arg(value_name = "RUN|CASSETTE|ENVELOPE", required = true)]
    targets: Vec<String>,
    #[command(flatten)]
    files: Files,
}

/// It judges nothing, so it exits 0 whatever the verdicts are.
pub fn run(context: &Context, mut args: Args) -> Result<Exit> {
    if args.files.paths().next().is_none() {
        args.files.html = Some("cowork-report.html".into());
    }
    let report =
        context.output.noting(|notes| cowork_store::report::gather(&args.targets, &context.settings, notes))?;
    args.files.clear(context).and_then(|()| args.files.write(context, &report))?;
    let written: Vec<_> = args.files.paths().map(|file| file.to_string_lossy()).collect();
    context.output.tell(&line(&format!("wrote {}", written.join(", "))));
    context.output.envelope(true, json!({"written": written, "pass": report.pass}));
    Ok(Exit::OK)
}
