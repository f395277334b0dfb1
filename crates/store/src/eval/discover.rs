//! Finds the suites at or below a path.

use cowork_plan::fs::{head, read};
use cowork_plan::mounts::staged::MANIFEST;
use cowork_types::paths::{name, normalize};
use cowork_types::pattern;
use serde_json::Value;
use std::path::{Component, Path, PathBuf};

pub const CASE_FILES: [&str; 2] = ["prompt.md", "case.yaml"];
const USUAL_FOLDER: &str = "evals";
const MAX_DEPTH: usize = 12;

#[derive(Debug, PartialEq, Eq)]
pub enum Suite {
    /// One of `claude plugin eval`: its folder, and those of its cases.
    Cases(PathBuf, Vec<PathBuf>),
    /// An `evals.json` or a trigger set.
    Json(PathBuf),
}

#[derive(Default)]
pub struct Found {
    pub suites: Vec<Suite>,
    /// All that holds a case or its result, which the agent must not see.
    pub private: Vec<PathBuf>,
    /// Files with the name of a trigger set and other content.
    pub passed_over: Vec<PathBuf>,
}

pub fn is_plain_relative(path: &str) -> bool {
    matches!(normalize(path.as_ref()).components().next(), Some(Component::Normal(_)))
}

/// The key that holds the entries of a suite in JSON, unless the suite is a list.
pub fn entries_key(suite: &Value) -> Option<&'static str> {
    ["evals", "queries", "cases"].into_iter().find(|key| suite[key].is_array())
}

pub fn entries(suite: &Value) -> Option<&Vec<Value>> {
    entries_key(suite).map_or(suite, |key| &suite[key]).as_array()
}

/// Sorted. No link is followed.
fn children(folder: &Path, wants_dirs: bool) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let fitting = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir() == wants_dirs));
    let is_searched = |name: &str| (!name.starts_with('.') || name == ".claude") && name != "node_modules";
    let mut paths = Vec::from_iter(fitting.map(|entry| entry.path()).filter(|path| is_searched(&name(path))));
    paths.sort();
    paths
}

fn is_case(folder: &Path) -> bool {
    CASE_FILES.iter().any(|file| folder.join(file).is_file())
}

fn is_package(folder: &Path) -> bool {
    [MANIFEST, "SKILL.md"].iter().any(|file| folder.join(file).is_file())
}

/// skill-creator's results.
fn is_workspace(folder: &Path) -> bool {
    name(folder).ends_with("-workspace")
        && !is_package(folder)
        && children(folder, true).iter().any(|it| name(it).starts_with("iteration-"))
}

/// Where the plugin at `root` has its cases.
fn eval_folder(root: &Path, asked: Option<&str>) -> PathBuf {
    let manifest = read(&root.join(MANIFEST));
    let declared = manifest["experimental"]["evals"].as_str().filter(|path| is_plain_relative(path));
    normalize(&root.join(asked.or(declared).unwrap_or(USUAL_FOLDER)))
}

impl Found {
    /// Only the suites in the usual places below a project's folder, where any `prompt.md` could otherwise pass for a case.
    pub fn in_project(folder: &Path) -> Self {
        let mut found = Self::default();
        if name(folder) == USUAL_FOLDER && !is_package(folder) {
            found.add_suite(folder, folder);
        } else {
            found.search(folder, None, 0);
        }
        found
    }

    /// `target` is a real path.
    pub fn at(target: &Path, asked: Option<&str>) -> Self {
        let mut found = Self::default();
        let folder = if CASE_FILES.contains(&&*name(target)) { target.parent().unwrap_or(target) } else { target };
        let is_suite = |suite: &&Path| suite.ancestors().skip(1).take(4).any(|root| eval_folder(root, asked) == *suite);
        // A plugin may lie below a folder that is called `evals`, and its files are no cases of that.
        let suite = folder.ancestors().take_while(|it| !is_package(it)).find(is_suite);
        if target.extension().is_some_and(|ending| ending == "json") && target.is_file() {
            found.suites.push(Suite::Json(target.into()));
            found.private.push(target.into());
        } else if let Some(suite) = suite.or(folder.parent().filter(|_| is_case(folder) && !is_package(folder))) {
            found.add_suite(suite, folder);
        } else if folder.is_dir() {
            found.search(folder, asked, 0);
        }
        if found.suites.is_empty() && folder.is_dir() && !is_package(folder) {
            found.add_suite(folder, folder);
        }
        found
    }

    fn search(&mut self, folder: &Path, asked: Option<&str>, depth: usize) {
        self.add_files(folder, false);
        let (own, usual) = (eval_folder(folder, asked), folder.join(USUAL_FOLDER));
        if own.is_dir() && !is_package(&own) {
            self.add_suite(&own, &own);
        }
        // When the cases have moved, that is often because another tool has the usual folder.
        if usual != own && !is_package(&usual) {
            let count = self.suites.len();
            self.add_files(&usual, true);
            self.private.extend((self.suites.len() > count).then(|| usual.clone()));
        }
        for child in children(folder, true).into_iter().filter(|_| depth < MAX_DEPTH) {
            if is_workspace(&child) {
                self.private.push(child);
            } else if (child != own && child != usual) || is_package(&child) {
                self.search(&child, asked, depth + 1);
            }
        }
    }

    /// Takes what lies in `part`, which is the suite's folder or one in it.
    fn add_suite(&mut self, suite: &Path, part: &Path) {
        let (count, mut cases, mut left) = (self.suites.len(), Vec::new(), vec![part.to_owned()]);
        while let Some(folder) = left.pop() {
            if is_case(&folder) {
                cases.push(folder);
                continue;
            }
            self.add_files(&folder, true);
            let is_searched = |child: &PathBuf| {
                !(folder == suite && ["mocks", "results"].contains(&&*name(child)))
                    && (is_case(child) || !["fixtures", "files"].contains(&&*name(child)))
            };
            left.extend(children(&folder, true).into_iter().filter(is_searched).rev());
        }
        self.private.extend(cases.iter().cloned());
        self.suites.extend((!cases.is_empty()).then(|| Suite::Cases(suite.into(), cases)));
        self.private.extend((self.suites.len() > count).then(|| suite.to_owned()));
    }

    fn add_files(&mut self, folder: &Path, is_in_suite: bool) {
        for file in children(folder, false).into_iter().filter(|file| name(file).ends_with(".json")) {
            let is_named = pattern!(r"(?i)^(trigger[-_]?evals?|eval[-_]queries)\.json$").is_match(&name(&file));
            let is_evals = name(&file) == "evals.json";
            if !is_named && !is_evals && !is_in_suite && !name(&file).contains("trigger") {
                continue;
            }
            let content = read(&file);
            let has_queries =
                entries(&content).is_some_and(|all| all.iter().any(|it| it.get("should_trigger").is_some()));
            // One that does not parse is kept, so that its cause is named.
            let is_broken = content.is_null() && (is_named || head(&file, 4096).contains("should_trigger"));
            if is_evals || has_queries || is_broken {
                self.private.push(file.clone());
                self.suites.push(Suite::Json(file));
            } else if is_named {
                self.passed_over.push(file);
            }
        }
    }
}
