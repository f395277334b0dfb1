//! `cowork init`

use crate::Context;
use crate::output::Exit;
use cowork_analyze::first_tests;
use cowork_plan::fs::write_atomically;
use cowork_plan::host::CAN_CONFINE_HOST_LOOP;
use cowork_report::text::{line, shell_word};
use cowork_types::error::Context as _;
use cowork_types::text::listing;
use cowork_types::{Note, Result};
use serde_json::json;
use std::io::IsTerminal;
use std::io::stdin;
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
    let (output, mut notes) = (&context.output, Vec::new());
    let ask = |files: &[String]| consents(context, args, files);
    let consent: first_tests::Consent = if CAN_CONFINE_HOST_LOOP { None } else { Some(&ask) };
    let tests = first_tests::of(&args.target, &args.out, consent, &context.settings, &mut notes);
    output.notes(&notes);
    let tests = tests?;
    std::fs::create_dir_all(&args.out).cannot_path("create", &args.out)?;
    let mut listed = Vec::new();
    for test in tests {
        let is_new = test.file.symlink_metadata().is_err();
        if is_new {
            write_atomically(&test.file, &test.yaml)?;
        }
        if !output.is_json {
            let (verb, remark) = if is_new { ("wrote", "") } else { ("kept", ", which was there") };
            output.say(&line(&format!("{verb} {}{remark}", test.file.display())));
        }
        listed.push(json!({"skill": test.skill, "file": test.file.to_string_lossy(), "written": is_new}));
    }
    if !output.is_json {
        let (limits, folder) = (first_tests::LIMITS.join("\n"), shell_word(&args.out.to_string_lossy()));
        output.say(&format!("\nEach checks that its skill is offered and loads in the sandbox.\n{limits}"));
        output.say(&format!("\nRun them, with no token:\n  cowork run {}", line(&folder)));
    }
    output.envelope(true, json!({"scenarios": listed}));
    Ok(Exit::OK)
}
