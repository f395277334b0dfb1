//! The packages that a path stands for: a skill, a plugin, a marketplace, an archive, or a folder that holds some.

use super::{Found, MANIFEST, Naming, Package, archive, line_of, name_of};
use crate::{Unsaved, files};
use cowork_plan::source_tree::git_ignored;
use cowork_plan::withheld::Withheld;
use cowork_types::json::{self, Fields};
use cowork_types::paths::{name, normalize};
use cowork_types::settings::Settings;
use cowork_types::skill_rules::*;
use cowork_types::views::lint::Finding;
use serde_json::Value;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

const MARKETPLACE: &str = ".claude-plugin/marketplace.json";
const MAX_FILES: usize = 100_000;
/// How far down a folder that is no package is searched for some.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
pub struct Source {
    pub packages: Vec<Package>,
    /// About the path itself, or its marketplace.
    pub findings: Vec<Finding>,
    unpacked: Option<tempfile::TempDir>,
}

struct Reader<'a> {
    unsaved: &'a Unsaved,
    settings: &'a Settings,
    naming: &'a Naming,
    found: Found<'a>,
    packages: Vec<Package>,
}

impl Source {
    /// What keeps it from being read is among its findings.
    pub fn open(target: &Path, unsaved: &Unsaved, settings: &Settings) -> Self {
        let (mut path, mut source) = (settings.absolute(target), Self::default());
        let base = if target.is_absolute() { "/".into() } else { settings.cwd.clone() };
        let mut naming = Naming { shown: if target.is_absolute() { "/".into() } else { PathBuf::new() }, real: base };
        if path.is_file() && files::has_extension(&path, &archive::ENDINGS) {
            match archive::unpack(&path) {
                Ok(folder) => {
                    path = source.unpacked.insert(folder).path().into();
                    naming = Naming { real: path.clone(), shown: target.into() };
                }
                Err(error) => {
                    let mut found = Found::new(&path, &naming);
                    found.add(&UNREADABLE, "", 0, error.message).fix = error.hint.unwrap_or_default();
                    return Self { findings: found.all, ..source };
                }
            }
        }
        let found = Found::new("/".as_ref(), &naming);
        let mut reader = Reader { unsaved, settings, naming: &naming, found, packages: Vec::new() };
        if unsaved.is_file(&path) {
            reader.file(&path)
        } else {
            reader.folder(&path, 0)
        }
        if reader.packages.is_empty() && reader.found.all.iter().all(|finding| finding.rule == NOT_CHECKED.id) {
            let why = if path.exists() {
                "there is no skill, plugin or hooks.json here"
            } else {
                "there is no such file or folder"
            };
            reader.found.add(&NO_SKILL, &path.to_string_lossy(), 0, why);
        }
        Self { packages: reader.packages, findings: reader.found.all, ..source }
    }
}

