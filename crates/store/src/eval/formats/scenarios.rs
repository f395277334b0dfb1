//! Scenarios of our own, as the cases of an eval.

use super::{Loaded, Test};
use crate::eval::subject::Subjects;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::targets;
use cowork_types::assertions::{Assertion, Basis, Check as Key};
use cowork_types::eval::cases::{Case, Check, Format};
use cowork_types::evidence::records::RunOutcome;
use cowork_types::input::shapes::Text;
use cowork_types::json::{present, to_value};
use cowork_types::paths::name;
use cowork_types::result::assertion::as_written;
use cowork_types::scenario::all_of;
use cowork_types::{Error, Note, Result};
use std::path::{Path, PathBuf};

pub(super) fn load(target: &Path, subjects: &mut Subjects, loaded: &mut Loaded, notes: &mut Vec<Note>) -> Result<()> {
    let found = targets::scenarios(target, subjects.settings)?;
    notes.extend(found.notes());
    for (path, file) in found.scenarios {
        let lanes = Vec::from_iter(subjects.options.lane);
        match file.map(|file| file.on_lanes(&lanes)) {
            Ok(files) => files.iter().for_each(|file| loaded.take(&path, convert(file, files.len() > 1, subjects))),
            Err(error) => loaded.refuse(&path, &error),
        }
    }
    Ok(())
}

/// Each assertion is a check. So is each claim of a rubric, though only the assertion counts in the score.
fn checks(assertions: &[Assertion]) -> Vec<Check> {
    let mut all = Vec::new();
    for (assertion, entry) in
        assertions.iter().enumerate().filter(|(_, it)| it.0.iter().any(|key| key.key().basis != Basis::Modifier))
    {
        let whole = Check { name: as_written(&to_value(entry)), weight: 1.0, assertion, ..Check::default() };
        let [Key::semantic_matches(rubric)] = entry.0.as_slice() else {
            all.push(whole);
            continue;
        };
        let claims = rubric.rubric.iter().enumerate().map(|(at, claim)| Check {
            name: claim.to_string(),
            claim: Some(at),
            ..whole.clone()
        });
        if rubric.rubric.len() == 1 && rubric.needed() == 1 {
            all.extend(claims);
        } else {
            all.extend(claims.map(|claim| Check { weight: 0.0, ..claim }));
            all.push(Check {
                name: format!("{} of those {} claims hold", rubric.needed(), rubric.rubric.len()),
                is_derived: true,
                ..whole
            });
        }
    }
    all
}

fn convert(file: &ScenarioFile, has_other_lane: bool, subjects: &mut Subjects) -> Result<Test> {
    let (options, settings, mut scenario) = (subjects.options, subjects.settings, file.scenario.clone());
    let (mut session, base) = file.session(settings)?;
    for path in session.paths_mut() {
        *path = Text::try_from(settings.path(path, &base)?.to_string_lossy().into_owned()).map_err(Error::usage)?;
    }
    if checks(&all_of(&scenario)).is_empty() {
        scenario.assert.push(Assertion(vec![Key::result(RunOutcome::Success)]));
    }
    for key in scenario.assert.iter_mut().flat_map(|entry| &mut entry.0) {
        if let Key::semantic_matches(rubric) = key {
            rubric.judge_model = options.judge_model.clone().or(rubric.judge_model.take());
        }
    }
    let root = match (session.plugins.local_plugins.as_slice(), session.skills.local.as_slice()) {
        ([only], _) | ([], [only]) => Some(PathBuf::from(&**only)),
        _ => None,
    };
    // An arm must not hold the answers.
    subjects.private.extend([Some(file.document.file.clone()), file.session_file(settings)?].into_iter().flatten());
    let skill = options.skill.as_ref().zip(root.as_ref()).map(|(wanted, root)| {
        let subject = subjects.open(&root.canonicalize().unwrap_or(root.clone()))?;
        let skill = subject.skills.iter().find(|skill| skill.name == *wanted || skill.id == *wanted);
        skill
            .map(|skill| skill.id.clone())
            .ok_or_else(|| Error::usage(format!("--skill: {} has no skill {wanted}", subject.name)))
    });
    let case = Case {
        name: if has_other_lane { format!("{} [{}]", scenario.name, scenario.lane()) } else { scenario.name.clone() },
        format: Format::Scenario,
        file: file.document.file.clone(),
        suite: file.dir().into(),
        subject: root.as_ref().map(|root| name(root).into()).unwrap_or_default(),
        subject_dir: root.clone(),
        prompt: scenario.prompt.clone(),
        runs: 3,
        arms: 1,
        checks: checks(&all_of(&scenario)),
        skill: skill.transpose()?,
        metrics: scenario.metrics.iter().map(|metric| (metric.id.to_string(), metric.better)).collect(),
        ..Case::default()
    };
    let mut scenario = present(to_value(scenario));
    scenario["session"] = to_value(session);
    Ok(Test { case, scenario, tags: Vec::new(), entry: None, root, skill_dir: None, checks_of_mocks: Vec::new() })
}
