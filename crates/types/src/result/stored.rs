//! The form in which a result is stored and sent: secrets are scrubbed, and long texts are then cut and marked as cut.

use super::RunResult;
use crate::evidence::Collected;
use crate::evidence::records::{PREVIEW_CHARS, STORED_CHARS};
use crate::json::{Fields, to_value};
use crate::scrub::Scrubber;
use crate::text::cut;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::collections::HashSet;
use std::sync::LazyLock;

/// Of what a failed check expected, and of what it found.
const VALUE_CHARS: usize = 4000;

/// For what is derived from the evidence. Another tool's form of it must not keep the evidence from being read.
pub(super) fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(from: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Value::deserialize(from)?).unwrap_or_default())
}

/// Whether it is a value of one of the result's enums. A short secret may be a part of one, and the result must still parse.
fn is_fixed_word(text: &str) -> bool {
    static WORDS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let (schema, mut words) = (schemars::schema_for!(RunResult).to_value(), HashSet::new());
        let mut left = vec![&schema];
        while let Some(node) = left.pop() {
            words.extend(node.list("enum").iter().chain(node.get("const")).filter_map(Value::as_str).map(Into::into));
            left.extend(node.as_object().into_iter().flat_map(|fields| fields.values()));
            left.extend(node.as_array().into_iter().flatten());
        }
        words
    });
    WORDS.contains(text)
}

impl RunResult {
    fn shorten(&mut self, scrubber: &Scrubber) {
        let shorten = |text: &mut String| {
            let scrubbed = scrubber.text(text);
            let kept = cut(&scrubbed, STORED_CHARS).to_owned();
            let is_cut = kept.len() < scrubbed.len();
            *text = kept;
            is_cut
        };
        for result in self.evidence.tool_results.seen_mut() {
            let Some(whole) = &mut result.assert_text else { continue };
            result.assert_text_truncated = Some(shorten(whole) || result.assert_text_truncated == Some(true));
            result.text = cut(whole, PREVIEW_CHARS).to_owned();
        }
        for subagent in self.evidence.subagents.seen_mut() {
            subagent.prompt.as_mut().map(shorten);
            if subagent.output.as_mut().is_some_and(shorten) {
                subagent.output_truncated = Some(true);
            }
        }
        let values = self.assertions.iter_mut().flat_map(|entry| entry.expected.iter_mut().chain(&mut entry.actual));
        for value in values {
            let scrubbed = scrubber.text(value);
            let kept = cut(&scrubbed, VALUE_CHARS);
            *value = format!("{kept}{}", if kept.len() < scrubbed.len() { "…" } else { "" });
        }
        // The format requires this list even where, as on replay, nothing reads it.
        if self.evidence.egress.is_missing() {
            self.evidence.egress = Collected::Yes(Vec::new());
        }
    }

    pub fn into_stored(mut self, scrubber: &Scrubber) -> Value {
        self.shorten(scrubber);
        let mut stored = to_value(self);
        scrubber.value_sparing(&mut stored, is_fixed_word);
        stored
    }

    /// The same, for a result that is shown where it was made.
    pub fn scrubbed(mut self, scrubber: &Scrubber) -> Self {
        if scrubber.spellings().is_empty() {
            self.shorten(scrubber);
            return self;
        }
        // The default holds nothing, and fails.
        Self::deserialize(self.into_stored(scrubber)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::ending::Mishap;

    #[test]
    fn a_secret_that_is_part_of_a_fixed_word_leaves_the_result_readable() {
        let (scrubber, mut result) = (Scrubber::default(), RunResult::default());
        scrubber.learn(vec!["r".into(), "time".into()]);
        (result.scenario, result.evidence.mishap) = ("on time".into(), Some(Mishap::Timeout));
        let scrubbed = result.scrubbed(&scrubber);
        assert_eq!((&*scrubbed.scenario, scrubbed.evidence.mishap), ("on [REDACTED]", Some(Mishap::Timeout)));
    }
}
