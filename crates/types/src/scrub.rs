//! Takes the caller's secrets out of everything that is written or sent.

use crate::json;
use crate::redaction::REDACTED;
use crate::settings::provider::Provider;
use crate::settings::{CREDENTIALS, Settings, Var};
use base64::Engine;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

const URI_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'!')
    .remove(b'~')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');

/// Its clones share what it learns.
#[derive(Clone, Default)]
pub struct Scrubber {
    /// Every spelling of every secret, longest first, so that a secret inside another leaves no remnant.
    spellings: Arc<RwLock<Vec<String>>>,
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

impl Scrubber {
    pub fn new(settings: &Settings) -> Self {
        let known = CREDENTIALS.into_iter().chain([Var::CustomHeaders]).filter_map(|var| settings.get(var));
        let mut secrets: Vec<String> = known.map(str::to_owned).collect();
        secrets.extend(settings.list(Var::ScrubKeys).iter().filter_map(|name| settings.variables().get(name).cloned()));
        secrets.extend(Provider::chosen(settings).into_iter().flat_map(|provider| provider.secrets(settings)));
        secrets.extend(settings.list(Var::ScrubValues));
        secrets.extend(settings.json_list(Var::DotenvSecrets));
        let scrubber = Self::default();
        scrubber.learn(secrets);
        scrubber
    }

    /// For secrets that come to light only once the scenario is read.
    pub fn learn(&self, secrets: Vec<String>) {
        let mut spellings = self.spellings.write().unwrap_or_else(PoisonError::into_inner);
        spellings.extend(secrets.into_iter().filter(|secret| !secret.is_empty()).flat_map(|secret| {
            let base64 = base64::engine::general_purpose::STANDARD.encode(&secret);
            [base64, utf8_percent_encode(&secret, URI_COMPONENT).to_string(), json_escaped(&secret), secret]
        }));
        spellings.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        spellings.dedup();
    }

    pub fn spellings(&self) -> RwLockReadGuard<'_, Vec<String>> {
        self.spellings.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn finds(&self, text: &str) -> bool {
        self.spellings().iter().any(|spelling| text.contains(spelling))
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.finds(text) { replace(text, &self.spellings()).into() } else { text.into() }
    }

    pub fn error(&self, error: crate::Error) -> crate::Error {
        let scrub = |text: String| self.text(&text).into_owned();
        crate::Error { message: scrub(error.message), hint: error.hint.map(scrub), ..error }
    }

    /// Scrubs string values, and the keys that could not be field names. The shape stays readable however short a secret is.
    pub fn value(&self, value: &mut Value) {
        self.value_sparing(value, |_| false);
    }

    /// The same, but for the strings that `is_ours` knows to be fixed words of a format.
    pub fn value_sparing(&self, value: &mut Value, is_ours: fn(&str) -> bool) {
        const SHORTEST_SCRUBBED_FROM_KEYS: usize = 12;
        match value {
            Value::String(text) if self.finds(text) && !is_ours(text) => *text = replace(text, &self.spellings()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.value_sparing(item, is_ours)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.value_sparing(field, is_ours));
                let is_secret = |key: &String| {
                    let is_field_name = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                    let spellings = self.spellings();
                    let mut found = spellings.iter().filter(|spelling| key.contains(*spelling));
                    found.any(|spelling| !is_field_name || spelling.len() >= SHORTEST_SCRUBBED_FROM_KEYS)
                };
                if fields.keys().any(is_secret) {
                    let rename =
                        |(key, field)| (if is_secret(&key) { self.text(&key).into_owned() } else { key }, field);
                    *fields = std::mem::take(fields).into_iter().map(rename).collect();
                }
            }
            _ => {}
        }
    }

    /// Scrubs a log line, which stays JSON if it was. A line with no secret is returned as it is.
    pub fn line<'a>(&self, line: &'a str) -> Cow<'a, str> {
        if !self.finds(line) && !self.spellings().iter().any(|spelling| line.contains(&json_escaped(spelling))) {
            return line.into();
        }
        match json::parse::<Value>(line) {
            Ok(mut value) => {
                self.value(&mut value);
                value.to_string().into()
            }
            Err(_) => self.text(line),
        }
    }
}

/// Splits on each spelling in turn, so that a later one is never sought inside a replacement.
fn replace(text: &str, spellings: &[String]) -> String {
    match spellings.split_first() {
        Some((first, rest)) => text.split(first).map(|part| replace(part, rest)).collect::<Vec<_>>().join(REDACTED),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scrubber(values: &str) -> Scrubber {
        Scrubber::new(&Settings::new("/p".into(), [("COWORK_HARNESS_SCRUB_VALUES".into(), values.into())]))
    }

    #[test]
    fn every_spelling_is_replaced() {
        let text = r#"p@ss "w" cEBzcyAidyI= p%40ss%20%22w%22 p@ss \"w\""#;
        assert_eq!(scrubber(r#"p@ss "w""#).text(text), [REDACTED; 4].join(" "));
    }

    #[test]
    fn a_short_secret_leaves_json_readable() {
        assert_eq!(scrubber("1,id").line(r#"{"id":1,"say":"1 kid"}"#), r#"{"id":1,"say":"[REDACTED] k[REDACTED]"}"#);
    }

    #[test]
    fn a_secret_in_a_question_key_is_replaced() {
        assert_eq!(scrubber("abc").line(r#"{"Use abc?":"Yes"}"#), r#"{"Use [REDACTED]?":"Yes"}"#);
    }
}
