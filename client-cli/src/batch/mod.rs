//! Runs scenarios or a matrix's cells, each once or `--repeat` times, and reports on them all.

mod board;
mod heartbeat;
pub mod matrix;
pub mod spread;

pub use board::Board;
pub use heartbeat::Heartbeat;

use crate::budget::{self, Estimate};
use crate::output::Exit;
use crate::report::Case;
use crate::terminal::write_out;
use crate::watcher::{Stopped, Watcher};
use crate::{Context, deciders};
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_sdk::v1::run_event::Event;
use cowork_types::json::{merged, name_of};
use cowork_types::scenario::Scenario;
use cowork_types::{Category, Error, Note, Result};
use cowork_verdict::statistics::{Repeats, Stop};
use futures_util::StreamExt;
use futures_util::stream;
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use tokio::sync::Semaphore;

#[derive(clap::Args)]
#[group(id = "repeating")]
pub struct Args {
    /// Run it this many times, and report the pass rate
    #[arg(long, value_name = "2..100", value_parser = clap::value_parser!(u32).range(2..=100))]
    pub repeat: Option<u32>,
    /// The share of those runs that must pass [default: 1]
    #[arg(long, value_name = "0..1", requires = "repeat", value_parser = share)]
    min_pass_rate: Option<f64>,
    /// Stop, and fail, once one has passed and one has failed
    #[arg(long, requires = "repeat")]
    stop_on_diverge: bool,
    /// Stop a run that has spent this much, and refuse one that has before. With --repeat, it is for all of them
    #[arg(long, value_name = "USD", value_parser = budget::amount)]
    max_budget_usd: Option<f64>,
    /// Stopping for the budget is no failure
    #[arg(long, requires = "repeat")]
    allow_budget_stop: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("it must be a number from 0 to 1")
}

pub struct Work {
    pub members: Vec<Member>,
    pub jobs: usize,
    /// With one, the members are its cells.
    pub grid: Option<matrix::Grid>,
}

pub struct Member {
    pub scenario: String,
    /// A cell that cannot be resolved fails alone.
    pub request: Result<v1::RunRequest>,
}

pub struct Done {
    repeats: Repeats,
    error: Option<Error>,
    pass: bool,
}

pub fn not_started() -> Stopped {
    Error::runtime("it was not started, because the batch ended early").into()
}

