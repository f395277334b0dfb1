//! `rerun --accept`: a cassette takes the results of a rerun, and keeps all that came from the model.

use super::{Options, Rerun};
use crate::cassette::document::read_document;
use crate::cassette::manifest::DEFAULT_BODY_CAP;
use crate::cassette::record::{self, NewCassette};
use crate::cassette::redact::Policy;
use crate::cassette::{Accepted, Cassette, CassetteData, drift};
use cowork_types::fingerprint::Fingerprint;
use cowork_types::json::{self, Fields, to_value};
use cowork_types::result::RunResult;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Note, Result};
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;

/// What the model's turns were an answer to.
const MODELS_PART: [&str; 7] = ["name", "prompt", "fidelity", "lane", "answers", "skills", "model_script"];
/// A tape spends nothing, so these come from the recorded `result`.
const SPENDING: [&str; 4] = ["usage", "modelUsage", "total_cost_usd", "duration_api_ms"];

/// Stores `result`, a rerun of `path` that passed. Says whether the cassette needed it.
pub fn store(
    path: &Path,
    options: &Options,
    result: &RunResult,
    stamp: &str,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<bool> {
    let (rerun, ran) = Rerun::load(path, options, settings)?;
    let old = &rerun.cassette;
    let Some(report) = result.rerun.as_ref().filter(|report| !is_current(&rerun, report, settings)) else {
        return Ok(false);
    };
    let largest = old.data.artifacts.iter().flatten().filter(|file| file.body.is_some()).map(|file| file.bytes).max();
    let room = largest.filter(|bytes| *bytes > DEFAULT_BODY_CAP).unwrap_or_default().saturating_mul(2);
    let body_cap = settings.positive(Var::MaxArtifactBytes, DEFAULT_BODY_CAP)?.max(room);
    let file = rerun.source.as_ref().unwrap_or(&ran);
    let take = NewCassette {
        file,
        is_embedded: rerun.source.is_none(),
        result,
        model: None,
        out: &old.file,
        body_cap,
        settings,
    };
    let mut new = take.cassette()?.data;

    let new_id = Path::new(&result.out_dir).file_name().unwrap_or_default().to_string_lossy();
    rerun.recorded_turns.recorded_session_id().into_iter().for_each(|old_id| rename_session(&mut new, &new_id, old_id));
    restore_model(&old.data.events, &mut new.events);
    let policy = Policy::load(&[file.dir(), old.dir()], settings, notes)?;
    let mut new = policy.cassette(Cassette::from_document(&old.file, to_value(new))?)?.data;
    keep_origin(&rerun, options, &mut new);
    if report.changes.doubt().is_some() {
        // The model has still not read today's text.
        let baseline = result.baseline.clone();
        new.fingerprint = old.data.fingerprint.clone().map(|print| Fingerprint { baseline, ..print });
        new.cassette_version = old.data.cassette_version;
    }
    new.accepted = Some(Accepted { at: stamp.into() });

    // Keys of other writers stay, and ours that the new recording lacks do not.
    let (mut document, known) = (read_document(&old.file)?, to_value(&old.data));
    let new = to_value(new);
    document
        .as_object_mut()
        .into_iter()
        .for_each(|keys| keys.retain(|key, _| known.get(key).is_none() || new.get(key).is_some()));
    let document = json::merged([document, new]);
    let cassette = Cassette::from_document(&old.file, document.clone())?;
    record::check_bodies(&cassette)?;
    record::store(&cassette, &document, false, stamp, settings, notes).map(|()| true)
}

fn is_current(rerun: &Rerun, report: &cowork_types::result::rerun::RerunReport, settings: &Settings) -> bool {
    let (cassette, source) = (&rerun.cassette, rerun.source.as_ref());
    let mut checker = crate::cassette::staleness::Checker::new(settings, None);
    let is_stale = report.changes.doubt().is_some();
    let has_same_session = checker.scenario_findings(cassette, source, false).is_empty();
    let has_same_release =
        cassette.data.fingerprint.as_ref().is_none_or(|print| print.baseline == rerun.release.0.app_version);
    report.divergences.is_empty()
        && has_same_release
        && (is_stale || (report.changes.covered.is_empty() && has_same_session))
        && source.is_none_or(|source| !drift::has_other_assertions(cassette, source))
}

/// What a rerun cannot vouch for stays as it was recorded.
fn keep_origin(rerun: &Rerun, options: &Options, new: &mut CassetteData) {
    let old = &rerun.cassette.data;
    let mut kept = MODELS_PART.to_vec();
    if !rerun.takes_assertions_from_disk() {
        kept.extend(["assert", "expect_denied"]);
    }
    if rerun.source.is_none() && options.session.is_none() {
        kept.push("session");
        new.inline_session.clone_from(&old.inline_session);
    }
    for key in kept {
        match old.scenario.get(key) {
            Some(recorded) => new.scenario[key] = recorded.clone(),
            None => drop(new.scenario.as_object_mut().map(|fields| fields.shift_remove(key))),
        }
    }
    new.scenario_source = new.scenario_source.take().or(old.scenario_source.clone());
    (new.model_source, new.authoring) = (old.model_source, old.authoring.clone());
    if let Some((new, model)) = new.environment.as_mut().zip(old.environment.as_ref().and_then(|old| old.get("model")))
    {
        new["model"] = model.clone();
    }
    if let Some((new, old)) = new.fingerprint.as_mut().zip(old.fingerprint.as_ref()) {
        new.prompt_assets_hash.clone_from(&old.prompt_assets_hash);
    }
}

/// With the recorded id back in place, the model's turns read as they were recorded.
fn rename_session(recording: &mut CassetteData, from: &str, to: &str) {
    let dashed = |id: &str| id.replace('_', "-");
    crate::cassette::relocate::replace_in(recording, &|text| {
        text.replace(from, to).replace(&dashed(from), &dashed(to))
    });
}

/// Puts back what a tape does not play: the model's thinking, what it spent, and its compactions.
fn restore_model(recorded: &[String], events: &mut Vec<String>) {
    let key = |frame: &Value| {
        let block = frame["message"].list("content").last()?;
        Some((frame.string("parent_tool_use_id"), block.string("id").or(block.string("text"))?))
    };
    let (mut said, mut results, mut compactions) = (HashMap::new(), Vec::new(), Vec::new());
    let mut thinking = HashMap::<_, Vec<Value>>::new();
    for line in recorded {
        let frame: Value = json::parse(line).unwrap_or_default();
        match frame.text("type") {
            Some("assistant") => {
                let thoughts = thinking.entry(frame.string("parent_tool_use_id")).or_default();
                let is_thought = |block: &&Value| block.text("type").is_some_and(|kind| kind.ends_with("thinking"));
                thoughts.extend(frame["message"].list("content").iter().filter(is_thought).cloned());
                said.extend(key(&frame).map(|key| (key, (std::mem::take(thoughts), frame["message"].clone()))));
            }
            Some("result") => results.push(frame),
            Some("system") if frame["subtype"] == "compact_boundary" => compactions.push(line.clone()),
            _ => {}
        }
    }
    let mut results = results.into_iter();
    for line in events.iter_mut() {
        let Ok(mut frame @ Value::Object(_)) = json::parse(line) else { continue };
        if frame["type"] == "result" {
            let then = results.next().unwrap_or_default();
            SPENDING.iter().for_each(|key| frame[key] = then[key].clone());
        } else if let Some((thoughts, then)) =
            key(&frame).filter(|_| frame["type"] == "assistant").and_then(|key| said.remove(&key))
        {
            let message = &mut frame["message"];
            message["content"] = thoughts.into_iter().chain(message.list("content").iter().cloned()).collect();
            for key in ["usage", "model"] {
                then.get(key).into_iter().for_each(|value| message[key] = value.clone());
            }
        } else {
            continue;
        }
        *line = frame.to_string();
    }
    let last = events.len().saturating_sub(1);
    events.splice(last..last, compactions);
}
