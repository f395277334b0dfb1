//! `cowork prune`

use super::status;
use crate::output::Exit;
use crate::{Context, connection};
use cowork_report::text::line;
use cowork_store::history::project::ProjectFilter;
use cowork_store::history::prune::{self, Policy};
use cowork_types::error::Context as _;
use cowork_types::{Note, Result};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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

/// A chat writes no status, so the daemon is asked too.
async fn dirs_in_hand(context: &Context) -> Result<Vec<PathBuf>> {
    let Some(client) = connection::find(context).await? else { return Ok(Vec::new()) };
    let runs = status::under_way(&client, Default::default()).await?;
    Ok(runs.iter().filter_map(|run| Path::new(&run.run_dir).canonicalize().ok()).collect())
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, root) = (&context.output, super::runs_root(context, args.runs_dir.as_deref())?);
    let policy = Policy {
        keep_last: args.keep_last as usize,
        pinned_before: args.pinned_older_than.and_then(|age| Timestamp::now().checked_sub(age).ok()),
        project: ProjectFilter::new(&context.settings, args.all_projects),
    };
    let in_hand = connection::block_on(dirs_in_hand(context))?;
    let selection = prune::select(&root, &policy, |dir| {
        status::is_running(&dir.0, &context.settings) || dir.0.canonicalize().is_ok_and(|real| in_hand.contains(&real))
    });
    for folder in &selection.migrating {
        let finish = "finish it with `cowork migrate-run-dir --write`";
        output.note(&Note::Warning(format!(
            "{} is left alone, in the middle of a migration; {finish}",
            folder.display()
        )));
    }
    let (verb, mut removed) = (if args.dry_run { "would remove" } else { "removed" }, Vec::new());
    for dir in &selection.to_remove {
        match if args.dry_run { Ok(()) } else { remove(dir).cannot_path("remove", dir) } {
            Ok(()) => removed.push(dir.to_string_lossy()),
            Err(error) => output.complain(&error),
        }
    }
    if !output.is_json {
        removed.iter().for_each(|dir| output.say(&line(&format!("{verb} {dir}"))));
        output.say(&format!("{verb} {} run dir(s), and kept {}", removed.len(), selection.kept));
        if selection.foreign + selection.unowned > 0 {
            output.say(&format!(
                "{} run(s) of other projects, and {} that name no project, are left alone; --all-projects prunes them too",
                selection.foreign, selection.unowned
            ));
        }
    }
    let is_whole = removed.len() == selection.to_remove.len();
    output.envelope(
        is_whole,
        json!({"dryRun": args.dry_run, "removed": removed, "kept": selection.kept,
        "otherProjects": selection.foreign, "noProject": selection.unowned}),
    );
    Ok(Exit::passing(is_whole))
}

/// Skills leave read-only folders behind, as Go's module cache does.
fn remove(dir: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(dir).or_else(|_| {
        let mut folders = vec![dir.to_owned()];
        while let Some(folder) = folders.pop() {
            fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
            folders.extend(cowork_store::run_dir::layout::folders(&folder));
        }
        fs::remove_dir_all(dir)
    })
}
