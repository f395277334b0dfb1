//! A package's parts, as `check` and coverage list them.

use super::{Found, MANIFEST, Package};
use cowork_types::views::check::{Part, PartKind};

impl Package {
    pub fn found(&self) -> Found<'_> {
        Found::new(&self.root, &self.naming)
    }

    /// The file as findings name it.
    pub fn shown(&self, path: &str) -> String {
        self.naming.of(&self.root.join(path))
    }

    /// Where a finding about all of it goes.
    pub fn main_file(&self) -> &str {
        [MANIFEST, "SKILL.md"].into_iter().find(|file| self.files.contains(*file)).unwrap_or_default()
    }

    pub fn part(&self, kind: PartKind, name: &str, file: &str, line: usize) -> Part {
        let line = (line > 0).then_some(line as u64);
        Part { plugin: self.name.clone(), kind, name: name.into(), file: self.shown(file), line }
    }

    /// Each with its file, by kind. A connector's tools are known only from a run.
    pub fn parts(&self) -> Vec<(&str, Part)> {
        let own = self.is_plugin.then(|| (PartKind::Plugin, self.name.clone(), self.main_file(), 0));
        let pages = self.pages.iter().map(|page| (page.kind, page.id.clone(), &*page.path, 0));
        let hooks = self.hooks.iter().map(|hook| (PartKind::Hook, hook.name(), &*hook.file, hook.line));
        let servers =
            self.servers.iter().map(|server| (PartKind::Server, server.key.clone(), &*server.file, server.line));
        let scripts = self.scripts.iter().filter(|script| !script.path.ends_with("__init__.py"));
        let scripts = scripts.map(|script| (PartKind::Script, script.path.clone(), &*script.path, 0));
        let all = own.into_iter().chain(pages).chain(hooks).chain(servers).chain(scripts);
        let all = all.filter(|(kind, _, file, _)| *kind == PartKind::Plugin || self.is_in_scope(file));
        let mut parts = Vec::from_iter(all.map(|(kind, name, file, line)| (file, self.part(kind, &name, file, line))));
        parts.sort_by_key(|(_, part)| part.kind);
        parts
    }
}
