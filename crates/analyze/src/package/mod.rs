//! A plugin, or a skill on its own, read once for the linters, `check`, `init` and coverage.

mod archive;
mod calls;
mod entries;
mod found;
mod mentions;
mod pages;
mod parts;
mod source;

pub use calls::{Call, Language, Script};
pub(crate) use calls::{is_launcher, is_script, started_by};
pub(crate) use entries::may_hold_hooks;
pub use entries::{HookEntry, ServerEntry};
pub use found::{Found, Naming};
pub(crate) use mentions::{Anchor, Mention};
pub use pages::{Page, Setting};
pub use source::Source;

use crate::Unsaved;
use cowork_plan::fs::MAX_CONFIG_BYTES;
use cowork_types::Result;
use cowork_types::paths::normalize;
use serde_json::Value;
use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = ".claude-plugin/plugin.json";

/// Its files go by their paths from its root.
#[derive(Default)]
pub struct Package {
    pub root: PathBuf,
    pub naming: Naming,
    pub name: String,
    pub is_plugin: bool,
    /// Its own, or else what its marketplace says of it.
    pub manifest: Value,
    pub files: BTreeSet<String>,
    /// Those that git ignores, and that are therefore not published.
    pub ignored: BTreeSet<String>,
    /// The file or the folder that was asked for, if not all of it was.
    pub scope: Option<String>,
    pub pages: Vec<Page>,
    pub hook_files: Vec<String>,
    pub hooks: Vec<HookEntry>,
    pub servers: Vec<ServerEntry>,
    pub calls: Vec<Call>,
    pub scripts: Vec<Script>,
    by_name: HashMap<String, Vec<String>>,
    unsaved: Unsaved,
}

pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(crate) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(crate) fn join(folder: &str, path: &str) -> String {
    normalize(&Path::new(folder).join(path)).to_string_lossy().trim_start_matches("./").trim_end_matches('.').into()
}

pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    Path::new(path).starts_with(folder)
}

/// The number of the line that holds this offset.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}

/// 0 if it is not there.
pub(crate) fn line_of(text: &str, needle: &str) -> usize {
    text.find(needle).map_or(0, |offset| line_at(text, offset))
}

impl Package {
    pub fn read(&self, path: &str) -> Result<String> {
        self.unsaved.read(&self.root.join(path), "the file")
    }

    /// Whatever its encoding. Empty if it cannot be read.
    pub(crate) fn read_lossy(&self, path: &str) -> String {
        let mut bytes = Vec::new();
        _ = std::fs::File::open(self.root.join(path)).map(|file| file.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into()
    }

    /// The byte-order mark that the file starts with on disk.
    pub(crate) fn mark_of(&self, path: &str) -> Option<&'static encoding_rs::Encoding> {
        let (file, mut head) = (self.root.join(path), [0; 3]);
        std::fs::File::open(&file)
            .and_then(|mut file| file.read_exact(&mut head))
            .ok()
            .filter(|()| !self.unsaved.has(&file))?;
        encoding_rs::Encoding::for_bom(&head).map(|(encoding, _)| encoding)
    }

    pub(crate) fn beneath(&self, folder: &str) -> impl Iterator<Item = &String> + use<'_> {
        let start = if folder.is_empty() { String::new() } else { format!("{}/", folder.trim_end_matches('/')) };
        self.files.range(start.clone()..).take_while(move |file| file.starts_with(&start))
    }

    pub(crate) fn has_folder(&self, folder: &str) -> bool {
        self.beneath(folder).next().is_some()
    }

    /// Those of this name, in any case and any folder.
    pub fn named(&self, name: &str) -> &[String] {
        self.by_name.get(&name.to_lowercase()).map_or(&[], Vec::as_slice)
    }

    pub fn is_in_scope(&self, path: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| is_within(path, scope))
    }

    /// The folder of the skill that a file belongs to.
    pub fn skill_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        let folders =
            std::iter::successors(Some(folder_of(path)), |folder| (!folder.is_empty()).then(|| folder_of(folder)));
        folders.into_iter().find(|folder| self.files.contains(&join(folder, "SKILL.md")))
    }

    pub fn script(&self, path: &str) -> Option<&Script> {
        self.scripts.binary_search_by(|script| script.path.as_str().cmp(path)).ok().map(|at| &self.scripts[at])
    }
}
