//! What is copied where under the session's `mnt`.

pub mod contents;
mod marketplace;
pub mod names;
pub mod resolver;
pub mod staged;

use crate::source_tree::Entry;
use cowork_types::baseline::Baseline;
use cowork_types::file_names::RESERVED;
use cowork_types::session::{Mode, Session};
use cowork_types::tier::Tier;
use cowork_types::{Error, Result};
use resolver::Resolver;
use serde::Serialize;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MountKind {
    Upload,
    Folder,
    Project,
    LocalPlugin,
    RemotePlugin,
    MarketplacePlugin,
    Skill,
}

impl MountKind {
    pub fn is_plugin(self) -> bool {
        matches!(self, Self::LocalPlugin | Self::RemotePlugin | Self::MarketplacePlugin)
    }

    pub fn is_connected(self) -> bool {
        matches!(self, Self::Folder | Self::Project)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Mount {
    pub kind: MountKind,
    /// A real path on the host.
    pub source: PathBuf,
    /// Relative to `mnt`.
    pub at: String,
    pub mode: Mode,
    /// The run works in the folder itself, and not in a copy.
    #[serde(rename = "live", skip_serializing_if = "std::ops::Not::not")]
    pub is_live: bool,
    /// What a folder delivers, parents first. An upload has none.
    #[serde(skip)]
    pub entries: Vec<Entry>,
}

impl Mount {
    pub fn delivers(&self, path: &Path) -> bool {
        self.entries.binary_search_by(|entry| entry.path.as_path().cmp(path)).is_ok()
    }

    pub fn is_read_only_folder(&self) -> bool {
        self.kind.is_connected() && self.mode == Mode::R
    }

    pub fn name(&self) -> &str {
        self.at.rsplit('/').next().unwrap_or_default()
    }
}

pub(crate) fn resolve(
    session: &Session,
    baseline: &Baseline,
    tier: Tier,
    resolver: &mut Resolver,
) -> Result<Vec<Mount>> {
    let is_legacy = !baseline.behaviour().mounts_by_name;
    let mut mounts = folders(session, is_legacy, tier, resolver)?;
    let mut add =
        |kind, source, at| mounts.push(Mount { kind, source, at, mode: Mode::R, is_live: false, entries: Vec::new() });

    for project in &session.projects {
        if let Some(source) = resolver.source("projects", &project.from, true)? {
            add(MountKind::Project, source, format!(".projects/{}", names::segment(&project.uuid)?));
        }
    }
    let local_plugins =
        if is_legacy { ".local-plugins/cache" } else { ".local-plugins/marketplaces/local-desktop-app-uploads" };
    for (key, paths, kind, parent) in [
        ("uploads", &session.uploads, MountKind::Upload, "uploads"),
        ("skills.local", &session.skills.local, MountKind::Skill, ".claude/skills"),
        ("plugins.local_plugins", &session.plugins.local_plugins, MountKind::LocalPlugin, local_plugins),
        ("plugins.remote_plugins", &session.plugins.remote_plugins, MountKind::RemotePlugin, ".remote-plugins"),
    ] {
        for written in paths {
            let Some(source) = resolver.source(key, written, kind != MountKind::Upload)? else { continue };
            let name = match kind {
                MountKind::RemotePlugin => names::remote_plugin(written),
                _ => names::basename(&resolver.path(written)?)?,
            };
            add(kind, source, format!("{parent}/{name}"));
        }
    }
    let enabled = marketplace::enabled_plugins(&session.plugins, resolver)?;
    for plugin in &enabled {
        let at = match is_legacy {
            true => format!(".local-plugins/cache/{}/{}/{}", plugin.marketplace, plugin.name, plugin.version),
            false => format!(".local-plugins/marketplaces/{}/{}", plugin.marketplace, plugin.name),
        };
        add(MountKind::MarketplacePlugin, plugin.source.clone(), at);
    }

    refuse_overlaps(&mounts)?;
    for mount in &mut mounts {
        mount.entries = contents::of(mount, resolver)?;
    }
    for (mount, plugin) in mounts.iter_mut().filter(|mount| mount.kind == MountKind::MarketplacePlugin).zip(&enabled) {
        mount.entries.retain(|entry| plugin.delivers(&entry.path));
    }
    Ok(mounts)
}

fn folders(session: &Session, is_legacy: bool, tier: Tier, resolver: &mut Resolver) -> Result<Vec<Mount>> {
    let mut found = Vec::new();
    for folder in &session.folders {
        found.extend(resolver.source("folders", &folder.from, true)?.map(|source| (source, folder.mode)));
    }
    let grow = if tier.runs_on_host() { names::grow_in_order } else { names::grow_together };
    let grown = grow(&found.iter().map(|(source, _)| source.as_path()).collect::<Vec<_>>());
    let is_live = tier == Tier::Hostloop && !resolver.settings.uses_pods();
    let mount = |((source, mode), name): ((PathBuf, Mode), String)| {
        let at = if is_legacy { format!(".projects/{}", names::basename(&source)?) } else { names::segment(&name)? };
        if RESERVED.contains(&at.as_str()) {
            return Err(Error::usage(format!(
                "folders: {} would be mounted as mnt/{at}, which is Cowork's own",
                source.display()
            ))
            .hint("Rename the folder."));
        }
        Ok(Mount { kind: MountKind::Folder, source, at, mode, is_live, entries: Vec::new() })
    };
    found.into_iter().zip(grown).map(mount).collect()
}

fn refuse_overlaps(mounts: &[Mount]) -> Result<()> {
    let mut sorted: Vec<_> = mounts.iter().collect();
    sorted.sort_by_key(|mount| Path::new(&mount.at));
    match sorted.windows(2).find(|pair| Path::new(&pair[1].at).starts_with(&pair[0].at)) {
        Some([first, second]) => Err(Error::usage(format!(
            "{} and {} would both be mounted at mnt/{}",
            first.source.display(),
            second.source.display(),
            first.at
        ))
        .hint("Rename one, or leave one out.")),
        _ => Ok(()),
    }
}
