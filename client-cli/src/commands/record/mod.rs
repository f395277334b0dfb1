//! `cowork record`

mod batch;
mod preview;

use crate::batch::Heartbeat;
use crate::budget::{self, Estimate};
use crate::deciders::Decider;
use crate::flags::LiveArgs;
use crate::output::Exit;
use crate::watcher::Watcher;
use crate::{Context, connection, spending};
use batch::{Batch, Member};
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_store::cassette::destination::{Destination, check_scenario};
use cowork_store::cassette::manifest::DEFAULT_BODY_CAP;
use cowork_store::cassette::record::{self, NewCassette};
use cowork_store::cassette::redact::Policy;
use cowork_types::error::Context as _;
use cowork_types::result::RunResult;
use cowork_types::settings::Var;
use cowork_types::{Category, Error, Note, Result};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::Cell;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// A scenario or a folder of them; with --rerecord-stale, a folder of cassettes
    #[arg(value_name = "SCENARIO|DIR")]
    target: PathBuf,
    /// [default: cassettes/<scenario name>.cassette.json]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Load and check the scenarios, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Record again over every cassette that is stale
    #[arg(long, conflicts_with_all = ["dry_run", "on_unanswered", "out", "decider_cmd", "decider_dir", "decider_llm"])]
    rerecord_stale: bool,
    /// Where a cassette's source is gone, use the scenario frozen in it
    #[arg(long, requires = "rerecord_stale")]
    from_embedded: bool,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    spending: spending::Args,
    /// Ignore the redaction policy
    #[arg(long)]
    no_redact: bool,
    /// Write the cassette of a run that failed
    #[arg(long)]
    allow_failing: bool,
    /// Replace a file that is no cassette of this scenario
    #[arg(long)]
    force: bool,
    /// Record at a host tier into a path that git would track
    #[arg(long)]
    allow_host_inventory_fixture: bool,
    /// Write a cassette that lists what is on this machine, instead of holding it back
    #[arg(long)]
    allow_host_inventory_findings: bool,
    /// The largest file whose content is kept [default: 65536]
    #[arg(long, value_name = "N")]
    max_artifact_bytes: Option<NonZeroU64>,
    /// Refuse if earlier runs suggest that it would cost more
    #[arg(long, value_name = "USD", value_parser = budget::amount)]
    max_budget_usd: Option<f64>,
    /// How many of a folder's scenarios run at once
    #[arg(long, value_name = "1..8", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=8))]
    concurrency: u8,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let is_batch = args.target.is_dir();
    for (is_wrong, why) in [
        (is_batch && args.out.is_some(), "--out names one cassette, so it cannot go with a folder"),
        (!is_batch && args.concurrency > 1, "--concurrency above 1 needs a folder"),
        (is_batch && args.live.decider.decider_dir.is_some(), "--decider-dir serves one scenario, and not a folder"),
        (!is_batch && args.rerecord_stale, "--rerecord-stale needs a folder of cassettes"),
    ] {
        if is_wrong {
            return Err(Error::usage(why));
        }
    }
    args.live.refuse_prompt().and_then(|()| args.live.decider.refuse_idle_model())?;
    let body_cap = args
        .max_artifact_bytes
        .map_or_else(|| context.settings.positive(Var::MaxArtifactBytes, DEFAULT_BODY_CAP), |cap| Ok(cap.get()))?;
    let decider = if args.dry_run { None } else { args.live.open_decider(context)? };
    let recorder = Recorder { context, args, decider, body_cap, spent_usd: Cell::new(0.0) };
    let batch = if args.rerecord_stale { Batch::of_stale(context, args)? } else { Batch::of_scenarios(context, args)? };
    let estimate = Estimate::of(batch.members.iter().map(|member| &member.file.scenario), &context.settings)?;
    estimate.check(args.max_budget_usd, &context.output)?;

    let found = batch.members.iter().map(|member| {
        (if args.rerecord_stale { &*member.out } else { &*member.file.document.file }, recorder.spends(member))
    });
    let planned = spending::Planned::found_at(&args.target, found, 1);
    if args.dry_run {
        planned.announce(context);
        return preview::show(&recorder, &batch, &estimate);
    }
    batch.duplicates().next().map_or(Ok(()), |(_, error)| Err(error))?;
    args.spending.confirm(context, &planned)?;
    if batch
        .members
        .iter()
        // At `protocol` the agent may have a login of its own.
        .filter(|member| member.file.scenario.fidelity != Some(cowork_types::tier::Tier::Protocol))
        .any(|member| member.file.scenario.model_script.is_none() && check_scenario(&member.file).is_ok())
    {
        context.settings.require_model_access()?;
    }
    connection::block_on(async {
        if is_batch { recorder.all(&batch).await } else { recorder.one(&batch.members[0]).await }
    })
}

