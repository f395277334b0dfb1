//! `cowork rerun`

use crate::flags::{ReportArgs, StrictnessArgs, ViewArgs};
use crate::output::Exit;
use crate::watcher::Watcher;
use crate::{Context, connection};
use cowork_core::Result;
use cowork_core::cassette::replay::refused_result;
use cowork_sdk::v1;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// A cassette, a folder of *.cassette.json files, or a kept run's id or folder
    #[arg(value_name = "CASSETTE|DIR|RUN")]
    target: String,
    #[command(flatten)]
    strictness: StrictnessArgs,
    /// Take `assert` and `expect_denied` from each recording's source scenario
    #[arg(long, conflicts_with = "assert_from")]
    reassert: bool,
    /// Take them, and the session, from this scenario
    #[arg(long, value_name = "SCENARIO")]
    assert_from: Option<String>,
    /// The session file of a recording that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<String>,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let context = args.report.context(context);
    let recordings = super::recordings(&context, &args.target, args.session.as_deref().map(Path::new))?;
    connection::block_on(run_all(&context, args, &recordings))
}

/// A recording that is refused does not stop a batch. It stands in the results as a failure, and is the envelope's error.
async fn run_all(context: &Context, args: &Args, recordings: &[PathBuf]) -> Result<Exit> {
    let output = &context.output;
    let watcher = Watcher::connect(context, &args.view, None, args.report.is_compact()).await?;
    let options = v1::RerunOptions {
        session: args.session.clone(),
        reassert: args.reassert,
        assert_from: args.assert_from.clone(),
        ..args.strictness.options()
    };
    let (mut results, mut refusal) = (Vec::new(), None);
    for recording in recordings {
        let (rerun, label) = (Some(options.clone()), args.report.label.clone());
        match watcher.watch(v1::RunRequest { rerun, label, ..args.view.request(context, recording)? }).await {
            Ok(result) => results.push(result),
            Err(error) if recordings.len() == 1 || watcher.was_interrupted() => {
                return Ok(watcher.exit(output.failure(&error)));
            }
            Err(error) => {
                output.complain(&error);
                results.push(refused_result("rerun", recording, &error).into_stored(&output.scrubber));
                refusal.get_or_insert(error);
            }
        }
    }
    let (passed, total) = (results.iter().filter(|result| result["verdict"]["pass"] == true).count(), results.len());
    output.tally(passed, total);
    output.results(passed == total, results, json!({"error": refusal}));
    Ok(refusal.as_ref().map_or(Exit::passing(passed == total), Exit::of))
}
