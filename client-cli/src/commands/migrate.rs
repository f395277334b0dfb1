//! `cowork migrate-run-dir`

use crate::Context;
use crate::output::Exit;
use cowork_report::text::line;
use cowork_store::history::migrate;
use cowork_store::run_dir::RunDir;
use cowork_store::run_dir::layout::{self, MIGRATING};
use cowork_types::paths::name;
use cowork_types::text::listing;
use cowork_types::{Error, Result};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// [default: the runs root]
    runs_dir: Option<String>,
    /// Only this scenario's folder
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    /// Make the changes. Without it they are only planned
    #[arg(long)]
    write: bool,
    /// Show each file's move
    #[arg(long)]
    verbose: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, root) = (&context.output, super::runs_root(context, args.runs_dir.as_deref())?);
    let say = |text: String| {
        if !output.is_json {
            output.say(&line(&text));
        }
    };
    let is_chosen = |folder: &&PathBuf| args.scenario.as_ref().is_none_or(|wanted| name(folder) == *wanted);
    let scenarios = layout::scenario_folders(&root);
    if let Some(unknown) = args.scenario.as_ref().filter(|_| !scenarios.iter().any(|folder| is_chosen(&folder))) {
        return Err(Error::usage(format!("{} has no scenario folder {unknown}", root.display()))
            .hint(format!("It has: {}.", listing(scenarios.iter().map(|folder| name(folder))))));
    }
    let (mut migrated, mut refused) = (Vec::new(), Vec::new());
    let mut refuse = |path: &Path, error: Error| {
        say(format!("refused {}: {error}", path.display()));
        refused.push(json!({"path": path.to_string_lossy(), "message": error.message}));
    };
    let interrupted = layout::folders(&root.join(MIGRATING));
    for journal in interrupted.iter().filter(is_chosen).flat_map(|folder| migrate::journals(folder)) {
        match args.write.then(|| migrate::resume(&root, &journal)) {
            None => say(format!("would finish the migration in {}", journal.display())),
            Some(Ok(true)) => say(format!("finished the migration in {}", journal.display())),
            Some(Ok(false)) => say(format!("dropped {}, whose run dir is gone", journal.display())),
            Some(Err(error)) => refuse(&journal, error),
        }
    }
    let verb = if args.write { "migrated" } else { "would migrate" };
    let dirs = scenarios.iter().filter(is_chosen).flat_map(|folder| layout::folders(folder)).map(RunDir);
    for dir in dirs.filter(|dir| !layout::markers(dir).is_empty() && !migrate::journal_of(&root, dir).exists()) {
        let done = migrate::plan::plan(&dir).and_then(|ops| match args.write {
            true => migrate::apply(&root, &dir, ops.clone()).map(|()| ops),
            false => Ok(ops),
        });
        match done {
            Ok(ops) => {
                say(format!("{verb} {}", dir.0.display()));
                ops.iter().filter(|_| args.verbose).for_each(|op| say(format!("  {op}")));
                migrated.push(dir.0.to_string_lossy().into_owned());
            }
            Err(error) => refuse(&dir.0, error),
        }
    }
    let next = if args.write || migrated.is_empty() { "" } else { "; pass --write to do it" };
    say(format!("{verb} {} run dir(s), and refused {}{next}", migrated.len(), refused.len()));
    output.envelope(refused.is_empty(), json!({"dryRun": !args.write, "migrated": migrated, "refused": refused}));
    Ok(Exit::passing(refused.is_empty()))
}
