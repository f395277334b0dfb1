//! Runs scenarios in order, each once or `--repeat` times, and reports on them all.

use crate::budget::{self, Estimate};
use crate::output::{Colour, Exit};
use crate::terminal::line;
use crate::watcher::Watcher;
use crate::{Context, deciders};
use cowork_core::rollup::{Repeats, Stop};
use cowork_core::scenario::Scenario;
use cowork_core::{Category, Error, Note, Result};
use cowork_sdk::v1;
use serde_json::json;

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
    /// Refuse a run that has cost more before; with --repeat, stop once this much is spent
    #[arg(long, value_name = "USD", value_parser = budget::amount)]
    max_budget_usd: Option<f64>,
    /// Stopping for the budget is no failure
    #[arg(long, requires = "repeat")]
    allow_budget_stop: bool,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("it must be a number from 0 to 1")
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

    /// Each request comes with its scenario's name.
    pub async fn run(
        &self,
        context: &Context,
        watcher: &Watcher<'_>,
        requests: Vec<(String, v1::RunRequest)>,
    ) -> Result<Exit> {
        let (output, mut results, mut rollups, mut passed, total) =
            (&context.output, Vec::new(), Vec::new(), 0, requests.len());
        for (scenario, request) in requests {
            let outcome = match self.repeat {
                None => watcher.watch(request).await.map(|result| (result["verdict"]["pass"] == true, vec![result])),
                Some(requested) => {
                    let repeats = Repeats { scenario, requested, results: Vec::new(), stopped: None };
                    self.repeat(context, watcher, request, repeats).await.map(|repeats| {
                        rollups.push(repeats.rollup());
                        (self.conclude(context, &repeats), repeats.results)
                    })
                }
            };
            match outcome {
                Ok((pass, more)) => {
                    passed += usize::from(pass);
                    results.extend(more);
                }
                Err(error) => return Ok(watcher.exit(output.failure(&error))),
            }
        }
        output.tally(passed, total);
        output.results(
            passed == total,
            results,
            if self.repeat.is_some() { json!({"rollups": rollups}) } else { json!({}) },
        );
        Ok(Exit::passing(passed == total))
    }

    async fn repeat(
        &self,
        context: &Context,
        watcher: &Watcher<'_>,
        request: v1::RunRequest,
        mut repeats: Repeats,
    ) -> Result<Repeats> {
        let mut cap = self.max_budget_usd;
        while repeats.stopped.is_none() && repeats.results.len() < repeats.requested as usize {
            match watcher.watch(request.clone()).await {
                Ok(result) => repeats.results.push(result),
                Err(error) if watcher.was_interrupted() => return Err(error),
                Err(error) => {
                    context.output.complain(&error);
                    repeats.stopped =
                        Some(if error.category == Category::Unanswered { Stop::Unanswered } else { Stop::Error });
                    break;
                }
            }
            if repeats.cost_usd().is_none() && cap.take().is_some() {
                context
                    .output
                    .note(&Note::Warning("a run reported no cost, so the budget is no longer applied".into()));
            }
            let (completed, is_spent) =
                (repeats.results.len(), cap.zip(repeats.cost_usd()).is_some_and(|(cap, spent)| spent >= cap));
            if self.stop_on_diverge && (1..completed).contains(&repeats.passes()) {
                repeats.stopped = Some(Stop::Diverged);
            } else if is_spent && completed < repeats.requested as usize {
                repeats.stopped = Some(Stop::Budget);
            }
        }
        Ok(repeats)
    }

    /// Says whether the runs pass as a whole.
    fn conclude(&self, context: &Context, repeats: &Repeats) -> bool {
        let output = &context.output;
        let is_whole = repeats.stopped.is_none_or(|stop| stop == Stop::Budget && self.allow_budget_stop);
        let pass = is_whole && repeats.pass_rate() >= self.min_pass_rate.unwrap_or(1.0);
        if !output.is_json {
            let word = if pass { output.paint(Colour::Green, "PASS") } else { output.paint(Colour::Red, "FAIL") };
            let arm = if repeats.results.iter().any(|result| result["ablated"] == true) {
                " [ABLATED: the control arm]"
            } else {
                ""
            };
            let stop = repeats
                .stopped
                .map(|stop| format!("; stopped early ({})", cowork_core::json::name_of(stop)))
                .unwrap_or_default();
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
