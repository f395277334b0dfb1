//! `replay --mutate`: changes one value of a JSON artifact at a time, to find those that no assertion is watching.

use super::replay::Playback;
use cowork_types::assertions::Assertion;
use cowork_types::assertions::Replay;
use cowork_types::json;
use cowork_types::result::replay::{Mutation, MutationCaps};
use serde_json::Value;

const MARK: &str = "__MUTATED__";

pub struct Options {
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub caps: MutationCaps,
}

/// Visits the path of every value that `artifact_json` could name, in document order.
fn leaves(value: &Value, path: &mut Vec<String>, visit: &mut impl FnMut(&[String])) {
    let children: Vec<(String, &Value)> = match value {
        Value::Null => return,
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| !key.contains('.')).map(|(key, field)| (key.clone(), field)).collect()
        }
        _ => return visit(path),
    };
    for (segment, child) in children {
        path.push(segment);
        leaves(child, path, visit);
        path.pop();
    }
}

fn changed(value: &Value) -> Value {
    match value {
        Value::Bool(flag) => (!flag).into(),
        Value::Number(number) => number
            .as_i64()
            .and_then(|whole| whole.checked_add(1))
            .map_or((number.as_f64().unwrap_or_default() + 1.0).into(), Value::from),
        text if text == MARK => format!("{MARK}_2").into(),
        _ => MARK.into(),
    }
}

pub fn run<'a>(playback: &mut Playback<'a>, assertions: &[Assertion], options: &Options) -> Mutation {
    let reads_files = |entry: &&Assertion| entry.0.iter().any(|check| check.key().replay == Replay::Manifest);
    let watchers: Vec<_> = assertions.iter().filter(reads_files).cloned().collect();
    let artifacts = playback.cassette.data.artifacts.iter().flatten();
    let mut passes_with = |altered: Option<(&'a str, String)>| {
        playback.files.iter_mut().zip([altered]).for_each(|(files, altered)| files.altered = altered);
        playback.evaluate(&watchers).into_iter().map(|result| result.pass).collect::<Vec<_>>()
    };
    let is_chosen = |path: &str| {
        let any = |globs: &[String]| globs.iter().any(|glob| cowork_types::glob::matches(glob, path));
        path.to_ascii_lowercase().ends_with(".json")
            && !any(&options.exclude)
            && (options.include.is_empty() || any(&options.include))
    };
    let caps = options.caps;
    let mut report = Mutation { sampled: 0, eligible: 0, truncated_by: None, caps, uncaught: Vec::new() };
    for artifact in artifacts.filter(|artifact| is_chosen(&artifact.path)) {
        let text = artifact.content().map(|content| String::from_utf8_lossy(&content).into_owned()).unwrap_or_default();
        let Ok(document) = json::parse::<Value>(text.trim_start_matches('\u{feff}')) else { continue };
        let (mut sample, room) = (Vec::new(), caps.per_file.min(caps.total - report.sampled));
        leaves(&document, &mut Vec::new(), &mut |path| {
            report.eligible += 1;
            sample.extend((sample.len() < room).then(|| path.to_vec()));
        });
        // Rewriting alone can fail a check on the file's text, and that catches nothing.
        let rewrite = |document: &Value| {
            Some((
                artifact.path.as_str(),
                if text.trim().contains('\n') { format!("{document:#}") } else { document.to_string() },
            ))
        };
        let before = if sample.is_empty() { Vec::new() } else { passes_with(rewrite(&document)) };
        for path in sample {
            let mut mutant = document.clone();
            let pointer: String =
                path.iter().map(|segment| format!("/{}", segment.replace('~', "~0").replace('/', "~1"))).collect();
            let Some(leaf) = mutant.pointer_mut(&pointer) else { continue };
            let description = format!("{}  {}: {leaf} → {}", artifact.path, path.join("."), changed(leaf));
            *leaf = changed(leaf);
            report.sampled += 1;
            let is_caught = before.iter().zip(passes_with(rewrite(&mutant))).any(|(passed, passes)| *passed && !passes);
            report.uncaught.extend((!is_caught).then_some(description));
        }
    }
    playback.files.iter_mut().for_each(|files| files.altered = None);
    let cap = if report.sampled == caps.total { "total" } else { "per-file" };
    Mutation { truncated_by: (report.sampled < report.eligible).then(|| cap.into()), ..report }
}
