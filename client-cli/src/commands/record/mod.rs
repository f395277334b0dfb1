//! `cowork record`

mod batch;
mod preview;

use crate::budget::{self, Estimate};
use crate::deciders::Decider;
use crate::flags::LiveArgs;
use crate::output::Exit;
use crate::watcher::Watcher;
use crate::{Context, connection};
use batch::{Batch, Member};
use cowork_core::cassette::destination::{Destination, check_scenario};
use cowork_core::cassette::manifest::DEFAULT_BODY_CAP;
use cowork_core::cassette::record::{self, Take};
use cowork_core::cassette::redact::Policy;
use cowork_core::error::Context as _;
use cowork_core::result::RunResult;
use cowork_core::settings::Var;
use cowork_core::{Category, Error, Note, Result};
use cowork_sdk::v1;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use std::cell::Cell;
use std::num::NonZeroU64;
use std::path::PathBuf;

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
    /// Ignore the redaction policy
    #[arg(long)]
    no_redact: bool,
    /// Write the cassette of a run that failed
    #[arg(long)]
    allow_failing: bool,
    /// Replace the cassette of another scenario that has the same default path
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
    let batch = if args.rerecord_stale { Batch::of_stale(context, args)? } else { Batch::of_scenarios(args)? };
    let estimate = Estimate::of(batch.members.iter().map(|member| &member.file.scenario), &context.settings)?;
    estimate.check(args.max_budget_usd, &context.output)?;
    if args.dry_run {
        return preview::show(&recorder, &batch, &estimate);
    }
    batch.duplicates().next().map_or(Ok(()), |(_, error)| Err(error))?;
    if batch
        .members
        .iter()
        // At `protocol` the agent may have a login of its own.
        .filter(|member| member.file.scenario.fidelity != Some(cowork_core::scenario::Tier::Protocol))
        .any(|member| member.file.scenario.model_script.is_none() && check_scenario(&member.file).is_ok())
    {
        context.settings.require_credential()?;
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

struct Recorded {
    result: Value,
    artifacts: usize,
}

impl Recorder<'_> {
    /// The refusals that need no run. Returns the redaction policy.
    fn prepare(&self, member: &Member, notes: &mut Vec<Note>) -> Result<Policy> {
        let (args, settings) = (self.args, &self.context.settings);
        check_scenario(&member.file)?;
        let dirs = [member.file.dir(), member.out.parent().unwrap_or(&member.out)];
        let policy = if args.no_redact { Policy::default() } else { Policy::load(&dirs, settings, notes)? };
        let destination = Destination {
            path: member.out.clone(),
            guards_other_scenario: args.out.is_none() && !args.force && !args.rerecord_stale,
            allows_host_inventory: args.allow_host_inventory_fixture,
            has_redaction_policy: !policy.is_empty(),
            settings,
        };
        destination.check(&member.file, notes).map(|()| policy)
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
            Ok(Recorded { result, artifacts }) => {
                let extras = json!({"artifacts": artifacts, "cassette": member.out.to_string_lossy()});
                self.context.output.results(result["verdict"]["pass"] == true, vec![result], extras);
                Exit::OK
            }
            Err(error) => watcher.exit(self.refusal(error)),
        })
    }

    async fn all(&self, batch: &Batch) -> Result<Exit> {
        let (output, mut results, mut failures) = (&self.context.output, Vec::new(), batch.broken.len());
        batch.skipped.iter().for_each(|file| {
            output.note(&Note::Notice(format!("{} is no scenario, and is passed over", file.display())))
        });
        batch.broken.iter().for_each(|(_, error)| output.complain(error));
        let mut exit = None;
        if !batch.members.is_empty() {
            let watcher = Watcher::connect(self.context, &self.args.live.view, self.decider.as_ref(), false).await?;
            let attempt = async |member: &Member| {
                let is_spent = self.args.concurrency == 1
                    && self.args.max_budget_usd.is_some_and(|cap| self.spent_usd.get() >= cap);
                if is_spent && member.file.scenario.model_script.is_none() {
                    output.note(&Note::Warning(format!(
                        "{} is not recorded: the budget is spent",
                        member.file.scenario.name
                    )));
                    return Ok(None);
                }
                self.record(member, &watcher).await.inspect_err(|error| output.complain(error)).map(Some)
            };
            let members = batch.members.iter().take_while(|_| !watcher.was_interrupted());
            for outcome in futures_util::stream::iter(members)
                .map(&attempt)
                .buffered(self.args.concurrency.into())
                .collect::<Vec<_>>()
                .await
            {
                failures += usize::from(outcome.is_err());
                results.extend(outcome.ok().flatten().map(|recorded| recorded.result));
            }
            exit = watcher.was_interrupted().then_some(Exit::INTERRUPTED);
        }
        let exit = exit.unwrap_or(Exit::passing(failures == 0));
        if !output.is_json {
            output.say(&format!("{} recorded, {failures} failed", results.len()));
        }
        output.results(exit == Exit::OK, results, json!({}));
        Ok(exit)
    }

    async fn record(&self, member: &Member, watcher: &Watcher<'_>) -> Result<Recorded> {
        let (output, mut notes) = (&self.context.output, Vec::new());
        let policy = self.prepare(member, &mut notes)?;
        output.notes(&std::mem::take(&mut notes));
        let request = self.args.live.request(self.context, &member.file.document.file)?;
        let result = watcher
            .watch(v1::RunRequest {
                scenario_text: member.embedded.clone(),
                max_budget_usd: self.args.max_budget_usd.map(|cap| (cap - self.spent_usd.get()).max(f64::MIN_POSITIVE)),
                purpose: v1::run_request::Purpose::Record.into(),
                ..request
            })
            .await?;
        self.spent_usd.update(|spent| spent + result["cost"]["usd"].as_f64().unwrap_or_default());
        let artifacts = self.save(member, &result, &policy, &mut notes);
        output.notes(&notes);
        let kept = |error: Error| Error {
            message: format!("{error} (the run is kept in {})", result["outDir"].as_str().unwrap_or_default()),
            ..error
        };
        let artifacts = artifacts.map_err(kept)?;
        if !output.is_json {
            output.say(&crate::terminal::line(&format!("recorded {}, with {artifacts} file(s)", member.out.display())));
        }
        Ok(Recorded { result, artifacts })
    }

    /// Returns how many files the cassette lists.
    fn save(&self, member: &Member, stored: &Value, policy: &Policy, notes: &mut Vec<Note>) -> Result<usize> {
        let (args, settings) = (self.args, &self.context.settings);
        let has_passed = stored["verdict"]["pass"] == true;
        if !has_passed && !args.allow_failing {
            let why = stored["verdict"]["failures"][0]["message"].as_str().unwrap_or_default();
            return Err(Error::usage(format!("{} failed, so it is not recorded: {why}", member.file.scenario.name))
                .hint("Pass --allow-failing to record it anyway."));
        }
        let result = RunResult::deserialize(stored).cannot("read the run's result")?;
        let take = Take {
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
        record::store(
            &cassette,
            args.allow_host_inventory_findings,
            &format!("{:.3}", jiff::Timestamp::now()),
            settings,
            notes,
        )?;
        Ok(cassette.recording.artifacts.map_or(0, |artifacts| artifacts.len()))
    }
}
