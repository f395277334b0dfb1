//! `session.scratchpad`: what is in the agent's folder when it starts.

use crate::mounts::resolver::Resolver;
use crate::mounts::staged::MANIFEST;
use cowork_types::paths::normalize;
use cowork_types::session;
use cowork_types::tier::Tier;
use cowork_types::{Error, Result};
use std::path::{Component, Path, PathBuf};

pub struct Scratchpad {
    /// Each place in it, with the real path of what is copied there.
    pub files: Vec<(PathBuf, PathBuf)>,
    /// The folder that the script may read, and the script's path in that.
    pub script: Option<(PathBuf, PathBuf)>,
}

impl Scratchpad {
    pub(crate) fn resolve(written: &session::Scratchpad, tier: Tier, resolver: &mut Resolver) -> Result<Self> {
        if tier == Tier::Protocol {
            return Err(Error::usage("the protocol tier has no scratchpad").hint("Set `fidelity: container`."));
        }
        let mut files = Vec::new();
        for (at, from) in &written.files {
            let place = normalize(Path::new(at));
            if !matches!(place.components().next(), Some(Component::Normal(first)) if first != "mnt") {
                return Err(Error::usage(format!("scratchpad.files: {at} is no place in the scratchpad"))
                    .hint("Give a relative path with no `..`, that does not start with mnt."));
            }
            let source = resolver.source("scratchpad.files", from, resolver.path(from)?.is_dir())?;
            if source.as_ref().is_some_and(|source| resolver.withheld.covers(source)) {
                return Err(Error::boundary(format!(
                    "scratchpad.files: {from} is your .env or runs folder, which is never staged"
                )));
            }
            files.extend(source.map(|source| (place, source)));
        }
        let script = written.script.as_ref().map(|file| resolver.source("scratchpad.script", file, false));
        Ok(Self { files, script: script.transpose()?.flatten().as_deref().and_then(with_surroundings) })
    }
}

/// Such a script copies fixtures from beside it, so it gets the plugin or skill that it lies in.
pub fn with_surroundings(script: &Path) -> Option<(PathBuf, PathBuf)> {
    let marked = |mark: &str| script.ancestors().skip(1).find(|folder| folder.join(mark).is_file());
    let root = marked(MANIFEST).or(marked("SKILL.md")).or(script.parent())?;
    Some((root.into(), script.strip_prefix(root).ok()?.into()))
}
