//! `cowork analyze-skill`

use crate::Context;
use crate::output::Exit;
use cowork_analyze::paths;
use cowork_analyze::writeback::{is_html, twin};
use cowork_report::text::line;
use cowork_types::Result;
use cowork_types::json::{Fields, merged, present, to_value};
use cowork_types::text::listing;
use serde_json::{Value, json};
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
    let (output, report) = (&context.output, paths::analyze(&args.paths)?);
    let pages = report.artifact_scanned.iter().filter(|path| args.runtime && is_html(path));
    let confirmations: Vec<_> = pages.map(|page| twin::confirm(page, &context.settings)).collect();
    let flaws: Vec<_> =
        report.files.iter().flat_map(|file| file.findings.iter().map(move |flaw| (&file.file, flaw))).collect();
    let exit = match report.analysis_failures.is_empty() {
        _ if args.strict && flaws.iter().any(|(_, flaw)| flaw.severity == "error") => Exit::FAILED,
        true => Exit::OK,
        false => Exit::BOUNDARY,
    };
    if !output.is_json {
        let observed = |seen: &Value| {
            let said = seen
                .text("reason")
                .map_or_else(|| listing(seen.list("evidence").iter().filter_map(Value::as_str)), str::to_owned);
            format!(
                "runtime: {} is {}: {said}",
                seen.text("path").unwrap_or_default(),
                seen.text("verdict").unwrap_or("not tried")
            )
        };
        let unscanned = [report.unscanned.as_slice(), &report.unscanned_artifact_sources].concat();
        let lines = (flaws.iter().map(|(file, flaw)| {
            format!("{} [{}] {file}:{}: {}: {}", flaw.severity, flaw.rule, flaw.line, flaw.path, flaw.message)
        }))
        .chain(
            report
                .analysis_failures
                .iter()
                .map(|failure| format!("not analysed [{}] {}: {}", failure.stage, failure.path, failure.reason)),
        )
        .chain(confirmations.iter().map(observed))
        .chain((!unscanned.is_empty()).then(|| format!("not scanned: {}", listing(&unscanned))))
        .chain([format!(
            "{} finding(s) in {} file(s)",
            flaws.len(),
            report.scanned.len() + report.artifact_scanned.len()
        )]);
        lines.for_each(|text| output.say(&line(&text)));
    }
    let rest = present(json!({"runtimeConfirmations": args.runtime.then_some(confirmations), "strict": args.strict}));
    output.envelope(exit == Exit::OK, merged([to_value(&report), rest]));
    Ok(exit)
}
