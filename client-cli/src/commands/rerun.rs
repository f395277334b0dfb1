//! `cowork rerun`

use crate::flags::{ReportArgs, StrictnessArgs, ViewArgs};
use crate::output::Exit;
use crate::report::Case;
use crate::watcher::Watcher;
use crate::{Context, batch, connection};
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
    #[command(flatten)]
    spread: batch::spread::Args,
    #[command(flatten)]
    pub files: crate::report::Files,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let context = args.report.context(context);
    let recordings = super::recordings(&context, &args.target, args.session.as_deref().map(Path::new))?;
    connection::block_on(run_all(&context, args, &args.spread.own_share(recordings)?))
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
    let (board, jobs) = (batch::Board::new(output, recordings.len(), args.view.quiet), args.spread.jobs.unwrap_or(1));
    let enter = |order: usize, outcome: &Result<serde_json::Value, _>| {
        let (file, scenario) =
            (&recordings[order], outcome.as_ref().ok().and_then(|result| result["scenario"].as_str()));
        let name = scenario.map_or(file.to_string_lossy(), Into::into);
        output.ledger.enter(|| Case { order, source: Some(file.clone()), ..Case::of_attempt(&name, outcome, output) })
    };
    let rerun = async |(order, recording): (usize, &PathBuf)| {
        let (rerun, label) = (Some(options.clone()), args.report.label.clone());
        let outcome =
            watcher.attempt(v1::RunRequest { rerun, label, ..args.view.request(context, recording)? }, jobs == 1).await;
        if let Some(stopped) = outcome.as_ref().err().filter(|_| recordings.len() > 1 && !watcher.was_interrupted()) {
            output.complain(&stopped.error);
        }
        board.count(outcome.as_ref().unwrap_or_else(|stopped| &stopped.partial));
        enter(order, &outcome);
        outcome.map_err(|stopped| stopped.error)
    };
    let outcomes = batch::in_order(
        recordings.iter().take_while(|_| !watcher.was_interrupted()).enumerate().map(rerun),
        jobs.into(),
    )
    .await;
    let (tally, mut refusal) = (board.close(), outcomes.iter().find_map(|outcome| outcome.as_ref().err()).cloned());
    if outcomes.len() < recordings.len() {
        (outcomes.len()..recordings.len()).for_each(|order| enter(order, &Err(batch::not_started())));
        refusal.get_or_insert_with(crate::watcher::interrupted);
    }
    if let Some(error) = refusal.as_ref().filter(|_| recordings.len() == 1 || watcher.was_interrupted()) {
        return Ok(watcher.exit(output.failure(error)));
    }
    let stored = |(outcome, recording): (Result<_>, &PathBuf)| {
        outcome.unwrap_or_else(|error| refused_result("rerun", recording, &error).into_stored(&output.scrubber))
    };
    let results: Vec<_> = outcomes.into_iter().zip(recordings).map(stored).collect();
    let pass = results.iter().all(|result| result["verdict"]["pass"] == true);
    output.results(pass, results, cowork_core::json::merged([tally, json!({"error": refusal})]));
    Ok(refusal.as_ref().map_or(Exit::passing(pass), Exit::of))
}
