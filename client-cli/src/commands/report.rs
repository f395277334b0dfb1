//! `cowork report`

use crate::Context;
use crate::output::Exit;
use crate::report::{Case, Files, Report, Standing};
use cowork_plan::fs::{MAX_RECORD_BYTES, read_text};
use cowork_report::text::line;
use cowork_store::review::Recording;
use cowork_types::json::{self, Fields};
use cowork_types::result::FORMAT_OWNER;
use cowork_types::{Error, Result};
use serde_json::{Value, json};
use std::path::Path;

#[derive(clap::Args)]
pub struct Args {
    /// Kept runs, cassettes or a folder of them, or files that hold a command's JSON output
    #[arg(value_name = "RUN|CASSETTE|ENVELOPE", required = true)]
    targets: Vec<String>,
    #[command(flatten)]
    files: Files,
}

fn envelope(target: &Path) -> Result<Option<Value>> {
    let text = target.is_file().then(|| read_text(target, "the file", MAX_RECORD_BYTES)).transpose()?;
    let document = text.filter(|text| json::has_text(text, "tool")).and_then(|text| json::parse::<Value>(&text).ok());
    Ok(document.filter(|document| document["tool"] == FORMAT_OWNER && document["ok"].is_boolean()))
}

fn case(context: &Context, recording: &Path) -> Result<Case> {
    let place = recording.to_string_lossy();
    let Recording { mut result, .. } = Recording::open(&place, &context.settings, &mut Vec::new())?;
    context.output.scrubber.value(&mut result);
    let case = Case {
        recording: Some(place.to_string()),
        ..Case::new(result.string("scenario").unwrap_or(place.into()), result)
    };
    Ok(if case.result.is_null() { case.stopped(Error::runtime("it has no result that can be read")) } else { case })
}

/// It judges nothing, so it exits 0 whatever the verdicts are.
pub fn run(context: &Context, mut args: Args) -> Result<Exit> {
    if args.files.paths().next().is_none() {
        args.files.html = Some("cowork-report.html".into());
    }
    let mut report = Report { command: "report".into(), pass: true, ..Report::default() };
    for target in &args.targets {
        if let Some(mut envelope) = envelope(target.as_ref())? {
            context.output.scrubber.value(&mut envelope);
            report.add_envelope(&envelope);
            continue;
        }
        for recording in super::recordings(context, target, None)? {
            let case = case(context, &recording)?;
            report.pass &= case.standing() == Standing::Passed;
            report.cases.push(case);
        }
    }
    let report = report.settled();
    args.files.clear(context).and_then(|()| args.files.write(context, &report))?;
    let written: Vec<_> = args.files.paths().map(|file| file.to_string_lossy()).collect();
    if !context.output.is_json {
        context.output.say(&line(&format!("wrote {}", written.join(", "))));
    }
    context.output.envelope(true, json!({"written": written, "pass": report.pass}));
    Ok(Exit::OK)
}
