//! Holds each scripted call to its turn's word: it succeeds, or with `fails: true` it fails.

use cowork_types::evidence::faults::quote;
use cowork_types::text::excerpt;
use serde_json::Value;

#[derive(Default)]
pub(super) struct Outcomes {
    awaited: Vec<Awaited>,
    /// What has gone otherwise than written, and is not yet reported.
    pub faults: Vec<String>,
}

struct Awaited {
    id: String,
    place: String,
    call: String,
    /// The number that it shares with the other calls of its `fails: true`, one of which must fail.
    failing: Option<usize>,
    /// One of the others has failed already.
    is_excused: bool,
}

impl Outcomes {
    pub fn expect(&mut self, call: &Value, place: &str, failing: Option<usize>) {
        let [id, name] = ["id", "name"].map(|key| call[key].as_str().unwrap_or_default());
        let gist = ["command", "skill", "file_path", "url"].iter().find_map(|key| call["input"][key].as_str());
        let call = gist.map_or(name.to_owned(), |gist| format!("{name} `{}`", excerpt(gist, 100)));
        self.awaited.push(Awaited { id: id.into(), place: place.into(), call, failing, is_excused: false });
    }

    pub fn awaits(&self, id: &str) -> bool {
        self.awaited.iter().any(|awaited| awaited.id == id)
    }

    pub fn settle(&mut self, id: &str, is_error: bool, text: &str) {
        let Some(index) = self.awaited.iter().position(|awaited| awaited.id == id) else { return };
        let Awaited { place, call, failing, is_excused, .. } = self.awaited.remove(index);
        let mut others = self.awaited.iter_mut().filter(|other| other.failing == failing);
        match (failing, is_error) {
            (None, true) => {
                let said = quote(text.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>"));
                self.faults.push(format!("{place}: {call} failed: {said} (if it is meant to, add `fails: true`)"));
            }
            (Some(_), true) => others.for_each(|other| other.is_excused = true),
            (Some(_), false) if !is_excused && others.next().is_none() => {
                self.faults.push(format!("{place}: {call} succeeded, and its turn says `fails: true`"))
            }
            (_, false) => {}
        }
    }

    /// Where the first call stands that never got a result.
    pub fn unsettled(&self) -> Option<String> {
        self.awaited.first().map(|Awaited { place, call, .. }| format!("{place}: {call} never got a result"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn one_failure_among_its_calls_meets_a_turns_fails() {
        for (failing, errors, faults) in [
            (None, [false, false], 0),
            (None, [true, true], 2),
            (Some(1), [true, false], 0),
            (Some(1), [false, true], 0),
            (Some(1), [false, false], 1),
        ] {
            let mut outcomes = Outcomes::default();
            ["a", "b"].iter().for_each(|id| outcomes.expect(&json!({"id": id, "name": "Bash"}), "here", failing));
            assert!(outcomes.unsettled().is_some());
            ["a", "b"].iter().zip(errors).for_each(|(id, is_error)| outcomes.settle(id, is_error, ""));
            assert_eq!((outcomes.faults.len(), outcomes.unsettled()), (faults, None), "{failing:?} {errors:?}");
        }
    }
}
