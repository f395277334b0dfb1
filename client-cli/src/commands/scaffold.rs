//! `cowork scaffold`

use crate::Context;
use crate::output::Exit;
use crate::terminal::{line, write_out};
use cowork_core::cassette::Cassette;
use cowork_core::error::Context as _;
use cowork_core::review::{self, Recorded};
use cowork_core::run_dir::write_atomically;
use cowork_core::tape::scaffold;
use cowork_core::{Error, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// A cassette, or a kept run's id or folder
    #[arg(value_name = "CASSETTE|RUN")]
    target: String,
    /// Write the model's turns as a `model_script`, so that the scenario needs no token
    #[arg(long)]
    script: bool,
    /// Write it here, with its paths starting from here [default: stdout, and the current folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (settings, mut notes) = (&context.settings, Vec::new());
    let base = args.out.as_ref().map_or(settings.cwd.clone(), |out| settings.absolute(out).with_file_name(""));
    let yaml = if args.script {
        let recordings = super::recordings(context, &args.target, None)?;
        let [recording] = recordings.as_slice() else {
            return Err(Error::usage(format!("{} holds several cassettes; name one", args.target)));
        };
        scaffold::script(&Cassette::open(recording)?, &base, settings, &mut notes)?
    } else {
        review::scaffold::scenario(&Recorded::open(&args.target, settings, &mut notes)?)?
    };
    context.output.notes(&notes);
    match &args.out {
        None => write_out(yaml.strip_suffix('\n').unwrap_or(&yaml)),
        Some(out) => {
            std::fs::create_dir_all(&base).cannot_path("create", &base)?;
            write_atomically(out, &yaml)?;
            context.output.say(&line(&format!("wrote {}", out.display())));
        }
    }
    Ok(Exit::OK)
}
