//! `cowork verify-run`

use crate::Context;
use crate::output::Exit;
use cowork_analyze::writeback;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_store::cassette::Cassette;
use cowork_store::locate;
use cowork_store::verify_run::{self, KeptRun};
use cowork_types::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that the run's `[status]` line named, the run's id, or a cassette
    #[arg(value_name = "RUN|CASSETTE")]
    run: PathBuf,
    /// [default: the scenario that it came from]
    scenario: Option<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let output = &context.output;
    let (settings, mut notes) = (&context.settings, Vec::new());
    let (result, coverage) = if args.run.is_file() {
        verify_run::verify_cassette(&Cassette::load(&args.run)?, args.scenario.clone(), settings, &mut notes)?
    } else {
        let by_id = (!args.run.exists()).then(|| locate::run(&args.run.to_string_lossy(), settings, &mut notes).ok());
        let dir = by_id.flatten().unwrap_or(args.run.clone());
        let kept = KeptRun::open(&dir)?;
        let file = match &args.scenario {
            Some(file) => ScenarioFile::load(file)?,
            None => verify_run::source(&Cassette::open(&dir)?, None, settings)?,
        };
        notes.extend(file.notes.clone());
        kept.verify(&file, &writeback::ANALYSER, settings, &mut notes)?
    };
    output.notes(&notes);
    let result = result.scrubbed(&output.scrubber);
    output.tell_all(output.footer(settings).lines(&result));
    output.results(result.verdict.pass, [&result], cowork_report::envelope::verification(&result, coverage));
    Ok(Exit::passing(result.verdict.pass))
}
