//! `cowork record --dry-run`: what would be recorded, and what would be refused.

use super::recording::{Member, Recorder};
use crate::cassette::destination::check_scenario;
use cowork_plan::agent_binary::{Location, locate};
use cowork_plan::{conflicts, idle};
use cowork_types::json::merged;
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Paths in it, and in its messages, start at the caller's directory.
pub struct Preview {
    /// Each scenario, its cassette, and what is to be said of it.
    pub members: Vec<(PathBuf, PathBuf, Vec<Note>)>,
    pub refusals: Vec<Error>,
    /// The fields of the envelope.
    pub json: Value,
}

/// The error is the refusal of the one scenario that was named.
pub fn of(recorder: &Recorder, target: &Path) -> Result<Preview> {
    let (Recorder { settings, batch, estimate, .. }, mut members) = (recorder, Vec::new());
    let shown = |file: &Path| settings.shown(file).to_string_lossy().into_owned();
    let (mut refusals, mut remarks) = (Vec::from_iter(batch.duplicates()), Vec::new());
    for member in &batch.members {
        let (file, mut notes) = (member.file.document.file.as_path(), doubts(member, settings));
        let mut remark = |kind, message: &str| {
            remarks.push(json!({"file": shown(file), "message": settings.shorten(message), "kind": kind}))
        };
        match recorder.prepare(member, &mut notes) {
            Err(error) if !recorder.is_batch => return Err(settings.shorten_error(error)),
            Err(error) if check_scenario(&member.file).is_err() => refusals.push((file, error)),
            // A folder's cassettes are often recorded one by one with --out, so a bad default path is only advice.
            Err(error) => {
                remark("refuse", &error.message);
                notes.push(Note::Notice(format!("at its default path, {} would be refused: {error}", file.display())));
            }
            Ok(_) => {}
        }
        notes.iter().filter(|note| matches!(note, Note::Warning(_))).for_each(|note| remark("warn", note.message()));
        members.push((
            settings.shown(file),
            member.out.clone(),
            notes.iter().map(|it| settings.shorten_note(it)).collect(),
        ));
    }
    let describe =
        |file: &Path, key: &str, error: &Error| json!({"file": shown(file), key: settings.shorten(&error.message)});
    let details = match batch.members.first().filter(|_| !recorder.is_batch) {
        Some(Member { file, out, .. }) => json!({
            "scenario": file.scenario.name, "fidelity": file.scenario.fidelity.unwrap_or_default(),
            "cassette": out.to_string_lossy(),
        }),
        None => json!({
            "scenarios": Value::from_iter(batch.members.iter().map(|member| shown(&member.file.document.file))),
            "skipped": Value::from_iter(batch.skipped.iter().map(|file| shown(file))),
            "broken": Value::from_iter(batch.broken.iter().map(|(file, error)| describe(file, "error", error))),
            "refusals": Value::from_iter(refusals.iter().map(|(file, error)| describe(file, "message", error))),
            "notes": remarks,
            "estimatedCostUsd": estimate.usd,
            "unpricedScenarios": estimate.unpriced,
            "estimateBasis": {
                "source": "local-run-index",
                "pricedRuns": estimate.run_counts.iter().sum::<u64>(),
                "thinnestScenarioRuns": estimate.run_counts.iter().min().unwrap_or(&0),
            },
        }),
    };
    let machine = json!({"token": settings.model_access().is_some(), "agent": agent(settings)});
    let errors = batch.broken.iter().map(|(_, error)| error).chain(refusals.iter().map(|(_, error)| error));
    Ok(Preview {
        members,
        refusals: errors.map(|error| settings.shorten_error(error.clone())).collect(),
        json: merged([json!({"dryRun": true, "target": target.to_string_lossy()}), details, machine]),
    })
}

/// What a real run would refuse, but older suites hold, so that here it only warns.
fn doubts(member: &Member, settings: &Settings) -> Vec<Note> {
    let scenario = &member.file.scenario;
    let problems = cowork_plan::baselines::load(&scenario.baseline, settings).map_or_else(
        |error| vec![Err(error)],
        |baseline| {
            let tier = baseline.effective_tier(scenario.fidelity.unwrap_or_default(), settings).on(scenario.lane());
            vec![idle::refuse(scenario, tier, &baseline, None), conflicts::unseen_egress(scenario, tier)]
        },
    );
    let warnings = problems.into_iter().filter_map(Result::err).map(|error| Note::Warning(error.message));
    member.file.notes.iter().cloned().chain(warnings).collect()
}

fn agent(settings: &Settings) -> Value {
    let found =
        cowork_plan::baselines::load("latest", settings).and_then(|baseline| match locate(&baseline, settings)? {
            Location::Chosen(path) | Location::Staged(path) | Location::Cached(path) => Ok(path),
            Location::Absent { .. } => Err(Error::runtime("it is not here yet; the first run downloads it")),
        });
    found.map_or_else(
        |error| json!({"ok": false, "error": error.message}),
        |path| json!({"ok": true, "path": path.to_string_lossy()}),
    )
}
