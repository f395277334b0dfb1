//! Finds the enabled plugins in local marketplaces. An entry that is not enabled is never looked at.

use super::names;
use super::resolver::Resolver;
use super::staged::{MANIFEST, declared_skills};
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::json::{self, Fields};
use cowork_types::session::Plugins;
use cowork_types::text::listing;
use cowork_types::{Error, Note, Result};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub struct EnabledPlugin {
    pub marketplace: String,
    pub name: String,
    pub version: String,
    pub source: PathBuf,
    /// Plugins at a marketplace's root share its `skills/`, so there the entry may say which are this one's.
    own_skills: Vec<PathBuf>,
}

impl EnabledPlugin {
    /// Another plugin's skill keeps its files, as in an install, and without its `SKILL.md` it is not offered.
    pub fn delivers(&self, path: &Path) -> bool {
        let is_skill = path.starts_with("skills") && path.ends_with("SKILL.md") && path.components().count() == 3;
        !is_skill || self.own_skills.is_empty() || self.own_skills.iter().any(|own| path.starts_with(own))
    }
}

struct Marketplace {
    name: String,
    dir: PathBuf,
    manifest: Value,
}

fn may_come_from_elsewhere(plugins: &Plugins) -> bool {
    let Plugins { config_dir, marketplaces, local_plugins, remote_plugins, .. } = plugins;
    config_dir.is_some() || [marketplaces, local_plugins, remote_plugins].iter().any(|list| !list.is_empty())
}

pub(super) fn enabled_plugins(plugins: &Plugins, resolver: &mut Resolver) -> Result<Vec<EnabledPlugin>> {
    let mut marketplaces = Vec::new();
    for written in &plugins.local_marketplaces {
        let Some(dir) = resolver.source("plugins.local_marketplaces", written, true)? else { continue };
        marketplaces.extend(Marketplace::open(dir).map(Some).or_else(|error| resolver.missing(error))?);
    }
    let mut enabled: Vec<EnabledPlugin> = Vec::new();
    for written in &plugins.enabled {
        let (name, qualifier) = match written.rsplit_once('@') {
            Some((name, qualifier)) if !name.is_empty() => (name, Some(qualifier)),
            _ => (&**written, None),
        };
        let candidates: Vec<_> =
            marketplaces.iter().filter(|market| qualifier.is_none_or(|wanted| market.name == wanted)).collect();
        let offers: Vec<_> = candidates.iter().filter_map(|market| Some((market, market.entry(name)?))).collect();
        let plugin = match (offers.first(), candidates.first()) {
            (Some((market, entry)), _) => market.plugin(name, entry, resolver)?,
            (None, Some(market)) if qualifier.is_some() => resolver.missing(
                Error::usage(format!("plugins.enabled: the marketplace {} has no plugin {name:?}", market.name))
                    .hint(format!("It has: {}.", listing(market.entries().filter_map(|entry| entry.text("name"))))),
            )?,
            (None, Some(_)) if !may_come_from_elsewhere(plugins) => resolver.missing(
                Error::usage(format!("plugins.enabled: no marketplace has a plugin {name:?}"))
                    .hint("Correct the name, or add its marketplace to `plugins.local_marketplaces`."),
            )?,
            _ => None,
        };
        if let [(first, _), _, ..] = offers.as_slice() {
            resolver
                .notes
                .push(Note::Warning(format!("several marketplaces have {name}; the one in {} is mounted", first.name)));
        }
        let is_new = |plugin: &EnabledPlugin| {
            !enabled.iter().any(|other| other.source == plugin.source && other.name == plugin.name)
        };
        enabled.extend(plugin.filter(is_new));
    }
    Ok(enabled)
}

impl Marketplace {
    fn open(dir: PathBuf) -> Result<Self> {
        let file = dir.join(".claude-plugin/marketplace.json");
        let refuse =
            |why: String| Error::usage(format!("the marketplace manifest {} is not valid: {why}", file.display()));
        let text = read_text(&file, "the marketplace manifest", MAX_CONFIG_BYTES)?;
        let manifest: Value = json::parse(&text).map_err(|error| refuse(json::explain(&error)))?;
        if !manifest["plugins"].is_array() {
            return Err(refuse("it has no `plugins` list".into()));
        }
        let name = manifest.string("name").map_or_else(|| names::basename(&dir), Ok)?;
        Ok(Self { name, dir, manifest })
    }

    fn entries(&self) -> impl Iterator<Item = &Value> {
        self.manifest.list("plugins").iter()
    }

    fn entry(&self, name: &str) -> Option<&Value> {
        self.entries().find(|entry| entry["name"] == name)
    }

    fn plugin(&self, name: &str, entry: &Value, resolver: &mut Resolver) -> Result<Option<EnabledPlugin>> {
        let refuse = |why: &str| Error::usage(format!("plugins.enabled: {name}@{} {why}", self.name));
        let written = match &entry["source"] {
            Value::Null => name,
            Value::String(path) => path,
            _ => {
                let error = refuse("has a remote source, and nothing is fetched");
                return resolver.missing(error.hint("Clone it, and list the folder under `plugins.local_plugins`."));
            }
        };
        let Ok(source) = self.dir.join(written).canonicalize() else {
            return resolver
                .missing(refuse(&format!("has the source {written}, which is not in {}", self.dir.display())));
        };
        if !source.starts_with(&self.dir) || !source.is_dir() || source.to_str().is_none() {
            return Err(refuse(&format!("has the source {written}, which is not a folder inside the marketplace"))
                .hint("List that folder under `plugins.local_plugins` instead."));
        }
        let listed: Vec<_> = declared_skills(entry).filter(|dir| source.join(dir).is_dir()).collect();
        let is_unseen = |dir: &&PathBuf| !dir.starts_with("skills") && dir.file_name().is_some();
        if let Some(dir) = listed.iter().find(is_unseen).filter(|_| !source.join(MANIFEST).exists()) {
            resolver.notes.push(Note::Warning(format!(
                "{name}: {} is not offered, because only the marketplace lists it; list it under `skills` in {MANIFEST}",
                dir.display()
            )));
        }
        Ok(Some(EnabledPlugin {
            marketplace: names::package(&self.name)?,
            name: names::package(name)?,
            version: names::package(entry.text("version").unwrap_or("0.0.0"))?,
            own_skills: if source == self.dir { listed } else { Vec::new() },
            source,
        }))
    }
}
