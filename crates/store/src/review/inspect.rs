//! `inspect`: what a run left, with a glimpse of each JSON file.

use super::Recording;
use cowork_types::json::{self, Fields, present};
use cowork_types::text::cut;
use cowork_types::{Error, Result};
use serde_json::{Value, json};

const MAX_PREVIEWED_BYTES: u64 = 16 << 20;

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

pub fn digest(recorded: &Recording) -> Result<Value> {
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
        let path = artifact.text("path").filter(|path| path.ends_with(".json"));
        let bytes = path.zip(files.as_ref()).and_then(|(path, files)| files.read(path, MAX_PREVIEWED_BYTES).ok());
        let document = bytes.and_then(|bytes| json::parse(&encoding_rs::UTF_8.decode(&bytes).0).ok());
        present(
            json!({"path": artifact["path"], "bytes": artifact["bytes"], "preview": document.as_ref().map(preview)}),
        )
    };
    Ok(present(json!({
        "scenario": result["scenario"],
        "fidelity": result["fidelity"],
        "result": result["result"],
        "runLabel": result["runLabel"],
        "skillHash": result["fingerprint"].text("skillHash").map(|hash| cut(hash, 12)),
        "partial": result["partial"],
        "unansweredGate": result["unansweredGate"],
        "durationMs": result["durationMs"],
        "cost": result["cost"],
        "workDirAvailable": files.is_some(),
        "artifactsRecorded": result["artifacts"].is_array(),
        "artifacts": Value::from_iter(result.list("artifacts").iter().map(artifact)),
    })))
}
