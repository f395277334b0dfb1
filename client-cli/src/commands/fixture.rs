//! `cowork fixture`

use crate::Context;
use crate::output::Exit;
use cowork_report::text::line;
use cowork_store::fixture_export::Export;
use cowork_store::locate;
use cowork_store::run_dir::RunDir;
use cowork_types::Result;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Copy a kept run's outputs into a folder for `workspace_fixture`
    Export {
        /// A run's id or folder
        run: String,
        /// A new or empty folder
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Leave out what this glob names, from outputs; repeatable
        #[arg(long, value_name = "GLOB")]
        exclude: Vec<String>,
        /// Turn the run's own paths into tokens, which each later run fills in
        #[arg(long)]
        session_paths: bool,
        /// Export a file that holds a path of this machine
        #[arg(long)]
        allow_host_paths: bool,
    },
}

pub fn run(Context { output, settings, .. }: &Context, action: &Action) -> Result<Exit> {
    let Action::Export { run, out, exclude, session_paths, allow_host_paths } = action;
    let dir = RunDir(settings.absolute(&output.noting(|notes| locate::run(run, settings, notes))?));
    let export = Export {
        excluded: exclude,
        marks_session_paths: *session_paths,
        allows_host_paths: *allow_host_paths,
        scrubber: &output.scrubber,
    };
    let files = export.write(&dir, out)?;
    output.tell(&line(&format!("wrote {} file(s) to {}; `git add` them", files.len(), out.display())));
    output.envelope(true, json!({"out": out, "files": files}));
    Ok(Exit::OK)
}
