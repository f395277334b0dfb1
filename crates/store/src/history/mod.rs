//! A runs root: the earlier runs in it, its `index.jsonl`, and its upkeep.

pub mod migrate;
pub mod project;
pub mod prune;
pub mod reindex;
pub mod row;

use cowork_types::error::Context;
use cowork_types::json::Fields;
use project::ProjectFilter;
use row::parse_line;
use serde_json::Value;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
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

/// One write, which starts a new line if an earlier writer died in the middle of one.
pub fn append(runs_root: &Path, row: &Value) -> cowork_types::Result<()> {
    let path = runs_root.join(INDEX);
    let write = || {
        let mut file = std::fs::File::options().create(true).read(true).append(true).open(&path)?;
        let mut last = *b"\n";
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        file.write_all(format!("{}{row}\n", if last == *b"\n" { "" } else { "\n" }).as_bytes())
    };
    write().cannot_path("append to", &path)
}

/// By scenario name, and by whether the agent's model was real: a scripted run pays only for its judge and decider.
pub fn costs(runs_root: &Path, mut project: ProjectFilter) -> HashMap<(String, bool), Costs> {
    let mut costs = HashMap::<_, Costs>::new();
    for row in rows(runs_root).filter(|row| row["critiqueRole"] != "rollup" && row["modelSource"] != "tape") {
        let is_live = row.text("modelSource").is_none_or(|source| source == "live");
        if let Some((scenario, usd)) = row.string("scenario").zip(row["costUsd"].as_f64())
            && project.admits(row.text("project"))
        {
            let known = costs.entry((scenario, is_live)).or_default();
            *known = Costs { highest_usd: known.highest_usd.max(usd), runs: known.runs + 1 };
        }
    }
    costs
}