/// Has up to `jobs` under way, and a slow one holds up none of the others.
pub async fn in_order<T>(work: impl Iterator<Item = impl Future<Output = T>>, jobs: usize) -> Vec<T> {
    let numbered = work.enumerate().map(async |(index, work)| (index, work.await));
    let mut done: Vec<_> = stream::iter(numbered).buffer_unordered(jobs).collect().await;
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

impl Args {
    /// The refusals that come before anything is spent.
    pub fn check<'a>(
        &self,
        context: &Context,
        decider: &deciders::Args,
        scenarios: impl IntoIterator<Item = &'a Scenario>,
    ) -> Result<()> {
        if self.repeat.is_some() && decider.has_channel() {
            return Err(Error::usage("--repeat cannot go with --decider-cmd or --decider-dir")
                .hint("Write the answers as rules."));
        }
        let Some(cap) = self.max_budget_usd.filter(|_| self.repeat.is_none()) else { return Ok(()) };
        scenarios
            .into_iter()
            .try_for_each(|scenario| Estimate::of([scenario], &context.settings)?.check(Some(cap), &context.output))
    }

    pub async fn run(&self, context: &Context, watcher: &Watcher<'_>, work: Work) -> Result<Exit> {
        let (output, Work { members, jobs, grid }) = (&context.output, work);
        let session = Session {
            args: self,
            context,
            watcher,
            jobs,
            permits: Semaphore::new(jobs),
            board: Board::new(output, members.len() * self.repeat.unwrap_or(1) as usize, watcher.is_quiet()),
            ends_at_an_error: self.repeat.is_none() && grid.is_none(),
            has_ended: Cell::new(false),
        };
        let mut namesakes = HashMap::<_, usize>::new();
        members.iter().for_each(|member| *namesakes.entry(member.scenario.clone()).or_default() += 1);
        let label = |index: usize, member: &Member| match (&grid, &member.request) {
            (Some(grid), _) => Some(grid.cells[index].label()),
            (None, Ok(request)) if namesakes[&member.scenario] > 1 => Some(format!("({})", request.scenario)),
            _ => None,
        };
        let runs =
            members.into_iter().enumerate().map(|(index, member)| session.run(label(index, &member), member, index));
        let mut done = in_order(runs, jobs).await;
        let (has_ended, tally) = (session.is_over(), session.board.close());
        let error = done.iter_mut().filter(|_| has_ended).find_map(|member| member.error.take());
        let (pass, extras) = match grid {
            Some(_) if has_ended => (false, Value::Null),
            Some(grid) => grid.report(output, &done, self.repeat.is_some()),
            None => {
                let rollups = self
                    .repeat
                    .map(|_| json!({"rollups": Vec::from_iter(done.iter().map(|member| member.repeats.rollup()))}));
                (done.iter().all(|member| member.pass), rollups.unwrap_or_default())
            }
        };
        let results = done.into_iter().flat_map(|member| member.repeats.results).collect();
        if has_ended {
            let error = error.unwrap_or_else(crate::watcher::interrupted);
            return Ok(watcher.exit(output.failure_after(&error, results, merged([extras, tally]))));
        }
        output.results(pass, results, merged([extras, tally]));
        Ok(Exit::passing(pass))
    }

    /// Stays only for whatever could refuse the runs.
    pub async fn detach(&self, context: &Context, watcher: &Watcher<'_>, members: Vec<Member>) -> Result<Exit> {
        let start = async |member: Member| {
            let request = v1::RunRequest { detached: true, max_budget_usd: self.max_budget_usd, ..member.request? };
            let mut run = watcher.start(request).await?;
            loop {
                if let Event::Started(v1::RunStarted { run_dir, .. }) | Event::Queued(v1::RunQueued { run_dir, .. }) =
                    run.next().await?
                {
                    return Ok((run.run_id, run_dir));
                }
            }
        };
        let mut runs = Vec::new();
        for member in members {
            let (run_id, run_dir) = match start(member).await {
                Ok(started) => started,
                // The runs that have started go on, and the caller needs their ids.
                Err(error) => return Ok(context.output.failure_after(&error, Vec::new(), json!({"runs": runs}))),
            };
            if !context.output.is_json {
                write_out(&run_id);
            }
            runs.push(json!({"runId": run_id, "runDir": run_dir}));
        }
        let only = runs.first().filter(|_| runs.len() == 1).cloned().unwrap_or_default();
        context.output.envelope(true, merged([json!({"detached": true}), only, json!({"runs": runs})]));
        Ok(Exit::OK)
    }

    /// Says whether the runs pass as a whole.
    fn conclude(&self, context: &Context, repeats: &Repeats) -> bool {
        let output = &context.output;
        let is_whole = repeats.stopped.is_none_or(|stop| stop == Stop::Budget && self.allow_budget_stop);
        let pass = is_whole && !repeats.results.is_empty() && repeats.pass_rate() >= self.min_pass_rate.unwrap_or(1.0);
        if !output.is_json && self.repeat.is_some() {
            let word = output.style.verdict_word(pass);
            let arm = if repeats.results.iter().any(|result| result["ablated"] == true) {
                " [ABLATED: the control arm]"
            } else {
                ""
            };
            let stop = repeats.stopped.map(|stop| format!("; stopped early ({})", name_of(stop))).unwrap_or_default();
            output.say(&format!(
                "{word}{arm} {}: {} of {} runs passed{stop}",
                line(&repeats.scenario),
                repeats.passes(),
                repeats.results.len()
            ));
        }
        pass
    }
}

