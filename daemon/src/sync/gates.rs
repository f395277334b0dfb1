//! Desktop's cache of feature gates, and the ones among them that a baseline pins.

use cowork_types::Note;
use cowork_types::baseline::gate_id;
use cowork_types::json::{is_truthy, merged};
use serde_json::{Value, json};
use std::io::{Error, Read, Result};
use std::path::Path;

const MAX_BYTES: u64 = 64 << 20;
/// The server leaves these out until they are launched.
const OFF_WHEN_ABSENT: [&str; 6] = ["123929380", "2614807392", "1129419822", "4200321681", "1447478638", "4074604942"];

/// `CLF`, five more bytes, then gzipped JSON.
pub fn read(path: &Path) -> Result<Value> {
    let (mut file, mut header) = (std::fs::File::open(path)?, [0; 8]);
    file.read_exact(&mut header)?;
    if !header.starts_with(b"CLF") {
        return Err(Error::other("it is in a format that cowork does not know"));
    }
    Ok(serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(file).take(MAX_BYTES)))?)
}

pub fn state(cache: &Value, id: &str) -> Option<Value> {
    match &cache["features"][id] {
        Value::Null => OFF_WHEN_ABSENT.contains(&id).then(|| json!({"on": false, "source": "absent"})),
        gate => Some(cowork_types::json::present(
            json!({"on": is_truthy(&gate["on"]), "source": gate["source"], "value": gate["value"]}),
        )),
    }
}

/// An earlier baseline may lack a gate that runs have since come to read.
pub fn add_missing(pinned: &mut Value, wanted: &Value, cache: &Value) {
    for key in wanted.as_object().into_iter().flatten().map(|(key, _)| key) {
        let is_pinned = pinned.as_object().is_some_and(|gates| gates.keys().any(|it| gate_id(it) == gate_id(key)));
        if let Some(now) = state(cache, gate_id(key)).filter(|_| !is_pinned) {
            pinned[key] = now;
        }
    }
}

/// Says whether the cache has any of them.
pub fn refresh(pinned: &mut Value, cache: &Value, notes: &mut Vec<Note>) -> bool {
    let mut has_any = false;
    for (key, gate) in pinned.as_object_mut().into_iter().flatten().filter(|(key, _)| !key.starts_with('$')) {
        let id = gate_id(key);
        has_any |= !cache["features"][id].is_null();
        let Some(now) = state(cache, id) else {
            notes.push(Note::Warning(format!("the gate {key} is not in Desktop's cache, and keeps its earlier state")));
            continue;
        };
        if gate["on"].is_boolean() && gate["on"] != now["on"] {
            notes
                .push(Note::Warning(format!("the gate {key} is now {}", if now["on"] == true { "on" } else { "off" })));
        }
        *gate = merged([now, cowork_types::json::present(json!({"note": gate["note"]}))]);
    }
    has_any
}
