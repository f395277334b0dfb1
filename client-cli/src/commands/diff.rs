//! `cowork diff`

use crate::Context;
use crate::output::Exit;
use crate::views::one_of;
use cowork_report::views::diff::{Part, text};
use cowork_store::diff::{Options, compare};
use cowork_types::scrub::Scrubber;
use cowork_types::views::diff::Comparison;
use cowork_types::{Error, Result};

#[derive(clap::Args)]
pub struct Args {
    /// A baseline, a cassette, or a run's id or folder
    a: String,
    /// Another. A baseline pairs only with a baseline
    b: String,
    /// For baselines: a Markdown list, with changes to comments only counted
    #[arg(long)]
    changelog: bool,
    /// Show one part. The exit code and the JSON cover all
    #[arg(long, default_value = "all", value_parser = one_of(Part::NAMES))]
    view: Part,
    /// Do not mask ids, times and host paths
    #[arg(long)]
    no_normalize: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, options) = (&context.output, Options { masks: !args.no_normalize, scrubber: &Scrubber::default() });
    let diff = output.with_notes(|notes| compare(&args.a, &args.b, &options, &context.settings, notes))?;
    if args.changelog && matches!(diff.comparison, Comparison::Recordings(_)) {
        return Err(Error::usage("--changelog is for two baselines"));
    }
    Ok(output.print_view(diff.is_identical(), &diff, |diff| text(diff, args.view, args.changelog)))
}
