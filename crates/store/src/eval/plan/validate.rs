//! Every refusal of an eval that needs no run.

use super::Plan;
use crate::eval::digest;
use cowork_plan::{Overrides, Plan as RunPlan};
use cowork_types::assertions::{checks, rubrics};
use cowork_types::eval::Manifest;
use cowork_types::eval::cases::Format;
use cowork_types::eval::options::Certainty;
use cowork_types::json::Fields;
use cowork_types::scenario::spends;
use cowork_types::settings::Var;
use cowork_types::text::sha256_hex;
use cowork_types::{Error, Note, Result, pattern};
use cowork_verdict::eval::inference::lowest_p;
use cowork_verdict::grading::model_for;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

const MAX_RUNS: usize = 200_000;

/// What is learnt by resolving a session, which many cases share.
#[derive(Clone)]
pub(super) struct Resolved {
    mocks_are_the_plugins: bool,
}

impl Plan {
    /// Checks the case that was added last, and settles which of its checks need the plugin.
    pub(super) fn check_last(
        &mut self,
        checks_of_mocks: &[usize],
        is_for_regrading: bool,
        (resolved, digests): (&mut HashMap<String, Result<Resolved>>, &mut BTreeMap<PathBuf, String>),
        notes: &mut Vec<Note>,
    ) -> Result<()> {
        let index = self.scenarios.len() - 1;
        let (file, compares) = (self.load(index, 0)?, self.manifest.is_comparison());
        let mut mocks_are_the_plugins = false;
        for arm in (0..=usize::from(compares)).filter(|_| !is_for_regrading || !checks_of_mocks.is_empty()) {
            let scenario = self.scenario(index, arm);
            // Of another tool's case, only a prompt with a command can be refused for more than its session.
            let is_plain =
                self.manifest.cases[index].format != Format::Scenario && !file.scenario.prompt.starts_with('/');
            let key = sha256_hex(if is_plain { &scenario["session"] } else { &scenario }.to_string());
            let outcome = resolved.entry(key).or_insert_with(|| self.resolve(index, arm, digests, notes));
            mocks_are_the_plugins = outcome.clone()?.mocks_are_the_plugins;
        }
        let is_alias =
            |model: &&str| !model.contains(|it: char| it.is_ascii_digit()) || pattern!(r"^[a-z]+\[").is_match(model);
        let own_model = self.scenarios[index]["session"].text("model");
        let model = self.manifest.options.model.as_deref().or(own_model).or(self.settings.get(Var::Model));
        let agents = file.scenario.model_script.is_none().then(|| model.unwrap_or("the agent's default model"));
        let judges = rubrics(&file.scenario.assert).map(|rubric| model_for(rubric, &self.settings));
        if let Some(alias) = agents.into_iter().chain(judges).find(is_alias).filter(|_| compares && !is_for_regrading) {
            return Err(Error::usage(format!("{alias} may be another model in each arm"))
                .hint("Give --model and --judge-model full ids, such as claude-sonnet-4-6."));
        }

        let case = &mut self.manifest.cases[index];
        checks_of_mocks.iter().for_each(|at| case.checks[*at].with_only = mocks_are_the_plugins);
        if compares || case.arms == 1 || case.checks.iter().all(|check| check.with_only) {
            case.checks.iter_mut().for_each(|check| check.with_only = false);
        }
        let flaws = checks(&file.scenario.assert)
            .filter_map(|check| Some(format!("a grader can never pass: {}", check.flaw()?)));
        let flaws = Vec::from_iter(
            flaws.chain(case.checks.is_empty().then(|| "it has nothing to grade, and is not run".into())),
        );
        self.flaws.extend(flaws.iter().map(|why| format!("{}: {}: {why}", case.file.display(), case.name)));
        case.advisories.extend(flaws);
        self.paid.push(spends(&file.scenario));
        Ok(())
    }

