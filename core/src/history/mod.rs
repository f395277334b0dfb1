//! A runs root: the earlier runs in it, its `index.jsonl`, and its upkeep.

pub mod layout;
pub mod migrate;
pub mod prune;
pub mod reindex;
mod row;

pub use row::{Row, index_row, parse_line};

use crate::json::Fields;
use serde_json::Value;
use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub const INDEX: &str = "index.jsonl";

#[derive(Debug, Clone, Copy, Default)]
pub struct Costs {
    pub highest_usd: f64,
    pub runs: u64,
}

/// The rows of `index.jsonl` that can be read.
pub fn rows(runs_root: &Path) -> impl Iterator<Item = Value> + use<> {
    let lines = std::fs::File::open(runs_root.join(INDEX))
        .into_iter()
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    lines.filter_map(|line| parse_line(&line).ok())
}

/// By scenario name. Scripted runs cost nothing and say nothing of a live one, so they are left out.
pub fn costs(runs_root: &Path) -> HashMap<String, Costs> {
    let mut costs = HashMap::<_, Costs>::new();
    for row in rows(runs_root) {
        let is_live = row.text("modelSource").is_none_or(|source| source == "live") && row["critiqueRole"] != "rollup";
        if let Some((scenario, usd)) = row.string("scenario").zip(row["costUsd"].as_f64()).filter(|_| is_live) {
            let known = costs.entry(scenario).or_default();
            *known = Costs { highest_usd: known.highest_usd.max(usd), runs: known.runs + 1 };
        }
    }
    costs
}
