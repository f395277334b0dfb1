//! The plugin or skill that a suite tests, and the session that installs it without its tests.

use super::discover::Found;
use cowork_plan::catalog::{Skill, offered_skills};
use cowork_plan::fs::read;
use cowork_plan::mounts::staged::MANIFEST;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::{Overrides, Plan};
use cowork_types::eval::options::Options;
use cowork_types::json::Fields;
use cowork_types::paths::{name, normalize};
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::{Error, Result};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// How far from a suite that lies in no skill or plugin its skill is looked for, upwards and then downwards.
const MAX_LEVELS_UP: usize = 3;
const MAX_LEVELS_DOWN: usize = 4;

pub struct Subject {
    /// The folder that is installed.
    pub root: PathBuf,
    pub name: String,
    pub is_plugin: bool,
    pub skills: Vec<Skill>,
}

/// Reads each folder once, however many cases name it.
pub struct Subjects<'a> {
    pub options: &'a Options,
    pub settings: &'a Settings,
    /// What the suites that were asked for hold, wherever they lie.
    pub private: Vec<PathBuf>,
    known: HashMap<PathBuf, Rc<Subject>>,
    private_in: HashMap<PathBuf, Vec<PathBuf>>,
    offered_in: HashMap<PathBuf, Vec<PathBuf>>,
}

fn is_skill(folder: &Path) -> bool {
    folder.join("SKILL.md").is_file()
}

/// From `path` up to the root of its repository.
fn within_repository(path: &Path) -> impl Iterator<Item = &Path> {
    let mut has_left = false;
    path.ancestors().take_while(move |folder| !std::mem::replace(&mut has_left, folder.join(".git").exists()))
}

/// The skills that are installed with a bare one. Any folder of projects may hold other people's, so it takes a mark.
fn siblings(skill: &Path) -> Vec<PathBuf> {
    let is_collection = |folder: &&Path| {
        name(folder) == "skills" || [".git", ".claude-plugin"].iter().any(|it| folder.join(it).exists())
    };
    let folder = skill.parent().filter(is_collection).filter(|_| !skill.join(".git").exists());
    let entries = folder.and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let mut all =
        Vec::from_iter(entries.map(|entry| entry.path()).filter(|it| it != skill && !it.is_symlink() && is_skill(it)));
    all.sort();
    all
}

impl Subject {
    pub fn skill_in(&self, folder: &Path) -> Option<&Skill> {
        self.skills.iter().find(|skill| skill.source == folder)
    }

    fn skill_named(&self, wanted: &str) -> Option<&Skill> {
        let is_named =
            |skill: &&Skill| skill.id == wanted || skill.name == wanted || skill.frontmatter["name"] == wanted;
        self.skills.iter().find(is_named)
    }
}

impl<'a> Subjects<'a> {
    pub fn new(options: &'a Options, settings: &'a Settings) -> Self {
        let private = Vec::from_iter(options.out.clone());
        Self {
            options,
            settings,
            private,
            known: HashMap::new(),
            private_in: HashMap::new(),
            offered_in: HashMap::new(),
        }
    }

    /// The folder of the plugin that a path lies in, or else that of the skill.
    pub fn root_of(&mut self, path: &Path) -> Option<PathBuf> {
        let skill = within_repository(path).find(|folder| is_skill(folder));
        let plugin = within_repository(path).find(|folder| folder.join(MANIFEST).is_file());
        let mut offers = |plugin: &Path, skill: &Path| {
            let offered = self.offered_in.entry(plugin.into()).or_insert_with(|| offered_skills(plugin));
            offered.iter().any(|folder| normalize(&plugin.join(folder)) == skill)
        };
        // A plugin needs no manifest.
        let has_parts = |folder: &&Path| ["skills", "commands", "agents"].iter().any(|part| folder.join(part).is_dir());
        let root = match (plugin, skill) {
            (Some(plugin), Some(skill)) if skill.starts_with(plugin) && !offers(plugin, skill) => Some(skill),
            _ => plugin.or(skill).or_else(|| within_repository(path).take(MAX_LEVELS_UP).find(has_parts)),
        };
        root.map(Into::into)
    }

    pub fn open(&mut self, root: &Path) -> Result<Rc<Subject>> {
        if let Some(known) = self.known.get(root) {
            return Ok(Rc::clone(known));
        }
        let name = read(&root.join(MANIFEST)).string("name").unwrap_or_else(|| name(root).into());
        let is_plugin = root.join(MANIFEST).is_file() || !is_skill(root);
        let subject = Subject { root: root.into(), name, is_plugin, skills: Vec::new() };
        let probe = json!({"prompt": "", "session": self.session(&subject)}).to_string();
        let file = ScenarioFile::load_in(root, "probe.yaml".as_ref(), Some(&probe))?;
        let skills = Plan::resolve(&file, &Overrides::default(), self.settings)?.catalog.skills;
        Ok(Rc::clone(self.known.entry(root.into()).or_insert(Subject { skills, ..subject }.into())))
    }

