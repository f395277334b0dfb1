//! `cowork prune`

use super::status;
use crate::output::Exit;
use crate::{Context, connection};
use cowork_report::views::upkeep as render;
use cowork_store::history::project::ProjectFilter;
use cowork_store::history::prune::{Policy, prune};
use cowork_types::Result;
use jiff::{SignedDuration, Timestamp};

#[derive(clap::Args)]
pub struct Args {
    /// [default: the runs root]
    runs_dir: Option<String>,
    /// How many runs of each scenario stay, in each project
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    keep_last: u32,
    /// Also remove pinned sessions that are older than this, such as 30d, 12h or 45m
    #[arg(long, value_name = "AGE", value_parser = age)]
    pinned_older_than: Option<SignedDuration>,
    /// Also prune the other projects' runs, and those that name no project
    #[arg(long)]
    all_projects: bool,
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
}

fn age(text: &str) -> Result<SignedDuration, &'static str> {
    let in_unit =
        |(unit, minutes): (char, i64)| Some(i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * minutes);
    let minutes = [('d', 24 * 60), ('h', 60), ('m', 1)].into_iter().find_map(in_unit);
    minutes.map(SignedDuration::from_mins).ok_or("it must be a whole number followed by d, h or m")
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, root) = (&context.output, super::runs_root(context, args.runs_dir.as_deref())?);
    let under_way = connection::block_on(status::under_way(context, Default::default()))?;
    let policy = Policy {
        keep_last: args.keep_last as usize,
        pinned_before: args.pinned_older_than.and_then(|age| Timestamp::now().checked_sub(age).ok()),
        project: ProjectFilter::new(&context.settings, args.all_projects),
        in_hand: under_way.into_iter().flat_map(|(_, runs)| runs).map(|run| run.run_dir.into()).collect(),
        is_dry_run: args.dry_run,
    };
    let pruning = output.with_notes(|notes| prune(&root, &policy, &context.settings, notes));
    pruning.errors.iter().for_each(|error| output.complain(error));
    Ok(output.say_view(pruning.errors.is_empty(), &pruning, render::pruning))
}
