//! `cowork init`

use crate::Context;
use crate::output::Exit;
use cowork_analyze::first_tests::{self, Consent, LIMITS};
use cowork_plan::host::CAN_CONFINE_HOST_LOOP;
use cowork_report::views::init::text;
use cowork_types::text::listing;
use cowork_types::{Note, Result};
use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of a plugin, or of one skill
    #[arg(value_name = "PLUGIN|SKILL")]
    target: PathBuf,
    /// Where the scenarios go. One that is there already is kept
    #[arg(long, value_name = "DIR", default_value = "scenarios")]
    out: PathBuf,
    /// Consent to a plugin's hooks and servers running with no sandbox, which they do except on Linux
    #[arg(long)]
    allow_host_hooks: bool,
}

/// Only a person at a terminal is asked, and anything but a yes is a no.
fn consents(context: &Context, args: &Args, files: &[String]) -> bool {
    let output = &context.output;
    let fact = format!("here the hooks and servers of {} would run on your machine, with no sandbox", listing(files));
    output.note(&Note::Warning(fact));
    let ask = || {
        output.say("Let the tests run them? [y/N]");
        let mut answer = String::new();
        stdin().read_line(&mut answer).is_ok() && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
    };
    let is_given = args.allow_host_hooks || (stdin().is_terminal() && !output.is_json && ask());
    if !is_given {
        let way_on = "`cowork run` refuses these scenarios until you uncomment `allow_host_hooks: true` in them";
        output.note(&Note::Warning(way_on.into()));
    }
    is_given
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, ask) = (&context.output, |files: &[String]| consents(context, args, files));
    let consent: Consent = if CAN_CONFINE_HOST_LOOP { None } else { Some(&ask) };
    let tests =
        output.with_notes(|notes| first_tests::of(&args.target, &args.out, consent, &context.settings, notes))?;
    let init = first_tests::write(tests, &args.out)?;
    Ok(output.say_view(true, &init, |init| text(init, &args.out.to_string_lossy(), &LIMITS)))
}
