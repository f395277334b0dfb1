//! The files that the skill hash covers, and the digests over them.

use super::ignore::{IGNORE_FILE, Ignore};
use super::sources::Sources;
use crate::source_tree::{self, Kind};
use crate::withheld::Withheld;
use cowork_types::error::Context;
use cowork_types::json::{self, KeyOrder};
use cowork_types::paths::{normalize, relative_to};
use cowork_types::settings::{Settings, Var};
use cowork_types::text::{sha256_hex, stored_order};
use cowork_types::{Note, Result};
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::fs::FileType;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const BUILD_FOLDERS: [&str; 5] = [".git", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache"];
const SYSTEM_LITTER: [&str; 5] = [".DS_Store", "Thumbs.db", "desktop.ini", ".AppleDouble", "__MACOSX"];

enum Content {
    Dir,
    /// A plugin manifest has one digest with its keys sorted and another, from before format 12, with them as written.
    File {
        sorted: String,
        as_written: String,
        is_executable: bool,
    },
    Link(String),
}

pub struct FileSet {
    /// In walk order, root after root.
    entries: Vec<(String, Content)>,
    pub is_tracked_only: bool,
    pub scopes_agents: bool,
    pub shared_hash: Option<String>,
}

/// The skill that a path under `agents/` is named for.
pub fn agent_name(path: &Path) -> Option<&str> {
    let mut below = path.strip_prefix("agents").ok()?.iter();
    let first = Path::new(below.next()?);
    (if below.next().is_some() { first.as_os_str() } else { first.file_stem()? }).to_str()
}

impl FileSet {
    /// `None`, with a warning, when something cannot be read.
    pub fn read(
        sources: &Sources,
        scope: &[String],
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Option<Self>> {
        let roots = sources.roots();
        let has_skill = |root: &Path, name: &str| root.join("skills").join(name).is_dir();
        let unknown = scope.iter().find(|name| !roots.iter().any(|root| has_skill(root, name)));
        notes.extend(
            unknown.map(|name| {
                Note::Warning(format!("`skills` names {name}, which no plugin has, so everything is hashed"))
            }),
        );
        let scopes_agents = !scope.is_empty() && settings.is(Var::AgentScope, "skill");
        let is_within = |root: &Path, path: &Path, kept: &[String]| {
            let skill = path.strip_prefix("skills").ok().and_then(|below| below.iter().next()?.to_str());
            let agent = agent_name(path).filter(|name| scopes_agents && has_skill(root, name));
            !root.join("skills").is_dir() || skill.or(agent).is_none_or(|name| kept.iter().any(|wanted| wanted == name))
        };
        let has_shared_part = !scope.is_empty() && roots.iter().all(|root| root.join("skills").is_dir());

        let mut files = Self {
            entries: Vec::new(),
            is_tracked_only: true,
            scopes_agents: scopes_agents && unknown.is_none(),
            shared_hash: None,
        };
        let (mut shared, withheld) = (Vec::new(), Withheld::of(settings));
        for root in roots {
            let git = source_tree::git_files(root, settings)?;
            let real_root = root.canonicalize().unwrap_or(root.to_owned());
            let is_staged = |path: &Path| !withheld.covers(&real_root.join(path));
            files.is_tracked_only &= git.is_some();
            let walked = Ignore::read(root, &sources.session.staleness.hash_ignore).and_then(|ignore| {
                let is_scoped = |path: &Path| scope.is_empty() || unknown.is_some() || is_within(root, path, scope);
                files.entries.extend(walk(
                    root,
                    &ignore,
                    &|path| git.as_ref().is_none_or(|git| git.covers(path)) && is_scoped(path) && is_staged(path),
                    notes,
                )?);
                if has_shared_part {
                    shared.extend(walk(
                        root,
                        &ignore,
                        &|path| is_within(root, path, &[]) && is_staged(path),
                        &mut Vec::new(),
                    )?);
                }
                Ok(())
            });
            if let Err(error) = walked {
                notes.push(Note::Warning(format!("the skills cannot be hashed: {error}")));
                return Ok(None);
            }
        }
        Ok(Some(Self { shared_hash: has_shared_part.then(|| hash(&shared, KeyOrder::Sorted)), ..files }))
    }

    pub fn hash(&self, order: KeyOrder) -> String {
        hash(&self.entries, order)
    }

    pub fn content_signature(&self) -> Option<String> {
        let line = |(path, content): &(String, Content)| {
            format!("{}:{path}\0{}", content.tag(), content.signature(KeyOrder::Sorted))
        };
        let mut lines: Vec<_> = self.entries.iter().map(line).collect();
        lines.sort_by(|a, b| stored_order(a, b));
        (!lines.is_empty()).then(|| sha256_hex(lines.join("\0")))
    }

    /// The digests of the files that can be run.
    pub fn executables(&self) -> BTreeSet<String> {
        let programs =
            self.entries.iter().filter(|(_, content)| matches!(content, Content::File { is_executable: true, .. }));
        programs.map(|(_, content)| content.signature(KeyOrder::Sorted)).collect()
    }

    pub fn signatures(&self, order: KeyOrder) -> Vec<(String, String)> {
        let files = self.entries.iter().filter(|(_, content)| !matches!(content, Content::Dir));
        let mut signatures: Vec<_> = files.map(|(path, content)| (path.clone(), content.signature(order))).collect();
        signatures.sort_by(|(a, _), (b, _)| stored_order(a, b));
        signatures
    }
}

impl Content {
    fn tag(&self) -> char {
        match self {
            Self::Dir => 'D',
            Self::File { .. } => 'F',
            Self::Link(_) => 'L',
        }
    }

    fn signature(&self, order: KeyOrder) -> String {
        match self {
            Self::Dir => String::new(),
            Self::File { sorted, as_written, .. } => {
                (if order == KeyOrder::Sorted { sorted } else { as_written }).clone()
            }
            Self::Link(target) => format!("lnk:{target}"),
        }
    }
}

fn hash(entries: &[(String, Content)], order: KeyOrder) -> String {
    let mut digest = Sha256::new();
    for (path, content) in entries {
        let tail = if let Content::Link(target) = content { format!("{target}\0") } else { content.signature(order) };
        digest.update(format!("{}:{path}\0{tail}", content.tag()));
    }
    hex::encode(digest.finalize())
}

fn is_never_hashed(path: &Path, kind: FileType) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match kind {
        _ if kind.is_symlink() => false,
        _ if kind.is_dir() => BUILD_FOLDERS.contains(&&*name) || SYSTEM_LITTER.contains(&&*name),
        _ => {
            SYSTEM_LITTER.contains(&&*name)
                || name.ends_with(cowork_types::file_names::CASSETTE_ENDING)
                || path == Path::new(IGNORE_FILE)
        }
    }
}

fn walk(
    root: &Path,
    ignore: &Ignore,
    keep: &dyn Fn(&Path) -> bool,
    notes: &mut Vec<Note>,
) -> Result<Vec<(String, Content)>> {
    let mut listed = source_tree::list(root, |path, kind| {
        !is_never_hashed(path, kind) && keep(path) && !ignore.matches(&path.to_string_lossy())
    })?;
    listed.sort_by_cached_key(|entry| {
        entry.path.iter().map(|name| name.to_string_lossy().encode_utf16().collect()).collect::<Vec<Vec<u16>>>()
    });
    let mut entries = Vec::new();
    for entry in listed {
        let (path, full) = (entry.path.to_string_lossy().into_owned(), root.join(&entry.path));
        let content = match entry.kind {
            Kind::Dir => Content::Dir,
            Kind::File => digest_file(&full, &path).cannot_path("read", &full)?,
            Kind::Link(text) => match normalize(&full.with_file_name(text)) {
                target if target.starts_with(root) => {
                    Content::Link(if target == root { String::new() } else { relative_to(&target, root) })
                }
                _ => {
                    notes.push(Note::Warning(format!(
                        "{} links outside its folder, so a change behind it goes unnoticed",
                        full.display()
                    )));
                    continue;
                }
            },
        };
        entries.push((path, content));
    }
    Ok(entries)
}

/// A manifest's `version` and layout are left out, so that a release alone makes nothing stale.
fn digest_file(file: &Path, path: &str) -> std::io::Result<Content> {
    let is_manifest = path.ends_with(".claude-plugin/plugin.json") || path == "plugin.json";
    let text = is_manifest.then(|| std::fs::read_to_string(file).ok()).flatten();
    if let Some(mut manifest) = text.and_then(|text| json::parse::<serde_json::Value>(&text).ok()) {
        manifest.as_object_mut().map(|fields| fields.shift_remove("version"));
        let [sorted, as_written] =
            [KeyOrder::Sorted, KeyOrder::Source].map(|order| sha256_hex(json::stringify(&manifest, order)));
        return Ok(Content::File { sorted, as_written, is_executable: false });
    }
    let mut digest = Sha256::new();
    std::io::copy(&mut std::fs::File::open(file)?, &mut digest)?;
    let digest = hex::encode(digest.finalize());
    Ok(Content::File {
        sorted: digest.clone(),
        as_written: digest,
        is_executable: file.metadata()?.mode() & 0o100 != 0,
    })
}