struct Session<'a> {
    args: &'a Args,
    context: &'a Context,
    watcher: &'a Watcher<'a>,
    jobs: usize,
    permits: Semaphore,
    board: Board<'a>,
    ends_at_an_error: bool,
    has_ended: Cell<bool>,
}

impl Session<'_> {
    /// No further run starts then. Those under way are paid for, and finish.
    fn is_over(&self) -> bool {
        self.has_ended.get() || self.watcher.was_interrupted()
    }

    /// `label` tells it from the other members of its name.
    async fn run(&self, label: Option<String>, Member { scenario, request }: Member, order: usize) -> Done {
        let (args, requested, output) = (self.args, self.args.repeat.unwrap_or(1), &self.context.output);
        let name = label.as_ref().map_or(scenario.clone(), |label| format!("{scenario} {label}"));
        let source = request.as_ref().ok().map(|request| request.scenario.clone().into());
        let enter = |outcome: &Result<_, Stopped>| {
            output.ledger.enter(|| Case { order, source: source.clone(), ..Case::of_attempt(&name, outcome, output) })
        };
        let repeats = Repeats { scenario, requested, results: Vec::new(), stopped: None };
        let done = RefCell::new(Done { repeats, error: None, pass: false });
        let attempt = async |_| {
            let _permit = self.permits.acquire().await;
            let stop = done.borrow().repeats.stopped;
            if stop == Some(Stop::Budget) && args.allow_budget_stop {
                return;
            } else if self.is_over() || stop.is_some() {
                return enter(&Err(not_started()));
            }
            let max_budget_usd = args.max_budget_usd.map(|cap| cap - done.borrow().repeats.spent_usd());
            let outcome = match request.clone() {
                Ok(request) => self.watcher.attempt(v1::RunRequest { max_budget_usd, ..request }, self.jobs == 1).await,
                Err(error) => Err(error.into()),
            };
            if label.is_some() && !output.is_json {
                output.say(&line(&format!("  that was {name}")));
            }
            enter(&outcome);
            self.take(&mut done.borrow_mut(), outcome);
        };
        // These two decide after each run whether there is to be another.
        let is_serial = args.stop_on_diverge || args.max_budget_usd.is_some();
        in_order((0..requested).map(attempt), if is_serial { 1 } else { self.jobs }).await;
        let mut done = done.into_inner();
        done.pass = !self.is_over() && args.conclude(self.context, &done.repeats);
        done
    }

    fn take(&self, done: &mut Done, outcome: Result<Value, Stopped>) {
        let (args, output, repeats) = (self.args, &self.context.output, &mut done.repeats);
        let result = match outcome {
            Ok(result) => result,
            Err(Stopped { error, partial }) => {
                let is_first = self.ends_at_an_error && !self.has_ended.replace(true);
                // The error that ends the batch is given at its end.
                if !is_first && !self.watcher.was_interrupted() {
                    output.complain(&output.scrubber.error(error.clone()));
                }
                self.board.count(&partial);
                repeats.stopped = Some(match error.category {
                    Category::Unanswered => Stop::Unanswered,
                    _ if partial["mishap"] == "budget" && args.repeat.is_some() => Stop::Budget,
                    _ => Stop::Error,
                });
                done.error = (is_first || !self.ends_at_an_error).then_some(error);
                return;
            }
        };
        self.board.count(&result);
        if args.repeat.and(args.max_budget_usd).is_some() && !result["cost"]["usd"].is_number() {
            output.note(&Note::Warning("a run reported no cost, so the budget counts only the other runs".into()));
        }
        repeats.results.push(result);
        let is_spent = args.max_budget_usd.is_some_and(|cap| repeats.spent_usd() >= cap);
        if args.stop_on_diverge && repeats.has_diverged() {
            repeats.stopped = Some(Stop::Diverged);
        } else if is_spent && repeats.results.len() < repeats.requested as usize {
            repeats.stopped = Some(Stop::Budget);
        }
    }
}
