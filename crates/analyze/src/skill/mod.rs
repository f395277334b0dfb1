//! `lint-skill`: what works in Claude Code and breaks in Cowork.

mod agents;
mod body;
mod hooks;
mod packaging;

pub use agents::agent_types;

use crate::Severity::Error;
use crate::Unsaved;
use crate::files::{self, beneath};
use crate::finding::{Findings, NOWHERE};
use cowork_plan::catalog::offered_skills;
use cowork_types::json::Fields;
use cowork_types::paths::normalize;
use cowork_types::settings::Settings;
use cowork_types::views::lint::Lint;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const MARKETPLACE: &str = ".claude-plugin/marketplace.json";

#[derive(Default)]
struct Targets {
    bodies: BTreeSet<PathBuf>,
    hooks: BTreeSet<PathBuf>,
    manifests: BTreeSet<PathBuf>,
    plugins: BTreeSet<PathBuf>,
}

impl Targets {
    /// Says whether it yields anything.
    fn add(&mut self, target: &Path, unsaved: &Unsaved) -> bool {
        let is_file = unsaved.is_file(target);
        if is_file && files::has_extension(target, &["json"]) {
            return self.add_json(target, unsaved);
        }
        let (dir, body) = if is_file {
            (target.with_file_name("."), target.into())
        } else {
            (target.into(), target.join("SKILL.md"))
        };
        let buffers = Vec::from_iter(unsaved.beneath(&dir).into_iter().map(|(path, _)| path));
        let hooks = beneath(&dir).chain(buffers.clone()).filter(|path| path.ends_with("hooks.json"));
        let hooks: Vec<_> = hooks.map(|path| normalize(&path)).collect();
        let market = unsaved.read_json(&target.join(MARKETPLACE)).unwrap_or_default();
        let listed =
            market.list("plugins").iter().filter_map(|entry| entry.text("source")).map(|source| target.join(source));
        let is_plugin = files::manifest_among(target, unsaved).is_some() || target.join("skills").is_dir();
        let plugins: Vec<_> = listed
            .chain(is_plugin.then(|| target.into()))
            .filter(|dir| dir.is_dir())
            .map(|dir| dir.components().collect::<PathBuf>())
            .collect();
        let offered = plugins
            .iter()
            .flat_map(|plugin| offered_skills(plugin).into_iter().map(move |dir| plugin.join(dir).join("SKILL.md")));
        let new = buffers.into_iter().filter(|path| !is_file && path.ends_with("SKILL.md") && !path.exists());
        let bodies = offered.chain(new).chain(unsaved.is_file(&body).then_some(body));
        let bodies: Vec<_> = bodies.map(|path| normalize(&path)).collect();
        let yields = bodies.len() + hooks.len() + plugins.len() > 0;
        self.bodies.extend(bodies);
        self.hooks.extend(hooks);
        let manifests = plugins.iter().filter_map(|plugin| files::manifest_among(plugin, unsaved));
        self.manifests.extend(manifests.map(|path| normalize(&path)));
        self.plugins.extend(plugins);
        yields
    }

    /// A JSON file holds hooks, unless it has the name of a manifest. A marketplace's stands for its folder.
    fn add_json(&mut self, file: &Path, unsaved: &Unsaved) -> bool {
        let (is_market, document) = (file.ends_with(MARKETPLACE), unsaved.read_json(file));
        let is_manifest = is_market || file.ends_with("plugin.json");
        if is_market && document.is_some() {
            return self.add(&normalize(&file.join("../..")).join("."), unsaved);
        }
        self.manifests.extend(is_manifest.then(|| normalize(file)));
        let has_hooks = !is_manifest || document.is_some_and(|manifest| manifest["hooks"].is_object());
        self.hooks.extend(has_hooks.then(|| file.into()));
        true
    }
}

/// A buffer is linted in place of its file. A check that consults another file, such as a script, reads the disk.
pub fn lint(given: &[PathBuf], unsaved: &Unsaved, settings: &Settings) -> Lint {
    let (mut targets, mut all) = (Targets::default(), Vec::new());
    for target in given.iter().filter(|target| !targets.add(target, unsaved)) {
        let fix = "Name a SKILL.md, or the folder of a skill, a plugin or a marketplace.";
        Findings { file: target, all: &mut all }.add(
            Error,
            "no-skill",
            NOWHERE,
            "there is no skill or hooks.json here",
            fix,
        );
    }
    for file in &targets.manifests {
        packaging::manifest(unsaved.read_json(file), &mut Findings { file, all: &mut all });
    }
    targets.plugins.iter().for_each(|plugin| packaging::plugin(plugin, &mut all));
    for file in targets.bodies.iter().chain(&targets.hooks) {
        let mut found = Findings { file, all: &mut all };
        match unsaved.read(file, "the file") {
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
    Lint::new(all)
}

struct Skill<'a> {
    dir: PathBuf,
    plugin: Option<PathBuf>,
    text: &'a str,
}

fn plugin_name(plugin: &Path) -> Option<String> {
    files::read_json(&files::manifest(plugin)?)?.string("name")
}
