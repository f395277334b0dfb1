//! Which skills of a plugin a test that names its `skills` can reach.

use aho_corasick::AhoCorasick;
use cowork_types::file_names::CASSETTE_ENDING;
use cowork_types::paths::name;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// A larger file is data, and no script or instruction.
const MAX_BYTES: u64 = 4 << 20;

/// Which parts of a plugin name which of its skills. A script that runs another skill's script has to name that skill.
pub struct Mentions {
    skills: Vec<String>,
    /// By the skill that names them, or by `None` for the files that all skills share.
    named_by: HashMap<Option<String>, BTreeSet<String>>,
}

/// The skill whose folder holds a file of a plugin's.
pub fn skill_of(within_plugin: &Path) -> Option<&str> {
    let mut below = within_plugin.strip_prefix("skills").ok()?.iter();
    let skill = below.next()?.to_str();
    below.next().and(skill)
}

impl Mentions {
    /// `None` if a file cannot be read. `tests` are files that are no part of the plugin.
    pub fn read(plugin: &Path, tests: &HashSet<PathBuf>) -> Option<Self> {
        let folders = plugin.join("skills").read_dir().ok()?.flatten().filter(|entry| entry.path().is_dir());
        let skills = Vec::from_iter(folders.filter_map(|entry| entry.file_name().into_string().ok()));
        let finder = AhoCorasick::new(&skills).ok()?;
        let mut named_by = HashMap::<_, BTreeSet<_>>::new();
        let is_searched =
            |entry: &walkdir::DirEntry| ![".git", "node_modules"].iter().any(|it| entry.file_name() == *it);
        for entry in walkdir::WalkDir::new(plugin).into_iter().filter_entry(is_searched) {
            let entry = entry.ok()?;
            let (path, file_name) = (entry.path(), name(entry.path()));
            // A README lists every skill, and runs none.
            let is_prose = entry.depth() == 1 && file_name.ends_with(".md");
            if is_prose || tests.contains(path) || file_name.ends_with(CASSETTE_ENDING) {
                continue;
            }
            let content = match entry.file_type() {
                kind if kind.is_symlink() => path.read_link().ok()?.into_os_string().into_vec(),
                kind if kind.is_file() && entry.metadata().ok()?.len() <= MAX_BYTES => std::fs::read(path).ok()?,
                _ => continue,
            };
            let named = named_by.entry(skill_of(path.strip_prefix(plugin).ok()?).map(str::to_owned)).or_default();
            named.extend(finder.find_overlapping_iter(&content).map(|found| skills[found.pattern()].clone()));
        }
        Some(Self { skills, named_by })
    }

    /// Those that a test's `text` or the shared files name, and those that these skills name in turn.
    pub fn reached_from(&self, text: &str) -> BTreeSet<&str> {
        let shared = self.named_by.get(&None).into_iter().flatten();
        let mut pending = Vec::from_iter(self.skills.iter().filter(|skill| text.contains(*skill)).chain(shared));
        let mut reached = BTreeSet::new();
        while let Some(skill) = pending.pop() {
            if reached.insert(skill.as_str()) {
                pending.extend(self.named_by.get(&Some(skill.clone())).into_iter().flatten());
            }
        }
        reached
    }
}
