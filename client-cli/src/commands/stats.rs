//! `cowork stats`

use crate::Context;
use crate::connection::{self, refused};
use crate::output::{Exit, Output};
use crate::terminal::write_part;
use crate::terminal::{write_out, write_table};
use clap::ValueEnum;
use cowork_report::json::serialize;
use cowork_report::text::{Table, line};
use cowork_sdk::v1;
use cowork_sdk::v1::get_stats_request::GroupBy;
use cowork_sdk::v1::stats_group::Spread;
use cowork_types::json::{merged, present};
use cowork_types::result::FORMAT_OWNER;
use cowork_types::text::listing;
use cowork_types::{Note, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

#[derive(clap::Args)]
pub struct Args {
    /// Only the scenario of this name
    scenario: Option<String>,
    /// Only runs since this time in UTC, such as 2026-08-31
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Only runs on this Desktop version
    #[arg(long, value_name = "VERSION")]
    baseline: Option<String>,
    /// Only runs that were started on this git branch
    #[arg(long)]
    branch: Option<String>,
    /// Only runs of the skill with this hash, of at least 6 characters
    #[arg(long, value_name = "HASH")]
    skill_hash: Option<String>,
    /// Only runs with this label
    #[arg(long, value_name = "TAG")]
    label: Option<String>,
    /// Only runs whose turns came from this source
    #[arg(long, value_name = "SOURCE", value_parser = ["live", "script", "tape"])]
    model_source: Option<String>,
    /// Split each scenario's runs further
    #[arg(long, value_name = "KEY", default_value = "scenario")]
    group_by: Grouping,
    /// Only the newest N runs of each group
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    last: Option<u32>,
    /// Show only this, in text
    #[arg(long)]
    metric: Option<Metric>,
    /// Also list the runs, newest first
    #[arg(long)]
    runs: bool,
    /// Count the runs of every project, and not only of this one
    #[arg(long)]
    all_projects: bool,
    /// First write index.jsonl again from the run dirs
    #[arg(long)]
    reindex: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Grouping {
    Scenario,
    SkillHash,
    Label,
    Fidelity,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Metric {
    PassRate,
    Cost,
    Tokens,
    Duration,
    Turns,
    CacheTokens,
    ModelCost,
}

impl Grouping {
    /// With its key in a summary.
    fn parts(self) -> (GroupBy, &'static str) {
        match self {
            Self::Scenario => (GroupBy::Unspecified, ""),
            Self::SkillHash => (GroupBy::SkillHash, "skillHash"),
            Self::Label => (GroupBy::Label, "runLabel"),
            Self::Fidelity => (GroupBy::Tier, "fidelity"),
        }
    }
}

impl Metric {
    /// With how its keys end in a summary.
    fn spread(self, group: &v1::StatsGroup) -> Option<(Spread, &'static str)> {
        match self {
            Self::PassRate => None,
            Self::Cost => group.cost_usd.zip(Some("CostUsd")),
            Self::Tokens => group.tokens.zip(Some("Tokens")),
            Self::Duration => group.duration_ms.zip(Some("DurationMs")),
            Self::Turns => group.turns.zip(Some("Turns")),
            Self::CacheTokens => group.cache_read_tokens.zip(Some("CacheReadTokens")),
            Self::ModelCost => group.model_cost_usd.zip(Some("ModelCostUsd")),
        }
    }

    fn show(self, value: Option<f64>) -> String {
        match (self, value) {
            (_, None) => "-".into(),
            (Self::Cost | Self::ModelCost, Some(usd)) => format!("${usd:.4}"),
            (Self::Duration, Some(ms)) => format!("{:.1} s", ms / 1000.0),
            (_, Some(count)) => count.to_string(),
        }
    }

    fn heading(self) -> String {
        let name = self.to_possible_value().map(|value| value.get_name().replace('-', " ").to_uppercase());
        name.unwrap_or_default() + if self == Self::PassRate { "" } else { " p50 / p95" }
    }

    fn cell(self, group: &v1::StatsGroup) -> String {
        match self.spread(group) {
            Some((Spread { p50, p95 }, _)) => format!("{} / {}", self.show(Some(p50)), self.show(Some(p95))),
            None if self == Self::PassRate => format!("{}% ({})", 100 * group.passes / group.runs.max(1), group.passes),
            None => self.show(None),
        }
    }
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let (output, (group_by, key_name)) = (&context.output, args.group_by.parts());
    let request = v1::GetStatsRequest {
        caller: connection::caller(context)?,
        scenario: args.scenario,
        baseline: args.baseline,
        branch: args.branch,
        label: args.label,
        model_source: args.model_source,
        since: args.since,
        skill_hash: args.skill_hash,
        group_by: group_by.into(),
        last: args.last,
        list_runs: args.runs,
        all_projects: args.all_projects,
    };
    connection::block_on(async {
        let mut history = connection::connect(context).await?.history();
        if args.reindex {
            let done = history.reindex(v1::ReindexRequest { caller: request.caller.clone() }).await;
            let done = done.map_err(refused)?.into_inner();
            output.note(&Note::Notice(format!("{} row(s) were made again from their run dirs", done.rebuilt)));
            done.notes.into_iter().for_each(|note| output.note(&Note::from(note)));
        }
        let mut parts = history.stream_stats(request).await.map_err(refused)?.into_inner();
        let stats = parts.message().await.map_err(refused)?.ok_or_else(|| connection::lost("it sent no summary"))?;
        stats.notes.iter().for_each(|note| output.note(&Note::from(note.clone())));
        if output.is_json {
            let summaries: Vec<_> = stats.groups.iter().map(|group| summary(group, key_name)).collect();
            let fields = json!({"stats": summaries, "hashlessRuns": stats.ungrouped_runs});
            if args.runs {
                return Ok(write_runs_as_json(output, fields, parts).await);
            }
            output.own(true, fields);
        } else if stats.groups.is_empty() && stats.ungrouped_runs == 0 {
            let wider = if args.all_projects { "" } else { "; --all-projects counts the other projects' too" };
            output.say(&line(&format!("no indexed run in {} fits{wider}", context.settings.runs_root()?.display())));
        } else {
            show(&stats, args.metric);
            write_runs_as_table(parts, args.all_projects).await?;
        }
        Ok(Exit::OK)
    })
}

type Parts = tonic::Streaming<v1::GetStatsResponse>;

/// One document, written as its parts arrive. `ok` comes last, since the daemon may yet be lost.
async fn write_runs_as_json(output: &Output, fields: Value, mut parts: Parts) -> Exit {
    let mut error = None;
    let write = async {
        let (mut stdout, mut head) = (BufWriter::with_capacity(1 << 16, std::io::stdout()), Vec::new());
        serialize(&mut head, &merged([json!({"tool": FORMAT_OWNER, "command": output.command}), fields]))?;
        head.pop();
        stdout.write_all(&head).and_then(|()| stdout.write_all(br#","runs":["#))?;
        let mut separator = "";
        while let Some(part) = parts.message().await.map_err(|status| error = Some(refused(status))).ok().flatten() {
            for run in &part.runs {
                stdout.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
                serialize(&mut stdout, &past_run(run))?;
            }
        }
        write!(stdout, r#"],"ok":{}"#, error.is_none())?;
        if let Some(error) = &error {
            stdout.write_all(br#","error":"#).and_then(|()| serialize(&mut stdout, error))?;
        }
        writeln!(stdout, "}}").and_then(|()| stdout.flush())
    };
    // A reader that has gone away, as `head` does, is no error of ours.
    let _ = write.await;
    error.as_ref().map_or(Exit::OK, Exit::of)
}

async fn write_runs_as_table(mut parts: Parts, names_projects: bool) -> Result<()> {
    let listed = |run: &v1::PastRun| {
        let word = run.mishap.as_deref().unwrap_or(if run.pass { "PASS" } else { "FAIL" });
        let place = if run.pruned { format!("{} (pruned)", run.run_id) } else { run.run_dir.clone() };
        let (cost, time) = (Metric::Cost.show(run.cost_usd), Metric::Duration.show(run.duration_ms));
        let project = if names_projects { run.project() } else { "" };
        [&run.ts, word, &run.scenario, run.label(), &cost, &time, &place, project].map(line).to_vec()
    };
    let mut table = None;
    while let Some(part) = parts.message().await.map_err(refused)? {
        let table = table.get_or_insert_with(|| {
            write_out("");
            Table::default()
        });
        if !write_part(&table.render(&Vec::from_iter(part.runs.iter().map(listed)))) {
            break;
        }
    }
    Ok(())
}

/// A whole number has no `.0`, so that a reader may take it for an integer.
fn number(value: f64) -> Value {
    if value as i64 as f64 == value { json!(value as i64) } else { json!(value) }
}

fn summary(group: &v1::StatsGroup, key_name: &str) -> Value {
    let mishaps = Some(BTreeMap::from_iter(&group.mishaps)).filter(|mishaps| !mishaps.is_empty());
    let mut summary = json!({
        "scenario": group.scenario, key_name: group.key, "modelSource": group.model_source, "runs": group.runs,
        "passRate": number(group.passes as f64 / group.runs.max(1) as f64), "mishaps": mishaps,
        "distinctSkillHashes": group.distinct_skill_hashes, "distinctTiers": group.tiers.len(), "tiers": group.tiers,
        "totalUsd": group.total_usd.map(number), "unpricedRuns": group.unpriced_runs, "lastGreenTs": group.last_green,
        "prunedRuns": group.pruned_runs,
    });
    for (spread, ending) in Metric::value_variants().iter().filter_map(|metric| metric.spread(group)) {
        summary[format!("p50{ending}")] = number(spread.p50);
        summary[format!("p95{ending}")] = number(spread.p95);
    }
    present(summary)
}

fn past_run(run: &v1::PastRun) -> Value {
    present(json!({
        "ts": run.ts, "scenario": run.scenario, "runId": run.run_id, "command": run.command, "pass": run.pass, "result": run.result,
        "mishap": run.mishap, "skillHash": run.skill_hash, "runLabel": run.label, "fidelity": run.tier, "modelSource": run.model_source,
        "turn": run.turn, "critiqueRole": run.critique_role, "costUsd": run.cost_usd.map(number),
        "durationMs": run.duration_ms.map(number), "outDir": run.run_dir, "pruned": run.pruned, "project": run.project,
    }))
}

fn remarks(group: &v1::StatsGroup) -> String {
    let counted = |count: u64, least: u64, what: &str| (count >= least).then(|| format!("{count} {what}"));
    let mishaps =
        BTreeMap::from_iter(&group.mishaps).into_iter().map(|(kind, count)| format!("{count} cut short by {kind}"));
    let others = [
        counted(group.distinct_skill_hashes, 2, "versions of the skill"),
        (group.tiers.len() > 1).then(|| format!("tiers {}", listing(&group.tiers))),
        counted(group.unpriced_runs, 1, "unpriced"),
        counted(group.pruned_runs, 1, "pruned"),
    ];
    mishaps.chain(others.into_iter().flatten()).collect::<Vec<_>>().join("; ")
}

fn show(stats: &v1::GetStatsResponse, only: Option<Metric>) {
    let metrics = only.map_or(vec![Metric::PassRate, Metric::Cost, Metric::Duration], |metric| vec![metric]);
    let headings = ["SCENARIO", "MODEL", "RUNS"]
        .map(str::to_owned)
        .into_iter()
        .chain(metrics.iter().map(|metric| metric.heading()));
    let row = |group: &v1::StatsGroup| {
        let name = group.key.as_ref().map_or(group.scenario.clone(), |key| format!("{} [{key}]", group.scenario));
        let cells = [name, group.model_source.clone(), group.runs.to_string()].into_iter();
        let rest = [Metric::Cost.show(group.total_usd), remarks(group)];
        cells.chain(metrics.iter().map(|metric| metric.cell(group))).chain(rest).map(|cell| line(&cell)).collect()
    };
    let header = headings.chain(["SPENT".into()]).collect();
    write_table(&Vec::from_iter([header].into_iter().chain(stats.groups.iter().map(row))));
    if stats.ungrouped_runs > 0 {
        write_out(&format!("{} run(s) lack what is grouped by, and are left out", stats.ungrouped_runs));
    }
}
