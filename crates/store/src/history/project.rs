//! Which stored runs are a project's own.

use crate::run_dir::RunDir;
use crate::run_dir::layout::{self, created_at, folders, require_current, scenario_folders};
use cowork_types::file_names::{self, slug};
use cowork_types::json::Fields;
use cowork_types::paths::name;
use cowork_types::settings::Settings;
use cowork_types::views::status::Latest;
use cowork_types::{Error, Result};
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// A run names the real path of the folder that it was started in. Within one git work tree, a folder shares its
/// history with the folders above and below it, and not with those beside it, which are a monorepo's other projects.
#[derive(Clone)]
pub struct ProjectFilter {
    /// `None` lets every project through.
    dir: Option<PathBuf>,
    home: Option<PathBuf>,
    answers: HashMap<String, bool>,
}

impl ProjectFilter {
    pub fn new(settings: &Settings, all_projects: bool) -> Self {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let dir = (!all_projects).then(|| real(settings.cwd.clone()));
        Self { dir, home: settings.home().ok().map(real), answers: HashMap::new() }
    }

    pub fn takes_all(&self) -> bool {
        self.dir.is_none()
    }

    /// A home folder that is kept in git does not make one project of all that is in it.
    fn work_tree<'a>(&self, dir: &'a Path) -> Option<&'a Path> {
        let is_below_home = |folder: &&Path| self.home.as_ref().is_none_or(|home| !home.starts_with(folder));
        dir.ancestors().take_while(is_below_home).find(|folder| folder.join(".git").exists())
    }

    /// A run that names no project is counted everywhere.
    pub fn admits(&mut self, project: Option<&str>) -> bool {
        let Some((own, project)) = self.dir.as_deref().zip(project) else { return true };
        if let Some(known) = self.answers.get(project) {
            return *known;
        }
        let other = Path::new(project);
        // A folder that is gone may have been a work tree of its own.
        let is_in_line = own.starts_with(other) || (other.starts_with(own) && other.is_dir());
        let is_own =
            own == other || (is_in_line && self.work_tree(own).is_some_and(|tree| self.work_tree(other) == Some(tree)));
        self.answers.insert(project.into(), is_own);
        is_own
    }

    pub fn admits_run(&mut self, dir: &Path) -> bool {
        self.takes_all() || self.admits(project_of(&RunDir(dir.into())).as_deref())
    }
}

/// The status is far smaller than a result. A chat writes none.
pub fn project_of(dir: &RunDir) -> Option<String> {
    let in_result = || layout::turns(dir).into_iter().rev().find_map(|turn| dir.result(turn).string("project"));
    dir.json(file_names::STATUS).string("project").or_else(in_result)
}

pub fn latest_for(runs_root: &Path, scenario: &str, mut project: ProjectFilter) -> Result<Latest> {
    let named = scenario_folders(runs_root);
    let folder =
        [&slug(scenario), scenario].into_iter().find_map(|wanted| named.iter().find(|dir| name(dir) == wanted));
    let runs: Vec<_> = folder.into_iter().flat_map(|dir| folders(dir)).map(RunDir).collect();
    runs.iter().try_for_each(require_current)?;
    let mut dated: Vec<_> = runs.into_iter().filter_map(|dir| created_at(&dir).map(|time| (dir, time))).collect();
    dated.sort_by_key(|(_, time)| *time);
    let (whose, hint) = match dated.is_empty() {
        true => ("", "`cowork stats` lists the scenarios that have run."),
        false => (" from this project", "Pass --all-projects to see the other projects' runs."),
    };
    let none = || Error::usage(format!("{} holds no run of {scenario}{whose}", runs_root.display())).hint(hint);
    let (dir, created) = dated.into_iter().rfind(|(dir, _)| project.admits_run(&dir.0)).ok_or_else(none)?;
    let verdict = layout::turns(&dir).last().and_then(|turn| dir.result(*turn).get_mut("verdict").map(Value::take));
    Ok(Latest::new(
        scenario.into(),
        dir.0.to_string_lossy().into(),
        format!("{created:.3}"),
        verdict.unwrap_or_default(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_shares_history_only_up_and_down_its_own_work_tree() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["home/.git", "home/loose/in", "repo/.git", "repo/a/tests", "repo/b", "repo/vendored/.git"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        let shares = |viewer: &str, other: &str| {
            let settings =
                crate::testing::settings_in(&root.join(viewer), &[("HOME", root.join("home").to_str().unwrap())]);
            ProjectFilter::new(&settings, false).admits(root.join(other).to_str())
        };
        for (one, other) in [("repo", "repo/a"), ("repo/a", "repo/a/tests"), ("home/loose", "home/loose")] {
            assert!(shares(one, other) && shares(other, one), "{one} {other}");
        }
        for (one, other) in [("repo/a", "repo/b"), ("repo", "repo/vendored"), ("home/loose", "home/loose/in")] {
            assert!(!shares(one, other) && !shares(other, one), "{one} {other}");
        }
    }
}
