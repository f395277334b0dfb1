//! `cowork stats`

use crate::Context;
use crate::connection::{self, refused};
use crate::output::Exit;
use crate::terminal::write_part;
use crate::views::one_of;
use cowork_report::text::line;
use cowork_report::views::stats::RunList;
use cowork_sdk::v1;
use cowork_sdk::v1::get_stats_request::GroupBy;
use cowork_types::json::to_value;
use cowork_types::views::stats::{Metric, PastRun};
use cowork_types::{Note, Result};

const GROUPINGS: [(&str, GroupBy); 4] = [
    ("scenario", GroupBy::Unspecified),
    ("skill-hash", GroupBy::SkillHash),
    ("label", GroupBy::Label),
    ("fidelity", GroupBy::Tier),
];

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
    #[arg(long, value_name = "KEY", default_value = "scenario", value_parser = one_of(GROUPINGS))]
    group_by: GroupBy,
    /// Only the newest N runs of each group
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    last: Option<u32>,
    /// Show only this, in text
    #[arg(long, value_parser = one_of(Metric::ALL.map(|metric| (metric.name(), metric))))]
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

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    let request = v1::GetStatsRequest {
        caller: connection::caller(context)?,
        scenario: args.scenario,
        baseline: args.baseline,
        branch: args.branch,
        label: args.label,
        model_source: args.model_source,
        since: args.since,
        skill_hash: args.skill_hash,
        group_by: args.group_by.into(),
        last: args.last,
        list_runs: args.runs,
        all_projects: args.all_projects,
        project: None,
    };
    connection::block_on(async {
        let (output, mut history) = (&context.output, connection::connect(context).await?.history());
        if args.reindex {
            let done = history.reindex(v1::ReindexRequest { caller: request.caller.clone() }).await;
            let done = done.map_err(refused)?.into_inner();
            output.note(&Note::Notice(format!("{} row(s) were made again from their run dirs", done.rebuilt)));
            done.notes.into_iter().for_each(|note| output.note(&note.into()));
        }
        let mut parts = history.stream_stats(request).await.map_err(refused)?.into_inner();
        let first = parts.message().await.map_err(refused)?.ok_or_else(|| connection::lost("it sent no summary"))?;
        first.notes.iter().for_each(|note| output.note(&note.clone().into()));
        let (stats, mut list) = (first.into_view(args.group_by), RunList::new(output.is_json, args.all_projects));
        if output.is_json && !args.runs {
            output.own(true, to_value(stats));
        } else if !output.is_json && stats.groups.is_empty() && stats.ungrouped_runs == 0 {
            let wider = if args.all_projects { "" } else { "; --all-projects counts the other projects' too" };
            output.say(&line(&format!("no indexed run in {} fits{wider}", context.settings.runs_root()?.display())));
        } else if write_part(&list.head(&stats, args.metric)) {
            let written = write_runs(&mut list, parts).await;
            if !output.is_json {
                return written.map(|()| Exit::OK);
            }
            write_part(&RunList::json_tail(written.as_ref().err()));
            return Ok(written.map_or_else(|error| Exit::of(&error), |()| Exit::OK));
        }
        Ok(Exit::OK)
    })
}

/// Holds one part at a time, and stops when nobody reads any more.
async fn write_runs(list: &mut RunList, mut parts: tonic::Streaming<v1::GetStatsResponse>) -> Result<()> {
    while let Some(part) = parts.message().await.map_err(refused)? {
        if !write_part(&list.part(&Vec::from_iter(part.runs.into_iter().map(PastRun::from)))) {
            break;
        }
    }
    Ok(())
}
