//! JSON as JavaScript programs write it.

use crate::pattern;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Parses JSON. JavaScript cuts strings inside surrogate pairs, so a lone half reads as U+FFFD.
pub fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|error| {
        if !text.contains("\\ud") && !text.contains("\\uD") {
            return Err(error);
        }
        let escapes = pattern!(
            r"\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|(\\u[dD][89a-fA-F][[:xdigit:]]{2})"
        );
        let mended = escapes.replace_all(text, |found: &regex::Captures| match found.get(1) {
            Some(_) => r"\ufffd".to_owned(),
            None => found[0].to_owned(),
        });
        serde_json::from_str(&mended)
    })
}

/// Why `parse` refused, in a user's words.
pub fn explain(error: &serde_json::Error) -> String {
    let place = format!("line {} column {}", error.line(), error.column());
    if error.is_eof() {
        format!("the JSON ends early, at {place}; the file may be truncated")
    } else if error.to_string().starts_with("recursion limit") {
        format!("the JSON is nested deeper than the limit of 128 levels, at {place}")
    } else {
        error.to_string()
    }
}

pub fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(_) | Value::Object(_) => true,
    }
}

/// Field access on JSON whose shape is the agent's to choose.
pub trait Fields {
    fn text(&self, key: &str) -> Option<&str>;
    fn list(&self, key: &str) -> &[Value];

    fn string(&self, key: &str) -> Option<String> {
        self.text(key).map(str::to_owned)
    }
}

impl Fields for Value {
    fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    fn list(&self, key: &str) -> &[Value] {
        self.get(key).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}

/// Rewrites every string value at any depth, stopping at the first error.
pub fn map_strings<E>(value: &mut Value, rewrite: &mut impl FnMut(&mut String) -> Result<(), E>) -> Result<(), E> {
    match value {
        Value::String(text) => rewrite(text),
        Value::Array(items) => items.iter_mut().try_for_each(|item| map_strings(item, rewrite)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| map_strings(field, rewrite)),
        _ => Ok(()),
    }
}

/// The JSON form of one of our own types, all of which have one.
pub fn to_value(value: impl serde::Serialize) -> Value {
    serde_json::to_value(value).expect("our types have string keys and UTF-8 paths")
}

/// How a unit enum is spelled in files.
pub fn name_of(value: impl serde::Serialize) -> String {
    to_value(value).as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_surrogate_does_not_lose_the_line() {
        let text: String = parse(r#""\ud83d|\ud83d\ude00|\\ud83d|\ude00""#).unwrap();
        assert_eq!(text, "\u{fffd}|😀|\\ud83d|\u{fffd}");
    }

    #[test]
    fn deep_and_truncated_json_are_named() {
        let why = |text: &str| explain(&parse::<Value>(text).unwrap_err());
        assert!(why(&"[".repeat(20_000)).contains("nested deeper"));
        assert!(why(r#"{"a": [1"#).contains("truncated"));
    }
}
