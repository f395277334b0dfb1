//! `cowork replay`

use crate::output::Exit;
use crate::report::Case;
use crate::{Context, footer};
use cowork_report::text::line;
use cowork_store::cassette::prepared::Prepared;
use cowork_store::cassette::reassert::{self, Choice};
use cowork_store::cassette::replay::refused_result;
use cowork_store::cassette::staleness::{self, Checker, Strictness};
use cowork_store::cassette::{Cassette, mutate};
use cowork_types::json::Fields;
use cowork_types::result::replay::MutationCaps;
use cowork_types::result::{Image, RunResult};
use cowork_types::{Error, Note, Result};
use serde_json::{Value, json};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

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
    pub files: crate::report::Files,
}

impl Args {
    fn choice(&self) -> Choice {
        Choice::of_flags(self.recorded, self.reassert || self.write, self.assert_from.clone())
    }

    fn strictness(&self) -> Strictness {
        Strictness {
            is_strict: self.strict,
            allows_stale: self.allow_stale,
            allows_newer: self.best_effort_future_cassette,
        }
    }

    fn mutation(&self) -> mutate::Options {
        let caps = MutationCaps {
            per_file: self.mutate_max_per_file.map_or(10, usize::from),
            total: self.mutate_max_total.map_or(50, usize::from),
        };
        mutate::Options { include: self.mutate_include.clone(), exclude: self.mutate_exclude.clone(), caps }
    }
}

struct Replayer<'a> {
    context: &'a Context,
    args: &'a Args,
    checker: Checker<'a>,
    local_image: OnceCell<Option<Image>>,
    /// How many cassettes each remark applies to.
    remarks: BTreeMap<String, usize>,
    skipped_checks: u64,
    exit: Exit,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, session) = (&context.output, args.session.as_deref());
    let files = super::cassettes(context, &args.target, session, false)?;
    if args.write && args.assert_from.is_some() && files.len() > 1 {
        return Err(Error::usage("--assert-from with --write would give every cassette the same assertions")
            .hint("Use --reassert."));
    } else if args.allow_failing && !args.write {
        output.note(&Note::Notice("--allow-failing has no effect without --write".into()));
    }
    let checker = Checker::new(&context.settings, session);
    let mut replayer = Replayer {
        context,
        args,
        checker,
        local_image: OnceCell::new(),
        remarks: BTreeMap::new(),
        skipped_checks: 0,
        exit: Exit::OK,
    };
    let (mut results, mut passed) = (Vec::new(), 0);
    for file in &files {
        let (stored, pass) = replayer.replay(file);
        passed += usize::from(pass);
        results.extend(output.is_json.then_some(stored));
    }
    for (remark, count) in &replayer.remarks {
        output.note(&Note::Notice(format!("{remark} ({count} of {} cassette(s))", files.len())));
    }
    if files.len() > 1 && !output.is_json {
        let skipped =
            Some(replayer.skipped_checks).filter(|count| *count > 0).map(|count| format!(", {count} check(s) skipped"));
        output.say(&format!("{passed} passed, {} failed{}", files.len() - passed, skipped.unwrap_or_default()));
    }
    output.results(replayer.exit == Exit::OK, results, json!({}));
    Ok(replayer.exit)
}

impl Replayer<'_> {
    /// A file that is refused does not stop the batch.
    fn replay(&mut self, file: &Path) -> (Value, bool) {
        let (output, mut notes) = (&self.context.output, Vec::new());
        let judged = Cassette::load(file).and_then(|cassette| self.judge(&cassette, &mut notes));
        notes.append(&mut self.checker.notes);
        output.notes(&notes);
        let is_read = judged.is_ok();
        let (result, refusal) = judged.unwrap_or_else(|error| (refused_result("replay", file, &error), Some(error)));
        let pass = result.verdict.pass;
        let stored = result.into_stored(&output.scrubber);
        self.skipped_checks = self.skipped_checks.saturating_add(footer::skipped(&stored));
        self.show_details(&stored);
        if is_read && !output.is_json {
            footer::show(output, &stored, true);
        }
        refusal.iter().for_each(|error| output.complain(error));
        output.ledger.enter(|| Case {
            error: refusal.clone().map(|error| output.scrubber.error(error)),
            source: Some(file.into()),
            recording: is_read.then(|| file.to_string_lossy().into()),
            ..Case::new(stored.string("scenario").unwrap_or_default(), stored.clone())
        });
        self.exit = self.exit.max(if refusal.is_some() { Exit::REFUSED } else { Exit::passing(pass) });
        (stored, pass)
    }

    /// The result, and why `--write` was refused if it was.
    fn judge(&mut self, cassette: &Cassette, notes: &mut Vec<Note>) -> Result<(RunResult, Option<Error>)> {
        let (args, settings) = (self.args, &self.context.settings);
        if args.session.is_some() && cassette.session_file(None, settings)?.is_none() {
            return Err(Error::usage(format!(
                "--session: {} was recorded with an inline session",
                cassette.file.display()
            )));
        }
        let mut prepared = Prepared::new(cassette, &args.choice(), args.strictness(), &mut self.checker, notes)?;
        let drift = staleness::image_drift(cassette, || {
            self.local_image.get_or_init(|| (self.context.local_image)(settings)).clone()
        });
        for remark in
            staleness::remarks(cassette, &prepared.playback.evidence).into_iter().map(str::to_owned).chain(drift)
        {
            *self.remarks.entry(remark).or_default() += 1;
        }
        let mutation = args.mutate.then(|| mutate::run(&mut prepared.playback, &prepared.wanted, &args.mutation()));
        let source = prepared.source.take();
        let result = RunResult { mutation, ..prepared.judge(notes) };

        let file = cassette.file.display();
        let written = source.filter(|_| args.write).map(|source| match result.verdict.pass || args.allow_failing {
            true => reassert::write(cassette, &source, settings, notes),
            false => Err(Error::usage(format!("{file} is not rewritten, because it would fail"))
                .hint("Pass --allow-failing to write it anyway.")),
        });
        if let Some(Ok(is_changed)) = written {
            notes.push(Note::Notice(format!(
                "{file} {}",
                if is_changed { "now holds these assertions" } else { "holds these assertions already" }
            )));
        }
        Ok((result, written.and_then(Result::err)))
    }

    fn show_details(&self, stored: &Value) {
        let say = |text: String| self.context.output.say(&line(&text));
        for passed in stored.list("assertions").iter().filter(|entry| entry["pass"] == true && self.args.explain) {
            let restates =
                passed.text("restates").map(|source| format!(" (restates the {source})")).unwrap_or_default();
            say(format!("  ✓ {}{restates}", passed.text("evidence").unwrap_or_default()));
        }
        if let Some(mutation) = stored.get("mutation") {
            let uncaught = mutation.list("uncaught");
            say(format!(
                "[mutate] {} of {} value(s) were changed, and no assertion noticed {}",
                mutation["sampled"],
                mutation["eligible"],
                uncaught.len()
            ));
            uncaught.iter().filter_map(Value::as_str).for_each(|change| say(format!("  - {change}")));
        }
    }
}
