//! The summary of one scenario's repeated runs.

use cowork_types::json::{Fields, present};
use cowork_types::result::provenance;
use indexmap::IndexMap;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Unanswered,
    Error,
    Diverged,
    Budget,
}

pub struct Repeats {
    pub scenario: String,
    pub requested: u32,
    /// The stored results of the runs that completed.
    pub results: Vec<Value>,
    pub stopped: Option<Stop>,
}

impl Repeats {
    pub fn passes(&self) -> usize {
        self.results.iter().filter(|result| result["verdict"]["pass"] == true).count()
    }

    pub fn pass_rate(&self) -> f64 {
        self.passes() as f64 / self.results.len().max(1) as f64
    }

    /// A run that was cut short by a mishap shows no difference in the skill.
    pub fn has_diverged(&self) -> bool {
        let has_failed = |result: &Value| result["verdict"]["pass"] != true && result["mishap"].is_null();
        self.passes() > 0 && self.results.iter().any(has_failed)
    }

    /// By the runs that have a cost.
    pub fn spent_usd(&self) -> f64 {
        self.results.iter().filter_map(|result| result["cost"]["usd"].as_f64()).sum()
    }

    pub fn rollup(&self) -> Value {
        let mut signals = IndexMap::<_, u64>::new();
        let mut assertions = IndexMap::<usize, Vec<&Value>>::new();
        for result in &self.results {
            let codes = result["verdict"].list("signals").iter().filter_map(|signal| signal.text("code"));
            codes.for_each(|code| *signals.entry(code).or_default() += 1);
            result
                .list("assertions")
                .iter()
                .enumerate()
                .for_each(|(index, entry)| assertions.entry(index).or_default().push(entry));
        }
        let mut mishaps = IndexMap::<_, u64>::new();
        self.results
            .iter()
            .filter_map(|result| result.text("mishap"))
            .for_each(|kind| *mishaps.entry(kind).or_default() += 1);
        let tally = |(index, entries): (&usize, &Vec<&Value>)| {
            let failed: Vec<_> = entries.iter().filter(|entry| entry["pass"] != true).collect();
            present(json!({
                "index": index, "key": entries[0]["assertion"].as_object().and_then(|keys| keys.keys().next()),
                "passes": entries.len() - failed.len(), "fails": failed.len(), "sampleFailure": failed.first().map(|entry| &entry["message"]),
            }))
        };
        let tokens = |result: &Value| cowork_types::evidence::tokens(&result["usage"]);
        let count = |flag: &str| self.results.iter().filter(|result| result[flag] == true).count();
        let distinct = |key: &str| {
            self.results.iter().filter_map(|result| provenance(result).string(key)).collect::<IndexSet<_>>()
        };
        present(json!({
            "scenario": self.scenario, "requested": self.requested, "completed": self.results.len(), "stoppedEarly": self.stopped,
            "passes": self.passes(), "passRate": self.pass_rate(), "signalHistogram": signals, "mishaps": mishaps,
            "perAssertion": assertions.iter().map(tally).collect::<Vec<_>>(),
            "totalCostUsd": self.results.iter().filter_map(|result| result["cost"]["usd"].as_f64()).reduce(|a, b| a + b),
            "totalTokens": self.results.iter().filter_map(tokens).reduce(u64::saturating_add),
            "nonDeterministicRuns": count("nonDeterministic"),
            "provenance": {"models": distinct("model"), "skills": distinct("skill"), "ablatedRuns": count("ablated")},
        }))
    }
}
