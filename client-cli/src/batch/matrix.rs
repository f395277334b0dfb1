//! `run --matrix`: the cells to run, and the report on them.

use super::Done;
use crate::output::Output;
use cowork_plan::matrix::{Axes, Matrix};
use cowork_report::text::line;
use cowork_types::json::{Fields, present, to_value};
use cowork_types::settings::Settings;
use cowork_types::{Note, Result};
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(id = "cells")]
pub struct Args {
    /// Run one scenario on each combination of this file's `baselines`, `models` and `skill_dirs`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["shard", "detach"])]
    matrix: Option<PathBuf>,
    /// Run only the first N cells
    #[arg(long, value_name = "N", default_value_t = 16, requires = "matrix", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    max_cells: u16,
    /// Cells that --max-cells leaves out are no failure
    #[arg(long, requires = "matrix")]
    allow_truncated_matrix: bool,
    /// Run this many cells at once [default: 1]
    #[arg(long, value_name = "1..8", requires = "matrix", conflicts_with = "jobs", value_parser = clap::value_parser!(u16).range(1..=8))]
    pub concurrency: Option<u16>,
}

pub struct Grid {
    pub cells: Vec<Axes>,
    requested: usize,
    allows_truncation: bool,
}

impl Args {
    pub fn load(&self, settings: &Settings, output: &Output) -> Result<Option<Grid>> {
        let Some(file) = &self.matrix else { return Ok(None) };
        let matrix = Matrix::load(file, settings)?;
        let (cells, requested) = (Vec::from_iter(matrix.cells().take(self.max_cells.into())), matrix.cell_count());
        if cells.len() < requested {
            let fails = if self.allow_truncated_matrix {
                ""
            } else {
                ", so it fails; raise --max-cells, or pass --allow-truncated-matrix"
            };
            output.note(&Note::Warning(format!("only {} of the matrix's {requested} cells run{fails}", cells.len())));
        }
        Ok(Some(Grid { cells, requested, allows_truncation: self.allow_truncated_matrix }))
    }
}

impl Grid {
    /// Says whether the matrix passes, and returns what the envelope gains.
    pub fn report(&self, output: &Output, done: &[Done], is_repeated: bool) -> (bool, Value) {
        let is_truncated = self.cells.len() < self.requested;
        let pass = done.iter().all(|cell| cell.pass) && (!is_truncated || self.allows_truncation);
        let describe = |(index, (axes, cell)): (usize, (&Axes, &Done))| {
            let label = axes.label();
            let (axes, error) = (to_value(axes), cell.error.as_ref().map(|error| output.scrubber.text(&error.message)));
            if !output.is_json {
                let word = output.style.verdict_word(cell.pass);
                let why = error.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
                output.say(&format!("{word} cell {index} {}", line(&format!("{label}{why}"))));
            }
            if is_repeated {
                return present(json!({"index": index, "axes": axes, "rollup": cell.repeats.rollup(), "error": error}));
            }
            let result = cell.repeats.results.first().unwrap_or(&Value::Null);
            let failed = result.list("assertions").iter().filter(|entry| entry["pass"] != true);
            let keys: Vec<_> = failed.filter_map(|entry| entry["assertion"].as_object()?.keys().next()).collect();
            let signals: Vec<_> = result["verdict"].list("signals").iter().map(|signal| &signal["code"]).collect();
            present(json!({
                "index": index, "axes": axes, "pass": cell.pass, "failedAssertions": keys, "signals": signals, "mishap": result["mishap"],
                "costUsd": result["cost"]["usd"], "durationMs": result["durationMs"], "effectiveFidelity": result["effectiveFidelity"],
                "outDir": result["outDir"], "error": error,
            }))
        };
        let cells: Vec<_> = self.cells.iter().zip(done).enumerate().map(describe).collect();
        let report = json!({
            "cells": cells, "requested": self.requested, "ranCells": done.len(), "truncated": is_truncated, "anyFail": !pass,
        });
        (pass, json!({if is_repeated { "matrixRepeat" } else { "matrix" }: report}))
    }
}
