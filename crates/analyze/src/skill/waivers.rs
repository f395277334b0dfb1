//! The three ways to waive a finding: a flag, a file of suppressions, and comments around the lines.

use crate::package::Package;
use cowork_plan::yaml::Document;
use cowork_types::json::Fields;
use cowork_types::settings::Settings;
use cowork_types::skill_rules::{ALL, NO_SKILL, Rule, UNCLOSED_IGNORE};
use cowork_types::text::nearest;
use cowork_types::views::lint::{Finding, Waivers};
use cowork_types::{Error, Result, glob, pattern};
use std::collections::HashMap;
use std::ops::RangeInclusive;

struct Waiver {
    rule: String,
    file: Option<String>,
    /// Text that the finding's line or message must hold.
    text: Option<String>,
}

#[derive(Default)]
pub struct WaiverList {
    given: Vec<Waiver>,
    /// By file as findings name it: a rule, and the lines on which it is waived.
    commented: HashMap<String, Vec<(String, RangeInclusive<u64>)>>,
    texts: HashMap<String, String>,
}

fn known(rule: &str) -> Result<String> {
    let near = || nearest(rule, ALL.iter().map(|rule| rule.id)).map(|near| format!("Did you mean {near}?"));
    let unknown = || Error { hint: near(), ..Error::usage(format!("{rule} is no rule that can be waived")) };
    Rule::named(rule).filter(|rule| rule.id != NO_SKILL.id).map(|rule| rule.id.into()).ok_or_else(unknown)
}

impl WaiverList {
    pub fn load(Waivers { rules, file }: &Waivers, settings: &Settings) -> Result<Self> {
        let mut given = Vec::new();
        for written in rules {
            let (rule, file) =
                written.split_once('=').map_or((&**written, None), |(rule, glob)| (rule, Some(glob.into())));
            given.push(Waiver { rule: known(rule)?, file, text: None });
        }
        if let Some(file) = file {
            let document = Document::load(&settings.absolute(file), "the suppressions")?.value;
            let refuse = |why: String| Error::usage(format!("{}: {why}", file.display()));
            let entries = document.as_array().or(document["suppressions"].as_array());
            for (number, entry) in (1..).zip(entries.ok_or_else(|| refuse("it has no list of `suppressions`".into()))?)
            {
                let needed =
                    |key: &str| entry.string(key).ok_or_else(|| refuse(format!("entry {number} has no `{key}`")));
                needed("reason")?;
                given.push(Waiver {
                    rule: known(&needed("rule")?)?,
                    file: Some(needed("file")?),
                    text: entry.string("match"),
                });
            }
        }
        Ok(Self { given, ..Self::default() })
    }

    /// Returns the findings for comments that are not closed.
    pub fn read_comments(&mut self, package: &Package) -> Vec<Finding> {
        let (mut found, has_matches) = (package.found(), self.given.iter().any(|waiver| waiver.text.is_some()));
        let pages = package.pages.iter().map(|page| (&page.path, &page.text));
        for (path, text) in pages.chain(package.scripts.iter().map(|script| (&script.path, &script.text))) {
            self.texts.extend(has_matches.then(|| (package.shown(path), text.clone())));
            let (marker, mut open) = (pattern!(r"^\W*lint-skill:\s*ignore-(?:start\s+([a-z][a-z, -]*)|end)"), None);
            let mut ranges = Vec::new();
            for (number, marked) in
                (1..).zip(text.lines()).filter_map(|(number, line)| Some((number, marker.captures(line)?)))
            {
                ranges.extend(open.take().map(|(rules, start)| (rules, start..=number)));
                open = marked.get(1).map(|rules| (rules.as_str(), number));
            }
            if let Some((rules, start)) = open {
                found.add(&UNCLOSED_IGNORE, path, start as usize, "this `ignore-start` has no `ignore-end`");
                ranges.push((rules, start..=u64::MAX));
            }
            for (rules, lines) in ranges {
                let rules = rules.split([',', ' ']).map(|rule| (rule.into(), lines.clone()));
                self.commented.entry(package.shown(path)).or_default().extend(rules);
            }
        }
        super::within_scope(package, found.all)
    }

    pub fn covers(&self, Finding { rule, file, line, message, .. }: &Finding) -> bool {
        let on_its_line = |text: &str| {
            let mut lines = self.texts.get(file).into_iter().flat_map(|text| text.lines());
            line.and_then(|number| lines.nth(number as usize - 1)).is_some_and(|line| line.contains(text))
        };
        let names_it = |written: &String| {
            glob::matches(&format!("**/{}", written.trim_start_matches("./")).replace("//", "/"), file)
        };
        let is_given = self.given.iter().any(|waiver| {
            waiver.rule == *rule
                && waiver.file.as_ref().is_none_or(names_it)
                && waiver.text.as_ref().is_none_or(|text| message.contains(text) || on_its_line(text))
        });
        let mut commented = self.commented.get(file).into_iter().flatten();
        is_given || commented.any(|(waived, lines)| waived == rule && line.is_none_or(|line| lines.contains(&line)))
    }
}
