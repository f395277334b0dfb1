//! The one place that reads this process's directory, environment and `.env` files.

use crate::terminal::write_err;
use cowork_report::text::line;
use cowork_types::Note;
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};

pub fn settings(dotenv: Option<&str>, run_dir: Option<&str>, notes: &mut Vec<Note>) -> Result<Settings> {
    let cwd = std::env::current_dir().cannot("find the current directory")?;
    let utf8 = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut settings = cowork_plan::environment::read_with_dotenv(cwd, utf8.collect(), dotenv, notes)?;
    for file in settings.json_list(Var::DotenvFiles).iter().filter(|_| settings.is(Var::Debug, "1")) {
        write_err(&line(&format!("[env] reading {file}")));
    }
    run_dir.into_iter().for_each(|dir| settings.set(Var::RunsDir, dir));
    Ok(settings)
}

/// For an error that comes before the settings are read.
pub fn asks_for_json() -> bool {
    std::env::var_os(Var::OutputFormat.name()).is_some_and(|format| format == "json")
}

pub fn allows_colour(stream: &impl std::io::IsTerminal) -> bool {
    let variable = |var: Var| std::env::var_os(var.name()).unwrap_or_default();
    stream.is_terminal() && variable(Var::NoColor).is_empty() && variable(Var::Term) != "dumb"
}
