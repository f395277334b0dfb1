//! `lint-skill`: what works in Claude Code and breaks in Cowork.

mod agents;
mod body;
mod hooks;
mod packaging;

pub use agents::agent_types;

use crate::Finding;
use crate::Severity::Error;
use crate::files::{self, beneath};
use crate::finding::{Findings, NOWHERE};
use cowork_plan::catalog::offered_skills;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::json::Fields;
use cowork_types::paths::normalize;
use cowork_types::settings::Settings;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Default)]
struct Targets {
    bodies: BTreeSet<PathBuf>,
    hooks: BTreeSet<PathBuf>,
    plugins: BTreeSet<PathBuf>,
}

impl Targets {
    /// Says whether it yields anything.
    fn add(&mut self, target: &Path) -> bool {
        if target.is_file() && files::has_extension(target, &["json"]) {
            self.hooks.insert(target.into());
            return true;
        }
        let (dir, body) = if target.is_file() {
            (target.with_file_name("."), target.into())
        } else {
            (target.into(), target.join("SKILL.md"))
        };
        let hooks: Vec<_> =
            beneath(&dir).filter(|path| path.ends_with("hooks.json")).map(|path| normalize(&path)).collect();
        let market = files::read_json(&target.join(".claude-plugin/marketplace.json")).unwrap_or_default();
        let listed =
            market.list("plugins").iter().filter_map(|entry| entry.text("source")).map(|source| target.join(source));
        let is_plugin = files::manifest(target).is_some() || target.join("skills").is_dir();
        let plugins: Vec<_> = listed
            .chain(is_plugin.then(|| target.into()))
            .filter(|dir| dir.is_dir())
            .map(|dir| dir.components().collect::<PathBuf>())
            .collect();
        let offered = plugins
            .iter()
            .flat_map(|plugin| offered_skills(plugin).into_iter().map(move |dir| plugin.join(dir).join("SKILL.md")));
        let bodies: Vec<_> = offered.chain(body.is_file().then_some(body)).map(|path| normalize(&path)).collect();
        let yields = bodies.len() + hooks.len() + plugins.len() > 0;
        self.bodies.extend(bodies);
        self.hooks.extend(hooks);
        self.plugins.extend(plugins);
        yields
    }
}

pub fn lint(given: &[PathBuf], settings: &Settings) -> Vec<Finding> {
    let (mut targets, mut all) = (Targets::default(), Vec::new());
    for target in given.iter().filter(|target| !targets.add(target)) {
        let fix = "Name a SKILL.md, or the folder of a skill, a plugin or a marketplace.";
        Findings { file: target, all: &mut all }.add(
            Error,
            "no-skill",
            NOWHERE,
            "there is no skill or hooks.json here",
            fix,
        );
    }
    targets.plugins.iter().for_each(|plugin| packaging::plugin(plugin, &mut all));
    for file in targets.bodies.iter().chain(&targets.hooks) {
        let mut found = Findings { file, all: &mut all };
        match read_text(file, "the file", MAX_CONFIG_BYTES) {
            Err(error) => found.add(
                Error,
                "unreadable",
                NOWHERE,
                error.message,
                error.hint.unwrap_or("Nothing in it was checked.".into()),
            ),
            Ok(text) if targets.hooks.contains(file) => hooks::file(&text, &mut found),
            Ok(text) => {
                let dir = file.with_file_name(".");
                let skill = Skill { plugin: files::enclosing_plugin(&dir), dir, text: &text };
                body::examine(&skill, &mut found);
                agents::pinned_types(&skill, &mut found);
                packaging::skill(&skill, settings, &mut found);
            }
        }
    }
    all
}

struct Skill<'a> {
    dir: PathBuf,
    plugin: Option<PathBuf>,
    text: &'a str,
}

fn plugin_name(plugin: &Path) -> Option<String> {
    files::read_json(&files::manifest(plugin)?)?.string("name")
}