    fn resolve(
        &mut self,
        case: usize,
        arm: usize,
        digests: &mut BTreeMap<PathBuf, String>,
        notes: &mut Vec<Note>,
    ) -> Result<Resolved> {
        let overrides = Overrides { model: self.manifest.options.model.clone(), ..Overrides::default() };
        let mut plan = RunPlan::resolve(&self.load(case, arm)?, &overrides, &self.settings)?;
        notes.extend(plan.notes.drain(..).filter(|note| matches!(note, Note::Warning(_)) || self.root.is_none()));
        self.no_credential = self.no_credential.take().or(plan.check_credential(&self.settings).err());
        self.shares_folder |= plan.mounts.iter().any(|mount| mount.is_live && !mount.is_read_only_folder());
        self.manifest.agent_version.clone_from(&plan.baseline.agent_version);
        // The arms have digests of their own, and a run may change a live folder.
        let is_an_arm = |source: &Path| {
            self.draft.is_some() && self.arms_dir.canonicalize().is_ok_and(|dir| source.starts_with(dir))
        };
        for mount in plan.mounts.iter().filter(|mount| !mount.is_live && !is_an_arm(&mount.source)) {
            if !digests.contains_key(&mount.source) {
                let digest = if mount.source.is_dir() {
                    digest::of_entries(&mount.source, &mount.entries)
                } else {
                    digest::of_path(&mount.source)
                };
                digests.insert(mount.source.clone(), digest?);
            }
        }
        let in_scratchpad = plan.scratchpad.iter().flat_map(|it| {
            it.files
                .iter()
                .map(|(_, from)| from.clone())
                .chain(it.script.as_ref().map(|(root, script)| root.join(script)))
        });
        let mocks = plan
            .connectors
            .mocks
            .iter()
            .flat_map(|mock| &mock.dirs)
            .filter(|dir| !self.manifest.cases[case].file.starts_with(dir));
        for path in in_scratchpad.chain(mocks.cloned()).chain(plan.history.clone()) {
            if !digests.contains_key(&path) {
                digests.insert(path.clone(), digest::of_path(&path)?);
            }
        }
        let mocks = &plan.connectors.mocks;
        Ok(Resolved {
            mocks_are_the_plugins: !mocks.is_empty() && mocks.iter().all(|mock| mock.name.starts_with("plugin:")),
        })
    }

    pub(super) fn check_whole(&self, found: usize) -> Result<()> {
        let Manifest { options, cases, refused, .. } = &self.manifest;
        let whys = || Vec::from_iter(refused.iter().map(|refusal| &*refusal.why));
        if !refused.is_empty() && (cases.is_empty() || self.manifest.is_comparison()) {
            let error = Error::usage(whys()[0]);
            return Err(if refused.len() > 1 { error.hint(whys()[1..].join("\n")) } else { error });
        } else if cases.is_empty() && found > 0 {
            return Err(Error::usage(format!("--case and --tag leave none of the {found} case(s)")));
        } else if cases.is_empty() {
            let targets = cowork_types::text::listing(options.targets.iter().map(|path| path.to_string_lossy()));
            return Err(Error::usage(format!("{targets} holds no case"))
                .hint("It may hold evals/CASE/prompt.md or case.yaml, an evals.json, a trigger set, or scenarios."));
        } else if let Some(path) = options
            .holdout
            .iter()
            .find(|path| !path.canonicalize().is_ok_and(|it| cases.iter().any(|case| case.file.starts_with(&it))))
        {
            return Err(Error::usage(format!("--holdout: {} is none of the eval's cases", path.display())));
        } else if cases.iter().map(|case| case.runs as usize * case.arms).sum::<usize>() > MAX_RUNS {
            return Err(Error::usage(format!("that is more than the limit of {MAX_RUNS} runs"))
                .hint("Name fewer cases, or lower --runs."));
        }
        // Under Holm's correction the first row must hold against all the others. Under the other, all may drop together.
        let rows = cases.iter().flat_map(|case| &case.checks).filter(|check| !check.is_derived).count() as f64;
        let factor = if options.correction == Default::default() { 1.0 } else { rows };
        let can_fail = match options.fail_on {
            Some(Certainty::Confirmed) => {
                lowest_p(cases[0].runs, cases[0].runs) * factor <= options.alpha().min(options.confirmation_level())
            }
            Some(Certainty::Possible) => lowest_p(cases[0].runs, cases[0].runs) <= options.alpha(),
            None => true,
        };
        can_fail.then_some(()).ok_or_else(|| {
            Error::usage(format!("with {} runs to an arm, no drop could reach --fail-on", cases[0].runs))
                .hint("Raise --reps.")
        })
    }
}
