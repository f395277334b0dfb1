//! The scenarios and cassettes that a file or folder argument names.

use crate::input::Document;
use crate::paths::files_in;
use crate::scenario::ScenarioFile;
use crate::{Error, Result};
use std::path::{Path, PathBuf};

/// The file itself, or a directory's files with one of `endings`, sorted and not recursive.
pub fn expand_target(target: &Path, endings: &[&str]) -> Result<Vec<PathBuf>> {
    if !target.is_dir() {
        return Ok(vec![target.to_owned()]);
    }
    let none = || Error::usage(format!("{} holds no *{} file", target.display(), endings.join(" or *")));
    Some(files_in(target, endings)?).filter(|files| !files.is_empty()).ok_or_else(none)
}

/// The scenarios that a path names, and the session files among them, which are passed over.
pub struct Found {
    pub scenarios: Vec<(PathBuf, Result<ScenarioFile>)>,
    pub sessions: Vec<PathBuf>,
}

pub fn find(target: &Path) -> Result<Found> {
    let mut found = Found { scenarios: Vec::new(), sessions: Vec::new() };
    for file in expand_target(target, &[".yaml", ".yml"])? {
        match Document::load(&file, "scenario") {
            Ok(document) if file != target && !looks_like_scenario(&document.value) => found.sessions.push(file),
            document => found.scenarios.push((file, document.and_then(ScenarioFile::read))),
        }
    }
    Ok(found)
}

/// Any key of a scenario's own, or anything close to `prompt`, makes it one, so that a typo is reported and not skipped.
pub fn looks_like_scenario(value: &serde_json::Value) -> bool {
    let is_scenario_key = |key: &String| {
        crate::text::nearest(key, ["prompt", "assert", "assertions", "fidelity", "model_script"]).is_some()
            || ["session", "expect_denied", "on_unanswered", "lane", "timeout_ms", "baseline"].contains(&key.as_str())
    };
    match value {
        serde_json::Value::Object(fields) => fields.keys().any(is_scenario_key),
        serde_json::Value::Array(items) => items.iter().any(|item| item.is_object() && looks_like_scenario(item)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_among_scenarios_is_passed_over_and_a_typo_is_not() {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in
            [("_session.yaml", "uploads: []\nskills: {local: []}"), ("a.yaml", "prompt: x"), ("b.yml", "promtp: x")]
        {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let found = find(dir.path()).unwrap();
        assert_eq!(found.sessions, [dir.path().join("_session.yaml")]);
        assert_eq!(found.scenarios.iter().map(|(_, loaded)| loaded.is_ok()).collect::<Vec<_>>(), [true, false]);
    }
}
