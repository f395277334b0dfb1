//! The Markdown that the model reads: skills, commands, agents and their references.

use super::{Package, folder_of, is_within, join, name_of};
use crate::markdown::{Kind, blocks};
use crate::shell::{self, Command};
use cowork_plan::yaml::frontmatter;
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::views::check::PartKind;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// What a line is part of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Setting {
    Prose,
    Shell,
    /// Code with no language, which is often a command.
    Plain,
    Code,
}

pub struct Page {
    pub path: String,
    pub kind: PartKind,
    /// As the agent has it, such as `sales:forecast`. A reference has its path.
    pub id: String,
    /// Empty if it cannot be read.
    pub text: String,
    /// Its front matter, as the agent mends it. Null if the agent reads none.
    pub fields: Value,
    pub skill_dir: Option<String>,
    /// It is about writing plugins, so its paths and commands may be another plugin's.
    pub teaches: bool,
    /// Of each line of its body, by number.
    settings: BTreeMap<usize, Setting>,
    pub commands: Vec<(Setting, Command)>,
}

/// The agent quotes values that YAML would trip over, and tries again.
fn mended(text: &str) -> Option<Value> {
    let head = pattern!(r"(?s)\A---\s*\n.*?\n---").find(text)?.as_str();
    let quote = |found: &regex::Captures| format!("{}: {}", &found[1], Value::from(found[2].trim()));
    let quoted = || pattern!(r"(?m)^([A-Za-z_-]+):[ \t]+([^|>\s].*)$").replace_all(head, quote);
    frontmatter(head)?.or_else(|error| frontmatter(&quoted()).unwrap_or(Err(error))).ok()
}

fn is_about_plugins(name: &str, description: &str) -> bool {
    let about = format!("{}. {description}", name.replace(['-', '_'], " "));
    let about = pattern!(
        r"(?i)\b(this|these|the|a sub-?)\s*(skill|agent|command|plugin)s? (should|when|to|for|is|if|after|even)\b"
    )
    .replace_all(&about, ".");
    pattern!(concat!(
        r"(?i)\b(creat|writ|develop|author|build|scaffold|add|design|validat|structur|customiz|improv|review)[a-z]*( [\w-]+){0,3}",
        r" (plugins?|skills?|hooks?|slash commands?|sub-?agents?|mcp servers?)\b",
        r"|\b(plugin|skill|hook|command|agent|automation) (dev|creator|structure|settings|recommender)",
    ))
    .is_match(&about)
}

impl Page {
    fn new(package: &Package, path: &str, kind: PartKind, own_name: &str) -> Self {
        let text = package.read(path).unwrap_or_default();
        let fields = mended(&text).unwrap_or_default();
        let name = fields.text("name").filter(|_| kind == PartKind::Agent).unwrap_or(own_name);
        let id = match kind {
            PartKind::Reference => path.into(),
            _ if package.is_plugin => format!("{}:{name}", package.name),
            _ => name.into(),
        };
        let has_subject = is_about_plugins(name, fields.text("description").unwrap_or_default())
            || is_about_plugins(&package.name, package.manifest.text("description").unwrap_or_default());
        let teaches =
            has_subject && pattern!(r"SKILL\.md|(plugin|hooks|mcp)\.json|(?i:front ?matter)|\.claude/").is_match(&text);
        let skill_dir = package.skill_of(path).map(Into::into);
        let (settings, commands) = Default::default();
        let mut page = Self { path: path.into(), kind, id, text, fields, skill_dir, teaches, settings, commands };
        if package.is_in_scope(path) {
            page.read_body();
        }
        page
    }

    pub fn body(&self) -> &str {
        cowork_plan::yaml::without_frontmatter(&self.text)
    }

    fn read_body(&mut self) {
        let first = super::line_at(&self.text, self.text.len() - self.body().len());
        for block in blocks(&self.text) {
            let setting = match &block.kind {
                Kind::Prose => Setting::Prose,
                _ if block.is_tagged(&["bash", "sh", "shell", "zsh", "console"]) => Setting::Shell,
                Kind::Fence(tag) if !["", "text", "!"].contains(&tag.as_str()) => Setting::Code,
                _ => Setting::Plain,
            };
            let lines = Vec::from_iter(block.lines.into_iter().filter(|(number, _)| *number >= first));
            self.settings.extend(lines.iter().map(|(number, _)| (*number, setting)));
            let joined = |lines: &[(usize, &str)]| {
                let texts = lines.iter().map(|(_, line)| line.trim_start_matches(['>', ' ']));
                lines.first().map(|(number, _)| shell::commands(&Vec::from_iter(texts).join("\n"), *number))
            };
            let spans = |(number, line): &(usize, &str)| {
                let spans =
                    pattern!(r"`([^`]+)`|Bash\(([^)]*)\)").captures_iter(line).map(|found| found.extract::<1>().1[0]);
                Vec::from_iter(spans.filter(|span| span.contains(' ')).flat_map(|span| shell::commands(span, *number)))
            };
            let commands = match setting {
                Setting::Shell => joined(&lines).unwrap_or_default(),
                Setting::Plain => {
                    lines.chunk_by(|(_, line), _| line.ends_with('\\')).filter_map(joined).flatten().collect()
                }
                Setting::Prose => lines.iter().flat_map(spans).collect(),
                Setting::Code => Vec::new(),
            };
            self.commands.extend(commands.into_iter().map(|command| (setting, command)));
        }
    }

