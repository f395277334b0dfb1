//! `inspect`: what a run left, with a glimpse of each JSON file.

use super::Recording;
use cowork_types::files::FileError;
use cowork_types::json::{self, Fields};
use cowork_types::result::UnansweredGate;
use cowork_types::scrub::Scrubber;
use cowork_types::text::cut;
use cowork_types::views::inspect::{Artifact, Inspection, RunFacts};
use cowork_types::{Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::path::{Component, Path};

const MAX_PREVIEWED_BYTES: u64 = 16 << 20;
const MAX_READ_BYTES: u64 = 32 << 20;

fn preview(document: &Value) -> Value {
    let brief = |value: &Value| match value {
        Value::Array(items) => format!("[{} items]", items.len()).into(),
        Value::Object(_) => "{…}".into(),
        scalar => scalar.clone(),
    };
    match document {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), brief(field))).collect(),
        Value::Array(_) => brief(document),
        scalar => json!({"value": scalar}),
    }
}

/// The content of one of the run's files.
pub fn read_file(recorded: &Recording, path: &str, scrubber: &Scrubber) -> Result<Vec<u8>> {
    let refusal = |why: &str| Error::usage(format!("cannot read {path} of {}: {why}", recorded.file.display()));
    if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(refusal("a path starts at the session's `mnt`, as in outputs/report.md"));
    }
    let files = recorded.files().ok_or_else(|| refusal("its files are no longer kept"))?;
    let bytes = files.read(path, MAX_READ_BYTES).map_err(|error| match error {
        FileError::Absent => refusal("there is no such file"),
        FileError::Wrong(why) | FileError::Unknown(why) => refusal(&why),
    })?;
    Ok(String::from_utf8(bytes)
        .map_or_else(|binary| binary.into_bytes(), |text| scrubber.text(&text).as_bytes().into()))
}

/// `scrubber` is for the previews, which come from the run's own files.
pub fn inspect(recorded: &Recording, scrubber: &Scrubber) -> Result<Inspection> {
    recorded.require_turns()?;
    let (result, files) = (&recorded.result, recorded.files());
    if !result.is_object() {
        return Err(Error::runtime(format!(
            "there is no result.json that can be read for {}",
            recorded.file.display()
        ))
        .hint("`cowork trace` needs only the events."));
    }
    let artifact = |artifact: &Value| {
        let path = artifact.string("path").unwrap_or_default();
        let json_file = files.as_ref().filter(|_| path.ends_with(".json"));
        let bytes = json_file.and_then(|files| files.read(&path, MAX_PREVIEWED_BYTES).ok());
        let document = bytes.and_then(|bytes| json::parse(&encoding_rs::UTF_8.decode(&bytes).0).ok());
        let mut preview = document.as_ref().map(preview);
        preview.iter_mut().for_each(|preview| scrubber.value(preview));
        Artifact { path, bytes: artifact["bytes"].as_u64(), preview }
    };
    let facts = RunFacts {
        scenario: result.string("scenario"),
        fidelity: result.string("fidelity"),
        result: result.string("result"),
        run_label: result.string("runLabel"),
        skill_hash: result["fingerprint"].text("skillHash").map(|hash| cut(hash, 12).into()),
        partial: result["partial"].as_bool(),
        unanswered_gate: UnansweredGate::deserialize(&result["unansweredGate"]).ok(),
        duration_ms: result["durationMs"].as_u64(),
        cost: Some(result["cost"].clone()).filter(|cost| !cost.is_null()),
        cost_usd: result["cost"]["usd"].as_f64(),
        work_dir_available: files.is_some(),
        artifacts_recorded: result["artifacts"].is_array(),
    };
    Ok(Inspection { facts, artifacts: result.list("artifacts").iter().map(artifact).collect() })
}
