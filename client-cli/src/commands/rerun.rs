//! `cowork rerun`

use crate::batch::{self, spread};
use crate::flags::{ReportArgs, StrictnessArgs, ViewArgs};
use crate::output::Exit;
use crate::report::Case;
use crate::watcher::{Stopped, Watcher};
use crate::{Context, connection};
use cowork_sdk::v1;
use cowork_store::cassette::reassert::Choice;
use cowork_store::cassette::replay::refused_result;
use cowork_store::rerun::{self, accept};
use cowork_types::error::Context as _;
use cowork_types::json::Fields;
use cowork_types::result::RunResult;
use cowork_types::{Error, Note, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// A cassette, a folder of *.cassette.json files, or a kept run's id or folder
    #[arg(value_name = "CASSETTE|DIR|RUN")]
    target: String,
    #[command(flatten)]
    strictness: StrictnessArgs,
    /// Show the differences, and store today's results in the cassette. The model's turns stay
    #[arg(long)]
    accept: bool,
    /// Refuse a recording whose source scenario cannot be found
    #[arg(long, conflicts_with_all = ["assert_from", "recorded"])]
    reassert: bool,
    /// Take the assertions and the session from this scenario
    #[arg(long, value_name = "SCENARIO", conflicts_with = "recorded")]
    assert_from: Option<String>,
    /// The session file of a recording that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<String>,
    /// Rerun under this baseline, such as `latest`, and not under the recording's own
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    spread: spread::Args,
    #[command(flatten)]
    pub files: crate::report::Files,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let context = args.report.context(context);
    let recordings = super::recordings(&context, &args.target, args.session.as_deref().map(Path::new))?;
    if args.accept && args.assert_from.is_some() && recordings.len() > 1 {
        return Err(Error::usage("--assert-from with --accept would give every cassette the same scenario"));
    }
    connection::block_on(run_all(&context, args, &args.spread.own_share(recordings)?))
}

/// A recording that is refused does not stop a batch. It stands in the results as a failure, and is the envelope's error.
async fn run_all(context: &Context, args: &Args, recordings: &[PathBuf]) -> Result<Exit> {
    let output = &context.output;
    let watcher = Watcher::connect(context, &args.view, None, args.report.is_compact()).await?;
    let options = v1::RerunOptions {
        session: args.session.clone(),
        reassert: args.reassert,
        accept: args.accept,
        assert_from: args.assert_from.clone(),
        ..args.strictness.options()
    };
    let (board, jobs) = (batch::Board::new(output, recordings.len(), args.view.quiet), args.spread.jobs.unwrap_or(1));
    let enter = |order: usize, outcome: &Result<Value, _>| {
        let (file, scenario) =
            (&recordings[order], outcome.as_ref().ok().and_then(|result| result["scenario"].as_str()));
        let name = scenario.map_or(file.to_string_lossy(), Into::into);
        output.ledger.enter(|| Case { order, source: Some(file.clone()), ..Case::of_attempt(&name, outcome, output) })
    };
    let rerun = async |(order, recording): (usize, &PathBuf)| {
        let (rerun, label, baseline) = (Some(options.clone()), args.report.label.clone(), args.baseline.clone());
        let outcome = watcher
            .attempt(v1::RunRequest { rerun, label, baseline, ..args.view.request(context, recording)? }, jobs == 1)
            .await;
        let outcome =
            outcome.and_then(|result| match args.accept.then(|| accept(context, args, &options, recording, &result)) {
                Some(Err(error)) => Err(Stopped { error, partial: result.into() }),
                _ => Ok(result),
            });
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
    if let Some(error) = refusal.as_ref().filter(|_| recordings.len() == 1) {
        return Ok(watcher.exit(output.failure(error)));
    } else if let Some(error) = refusal.as_ref().filter(|_| watcher.was_interrupted()) {
        return Ok(watcher.exit(output.failure_after(error, outcomes.into_iter().flatten().collect(), tally)));
    }
    let is_acceptable = |found: &Value| {
        found["fails"] == true && !["newly-fails", "misfit"].contains(&found.text("kind").unwrap_or_default())
    };
    if !args.accept
        && !output.is_json
        && outcomes.iter().flatten().any(|result| result["rerun"].list("divergences").iter().any(is_acceptable))
    {
        output.say("If the differences are right, `cowork rerun --accept` stores them. Name what varies by nature in `rerun_ignore`.");
    }
    let stored = |(outcome, recording): (Result<_>, &PathBuf)| {
        outcome.unwrap_or_else(|error| refused_result("rerun", recording, &error).into_stored(&output.scrubber))
    };
    let results: Vec<_> = outcomes.into_iter().zip(recordings).map(stored).collect();
    let pass = results.iter().all(|result| result["verdict"]["pass"] == true);
    output.results(pass, results, cowork_types::json::merged([tally, json!({"error": refusal})]));
    Ok(refusal.as_ref().map_or(Exit::passing(pass), Exit::of))
}

/// A rerun that fails all the same leaves its cassette alone.
fn accept(context: &Context, args: &Args, flags: &v1::RerunOptions, file: &Path, stored: &Value) -> Result<()> {
    let (output, shown, mut notes) = (&context.output, file.display(), Vec::new());
    if stored["verdict"]["pass"] != true {
        output.note(&Note::Warning(format!("{shown} is left as it is: the rerun fails for more than its differences")));
        return Ok(());
    }
    let options = rerun::Options {
        allows_stale: flags.allow_stale,
        accepts: true,
        baseline: args.baseline.clone(),
        session: flags.session.as_ref().map(Into::into),
        assertions: Choice::of_flags(flags.recorded, flags.reassert, flags.assert_from.as_ref().map(Into::into)),
    };
    let (result, stamp) =
        (RunResult::deserialize(stored).cannot("read the run's result")?, format!("{:.3}", jiff::Timestamp::now()));
    let is_changed = accept::store(file, &options, &result, &stamp, &context.settings, &mut notes);
    output.notes(&notes);
    output.note(&Note::Notice(match is_changed? {
        true => format!("accepted: {shown} holds today's results"),
        false => format!("{shown} holds today's results already"),
    }));
    Ok(())
}
