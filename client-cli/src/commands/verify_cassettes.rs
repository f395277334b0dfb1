//! `cowork verify-cassettes`

use crate::Context;
use crate::output::Exit;
use cowork_report::views::cassettes::verification as text;
use cowork_store::cassette::verify;
use cowork_store::locate;
use cowork_types::Result;
use cowork_types::views::cassettes::{Coverage, Standing};
use cowork_types::views::privacy::Class;
use std::path::PathBuf;

const UNVERIFIED: Exit = Exit(3);

#[derive(clap::Args)]
pub struct Args {
    /// A cassette, or a folder of *.cassette.json files
    #[arg(value_name = "CASSETTE|DIR")]
    target: PathBuf,
    /// Do not scan for private data
    #[arg(long, conflicts_with = "skip_staleness")]
    skip_privacy: bool,
    /// Do not compare with the skills and session on disk
    #[arg(long, conflicts_with = "session")]
    skip_staleness: bool,
    /// Do not compare with the scenario on disk
    #[arg(long)]
    skip_scenario_drift: bool,
    /// Show how much room each numeric bound has left
    #[arg(long)]
    margins: bool,
    /// Excuse findings of any class whose whole sample matches; repeatable, as are the next six
    #[arg(long, value_name = "REGEX")]
    allow: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_domain: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_email: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_path: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_machine_inventory: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_host_inventory: Vec<String>,
    /// Patterns for --allow, one to a line
    #[arg(long, value_name = "FILE")]
    allow_patterns_file: Vec<PathBuf>,
    /// The session file of a cassette that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// A folder with no cassette is no error
    #[arg(long)]
    allow_empty: bool,
    /// Show only the cassettes that are not clean
    #[arg(long, short)]
    quiet: bool,
    /// Show every finding
    #[arg(long)]
    verbose: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, settings, session) = (&context.output, &context.settings, args.session.as_deref());
    let by_class = [
        (None, &args.allow),
        (Some(Class::Domain), &args.allow_domain),
        (Some(Class::Email), &args.allow_email),
        (Some(Class::Path), &args.allow_path),
        (Some(Class::MachineInventory), &args.allow_machine_inventory),
        (Some(Class::HostInventory), &args.allow_host_inventory),
    ];
    let patterns = by_class.into_iter().flat_map(|(class, all)| all.iter().map(move |regex| (class, regex.as_str())));
    let allowed = verify::allowed(patterns, &args.allow_patterns_file)?;
    let (privacy, staleness, scenario_drift) = (!args.skip_privacy, !args.skip_staleness, !args.skip_scenario_drift);
    let coverage = Coverage { privacy, staleness, scenario_drift };
    let options = verify::Options { coverage, allowed, session, shows_margins: args.margins };
    let files =
        output.with_notes(|notes| locate::cassettes(&args.target, session, args.allow_empty, settings, notes))?;
    let view = output.with_notes(|notes| verify::all(&files, options, settings, notes));
    let is_clean = view.standing() == Standing::Clean;
    let exit = output.say_view(is_clean, &view, |view| text(view, output.style, args.quiet, args.verbose));
    Ok(if view.standing() == Standing::Unverified { UNVERIFIED } else { exit })
}
