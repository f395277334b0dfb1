//! What the unit tests share.

use cowork_plan::environment::read_settings;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::yaml::Document;
use cowork_types::Result;
use cowork_types::settings::Settings;
use std::path::Path;

/// With this machine's `PATH`, and a home below `cwd`.
pub fn settings_in(cwd: &Path, variables: &[(&str, &str)]) -> Settings {
    let path = ("PATH".to_owned(), std::env::var("PATH").unwrap());
    let home = ("HOME".to_owned(), cwd.join("home").display().to_string());
    let given = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    read_settings(cwd.to_owned(), [path, home].into_iter().chain(given))
}

pub fn parse(text: &str) -> Result<ScenarioFile> {
    ScenarioFile::read(Document::parse(Path::new("s.yaml"), text)?)
}
