//! The one place that reads this process's directory, environment and `.env` files.

use cowork_plan::environment::parse_dotenv;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_plan::secrets;
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};
use std::collections::BTreeMap;
use std::path::Path;

/// The first definition wins: the environment, `--dotenv`, `./.env`, then a `.env` beside the program.
pub fn settings(dotenv: Option<&str>, run_dir: Option<&str>) -> Result<Settings> {
    let cwd = std::env::current_dir().cannot("find the current directory")?;
    let utf8 = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let mut variables: BTreeMap<_, _> = utf8.collect();
    let is_debugged = variables.get(Var::Debug.name()).is_some_and(|value| value == "1");
    let read = |file: &Path| {
        if is_debugged {
            crate::terminal::write_err(&crate::terminal::line(&format!("[env] reading {}", file.display())));
        }
        read_text(file, "the variables file", MAX_CONFIG_BYTES)
    };
    let (mut texts, mut files) = (Vec::new(), Vec::new());
    if let Some(file) = dotenv {
        let file = cowork_plan::environment::read_settings(cwd.clone(), variables.clone()).path(file, &cwd)?;
        texts.push(read(&file)?);
        files.push(file);
    }
    let beside_program = std::env::current_exe().ok().map(|program| program.with_file_name(".env"));
    for file in std::iter::once(cwd.join(".env")).chain(beside_program).filter(|file| file.is_file()) {
        match read(&file) {
            Ok(text) => texts.push(text),
            Err(error) => crate::terminal::write_err(&format!(
                "::warning:: {}; it is passed over",
                crate::terminal::line(&error.message)
            )),
        }
        files.push(file);
    }
    let mut secrets = Vec::new();
    for (name, value) in texts.iter().flat_map(|text| parse_dotenv(text)) {
        secrets.extend(secrets::in_variable(&name, &value));
        variables.entry(name).or_insert(value);
    }
    let mut settings = cowork_plan::environment::read_settings(cwd, variables);
    // Resolved here, since `/dev/stdin` is another file to the daemon.
    let files = files.iter().filter_map(|file| file.canonicalize().ok());
    settings.extend_json_list(Var::DotenvFiles, files.map(|file| file.to_string_lossy().into()));
    settings.extend_json_list(Var::DotenvSecrets, secrets);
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
