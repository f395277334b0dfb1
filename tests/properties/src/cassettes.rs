//! A cassette, from its text to a verdict and to the turns of a rerun.

use cowork_store::cassette::replay::Playback;
use cowork_store::cassette::{Cassette, privacy};
use cowork_store::rerun::recorded_turns::RecordedTurns;
use cowork_types::Result;
use cowork_types::agent::event::parse_line;
use cowork_types::json::{self, to_value};
use serde_json::Value;
use std::path::Path;

fn load(document: Value) -> Result<Cassette> {
    Cassette::from_document(Path::new("test.cassette.json"), document)
}

fn verdict(cassette: &Cassette) -> Result<(bool, Value)> {
    let result = Playback::new(cassette)?.judge_as_recorded();
    Ok((result.verdict.pass, to_value(result.assertions)))
}

/// One with an event that cannot be read never passes, and writing a cassette again does not change its verdict.
pub fn check(bytes: &[u8]) {
    let Ok(document) = json::parse::<Value>(&String::from_utf8_lossy(bytes)) else { return };
    let is_scanned = privacy::scan(&document).is_some();
    let Ok(cassette) = load(document) else { return };
    assert!(is_scanned, "a cassette that can be replayed must not escape the scan for secrets");

    let judged = verdict(&cassette);
    if matches!(judged, Ok((true, _))) {
        assert!(cassette.data.events.iter().all(|line| line.trim().is_empty() || parse_line(line).is_ok()));
    }
    assert_eq!(load(to_value(&cassette.data)).and_then(|again| verdict(&again)), judged);
    if let Ok(recorded) = RecordedTurns::read(&cassette) {
        assert!(!recorded.turns.is_empty(), "a rerun with no turns would compare nothing");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{edited, edits, for_all};

    const SMALL: &str = include_str!("../../../fuzz/seeds/cassettes/small.cassette.json");
    const EXAMPLE: &str = include_str!("../../../examples/cassettes/release-notes.cassette.json");

    fn map_lines(mut document: Value, change: fn(&Value) -> Value) -> Value {
        for key in ["events", "controlOut"] {
            let lines = document.get_mut(key).and_then(Value::as_array_mut);
            lines.into_iter().flatten().for_each(|line| *line = change(line));
        }
        document
    }

    /// The damage reaches inside the lines, which are JSON in strings.
    fn damage(cases: u32, sound: &str) {
        let sound: Value = json::parse(sound).unwrap();
        let (pass, assertions) = verdict(&load(sound.clone()).unwrap()).unwrap();
        assert!(pass, "{assertions:#}");
        let opened = map_lines(sound, |line| json::parse(line.as_str().unwrap()).unwrap());
        for_all(cases, edits(), |edits| {
            check(map_lines(edited(&opened, edits), |line| line.to_string().into()).to_string().as_bytes());
        });
    }

    #[test]
    fn a_damaged_cassette_is_refused_or_judged() {
        damage(300, SMALL);
    }

    #[test]
    fn so_is_one_that_the_real_agent_recorded() {
        damage(30, EXAMPLE);
    }
}