impl Reader<'_> {
    fn is_plugin(&self, dir: &Path) -> bool {
        let has_parts = ["skills", "commands", ".claude-plugin"].iter().any(|name| dir.join(name).is_dir());
        let is_skill = self.unsaved.is_file(&dir.join("SKILL.md"));
        files::manifest_among(dir, self.unsaved).is_some()
            || (!is_skill && (has_parts || dir.join("hooks/hooks.json").is_file()))
    }

    /// Only that file, or its skill, is reported on. The plugin around it is read for what the file refers to.
    fn file(&mut self, file: &Path) {
        let folder = file.parent().unwrap_or(file);
        if file.ends_with(MARKETPLACE) {
            return self.marketplace(folder.parent().unwrap_or(folder));
        }
        let above = |path: &str| folder.parent().filter(|_| file.ends_with(path)).map(PathBuf::from);
        let plugin = above(MANIFEST).or_else(|| files::enclosing_plugin(folder)).or_else(|| above("hooks/hooks.json"));
        let scope = if file.ends_with("SKILL.md") { folder } else { file };
        self.add(plugin.as_deref().unwrap_or(folder), plugin.is_some(), None, Some(scope));
    }

    fn folder(&mut self, dir: &Path, depth: usize) {
        if self.unsaved.is_file(&dir.join(MARKETPLACE)) {
            self.marketplace(dir);
            if files::manifest(dir).is_some() && self.packages.iter().all(|package| package.root != dir) {
                self.add(dir, true, None, None);
            }
        } else if self.is_plugin(dir) {
            self.add(dir, true, None, None);
        } else if self.unsaved.is_file(&dir.join("SKILL.md")) {
            let plugin = files::enclosing_plugin(dir);
            self.add(plugin.as_deref().unwrap_or(dir), plugin.is_some(), None, plugin.as_ref().map(|_| dir));
        } else if dir.join("hooks.json").is_file() {
            self.file(&dir.join("hooks.json"));
        } else if depth < MAX_DEPTH {
            let is_searched = |inner: &PathBuf| {
                !name(inner).starts_with('.') && !inner.ends_with("node_modules") && !inner.is_symlink()
            };
            files::subfolders(dir).iter().filter(|it| is_searched(it)).for_each(|inner| self.folder(inner, depth + 1));
        }
    }

    fn marketplace(&mut self, dir: &Path) {
        let path = dir.join(MARKETPLACE);
        let (file, text) = (&*path.to_string_lossy(), self.unsaved.read(&path, "the file").unwrap_or_default());
        let market: Value = match json::parse(&text) {
            Ok(market) => market,
            Err(error) => {
                self.found.add(&MARKETPLACE_INVALID, file, error.line(), json::explain(&error));
                return;
            }
        };
        let shapes = [
            ("name", market["name"].is_string()),
            ("owner", market["owner"].is_object()),
            ("plugins", market["plugins"].is_array()),
        ];
        for (key, _) in shapes.iter().filter(|(_, is_right)| !is_right) {
            self.found.add(
                &MARKETPLACE_INVALID,
                file,
                line_of(&text, &format!("\"{key}\"")),
                format!("`{key}` is missing, or of the wrong type"),
            );
        }
        let (base, mut names, mut elsewhere) =
            (market["metadata"].text("pluginRoot").unwrap_or("."), HashSet::new(), Vec::new());
        for entry in market.list("plugins") {
            let name = entry.text("name").unwrap_or_default();
            if entry["source"].is_object() {
                elsewhere.push(name);
                continue;
            }
            let source = entry.text("source").unwrap_or_default();
            let root = normalize(&dir.join(if source.starts_with('.') { "." } else { base }).join(source));
            let problems = [
                (name.is_empty() || source.is_empty(), "needs a `name` and a `source`".to_owned()),
                (!names.insert(name), "is listed twice".into()),
                (!root.starts_with(dir), format!("has the source {source}, which lies outside the marketplace")),
                (!root.is_dir(), format!("has the source {source}, and there is no such folder")),
            ];
            let line = || line_of(&text, &format!("\"{name}\""));
            if let Some((_, why)) = problems.iter().find(|(applies, _)| *applies) {
                self.found.add(&MARKETPLACE_INVALID, file, line(), format!("the entry {name} {why}"));
                continue;
            }
            let has_own = [MANIFEST, "SKILL.md"].iter().any(|file| self.unsaved.is_file(&root.join(file)));
            if !has_own && entry["strict"] != false {
                let why = format!("the entry {name} has no {MANIFEST} in {source}, and Cowork's sync refuses that");
                self.found.add(&MANIFEST_MISSING, file, line(), why).fix =
                    format!("Add {MANIFEST} there, or `\"strict\": false` here.");
            }
            self.add(&root, true, Some(entry), None);
        }
        if !elsewhere.is_empty() {
            let (count, names) = (elsewhere.len(), cowork_types::text::listing(elsewhere));
            self.found.add(&NOT_CHECKED, file, 0, format!("{count} plugin(s) lie in other repositories: {names}"));
        }
    }

    fn list(&self, root: &Path) -> BTreeSet<String> {
        let withheld = Withheld::of(self.settings);
        let is_entered = |entry: &walkdir::DirEntry| {
            let (name, is_dir) = (entry.file_name().to_string_lossy(), entry.file_type().is_dir());
            let is_clutter = [".git", "node_modules", "__pycache__", ".venv", ".DS_Store"].contains(&&*name)
                || name.starts_with("._");
            entry.depth() == 0
                || !(is_clutter || withheld.covers(entry.path()) || is_dir && entry.path().join(MANIFEST).exists())
        };
        let walk = walkdir::WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_entered).flatten();
        let on_disk = walk.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
        let all = on_disk.take(MAX_FILES + 1).chain(self.unsaved.beneath(root).into_iter().map(|(path, _)| path));
        all.filter_map(|path| Some(path.strip_prefix(root).ok()?.to_string_lossy().into_owned())).collect()
    }

    fn add(&mut self, root: &Path, is_plugin: bool, entry: Option<&Value>, scope: Option<&Path>) {
        let mut files = self.list(root);
        if files.len() > MAX_FILES {
            let why = format!("it holds more than the limit of {MAX_FILES} files");
            return self.found.add(&UNREADABLE, &root.to_string_lossy(), 0, why).fix = "Name a smaller folder.".into();
        }
        let own = self.unsaved.read_json(&root.join(MANIFEST)).filter(Value::is_object);
        // Several entries may share one folder, and each has the skills that it lists.
        if let Some(listed) = entry.filter(|_| own.is_none()).and_then(|entry| entry["skills"].as_array()) {
            let listed = Vec::from_iter(listed.iter().filter_map(Value::as_str).map(|it| super::join("", it)));
            files.retain(|file| !file.starts_with("skills/") || listed.iter().any(|it| super::is_within(file, it)));
        }
        let ignored =
            git_ignored(root, self.settings).unwrap_or_default().into_iter().map(|it| it.to_string_lossy().into());
        let mut ignored = BTreeSet::<String>::from_iter(ignored.filter(|file: &String| files.contains(file)));
        if ignored.len() == files.len() {
            ignored.clear();
        }
        let manifest = own.or(entry.cloned()).unwrap_or_default();
        let scope = scope.and_then(|scope| scope.strip_prefix(root).ok()).filter(|it| !it.as_os_str().is_empty());
        let mut package = Package {
            name: manifest.string("name").unwrap_or_else(|| self.own_name(root)),
            root: root.into(),
            naming: self.naming.clone(),
            scope: scope.map(|scope| scope.to_string_lossy().into()),
            unsaved: self.unsaved.clone(),
            is_plugin,
            manifest,
            files,
            ignored,
            ..Package::default()
        };
        for file in &package.files {
            package.by_name.entry(name_of(file).to_lowercase()).or_default().push(file.clone());
        }
        package.pages = package.read_pages();
        package.read_entries();
        package.read_calls();
        self.packages.push(package);
    }

    /// That of its archive, if it was packed with no folder around it.
    fn own_name(&self, root: &Path) -> String {
        match self.naming.shown.file_stem().filter(|_| root == self.naming.real) {
            Some(stem) => stem.to_string_lossy().into(),
            None => name(root).into(),
        }
    }
}
