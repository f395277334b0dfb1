//! Each format becomes a scenario of ours, with a `Case` that says how its assertions are scored.

mod graders;
mod plugin_eval;
mod scenarios;
mod skill_creator;

use super::discover::{Found, Suite};
use super::subject::Subjects;
use cowork_types::eval::Refusal;
use cowork_types::eval::cases::Case;
use cowork_types::paths::name;
use cowork_types::{Error, Note, Result};
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Test {
    pub case: Case,
    /// With its session inline, and every path of that absolute.
    pub scenario: Value,
    pub tags: Vec<String>,
    /// Its place among the entries of a suite in JSON.
    pub entry: Option<usize>,
    /// The plugin or skill that `--arm` replaces, and the folder of the case's own skill.
    pub root: Option<PathBuf>,
    pub skill_dir: Option<PathBuf>,
    /// The checks that can pass only with the plugin if it is the plugin's servers that are mocked.
    pub checks_of_mocks: Vec<usize>,
}

#[derive(Default)]
pub struct Loaded {
    pub tests: Vec<Test>,
    pub refused: Vec<Refusal>,
    namesakes: HashMap<String, usize>,
}

impl Loaded {
    pub fn refuse(&mut self, file: &Path, error: &Error) {
        let why = match &error.hint {
            Some(hint) if !hint.contains(error.message.split(" (and ").next().unwrap_or_default()) => {
                format!("{error}. {hint}")
            }
            hint => hint.clone().unwrap_or(error.message.clone()),
        };
        let place = file.display().to_string();
        let why = if why.starts_with(&place) { why } else { format!("{place}: {why}") };
        self.refused.push(Refusal { file: file.into(), why });
    }

    fn take(&mut self, file: &Path, test: Result<Test>) {
        match test {
            Ok(mut test) => {
                let id = format!("{}#{}", test.case.file.display(), test.case.name);
                let earlier = *self.namesakes.entry(id.clone()).and_modify(|count| *count += 1).or_default();
                test.case.id = if earlier == 0 { id } else { format!("{id}#{}", earlier + 1) };
                self.tests.push(test);
            }
            Err(error) => self.refuse(file, &error),
        }
    }
}

pub fn load(subjects: &mut Subjects, notes: &mut Vec<Note>) -> Result<Loaded> {
    let (options, mut loaded, mut suites) = (subjects.options, Loaded::default(), Vec::new());
    for target in &options.targets {
        let real = target
            .canonicalize()
            .map_err(|error| Error::usage(format!("cannot open {}: {error}", target.display())))?;
        let Found { suites: found, private, passed_over } = Found::at(&real, options.eval_dir.as_deref());
        notes.extend(passed_over.iter().map(|file| {
            Note::Warning(format!("{} is passed over: no entry of it has `should_trigger`", file.display()))
        }));
        subjects.private.extend(private);
        if found.is_empty() && (real.is_dir() || name(&real).ends_with(".yaml") || name(&real).ends_with(".yml")) {
            scenarios::load(&real, subjects, &mut loaded, notes)?;
        }
        suites.extend(Vec::from_iter(found.into_iter().filter(|suite| !suites.contains(suite))));
    }
    load_suites(&suites, subjects, &mut loaded);
    Ok(loaded)
}

pub fn load_suites(suites: &[Suite], subjects: &mut Subjects, loaded: &mut Loaded) {
    for suite in suites {
        match suite {
            Suite::Cases(suite, cases) => {
                cases.iter().for_each(|case| loaded.take(case, plugin_eval::load(suite, case, subjects)))
            }
            Suite::Json(file) => {
                if let Err(error) = skill_creator::load(file, subjects, loaded) {
                    loaded.refuse(file, &error);
                }
            }
        }
    }
}

/// A suite may come from anyone, so it names no file outside `limit`: that file would be sent to the model.
fn contained(written: &str, bases: &[&Path], limit: &Path) -> Result<PathBuf> {
    let real = bases.iter().find_map(|base| base.join(written).canonicalize().ok());
    let real = real.ok_or_else(|| Error::usage(format!("there is no {written} in {}", bases[0].display())))?;
    match real.starts_with(limit) {
        true => Ok(real),
        false => {
            Err(Error::usage(format!("{written} lies outside {}", limit.display())).hint("Copy it into the suite."))
        }
    }
}

/// Neither format has rules for permissions, and a run may rightly end on a question.
fn waivers() -> Value {
    serde_json::json!({"allow_permissive_auto_allow": true, "allow_stall": true, "allow_undelivered_deliverables": true})
}

/// It is not scored. With it, the cassette of a case that only a judge grades still has a check, and a rerun its comparison.
fn ends_well() -> Value {
    serde_json::json!({"result": "success"})
}