    /// For a suite in JSON: what is installed, and the skill that it is about if that can be told.
    pub fn of_suite(&mut self, file: &Path, named: Option<&str>) -> Result<(Rc<Subject>, Option<Skill>)> {
        let named = self.options.skill.as_deref().or(named);
        let enclosing = self.root_of(file).map(|root| self.open(&root)).transpose()?;
        if let Some(subject) = &enclosing {
            let around = within_repository(file).find_map(|folder| subject.skill_in(folder));
            let by_name = named
                .into_iter()
                .chain(file.parent().and_then(|it| it.file_name()?.to_str()))
                .find_map(|it| subject.skill_named(it));
            let only = subject.skills.first().filter(|_| subject.skills.len() == 1);
            let skill = if self.options.skill.is_some() { by_name } else { around.or(by_name).or(only) };
            if skill.is_some() {
                return Ok((Rc::clone(subject), skill.cloned()));
            }
        }
        if let Some(folder) = find_skill(file, named).filter(|_| named.is_some() || enclosing.is_none()) {
            let root = self.root_of(&folder).unwrap_or(folder.clone());
            let subject = self.open(&root)?;
            return Ok((Rc::clone(&subject), subject.skill_in(&folder).cloned()));
        }
        match enclosing {
            Some(subject) if named.is_none() || named == Some(&subject.name) => Ok((subject, None)),
            other => {
                let known = listing(other.iter().flat_map(|subject| &subject.skills).map(|skill| &skill.name));
                let what = named.map_or("the skill that it tests".into(), |name| format!("the skill {name}"));
                Err(Error::usage(format!("{what} cannot be found"))
                    .hint(format!("Put the file in the skill's folder, or pass --skill with one of these: {known}.")))
            }
        }
    }

    /// What lies in `folder` and holds cases or results.
    pub fn private_in(&mut self, folder: &Path) -> Vec<PathBuf> {
        let asked = self.options.eval_dir.as_deref();
        let own = self.private_in.entry(folder.into()).or_insert_with(|| Found::at(folder, asked).private);
        let inside = own.iter().chain(&self.private).filter(|path| path.starts_with(folder) && *path != folder);
        let mut all = Vec::from_iter(inside.cloned());
        all.sort();
        all.dedup_by(|inner, outer| inner.starts_with(outer));
        all
    }

    pub fn session(&mut self, subject: &Subject) -> Value {
        match subject.is_plugin {
            true => self.session_of_plugins(std::slice::from_ref(&subject.root)),
            false => {
                let tracked = |skill: &PathBuf| {
                    cowork_plan::source_tree::git_files(skill, self.settings)
                        .is_ok_and(|git| git.is_none_or(|git| !git.is_empty()))
                };
                let skills =
                    [vec![subject.root.clone()], siblings(&subject.root).into_iter().filter(tracked).collect()]
                        .concat();
                self.without_tests(json!({"skills": {"local": skills}}), &skills)
            }
        }
    }

    pub fn session_of_plugins(&mut self, plugins: &[PathBuf]) -> Value {
        self.without_tests(json!({"plugins": {"local_plugins": plugins}}), plugins)
    }

    fn without_tests(&mut self, mut session: Value, roots: &[PathBuf]) -> Value {
        let (mut hidden, mut ignored) = (Vec::new(), indexmap::IndexSet::from(["*-workspace".to_owned()]));
        for (root, path) in
            roots.iter().flat_map(|root| self.private_in(root).into_iter().map(move |path| (root, path)))
        {
            ignored.extend(path.strip_prefix(root).map(|inside| format!("/{}", inside.display())));
            hidden.push(path);
        }
        // Or each eval's results would make the cassettes of its runs stale.
        (session["hidden"], session["staleness"]) = (json!(hidden), json!({"hash_ignore": ignored}));
        session
    }
}

/// The one skill near a suite that has this name or, with none given, the only one that there is.
fn find_skill(file: &Path, named: Option<&str>) -> Option<PathBuf> {
    within_repository(file).skip(1).take(if named.is_some() { MAX_LEVELS_UP } else { 2 }).find_map(|top| {
        let is_searched =
            |entry: &walkdir::DirEntry| ![".git", "node_modules", "evals"].iter().any(|it| entry.file_name() == *it);
        let walk = walkdir::WalkDir::new(top).max_depth(MAX_LEVELS_DOWN).into_iter().filter_entry(is_searched);
        let fits = |folder: &PathBuf| named.is_none_or(|wanted| name(folder) == wanted) && is_skill(folder);
        let found = Vec::from_iter(
            walk.flatten().filter(|entry| entry.file_type().is_dir()).map(|it| it.into_path()).filter(fits).take(2),
        );
        <[_; 1]>::try_from(found).ok().map(|[only]| only)
    })
}