    /// Those of its body.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str, Setting)> {
        (1..).zip(self.text.lines()).filter_map(|(number, line)| Some((number, line, *self.settings.get(&number)?)))
    }

    pub fn line_of_key(&self, key: &str) -> usize {
        self.text
            .lines()
            .position(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')))
            .map_or(1, |at| at + 1)
    }

    /// The agent reads a switch in quotes too.
    pub fn is_set(&self, key: &str, to: bool) -> bool {
        self.fields[key] == to || self.fields[key] == if to { "true" } else { "false" }
    }
}

impl Package {
    /// The paths that the manifest gives under this key.
    pub(crate) fn declared(&self, key: &str) -> Vec<&str> {
        self.manifest.text(key).into_iter().chain(self.manifest.list(key).iter().filter_map(Value::as_str)).collect()
    }

    fn skill_dirs(&self) -> BTreeSet<&str> {
        let mut places = Vec::from_iter(self.declared("skills").into_iter().map(|place| join("", place)));
        places.push(if self.is_plugin && (self.has_folder("skills") || !places.is_empty()) {
            "skills".into()
        } else {
            String::new()
        });
        let bodies =
            self.named("SKILL.md").iter().filter(|file| name_of(file) == "SKILL.md").map(|file| folder_of(file));
        let is_offered = |dir: &&str| {
            let holds_skills =
                |place: &String| self.is_plugin && (!place.is_empty() || !self.manifest["skills"].is_null());
            places.iter().any(|place| place == dir || (place == folder_of(dir) && holds_skills(place)))
        };
        bodies.filter(is_offered).collect()
    }

    pub(super) fn read_pages(&self) -> Vec<Page> {
        let (mut pages, dirs) = (Vec::new(), self.skill_dirs());
        for dir in &dirs {
            let mut skill = Page::new(self, &join(dir, "SKILL.md"), PartKind::Skill, name_of(dir));
            let own = if dir.is_empty() {
                skill.fields.text("name").filter(|_| self.is_plugin).unwrap_or(&self.name)
            } else {
                name_of(dir)
            };
            let plain = pattern!("[^A-Za-z0-9_-]").replace_all(own, "-");
            skill.id = if self.is_plugin { format!("{}:{plain}", self.name) } else { own.into() };
            let references = self
                .references_in(dir)
                .map(|file| Page { teaches: skill.teaches, ..Page::new(self, file, PartKind::Reference, "") });
            let references = Vec::from_iter(references);
            pages.extend([skill].into_iter().chain(references));
        }
        for (key, kind) in
            [("commands", PartKind::Command), ("agents", PartKind::Agent)].into_iter().filter(|_| self.is_plugin)
        {
            let declared = self.declared(key);
            for place in if declared.is_empty() { vec![key] } else { declared }.into_iter().map(|place| join("", place))
            {
                for file in self.beneath(&place).chain(self.files.get(&place)).filter(|file| file.ends_with(".md")) {
                    let below = file.strip_prefix(&format!("{place}/")).unwrap_or(name_of(file));
                    pages.push(Page::new(self, file, kind, &below.trim_end_matches(".md").replace('/', ":")));
                }
            }
        }
        let mut known = BTreeSet::from_iter(pages.iter().map(|page| page.path.clone()));
        let shared = self.references_in("references").filter(|file| known.insert(file.to_string()));
        pages.extend(Vec::from_iter(shared.map(|file| Page::new(self, file, PartKind::Reference, ""))));
        // A file that was asked for by name is read wherever it lies.
        let asked = self.scope.iter().flat_map(|scope| [scope.clone(), join(scope, "SKILL.md")]);
        for file in asked.filter(|file| self.files.contains(file) && !file.ends_with(".json") && !known.contains(file))
        {
            pages.push(Page::new(self, &file, PartKind::Skill, name_of(folder_of(&file))));
        }
        pages
    }

    fn references_in<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = &'a String> {
        let is_other = pattern!(concat!(
            r"(?i)(^|/)(\.[^/]+|examples?|templates?|assets|evals?|tests?|fixtures|samples?)/",
            r"|(^|/)(readme|changelog|licen[cs]e|contributing|skill|creation-log)[^/]*$",
        ));
        let is_part = move |file: &str| {
            self.is_plugin && dir.is_empty() && ["commands", "agents"].iter().any(|it| is_within(file, it))
        };
        self.beneath(dir)
            .filter(move |file| file.ends_with(".md") && !is_other.is_match(&file[dir.len()..]) && !is_part(file))
    }
}
