//! `cowork replay`

use crate::Context;
use crate::output::Exit;
use cowork_report::batch;
use cowork_report::footer::{self, Footer};
use cowork_store::cassette::mutate;
use cowork_store::cassette::reassert::Choice;
use cowork_store::cassette::replay::refused_result;
use cowork_store::cassette::replayer::{Options, replay_all};
use cowork_store::cassette::staleness::Strictness;
use cowork_types::job::Tally;
use cowork_types::report::Case;
use cowork_types::result::replay::MutationCaps;
use cowork_types::{Error, Note, Result};
use std::num::NonZeroUsize;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("assertions").args(["assert_from", "reassert", "recorded"])))]
pub struct Args {
    /// A cassette, or a folder of *.cassette.json files
    #[arg(value_name = "CASSETTE|DIR")]
    target: PathBuf,
    /// Fail when the baseline, the system prompt or the tier has moved on, too
    #[arg(long)]
    strict: bool,
    /// Do not fail because the skills or the scenario have changed since the recording
    #[arg(long)]
    allow_stale: bool,
    /// Use the assertions that are frozen in the cassette, and not those of its scenario on disk
    #[arg(long)]
    recorded: bool,
    /// No effect: a stale recording fails
    #[arg(long)]
    fail_on_skill_drift: bool,
    /// Show what each passing assertion saw
    #[arg(long)]
    explain: bool,
    /// Replay a cassette of a newer format, with a warning
    #[arg(long)]
    best_effort_future_cassette: bool,
    /// Take `assert` and `expect_denied` from this scenario
    #[arg(long, value_name = "SCENARIO")]
    assert_from: Option<PathBuf>,
    /// Refuse a cassette whose source scenario cannot be found
    #[arg(long)]
    reassert: bool,
    /// Freeze the assertions on disk into the cassette
    #[arg(long, conflicts_with = "recorded")]
    write: bool,
    /// With --write: even if they fail
    #[arg(long)]
    allow_failing: bool,
    /// The session file of a cassette that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// Change the values in JSON artifacts one by one, and list those that no assertion notices
    #[arg(long)]
    mutate: bool,
    /// Only artifacts that match; repeatable
    #[arg(long, value_name = "GLOB", requires = "mutate")]
    mutate_include: Vec<String>,
    /// No artifacts that match; repeatable
    #[arg(long, value_name = "GLOB", requires = "mutate")]
    mutate_exclude: Vec<String>,
    /// [default: 10]
    #[arg(long, value_name = "N", requires = "mutate")]
    mutate_max_per_file: Option<NonZeroUsize>,
    /// [default: 50]
    #[arg(long, value_name = "N", requires = "mutate")]
    mutate_max_total: Option<NonZeroUsize>,
    /// No effect
    #[arg(long, short)]
    quiet: bool,
    /// No effect
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    pub files: crate::reports::Files,
}

impl Args {
    fn options(&self) -> Options {
        let caps = MutationCaps {
            per_file: self.mutate_max_per_file.map_or(10, usize::from),
            total: self.mutate_max_total.map_or(50, usize::from),
        };
        let (include, exclude) = (self.mutate_include.clone(), self.mutate_exclude.clone());
        let (is_strict, allows_stale, allows_newer) = (self.strict, self.allow_stale, self.best_effort_future_cassette);
        Options {
            assertions: Choice::of_flags(self.recorded, self.reassert || self.write, self.assert_from.clone()),
            strictness: Strictness { is_strict, allows_stale, allows_newer },
            session: self.session.clone(),
            mutation: self.mutate.then_some(mutate::Options { include, exclude, caps }),
            writes: self.write,
            allows_failing: self.allow_failing,
        }
    }
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (Context { output, settings, .. }, options) = (context, args.options());
    let files = super::cassettes(context, &args.target, args.session.as_deref(), false)?;
    if args.write && args.assert_from.is_some() && files.len() > 1 {
        return Err(Error::usage("--assert-from with --write would give every cassette the same assertions")
            .hint("Use --reassert."));
    } else if args.allow_failing && !args.write {
        output.note(&Note::Notice("--allow-failing has no effect without --write".into()));
    }
    let (mut results, mut tally, mut exit) = (Vec::new(), Tally::default(), Exit::OK);
    let remarks = replay_all(&files, &options, settings, context.local_image, |file, notes, judged| {
        output.notes(notes);
        // A file that is refused does not stop the batch.
        let is_read = judged.is_ok();
        let (result, error) = judged.unwrap_or_else(|error| (refused_result("replay", file, &error), Some(error)));
        let (result, error) = (result.scrubbed(&output.scrubber), error.map(|error| output.scrubber.error(error)));
        footer::evidence(&result)
            .filter(|_| args.explain)
            .chain(footer::mutation(&result))
            .for_each(|text| output.say(&text));
        if is_read && !output.is_json {
            output.tell_all(Footer { is_quiet: true, ..output.footer(settings) }.lines(&result));
        }
        error.iter().for_each(|error| output.complain(error));
        tally.count(Some(&result), error.as_ref());
        exit = exit.max(if error.is_some() { Exit::REFUSED } else { Exit::passing(result.verdict.pass) });
        let recording = is_read.then(|| file.to_string_lossy().into());
        output.ledger.enter(|| Case { error, source: Some(file.into()), recording, ..result.clone().into() });
        results.extend(output.is_json.then_some(result));
    });
    for (remark, count) in &remarks {
        output.note(&Note::Notice(format!("{remark} ({count} of {} cassette(s))", files.len())));
    }
    output.tell_all((files.len() > 1).then(|| batch::score(&tally)));
    output.results(exit == Exit::OK, &results, ());
    Ok(exit)
}
