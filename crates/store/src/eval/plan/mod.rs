//! All that an eval is to run.

mod validate;

use super::arms::{self, Copier};
use super::flags;
use super::formats::{self, Loaded, Test};
use super::subject::Subjects;
use cowork_plan::scenario_file::{ScenarioFile, load_policy};
use cowork_plan::source_tree::may_be_in_work_tree;
use cowork_types::error::Context;
use cowork_types::eval::options::Options;
use cowork_types::eval::{Arm, Manifest};
use cowork_types::json::{Fields, to_value};
use cowork_types::settings::{Settings, Var};
use cowork_types::text::sha256_hex;
use cowork_types::{Error, Note, Result, glob};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot {
    pub case: usize,
    pub arm: usize,
    pub number: u32,
}

pub struct Plan {
    /// It gets its id and its time when the eval starts.
    pub manifest: Manifest,
    /// For its runs.
    pub settings: Settings,
    /// Each check that can never pass, and each case that has none.
    pub flaws: Vec<String>,
    /// Whether two runs at once would write in one folder of the user's.
    pub shares_folder: bool,
    /// For each case.
    scenarios: Vec<Value>,
    paid: Vec<bool>,
    /// What a run would lack to reach its model.
    no_credential: Option<Error>,
    /// In a comparison: the folder that the arms stand for, where their copies are, and the guard of those until they are kept.
    root: Option<PathBuf>,
    arms_dir: PathBuf,
    draft: Option<tempfile::TempDir>,
}

impl Plan {
    /// `is_for_regrading` leaves out what only a run needs: the arms' copies, and the checks of the sessions.
    pub fn new(options: Options, settings: &Settings, is_for_regrading: bool, notes: &mut Vec<Note>) -> Result<Self> {
        flags::check(&options)?;
        let mut settings = settings.clone();
        if options.includes_untracked {
            settings.set(Var::Gitset, "0");
        }
        let compares = !options.arms.is_empty();
        let named = |name: &str| Arm { name: name.into(), ..Arm::default() };
        let arms = if compares { arms::parse(&options.arms)? } else { vec![named("with"), named("without")] };
        let mut subjects = Subjects::new(&options, &settings);
        let mut loaded = formats::load(&mut subjects, notes)?;
        let (found, ids) = (loaded.tests.len(), HashSet::<_>::from_iter(&options.case_ids));
        loaded.tests.retain(|test| {
            (options.cases.is_empty() || options.cases.iter().any(|it| glob::matches(it, &test.case.name)))
                && (ids.is_empty() || ids.contains(&test.case.id))
                && (options.tags.is_empty() || options.tags.iter().any(|tag| test.tags.contains(tag)))
        });
        let mut plan = Self {
            manifest: Manifest {
                format_version: FORMAT_VERSION,
                options: options.clone(),
                arms,
                ..Manifest::default()
            },
            settings: settings.clone(),
            flaws: Vec::new(),
            shares_folder: false,
            scenarios: Vec::new(),
            paid: Vec::new(),
            no_credential: None,
            root: None,
            arms_dir: PathBuf::new(),
            draft: None,
        };
        if compares && !is_for_regrading && !loaded.tests.is_empty() {
            plan.copy_arms(&loaded.tests, &mut subjects, notes)?;
        }
        plan.add_all(loaded, is_for_regrading, notes)?;
        plan.check_whole(found)?;
        Ok(plan)
    }

    fn copy_arms(&mut self, tests: &[Test], subjects: &mut Subjects, notes: &mut Vec<Note>) -> Result<()> {
        let real = |test: &Test| test.root.as_ref()?.canonicalize().ok();
        let Some(root) = real(&tests[0]).filter(|root| tests.iter().all(|test| real(test).as_ref() == Some(root)))
        else {
            return Err(Error::usage(
                "an arm stands for one plugin or skill, and these cases do not all have the same one",
            )
            .hint(
                "A scenario's session needs exactly one entry in `plugins.local_plugins`, or else in `skills.local`.",
            ));
        };
        let skill = tests[0]
            .skill_dir
            .as_deref()
            .filter(|skill| tests.iter().all(|test| test.skill_dir.as_deref() == Some(skill)));
        let home = super::home(&self.settings)?;
        let draft =
            std::fs::create_dir_all(&home).and_then(|()| tempfile::Builder::new().prefix(".arms").tempdir_in(&home));
        let draft = draft.cannot_path("write in", &home)?;
        let private = [subjects.private_in(&root), subjects.private.clone()].concat();
        let copier =
            Copier { root: &root, skill, private: &private, options: subjects.options, settings: subjects.settings };
        for arm in &mut self.manifest.arms {
            arm.digest = Some(copier.copy(arm, draft.path(), notes)?);
        }
        if self.manifest.arms[0].digest == self.manifest.arms[1].digest && !subjects.options.allows_identical_arms {
            return Err(Error::usage("the two arms have the same files")
                .hint("Pass --allow-identical-arms to see how much they differ by chance."));
        }
        // Git tracks nothing of a copy.
        if may_be_in_work_tree(&home) {
            self.settings.set(Var::Gitset, "0");
        }
        (self.arms_dir, self.draft, self.root) = (draft.path().into(), Some(draft), Some(root));
        Ok(())
    }

