//! `cowork record --dry-run`: what would be recorded, and what would be refused. It opens no session.

use super::Recorder;
use super::batch::{Batch, Member};
use crate::Context;
use crate::budget::Estimate;
use crate::output::Exit;
use cowork_plan::agent_binary::{Location, locate};
use cowork_plan::{conflicts, idle};
use cowork_report::text::line;
use cowork_store::cassette::destination::check_scenario;
use cowork_types::{Error, Note, Result};
use serde_json::{Value, json};
use std::path::Path;

pub fn show(recorder: &Recorder, batch: &Batch, estimate: &Estimate) -> Result<Exit> {
    let (context, args) = (recorder.context, recorder.args);
    let (output, is_folder) = (&context.output, args.target.is_dir());
    let describe = |file: &Path, key: &str, text: &str| json!({"file": file.to_string_lossy(), key: text});
    let mut refusals: Vec<_> = batch.duplicates().collect();
    let mut remarks = Vec::new();
    for member in &batch.members {
        let (file, mut notes) = (member.file.document.file.as_path(), doubts(context, member));
        let mut remark = |kind, message: &str| {
            remarks.push(json!({"file": file.to_string_lossy(), "message": message, "kind": kind}))
        };
        match recorder.prepare(member, &mut notes) {
            Err(error) if !is_folder => return Ok(recorder.refusal(error)),
            Err(error) if check_scenario(&member.file).is_err() => refusals.push((file, error)),
            // A folder's cassettes are often recorded one by one with --out, so a bad default path is only advice.
            Err(error) => {
                remark("refuse", &error.message);
                notes.push(Note::Notice(format!("at its default path, {} would be refused: {error}", file.display())));
            }
            Ok(_) => {}
        }
        notes.iter().for_each(|note| {
            if let Note::Warning(message) = note {
                remark("warn", message)
            }
        });
        if !args.live.view.quiet {
            output.notes(&notes);
        }
        if !args.live.view.quiet && !output.is_json {
            output.say(&line(&format!("{} → {}", file.display(), member.out.display())));
        }
    }
    batch
        .broken
        .iter()
        .map(|(_, error)| error)
        .chain(refusals.iter().map(|(_, error)| error))
        .for_each(|error| output.complain(error));

    let mut payload = json!({"dryRun": true, "target": args.target.to_string_lossy()});
    let details = match batch.members.first().filter(|_| !is_folder) {
        Some(Member { file, out, .. }) => {
            json!({"scenario": file.scenario.name, "fidelity": file.scenario.fidelity.unwrap_or_default(), "cassette": out.to_string_lossy()})
        }
        None => json!({
            "scenarios": batch.members.iter().map(|member| member.file.document.file.to_string_lossy()).collect::<Vec<_>>(),
            "skipped": batch.skipped.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
            "broken": batch.broken.iter().map(|(file, error)| describe(file, "error", &error.message)).collect::<Vec<_>>(),
            "refusals": refusals.iter().map(|(file, error)| describe(file, "message", &error.message)).collect::<Vec<_>>(),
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
    details.as_object().into_iter().flatten().for_each(|(key, value)| payload[key] = value.clone());
    payload["token"] = context.settings.model_access().is_some().into();
    payload["agent"] = agent(context);
    let ok = batch.broken.is_empty() && refusals.is_empty();
    output.envelope(ok, payload);
    Ok(Exit::passing(ok))
}

/// What a real run would refuse, but older suites hold, so that here it only warns.
fn doubts(context: &Context, member: &Member) -> Vec<Note> {
    let scenario = &member.file.scenario;
    let problems = cowork_plan::baselines::load(&scenario.baseline, &context.settings).map_or_else(
        |error| vec![Err(error)],
        |baseline| {
            let tier = baseline.effective_tier(scenario.fidelity.unwrap_or_default(), &context.settings);
            vec![idle::refuse(scenario, tier, &baseline, None), conflicts::unseen_egress(scenario, tier)]
        },
    );
    let warnings = problems.into_iter().filter_map(Result::err).map(|error| Note::Warning(error.message));
    member.file.notes.iter().cloned().chain(warnings).collect()
}

fn agent(context: &Context) -> Value {
    let found = cowork_plan::baselines::load("latest", &context.settings).and_then(|baseline| {
        match locate(&baseline, &context.settings)? {
            Location::Chosen(path) | Location::Staged(path) | Location::Cached(path) => Ok(path),
            Location::Absent { .. } => Err(Error::runtime("it is not here yet; the first run downloads it")),
        }
    });
    found.map_or_else(
        |error| json!({"ok": false, "error": error.message}),
        |path| json!({"ok": true, "path": path.to_string_lossy()}),
    )
}
