//! The agents, skills and commands that a text names.

use crate::Unsaved;
use crate::package::{Found, Package, Page, Setting, Source};
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::settings::Settings;
use cowork_types::skill_rules::*;
use cowork_types::text::listing;
use cowork_types::views::check::PartKind;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

const BUILT_IN: [&str; 6] = ["general-purpose", "Explore", "Plan", "claude", "claude-code-guide", "statusline-setup"];

/// Each as `<plugin>:<agent>`.
pub fn agent_types(plugin: &Path, settings: &Settings) -> BTreeSet<String> {
    let (source, root) = (Source::open(plugin, &Unsaved::default(), settings), settings.absolute(plugin));
    let named = source.packages.iter().filter(|package| package.root == root && package.manifest["name"].is_string());
    named.flat_map(|package| Known::of(package).agents).map(Into::into).collect()
}

pub struct Known<'a> {
    agents: BTreeSet<&'a str>,
    /// Those of every part, and the same without the plugin's name.
    ids: HashSet<String>,
}

impl<'a> Known<'a> {
    pub fn of(package: &'a Package) -> Self {
        let agents = package.pages.iter().filter(|page| page.kind == PartKind::Agent).map(|page| &*page.id).collect();
        let pages = package.pages.iter().filter(|page| page.kind != PartKind::Reference);
        let names = pages.flat_map(|page| {
            [page.id.split_once(':').map_or(&*page.id, |(_, own)| own), page.fields.text("name").unwrap_or_default()]
        });
        let workflows = package.beneath("workflows").filter_map(|file| Path::new(file).file_stem()?.to_str());
        Self {
            agents,
            ids: names.chain(workflows).flat_map(|name| [name.into(), format!("{}:{name}", package.name)]).collect(),
        }
    }

    pub fn examine(&self, package: &Package, page: &Page, found: &mut Found) {
        let mut seen = HashSet::new();
        let of_fork = page.fields.text("agent").map(|kind| (page.line_of_key("agent"), kind));
        let pinned = page.lines().flat_map(|(number, line, _)| {
            let kinds =
                pattern!(r#"subagent_type["'`]?\s*[:=]\s*["'`]?([A-Za-z0-9_.:/-]+)([{<$]?)"#).captures_iter(line);
            kinds
                .filter(|found| found[2].is_empty())
                .map(move |found| (number, found.extract::<2>().1[0].trim_end_matches('.')))
        });
        for (line, kind) in of_fork
            .into_iter()
            .chain(pinned)
            .filter(|(_, kind)| !BUILT_IN.contains(kind) && !self.agents.contains(kind))
        {
            let is_near =
                cowork_types::text::nearest(&format!("{}:{kind}", package.name), self.agents.iter().copied()).is_some();
            let (rule, why) = match kind.split_once(':').map(|(prefix, _)| package.name == prefix) {
                Some(true) => (&SUBAGENT_NOT_FOUND, "is no agent of this plugin"),
                Some(false) => (&SUBAGENT_UNRESOLVABLE, "belongs to another plugin, which may not be installed"),
                None if !page.teaches
                    && !self.ids.contains(kind)
                    && (is_near || of_fork.is_some() || !self.agents.is_empty()) =>
                {
                    (&SUBAGENT_NOT_FOUND, "is no agent of this plugin, and is not built in")
                }
                None => (&SUBAGENT_UNKNOWN, "is not defined here by that name"),
            };
            seen.insert(kind);
            found.add(rule, &page.path, line, format!("the sub-agent type {kind} {why}")).fix = self.fix();
        }
        let in_prose = pattern!(concat!(
            r"(?i)\b(?:launch|dispatch|spawn|invoke|use|using|call|run|start|ask|delegate|hand|send|have|pass)[a-z]*(?: [\w-]+){0,4}? ",
            r"(?:the|an?) (?:[`*]+([a-z][a-z0-9:-]+)[`*]+|([a-z0-9]+(?:[:-][a-z0-9]+)+)) (?:sub-?)?agent\b",
        ));
        let of_own = pattern!(r"(?:^|[\s`(*])/?([a-z][a-z0-9-]+):([a-z][a-z0-9-]*[a-z0-9])(?:[\s`),*]|\.\s|\.?$)");
        for (number, line, _) in page.lines().filter(|(.., setting)| !page.teaches && *setting != Setting::Code) {
            for named in in_prose.captures_iter(line) {
                let (name, is_marked) = (named.extract::<1>().1[0], named.get(1).is_some());
                let is_own = name.split_once(':').is_none_or(|(prefix, _)| prefix == package.name);
                let is_meant = is_marked || (!self.agents.is_empty() && pattern!("(er|or|ist)$").is_match(name));
                if is_own
                    && is_meant
                    && !BUILT_IN.iter().any(|it| it.eq_ignore_ascii_case(name))
                    && !self.ids.contains(name)
                    && seen.insert(name)
                {
                    found
                        .add(
                            &SUBAGENT_NOT_FOUND,
                            &page.path,
                            number,
                            format!("the text names the agent {name}, which this plugin does not define"),
                        )
                        .fix = self.fix();
                }
            }
            for named in of_own.captures_iter(line).filter(|named| package.is_plugin && named[1] == package.name) {
                let id = &line[named.get(1).map_or(0, |it| it.start())..named.get(2).map_or(0, |it| it.end())];
                if !self.ids.contains(id) && seen.insert(id) {
                    let own = self.ids.iter().map(String::as_str).filter(|id| id.contains(':'));
                    found.add_near(
                        (&SKILL_MISSING, &page.path, number),
                        format!("{id} is no skill, command or agent of this plugin"),
                        (id, BTreeSet::from_iter(own)),
                    );
                }
            }
        }
    }

    fn fix(&self) -> String {
        if self.agents.is_empty() {
            SUBAGENT_NOT_FOUND.fix.into()
        } else {
            format!("This plugin defines: {}.", listing(&self.agents))
        }
    }
}
