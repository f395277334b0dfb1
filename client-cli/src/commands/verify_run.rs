//! `cowork verify-run`

use crate::output::Exit;
use crate::{Context, footer};
use cowork_core::Result;
use cowork_core::json::{Fields, present};
use cowork_core::kept::KeptRun;
use cowork_core::scenario::ScenarioFile;
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that the run's `[status]` line named
    run_dir: PathBuf,
    scenario: PathBuf,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let output = &context.output;
    let (kept, file) = (KeptRun::open(&args.run_dir)?, ScenarioFile::load(&args.scenario)?);
    let mut notes = file.notes.clone();
    let (result, coverage) = kept.verify(&file, &cowork_analyze::writeback::ANALYSER, &context.settings, &mut notes)?;
    output.notes(&notes);
    let pass = result.verdict.pass;
    let stored = result.into_stored(&output.scrubber);
    if !output.is_json {
        footer::show(output, &stored, false);
    }
    let brief = |entry: &Value| {
        present(json!({"assertion": entry["assertion"], "pass": entry["pass"], "message": entry["message"]}))
    };
    let assertions: Vec<_> = stored.list("assertions").iter().map(brief).collect();
    let extras = json!({"pass": pass, "assertions": assertions, "signals": stored["verdict"]["signals"], "answerCoverage": coverage});
    output.results(pass, vec![stored], present(extras));
    Ok(Exit::passing(pass))
}
