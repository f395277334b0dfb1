//! The plugins and skills that the agent will find in the mounts.

pub mod hooks;
pub mod programs;
mod servers;

pub use servers::{ServerEntry, server};

use crate::mounts::staged::{MANIFEST, declared_skills, read_staged};
use crate::mounts::{Mount, MountKind};
use crate::source_tree::{self, Kind};
use crate::yaml;
use cowork_types::Note;
use cowork_types::evidence::declared::Declared;
use cowork_types::json::{self, Fields};
use cowork_types::paths::normalize;
use cowork_types::session::Mode;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Catalog {
    pub plugins: Vec<Plugin>,
    pub skills: Vec<Skill>,
    /// The plugins' commands by their ids, which the `Skill` tool takes too. One that a manifest spells out has no file.
    #[serde(skip)]
    pub commands: IndexMap<String, Option<PathBuf>>,
    #[serde(skip)]
    pub servers: Vec<ServerEntry>,
    /// The names under `mnt` that the mounts lie in.
    #[serde(skip)]
    pub roots: Vec<String>,
    #[serde(skip)]
    pub declared: Declared,
    /// A manifest could not be read, so there may be more than is listed here.
    #[serde(skip)]
    pub has_broken_plugin: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Plugin {
    pub name: String,
    /// `<name>@<marketplace>`
    pub id: String,
    pub description: String,
    /// Relative to `mnt`.
    #[serde(skip)]
    pub at: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Skill {
    /// What the `Skill` tool takes: `<plugin>:<name>`, or the bare name of a user's own skill.
    pub id: String,
    pub name: String,
    pub description: String,
    /// The id of its plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
    /// Its folder on this machine.
    #[serde(skip)]
    pub source: PathBuf,
    /// Relative to `mnt`.
    #[serde(skip)]
    pub at: String,
    #[serde(skip)]
    pub frontmatter: Value,
}

impl Catalog {
    pub(super) fn of(mounts: &[Mount], notes: &mut Vec<Note>) -> Self {
        let mut catalog = Self::default();
        for mount in mounts {
            if mount.kind.is_plugin() {
                catalog.add_plugin(mount, notes);
            } else if mount.kind == MountKind::Skill {
                match frontmatter(mount, Path::new("")) {
                    Some(fields) => catalog.skills.push(Skill::new(mount.name(), (mount, "".as_ref()), &fields, None)),
                    None => {
                        let why =
                            format!("skills.local: {} has no SKILL.md, so no skill is offered from it", mount.name());
                        notes.push(Note::Warning(why.clone()));
                        catalog.declared.unreadable.push(why);
                    }
                }
            }
        }
        catalog.roots = mounts.iter().filter_map(|mount| mount.at.split('/').next()).map(str::to_owned).collect();
        for Skill { id, name, frontmatter, .. } in &catalog.skills {
            let declared = &mut catalog.declared;
            declared.hooks.extend(hooks::listed(&frontmatter["hooks"], id, true));
            let is_hidden = frontmatter["user-invocable"] == false || frontmatter["user-invocable"] == "false";
            declared.hidden_skills.extend(is_hidden.then(|| id.clone()));
            let alias = frontmatter.text("name").filter(|alias| alias != name);
            let plugin = id.strip_suffix(name).unwrap_or_default();
            declared.aliases.extend(alias.map(|alias| (format!("{plugin}{alias}"), id.clone())));
        }
        catalog
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.skills.iter().map(|skill| &skill.id).chain(self.commands.keys())
    }

    /// The id of the skill or command that a user means by `/name`.
    pub fn meant_by(&self, name: &str) -> Option<&String> {
        let is_short_for = |id: &&String| id.split_once(':').is_some_and(|(_, own)| own == name);
        self.ids().find(|id| *id == name).or_else(|| self.ids().find(is_short_for))
    }

    /// The same, with the file that holds its text, if a user may invoke it.
    pub(crate) fn typed(&self, name: &str) -> Option<(&String, PathBuf)> {
        let id = self.meant_by(name).or(self.declared.aliases.get(name))?;
        let of_skill = self.skills.iter().find(|skill| skill.id == *id).map(|skill| skill.source.join("SKILL.md"));
        let file = of_skill.or_else(|| self.commands.get(id)?.clone())?;
        (!self.declared.hidden_skills.contains(id)).then_some((id, file))
    }

    fn add_plugin(&mut self, mount: &Mount, notes: &mut Vec<Note>) {
        let manifest = read_staged(mount, MANIFEST.as_ref()).map(|text| json::parse::<Value>(&text));
        let manifest = match manifest.transpose() {
            Ok(manifest) => manifest.unwrap_or_default(),
            Err(error) => {
                let (source, why) = (mount.source.display(), json::explain(&error));
                self.has_broken_plugin = true;
                return notes.push(Note::Warning(format!(
                    "{source}: the agent will not load it, because its plugin.json is not valid: {why}"
                )));
            }
        };
        let name = manifest.text("name").unwrap_or(mount.name());
        let marketplace = match mount.kind {
            MountKind::RemotePlugin => "remote",
            _ => mount
                .at
                .strip_prefix(".local-plugins/marketplaces/")
                .and_then(|rest| rest.split('/').next())
                .unwrap_or("local"),
        };
        let description = manifest.string("description").unwrap_or_default();
        let plugin =
            Plugin { name: name.to_owned(), id: format!("{name}@{marketplace}"), description, at: mount.at.clone() };

        for (dir, fields) in skills_of(mount, &manifest) {
            let own_name = || fields.text("name").unwrap_or(mount.name()).into();
            let skill = Skill::new(
                &dir.file_name().map_or_else(own_name, |name| name.to_string_lossy()),
                (mount, &dir),
                &fields,
                Some(&plugin),
            );
            if !self.skills.iter().any(|other| other.id == skill.id) {
                self.skills.push(skill);
            }
        }
        self.declared.hooks.extend(hooks::of_plugin(mount, name));
        self.servers.extend(servers::declare(mount, name, &manifest, &mut self.declared));
        for (command, fields, file) in documents(mount, &manifest, "commands") {
            let id = format!("{name}:{command}");
            self.declared.hooks.extend(hooks::listed(&fields["hooks"], &id, true));
            self.commands.insert(id, file);
        }
        for (agent, fields, _) in documents(mount, &manifest, "agents") {
            let listed = fields.list("tools").iter().filter_map(Value::as_str).chain(fields.text("tools"));
            let tools = Vec::from_iter(listed.flat_map(|tools| tools.split(',')).map(|tool| tool.trim().to_owned()));
            let kind = format!("{name}:{}", fields.text("name").unwrap_or(&agent));
            self.declared.agent_tools.extend((!tools.is_empty()).then_some((kind, tools)));
        }
        let has_parts = |path: &&str| mount.delivers(path.as_ref());
        if ![MANIFEST, "SKILL.md", "skills", "commands", "agents", "hooks", ".mcp.json"].iter().any(has_parts)
            && mount.kind != MountKind::MarketplacePlugin
        {
            self.declared
                .unreadable
                .push(format!("{name} is no plugin: it has no {MANIFEST}, and nothing that the agent loads"));
        }
        self.plugins.push(plugin);
    }
}

impl Skill {
    fn new(name: &str, (mount, dir): (&Mount, &Path), frontmatter: &Value, plugin: Option<&Plugin>) -> Self {
        // The agent allows few characters in the name of a plugin's skill.
        let name = if plugin.is_some() {
            cowork_types::pattern!("[^A-Za-z0-9_-]").replace_all(name, "-")
        } else {
            name.into()
        };
        let name = &*name;
        Self {
            id: plugin.map_or(name.to_owned(), |plugin| format!("{}:{name}", plugin.name)),
            name: name.to_owned(),
            description: frontmatter
                .text("description")
                .or(frontmatter.text("when_to_use"))
                .unwrap_or_default()
                .trim()
                .to_owned(),
            plugin: plugin.map(|plugin| plugin.id.clone()),
            source: normalize(&mount.source.join(dir)),
            at: normalize(&Path::new(&mount.at).join(dir)).to_string_lossy().into(),
            frontmatter: frontmatter.clone(),
        }
    }
}

fn skills_of(mount: &Mount, manifest: &Value) -> Vec<(PathBuf, Value)> {
    let mut places: Vec<PathBuf> = ["skills".into()].into_iter().chain(declared_skills(manifest)).collect();
    if places.len() == 1 && !mount.delivers(&places[0]) {
        places.push(PathBuf::new());
    }
    places.iter().flat_map(|place| skills_at(mount, place, manifest.get("skills").is_some())).collect()
}

/// The name, front matter and file of each of the `commands` or `agents`. A manifest gives a path, a list, or a mapping by name.
fn documents(mount: &Mount, manifest: &Value, key: &str) -> Vec<(String, Value, Option<PathBuf>)> {
    let written = manifest.text(key).into_iter().chain(manifest.list(key).iter().filter_map(Value::as_str));
    let places: Vec<_> = written.chain([key]).map(|place| normalize(Path::new(place))).collect();
    let document = |path: &Path| {
        let below = places.iter().find_map(|place| path.strip_prefix(place).ok())?;
        let name = if below.as_os_str().is_empty() { path.file_name()?.as_ref() } else { below };
        let name = name.to_str()?.strip_suffix(".md")?.replace('/', ":");
        let fields = yaml::frontmatter(&read_staged(mount, path)?).and_then(Result::ok).unwrap_or_default();
        Some((name, fields, Some(mount.source.join(path))))
    };
    let named = manifest[key].as_object().into_iter().flatten().map(|(name, _)| (name.clone(), Value::Null, None));
    mount.entries.iter().filter_map(|entry| document(&entry.path)).chain(named).collect()
}

/// The folders of the skills that the agent finds in a plugin, relative to it.
pub fn offered_skills(plugin: &Path) -> Vec<PathBuf> {
    let source = plugin.join(".").canonicalize().unwrap_or_default();
    let entries = source_tree::list(&source, |path, _| !path.ends_with(".git") && !path.ends_with("node_modules"))
        .unwrap_or_default();
    let mount =
        Mount { kind: MountKind::LocalPlugin, source, at: String::new(), mode: Mode::R, is_live: false, entries };
    let manifest = read_staged(&mount, MANIFEST.as_ref()).and_then(|text| json::parse(&text).ok());
    skills_of(&mount, &manifest.unwrap_or_default()).into_iter().map(|(dir, _)| dir).collect()
}

/// A place is one skill if it has a `SKILL.md`, and otherwise a folder of skills. The root is one only if declared.
fn skills_at(mount: &Mount, place: &Path, is_declared: bool) -> Vec<(PathBuf, Value)> {
    if let Some(fields) = frontmatter(mount, place) {
        return vec![(place.to_owned(), fields)];
    }
    let may_hold_skills = is_declared || !place.as_os_str().is_empty();
    let children = mount
        .entries
        .iter()
        .filter(|entry| may_hold_skills && entry.kind != Kind::File && entry.path.parent() == Some(place));
    children.filter_map(|child| Some((child.path.clone(), frontmatter(mount, &child.path)?))).collect()
}

/// `None` without a `SKILL.md`; null if its frontmatter is absent or unreadable.
fn frontmatter(mount: &Mount, dir: &Path) -> Option<Value> {
    let text = read_staged(mount, &dir.join("SKILL.md"))?;
    Some(yaml::frontmatter(&text).and_then(Result::ok).unwrap_or_default())
}
