//! Cassettes of runs that have been made, and paid for, already.

use super::{Batch, Member};
use crate::cassette::destination::default_path;
use crate::cassette::frozen::Frozen;
use crate::eval::{ORIGIN, dir};
use crate::locate;
use crate::run_dir::RunDir;
use crate::run_dir::results::{read_json, unusable};
use crate::verify_run::KeptRun;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::input::shapes::Text;
use cowork_types::job::RecordOptions;
use cowork_types::json::to_value;
use cowork_types::paths::relative_to;
use cowork_types::session::Session;
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result, file_names};
use serde::Deserialize;
use std::path::{Path, PathBuf};

impl Batch {
    /// Says whether the target is a run or an eval. Of an eval it takes each case's first run that passed.
    pub fn add_kept(
        &mut self,
        target: &Path,
        options: &RecordOptions,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<bool> {
        let (written, path) = (target.to_string_lossy(), settings.absolute(target));
        if locate::is_run_dir(&path) || (!path.exists() && locate::run_id(&written).is_some()) {
            self.members.push(member(&locate::run(&written, settings, notes)?, options, settings)?);
            return Ok(true);
        } else if !dir::is_eval(&path) {
            return Ok(false);
        }
        let eval = dir::open(&path)?;
        for (index, case) in eval.manifest.cases.iter().enumerate() {
            let runs = eval.runs_in(index, usize::from(eval.manifest.is_comparison()));
            let passed = runs.iter().find(|run| (0..case.checks.len()).all(|at| run.passed(at) == Some(true)));
            let run = passed.or(runs.first().filter(|_| options.allow_failing)).and_then(|run| run.run_dir.as_ref());
            let run = run.ok_or_else(|| Error::usage(format!("{} is not recorded: no run of it passed", case.title())));
            match run.and_then(|run| member(run.as_ref(), options, settings)) {
                Ok(mut member) => {
                    // Two queries may begin with the same words.
                    if self.members.iter().any(|other| other.out.as_os_str().eq_ignore_ascii_case(&member.out)) {
                        let name = format!(
                            "{}-{index}{}",
                            file_names::slug(&member.file.scenario.name),
                            file_names::CASSETTE_ENDING
                        );
                        member.out.set_file_name(name);
                    }
                    self.members.push(member)
                }
                Err(error) => self.broken.push((settings.shown(&case.file), error)),
            }
        }
        Ok(true)
    }
}

fn member(run: &Path, options: &RecordOptions, settings: &Settings) -> Result<Member> {
    let (dir, result) = (RunDir(run.into()), KeptRun::open(run)?.result);
    if result.ablated == Some(true) {
        return Err(unusable(&dir, "it ran without its plugin, and a rerun would have that"));
    }
    let frozen = read_json(&dir.join(file_names::SCENARIO))
        .and_then(|it| Frozen::deserialize(it).map_err(|why| why.to_string()));
    let Frozen { mut scenario, inline_session, .. } = frozen.map_err(|why| unusable(&dir, why))?;
    let load =
        |scenario: &serde_json::Value, at: &Path| ScenarioFile::load_in(Path::new(""), at, Some(&scenario.to_string()));
    let out = options.out.clone().map_or_else(|| load(&scenario, run).map(|file| default_path(&file)), Ok)?;
    let file = settings.absolute(&out);
    if let Some(mut session) = inline_session.and_then(|session| Session::deserialize(session).ok()) {
        for path in session.paths_mut().filter(|path| path.starts_with('/')) {
            // The cassette is to test the plugin itself, and not an arm's copy of it.
            let origin = std::fs::read_to_string(Path::new(&**path).with_file_name(ORIGIN))
                .ok()
                .filter(|it| it.starts_with('/'));
            let real = PathBuf::from(origin.as_deref().unwrap_or(path));
            *path = Text::try_from(relative_to(&real, &file.with_file_name(""))).map_err(Error::usage)?;
        }
        scenario["session"] = to_value(session);
    }
    Ok(Member { file: load(&scenario, &file)?, embedded: Some(scenario.to_string()), out, kept: Some(run.into()) })
}
