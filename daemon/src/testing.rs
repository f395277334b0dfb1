//! What the unit tests share.

use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::yaml::Document;
use cowork_types::Result;
use std::path::Path;

pub fn parse(text: &str) -> Result<ScenarioFile> {
    ScenarioFile::read(Document::parse(Path::new("s.yaml"), text)?)
}
