//! Gathers a report from what was stored: kept runs, cassettes, and what a command printed as JSON.

mod envelope;

use crate::file_tree::is_packed_document;
use crate::review::{Recording, steps};
use crate::run_dir::results::has_passed;
use crate::{eval, suite};
use cowork_types::json::merged;
use cowork_types::report::{Case, Preview, Report, RunDetails};
use cowork_types::result::{Outcome, RunResult};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::path::Path;

const MAX_PREVIEWS: usize = 20;
const MAX_PREVIEWED_BYTES: u64 = 1 << 20;

/// A stored result of any release of either tool. Some lack a verdict, or a field that only says what was run.
fn read_result(mut stored: Value) -> Option<RunResult> {
    let pass = stored.is_object().then(|| has_passed(&stored))?;
    // A message is worth showing even if nothing says what sort it is.
    for (list, absent) in [("/verdict/failures", json!({"kind": "guard"})), ("/verdict/signals", json!({"code": ""}))] {
        let entries = stored.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        entries.for_each(|entry| *entry = merged([absent.clone(), entry.take()]));
    }
    let absent = json!({"scenario": "", "fidelity": "", "baseline": "", "outDir": "", "result": "error"});
    let mut result = RunResult::deserialize(merged([absent, stored])).ok()?;
    result.verdict.pass = pass;
    Some(result)
}

fn case_of(stored: Value, fallback_name: &str, scrubber: &Scrubber) -> Case {
    let unreadable = || Case { error: Some(Error::runtime("it has no result that can be read")), ..Case::default() };
    let case = read_result(stored).map_or_else(unreadable, |result| result.scrubbed(scrubber).into());
    if case.name.is_empty() { Case { name: fallback_name.into(), ..case } } else { case }
}

/// Of a run dir or a cassette.
pub fn case(recording: &Path, settings: &Settings, scrubber: &Scrubber) -> Result<Case> {
    let place = recording.to_string_lossy();
    let opened = Recording::open(&settings.cwd.join(recording).to_string_lossy(), settings, &mut Vec::new())?;
    Ok(Case { recording: Some(place.to_string()), ..case_of(opened.result, &place, scrubber) })
}

fn of_eval(dir: &Path) -> Result<Report> {
    let eval = eval::dir::open(dir)?;
    let pass = eval.summary.outcome == Outcome::Passed;
    Ok(Report { command: "eval".into(), pass, eval: Some(eval.into()), ..Report::default() })
}

/// It judges nothing anew.
pub fn gather(targets: &[String], settings: &Settings, notes: &mut Vec<Note>) -> Result<Report> {
    let (mut report, scrubber) =
        (Report { command: "report".into(), pass: true, ..Report::default() }, Scrubber::new(settings));
    for target in targets {
        let path = settings.cwd.join(target);
        let part = if eval::dir::is_eval(&path) { Some(of_eval(&path)?) } else { envelope::read(&path, &scrubber)? };
        if let Some(mut part) = part {
            (report.pass, report.command) = (report.pass && part.pass, part.command);
            report.cases.append(&mut part.cases);
            report.not_run.append(&mut part.not_run);
            report.findings.append(&mut part.findings);
            if report.check.is_some() && part.check.is_some() {
                return Err(Error::usage("a report shows one `check`").hint("Check the folder that holds both."));
            } else if report.eval.is_some() && part.eval.is_some() {
                return Err(Error::usage("a report shows one eval").hint("Give `cowork eval` both paths."));
            }
            report.eval = report.eval.or(part.eval);
            (report.check, report.coverage) = (report.check.or(part.check), report.coverage.or(part.coverage));
            continue;
        }
        for recording in suite::recordings(target, None, settings, notes)? {
            let case = case(&recording, settings, &scrubber)?;
            report.pass &= case.outcome() == Outcome::Passed;
            report.cases.push(case);
        }
    }
    Ok(report.settled())
}

pub fn details(recording: &str, settings: &Settings) -> Result<RunDetails> {
    let mut notes = Vec::new();
    let recorded = Recording::open(&settings.cwd.join(recording).to_string_lossy(), settings, &mut notes)?;
    let (result, files) = (read_result(recorded.result.clone()).unwrap_or_default(), recorded.files());
    let ignored: HashSet<_> = result.git_ignored.iter().flatten().map(Path::new).collect();
    let artifacts = result.evidence.artifacts.into_option().map(|artifacts| {
        Vec::from_iter(artifacts.into_iter().enumerate().map(|(index, artifact)| {
            let is_git_ignored = Path::new(&artifact.path).ancestors().any(|path| ignored.contains(path));
            let files = files.as_ref().filter(|_| index < MAX_PREVIEWS && !is_git_ignored);
            let content = files.and_then(|files| files.read(&artifact.path, MAX_PREVIEWED_BYTES).ok());
            let document =
                files.filter(|_| is_packed_document(&artifact.path)).and_then(|it| it.document(&artifact.path).ok()?);
            Preview { document, path: artifact.path, bytes: artifact.bytes, is_git_ignored, content }
        }))
    });
    let egress = result.evidence.egress.into_option().unwrap_or_default();
    Ok(RunDetails { steps: steps::steps(&recorded), earlier_turns: recorded.earlier_turns, egress, artifacts, notes })
}
