//! Which of a package's files a path in a text stands for.

use super::{Package, folder_of, join, name_of};
use cowork_types::pattern;

/// What a path starts at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Anchor {
    Plugin,
    Skill,
    /// A stand-in for one of those two, such as `{baseDir}` or `<skill-dir>`.
    Own,
    /// Any other variable or placeholder.
    Unknown,
    Relative,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Mention<'a> {
    pub anchor: Anchor,
    pub path: &'a str,
}

impl<'a> Mention<'a> {
    pub fn of(word: &'a str) -> Option<Self> {
        let shape = pattern!(r"^(?:(\$\{[^}]+\}+|\$\(.+\)|\$\w+|\{+[^{}]+\}+|<[^<>]+>)/)?([\w.][\w ./@+-]*)$");
        let found = shape.captures(word)?;
        let anchor = match found.get(1).map(|start| start.as_str()) {
            None => Anchor::Relative,
            Some("${CLAUDE_PLUGIN_ROOT}" | "$CLAUDE_PLUGIN_ROOT") => Anchor::Plugin,
            Some("${CLAUDE_SKILL_DIR}" | "$CLAUDE_SKILL_DIR") => Anchor::Skill,
            Some(start)
                if pattern!(r"(?i)^\W+(base_?dir|(claude_|this.)?(skill|plugin).?(dir|root|path|folder))\b")
                    .is_match(start) =>
            {
                Anchor::Own
            }
            Some(_) => Anchor::Unknown,
        };
        Some(Self { anchor, path: found.get(2)?.as_str() })
    }

    pub fn is_anchored(self) -> bool {
        matches!(self.anchor, Anchor::Plugin | Anchor::Skill | Anchor::Own)
    }
}

impl Package {
    /// Where a path in the file `from` may lie, the likeliest first.
    pub(crate) fn places(&self, from: &str, Mention { anchor, path }: Mention) -> Vec<String> {
        let skill = self.skill_of(from);
        let bases = match anchor {
            Anchor::Plugin => vec![""],
            Anchor::Skill => vec![skill.unwrap_or(folder_of(from))],
            _ => skill.into_iter().chain([folder_of(from), "", "skills"]).collect(),
        };
        bases.into_iter().map(|base| join(base, path)).collect()
    }

    /// A model finds a file from the end of its path too, unless a variable fixes the start.
    pub(crate) fn resolve(&self, from: &str, mention: Mention) -> Option<&String> {
        let by_end = || {
            let end = format!("/{}", mention.path.trim_start_matches(['.', '/']));
            let mut fitting = self.named(name_of(mention.path)).iter().filter(|file| file.ends_with(&end));
            let own = fitting.clone().find(|file| self.skill_of(file) == self.skill_of(from));
            own.or(fitting.next()).filter(|_| !matches!(mention.anchor, Anchor::Plugin | Anchor::Skill))
        };
        self.places(from, mention).iter().find_map(|place| self.files.get(place)).or_else(by_end)
    }

    /// The file that a path which leads nowhere may have meant.
    pub(crate) fn meant_by(&self, from: &str, mention: Mention) -> Option<&String> {
        let (name, places) = (name_of(mention.path), self.places(from, mention));
        let by_spelling = || {
            let folder = places.iter().map(|place| folder_of(place)).find(|folder| self.has_folder(folder))?;
            let beside = self.beneath(folder).take(500).filter(|file| folder_of(file) == folder);
            let near = cowork_types::text::nearest(name, beside.map(|file| name_of(file)))?;
            self.files.get(&join(folder, near))
        };
        self.named(name).first().filter(|_| name != "SKILL.md").or_else(by_spelling)
    }
}
