//! Reading and writing a cassette's JSON.

use super::rejected;
use cowork_plan::fs::{MAX_RECORD_BYTES, is_stream, read_text, write_output};
use cowork_types::{Result, json};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::path::Path;

/// JSON takes up to 40 times its size as a tree, so a larger file is looked over before it is parsed.
const MAX_UNCHECKED_BYTES: usize = 1 << 20;
/// Keys count too. A file that a run left takes about 16.
const MAX_VALUES: usize = 5_000_000;

/// What every cassette has. Reading it keeps nothing.
#[derive(Deserialize)]
struct Outline {
    #[serde(rename = "cassetteVersion")]
    _version: u64,
    #[serde(rename = "scenario")]
    _scenario: ScenarioOutline,
    #[serde(rename = "events")]
    _events: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct ScenarioOutline {
    #[serde(rename = "prompt")]
    _prompt: IgnoredAny,
}

fn has_too_many_values(text: &str) -> bool {
    // Counting these inside strings too is many times faster, and settles it for nearly every file.
    if b",:[{".iter().map(|mark| memchr::memchr_iter(*mark, text.as_bytes()).count()).sum::<usize>() <= MAX_VALUES {
        return false;
    }
    let (mut values, mut is_in_string, mut is_escaped) = (0, false, false);
    text.bytes().any(|byte| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b':' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
        values > MAX_VALUES
    })
}

fn look_over(text: &str) -> Result<(), String> {
    if !text.trim_start().starts_with('{') {
        return Err("it is not a JSON object".into());
    } else if has_too_many_values(text) {
        return Err(format!("it holds more than the limit of {MAX_VALUES} JSON values"));
    }
    let outline = serde_json::from_str::<Outline>(text);
    outline.map(drop).map_err(|error| cowork_types::text::excerpt(&json::explain(&error), 200))
}

/// The file's JSON, with every key kept, for whatever rewrites or scans it.
pub fn read_document(file: &Path) -> Result<Value> {
    let text = read_text(file, "cassette", MAX_RECORD_BYTES)?;
    if text.len() > MAX_UNCHECKED_BYTES {
        look_over(&text).map_err(|why| rejected(file, why))?;
    }
    json::parse_keeping(&text, &json::Keep::All).map_err(|error| rejected(file, json::explain(&error)))
}

pub fn write_document(file: &Path, document: &Value) -> Result<()> {
    // A linked cassette is still replaced whole or not at all.
    let real = file.canonicalize().ok().filter(|_| !is_stream(file));
    write_output(real.as_deref().unwrap_or(file), &format!("{document:#}"))
}