struct Recorder<'a> {
    context: &'a Context,
    args: &'a Args,
    decider: Option<Decider>,
    body_cap: u64,
    spent_usd: Cell<f64>,
}

struct Recording {
    result: Value,
    artifacts: usize,
}

impl Recorder<'_> {
    fn spends(&self, member: &Member) -> bool {
        spending::spends(&member.file.scenario) || self.args.live.decider.decider_llm
    }

    fn destination(&self, member: &Member, policy: &Policy) -> Destination<'_> {
        Destination {
            path: member.out.clone(),
            replaces_anything: self.args.force || self.args.rerecord_stale,
            allows_host_inventory: self.args.allow_host_inventory_fixture,
            has_redaction_policy: !policy.is_empty(),
            settings: &self.context.settings,
        }
    }

    /// The refusals that need no run. Returns the redaction policy.
    fn prepare(&self, member: &Member, notes: &mut Vec<Note>) -> Result<Policy> {
        let (args, settings) = (self.args, &self.context.settings);
        check_scenario(&member.file)?;
        let dirs = [member.file.dir(), member.out.parent().unwrap_or(&member.out)];
        let policy = if args.no_redact { Policy::default() } else { Policy::load(&dirs, settings, notes)? };
        self.destination(member, &policy).check(&member.file, notes).map(|()| policy)
    }

    /// A recording that is refused or fails exits 1, whatever stopped it.
    fn refusal(&self, error: Error) -> Exit {
        let category = if error.category == Category::Unanswered { Category::Usage } else { error.category };
        self.context.output.failure(&Error { category, ..error });
        Exit::FAILED
    }

    async fn one(&self, member: &Member) -> Result<Exit> {
        let watcher = Watcher::connect(self.context, &self.args.live.view, self.decider.as_ref(), false).await?;
        Ok(match self.record(member, &watcher).await {
            Ok(Recording { result, artifacts }) => {
                let extras = json!({"artifacts": artifacts, "cassette": member.out.to_string_lossy()});
                self.context.output.results(result["verdict"]["pass"] == true, vec![result], extras);
                Exit::OK
            }
            Err(error) => watcher.exit(self.refusal(error)),
        })
    }

    async fn all(&self, batch: &Batch) -> Result<Exit> {
        let (output, mut results) = (&self.context.output, Vec::new());
        let mut left_out = Vec::new();
        let mut leave_out = |file: &Path, error: &Error| {
            let mut entry = json!({"file": file.to_string_lossy(), "error": error});
            output.scrubber.value(&mut entry);
            left_out.push(entry);
        };
        for (file, error) in &batch.broken {
            output.complain(error);
            leave_out(file, error);
        }
        let mut exit = None;
        if !batch.members.is_empty() {
            let watcher = Watcher::connect(self.context, &self.args.live.view, self.decider.as_ref(), false).await?;
            let heartbeat = Heartbeat::start(output, batch.members.len(), self.args.live.view.quiet);
            let attempt = async |member: &Member| {
                let is_spent = self.args.max_budget_usd.is_some_and(|cap| self.spent_usd.get() >= cap);
                let outcome = match is_spent && self.spends(member) {
                    _ if watcher.was_interrupted() => return Err(crate::watcher::interrupted()),
                    true => Err(Error::runtime(format!(
                        "{} is not recorded: the budget is spent",
                        member.file.scenario.name
                    ))
                    .hint("Raise --max-budget-usd.")),
                    false => self.record(member, &watcher).await,
                };
                heartbeat.count();
                outcome.inspect_err(|error| output.complain(error))
            };
            let outcomes =
                futures_util::stream::iter(&batch.members).map(&attempt).buffered(self.args.concurrency.into());
            for (member, outcome) in batch.members.iter().zip(outcomes.collect::<Vec<_>>().await) {
                match outcome {
                    Ok(recorded) => results.push(recorded.result),
                    Err(error) => leave_out(&member.file.document.file, &error),
                }
            }
            exit = watcher.was_interrupted().then_some(Exit::INTERRUPTED);
        }
        let exit = exit.unwrap_or(Exit::passing(left_out.is_empty()));
        if !output.is_json {
            output.say(&format!("{} recorded, {} failed", results.len(), left_out.len()));
        }
        output.results(exit == Exit::OK, results, json!({"notRecorded": left_out}));
        Ok(exit)
    }

    async fn record(&self, member: &Member, watcher: &Watcher<'_>) -> Result<Recording> {
        let (output, mut notes) = (&self.context.output, Vec::new());
        let policy = self.prepare(member, &mut notes)?;
        output.notes(&std::mem::take(&mut notes));
        let request = self.args.live.request(self.context, &member.file.document.file)?;
        let outcome = watcher
            .attempt(
                v1::RunRequest {
                    scenario_text: member.embedded.clone(),
                    max_budget_usd: self
                        .args
                        .max_budget_usd
                        .map(|cap| (cap - self.spent_usd.get()).max(f64::MIN_POSITIVE)),
                    purpose: v1::run_request::Purpose::Record.into(),
                    ..request
                },
                true,
            )
            .await;
        let cost = outcome.as_ref().unwrap_or_else(|stopped| &stopped.partial)["cost"]["usd"].as_f64();
        self.spent_usd.update(|spent| spent + cost.unwrap_or_default());
        let result = outcome.map_err(|stopped| stopped.error)?;
        let artifacts = self.save(member, &result, &policy, &mut notes);
        output.notes(&notes);
        let kept = |error: Error| Error {
            message: format!("{error} (the run is kept in {})", result["outDir"].as_str().unwrap_or_default()),
            ..error
        };
        let artifacts = artifacts.map_err(kept)?;
        if !output.is_json {
            output.say(&line(&format!("recorded {}, with {artifacts} file(s)", member.out.display())));
        }
        Ok(Recording { result, artifacts })
    }

    /// Returns how many files the cassette lists.
    fn save(&self, member: &Member, stored: &Value, policy: &Policy, notes: &mut Vec<Note>) -> Result<usize> {
        let (args, settings) = (self.args, &self.context.settings);
        let has_passed = stored["verdict"]["pass"] == true;
        let result = RunResult::deserialize(stored).cannot("read the run's result")?;
        record::refuse_mishap(&result)?;
        if !has_passed && !args.allow_failing {
            let why = stored["verdict"]["failures"][0]["message"].as_str().unwrap_or_default();
            return Err(Error::usage(format!("{} failed, so it is not recorded: {why}", member.file.scenario.name))
                .hint("Pass --allow-failing to record it anyway."));
        }
        let take = NewCassette {
            file: &member.file,
            is_embedded: member.embedded.is_some(),
            result: &result,
            model: args.live.model.as_deref(),
            out: &member.out,
            body_cap: self.body_cap,
            settings,
        };
        let cassette = take.cassette()?;
        if !args.allow_failing {
            record::check_bodies(&cassette)?;
        }
        let cassette = policy.cassette(cassette)?;
        if has_passed {
            notes.extend(record::replay_warnings(&cassette)?);
        }
        // Something may have been put there during the run.
        self.destination(member, policy).check_occupant(&member.file)?;
        record::store(
            &cassette,
            &cowork_types::json::to_value(&cassette.data),
            args.allow_host_inventory_findings,
            &format!("{:.3}", jiff::Timestamp::now()),
            settings,
            notes,
        )?;
        Ok(cassette.data.artifacts.map_or(0, |artifacts| artifacts.len()))
    }
}
