//! `cowork rehash`

use crate::Context;
use crate::output::Exit;
use cowork_report::views::cassettes as render;
use cowork_store::cassette::rehash;
use cowork_store::locate;
use cowork_types::Result;
use std::path::PathBuf;

const PARTLY_MIGRATED: Exit = Exit(4);

#[derive(clap::Args)]
pub struct Args {
    /// A folder of *.cassette.json files, or one of them
    #[arg(value_name = "DIR|CASSETTE")]
    target: PathBuf,
    /// The session file of a cassette that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, settings, session) = (&context.output, &context.settings, args.session.as_deref());
    let files = output.with_notes(|notes| locate::cassettes(&args.target, session, true, settings, notes))?;
    output.with_notes(|notes| {
        let rehash = rehash::all(&files, session, args.dry_run, settings, notes);
        let exit = output.say_view(rehash.errors == 0, &rehash, render::rehash);
        Ok(if rehash.errors > 0 && rehash.migrated > 0 { PARTLY_MIGRATED } else { exit })
    })
}
