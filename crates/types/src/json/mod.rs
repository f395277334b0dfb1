//! JSON as JavaScript programs write it.

mod reader;

pub use reader::Keep;

use crate::pattern;
use serde::Deserializer as _;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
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

/// The same, and faster. The value has at least what is named in `keep`.
pub fn parse_keeping(text: &str, keep: &Keep) -> serde_json::Result<Value> {
    reader::read(text, keep).map_or_else(|| parse(text), Ok)
}

/// Whether `text` is an object with a string under `key`. It builds no tree, which can take 40 times the text's size.
pub fn has_text(text: &str, key: &str) -> bool {
    struct Finder<'a>(&'a str);
    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = bool;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<bool, A::Error> {
            let mut is_found = false;
            while let Some(key) = fields.next_key::<String>()? {
                if key == self.0 {
                    fields.next_value::<String>().map(drop)
                } else {
                    fields.next_value::<IgnoredAny>().map(drop)
                }?;
                is_found |= key == self.0;
            }
            Ok(is_found)
        }
    }
    serde_json::Deserializer::from_str(text).deserialize_map(Finder(key)).unwrap_or(false)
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

/// How `JSON.stringify` orders an object's keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyOrder {
    /// As they were written, but with those that look like array indexes first.
    Source,
    Sorted,
}

/// Compact JSON exactly as ECMAScript writes it, for digests that other tools compute too.
pub fn stringify(value: &Value, order: KeyOrder) -> String {
    let joined = |parts: Vec<String>| parts.join(",");
    match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(|item| stringify(item, order)).collect())),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            let index = |key: &str| key.parse().ok().filter(|index: &u32| index.to_string() == key).unwrap_or(u32::MAX);
            match order {
                KeyOrder::Source => fields.sort_by_key(|(key, _)| index(key)),
                KeyOrder::Sorted => fields.sort_by(|(a, _), (b, _)| crate::text::stored_order(a, b)),
            }
            let pair =
                |(key, field): (&String, &Value)| format!("{}:{}", Value::from(key.as_str()), stringify(field, order));
            format!("{{{}}}", joined(fields.into_iter().map(pair).collect()))
        }
        Value::Number(number) => match number.as_f64().unwrap_or_default() {
            0.0 => "0".into(),
            large if large.abs() >= 1e21 => format!("{large:e}").replace('e', "e+"),
            tiny if tiny.abs() < 1e-6 => format!("{tiny:e}"),
            plain => plain.to_string(),
        },
        other => other.to_string(),
    }
}

/// The JSON form of one of our own types, all of which have one.
pub fn to_value(value: impl serde::Serialize) -> Value {
    serde_json::to_value(value).expect("our types have string keys and UTF-8 paths")
}

/// One object with the fields of all these, in order. A later field replaces an earlier one.
pub fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = |object| if let Value::Object(fields) = object { fields } else { Default::default() };
    Value::Object(objects.into_iter().flat_map(fields).collect())
}

/// How a unit enum is spelled in files.
pub fn name_of(value: impl serde::Serialize) -> String {
    to_value(value).as_str().unwrap_or_default().to_owned()
}

/// An object of the fields that are not null.
pub fn present(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// Moves a field out, so that large values are never copied.
pub(crate) fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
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
    fn stringify_writes_what_javascript_writes() {
        let value = parse(r#"{"b": [1.0, -0.0, 1e21, 1.5e-7, 1e20], "10": "\u0001", "2": null, "02": 0}"#).unwrap();
        let expected = r#"{"2":null,"10":"\u0001","b":[1,0,1e+21,1.5e-7,100000000000000000000],"02":0}"#;
        assert_eq!(stringify(&value, KeyOrder::Source), expected);
        assert!(stringify(&value, KeyOrder::Sorted).starts_with(r#"{"02":0,"10":"#));
    }

    #[test]
    fn deep_and_truncated_json_are_named() {
        let why = |text: &str| explain(&parse::<Value>(text).unwrap_err());
        assert!(why(&"[".repeat(20_000)).contains("nested deeper"));
        assert!(why(r#"{"a": [1"#).contains("truncated"));
    }
}