    /// Moves the arms' copies to where they stay. A resumed eval has the same ones there already.
    pub(super) fn keep_arms(&mut self, place: &Path) -> Result<()> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        if !place.exists() {
            std::fs::create_dir_all(place.with_file_name(""))
                .and_then(|()| std::fs::rename(draft.path(), place))
                .cannot_path("write", place)?;
        }
        self.arms_dir = place.into();
        Ok(())
    }

    fn add_all(&mut self, mut loaded: Loaded, is_for_regrading: bool, notes: &mut Vec<Note>) -> Result<()> {
        let options = self.manifest.options.clone();
        let answers = options.answers.as_deref().map(load_policy).transpose()?.unwrap_or_default();
        let answers = Vec::from_iter(answers.iter().map(to_value));
        let (mut resolved, mut digests) = (HashMap::new(), BTreeMap::new());
        for mut test in std::mem::take(&mut loaded.tests) {
            let file = test.case.file.clone();
            let added = flags::apply(&mut test, &options, &answers).and_then(|()| {
                self.manifest.cases.push(test.case);
                self.scenarios.push(test.scenario);
                let checked =
                    self.check_last(&test.checks_of_mocks, is_for_regrading, (&mut resolved, &mut digests), notes);
                checked.inspect_err(|_| drop((self.manifest.cases.pop(), self.scenarios.pop())))
            });
            added.unwrap_or_else(|error| loaded.refuse(&file, &error));
        }
        self.manifest.refused = loaded.refused;
        let (manifest, settings) = (&self.manifest, &self.settings);
        let cases = manifest.cases.iter().zip(&self.scenarios).map(|(case, scenario)| {
            let mut scenario = scenario.clone();
            // These grow with each eval's results.
            (scenario["session"]["hidden"], scenario["session"]["staleness"]) = (Value::Null, Value::Null);
            sha256_hex(json!([case.file, case.runs, case.arms, case.checks, scenario]).to_string())
        });
        let models = [options.model.as_deref(), settings.get(Var::Model), settings.get(Var::JudgeModel)];
        let arms = Vec::from_iter(manifest.arms.iter().map(|arm| (&arm.name, &arm.digest)));
        self.manifest.key =
            sha256_hex(json!([Vec::from_iter(cases), digests, models, arms, manifest.agent_version]).to_string());
        Ok(())
    }

    /// A comparison takes one run of each case at a time, and changes which arm goes first, so that whatever drifts during the
    /// eval falls on both alike. Any other eval finishes case after case.
    pub fn slots(&self) -> Vec<Slot> {
        let of_case = |(case, it): (usize, &cowork_types::eval::cases::Case)| {
            let arms = if it.checks.is_empty() { 0 } else { it.arms };
            (1..=it.runs).flat_map(move |number| (0..arms).map(move |arm| Slot { case, arm, number }))
        };
        let mut slots = Vec::from_iter(self.manifest.cases.iter().enumerate().flat_map(of_case));
        if self.manifest.is_comparison() {
            slots.sort_by_key(|slot| (slot.number, slot.case, (slot.arm + slot.number as usize + 1) % 2));
        }
        slots
    }

    pub fn spends(&self, case: usize) -> bool {
        self.paid[case]
    }

    pub fn check_credential(&self) -> Result<()> {
        self.no_credential.clone().map_or(Ok(()), Err)
    }

    pub(super) fn written_scenario(&self, case: usize) -> &Value {
        &self.scenarios[case]
    }

    /// As it is run in that arm. The run itself leaves out the plugin.
    pub fn scenario(&self, case: usize, arm: usize) -> Value {
        let (mut scenario, case) = (self.scenarios[case].clone(), &self.manifest.cases[case]);
        if self.manifest.lacks_plugin(arm) {
            let is_kept = |at: &usize| !case.checks.iter().any(|check| check.assertion == *at && check.with_only);
            scenario["assert"] = scenario
                .list("assert")
                .iter()
                .enumerate()
                .filter(|(at, _)| is_kept(at))
                .map(|(_, it)| it.clone())
                .collect();
        } else if let Some(instruction) = case.export.text("instruction") {
            scenario["prompt"] = format!("{}{instruction}", scenario.text("prompt").unwrap_or_default()).into();
        }
        if let Some(root) = &self.root {
            let (session, copy) =
                (&mut scenario["session"], arms::place(&self.arms_dir, &self.manifest.arms[arm], root));
            let list = if session["plugins"].list("local_plugins").is_empty() {
                "/skills/local/0"
            } else {
                "/plugins/local_plugins/0"
            };
            session.pointer_mut(list).into_iter().for_each(|first| *first = json!(copy));
        }
        scenario
    }

    pub fn load(&self, case: usize, arm: usize) -> Result<ScenarioFile> {
        ScenarioFile::load_in(
            &self.settings.cwd,
            &self.manifest.cases[case].file,
            Some(&self.scenario(case, arm).to_string()),
        )
    }
}
