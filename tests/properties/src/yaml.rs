//! A scenario's YAML, from text to its types.

use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::yaml::{Document, to_yaml};
use cowork_types::error::Category;
use cowork_types::input::strict::child_path;
use cowork_types::json::to_value;
use std::path::Path;

const FILE: &str = "test.yaml";

/// A refusal names the file, each key has a position, and a scenario means the same once it has been written out.
pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let read = Document::parse(Path::new(FILE), &text).and_then(|document| {
        let lines = text.matches(['\n', '\r']).count() as u64 + 1;
        for key in document.value.as_object().into_iter().flat_map(|fields| fields.keys()) {
            let position = document.position(&child_path("", key), true);
            assert!(position.is_some_and(|(line, _)| line <= lines), "{key:?} is at {position:?}");
        }
        ScenarioFile::read(document)
    });
    match read {
        Err(error) => assert!(error.category == Category::Usage && error.message.starts_with(FILE), "{error:?}"),
        Ok(file) => {
            let stored = to_value(&file.scenario);
            let again = ScenarioFile::read(Document::of_value(Path::new(FILE), stored.clone()));
            assert_eq!(again.map(|file| to_value(file.scenario)), Ok(stored));
            assert_eq!(to_yaml(&file.document.value).err(), None, "{}", file.document.value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{edited, edits, for_all, odd_value, text_of};
    use serde_json::json;

    const SCENARIO: &str = include_str!("../../../fuzz/seeds/yaml/scenario.yaml");

    #[test]
    fn a_damaged_scenario_is_refused_or_keeps_its_meaning() {
        let sound = ScenarioFile::read(Document::parse(Path::new(FILE), SCENARIO).unwrap()).unwrap().document.value;
        // JSON is YAML too.
        for_all(400, edits(), |edits| check(format!("{:#}", edited(&sound, edits)).as_bytes()));
    }

    #[test]
    fn no_syntax_breaks_the_reader() {
        const PIECES: &[&str] = &[
            "prompt: ", "assert:", "a", "é", ": ", "- ", "? ", "\n", "\r", "  ", "\t", "[", "]", "{", "}", ",", "&x ",
            "*x", "<<: ", "!!str ", "!x ", "|\n", ">-\n", "\"", "'", "#", "---\n", "~", ".inf", ".nan", "0x1", "1e999",
            "\u{a0}",
        ];
        for_all(2000, text_of(PIECES, 10), |text| check(text.as_bytes()));
    }

    #[test]
    fn only_text_is_taken_for_text() {
        for_all(500, odd_value(), |value| {
            let text = to_yaml(&json!({"prompt": value})).unwrap();
            check(text.as_bytes());
            let read = Document::parse(Path::new(FILE), &text).and_then(ScenarioFile::read);
            assert_eq!(read.ok().map(|file| file.scenario.prompt).as_deref(), value.as_str());
        });
    }
}
