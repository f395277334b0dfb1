//! `cowork migrate-run-dir`

use crate::Context;
use crate::output::Exit;
use cowork_report::views::upkeep as render;
use cowork_store::history::migrate::runs_root::migrate;
use cowork_types::Result;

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
    let migration = migrate(&root, args.scenario.as_deref(), !args.write, |step| {
        output.say_lines(&render::migration_step(step, !args.write, args.verbose))
    })?;
    Ok(output.say_view(migration.refused.is_empty(), &migration, render::migration))
}
