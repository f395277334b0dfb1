//! The sub-agent types that a plugin defines, and those that a skill names.

use super::{Skill, plugin_name};
use crate::Severity::*;
use crate::files::{beneath, has_extension};
use crate::finding::{Findings, on_line};
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_plan::yaml::frontmatter;
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::text::listing;
use std::collections::BTreeSet;
use std::path::Path;

/// Each as `<plugin>:<agent>`.
pub fn agent_types(plugin: &Path) -> BTreeSet<String> {
    let Some(prefix) = plugin_name(plugin) else { return BTreeSet::new() };
    let named = |file: &Path| {
        let text = read_text(file, "the agent", MAX_CONFIG_BYTES).ok()?;
        // The agent forgives frontmatter that is not YAML, and many descriptions make it so.
        let by_line = || Some(pattern!(r#"(?m)^name:[ \t]*["']?([^"'\r\n]+)"#).captures(&text)?[1].trim().to_owned());
        frontmatter(&text)?.map_or_else(|_| by_line(), |fields| fields.string("name"))
    };
    let files = beneath(&plugin.join("agents")).filter(|file| has_extension(file, &["md"]));
    files
        .map(|file| {
            format!(
                "{prefix}:{}",
                named(&file).unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into())
            )
        })
        .collect()
}

pub fn pinned_types(skill: &Skill, found: &mut Findings) {
    // Most skills name none, and then the plugin's agents need not be read.
    if !skill.text.contains("subagent_type") {
        return;
    }
    let (own, known) =
        (skill.plugin.as_deref().and_then(plugin_name), skill.plugin.as_deref().map(agent_types).unwrap_or_default());
    for (number, line) in (1..).zip(skill.text.lines()) {
        let pinned = pattern!(r#"subagent_type["'`]?\s*[:=]\s*["'`]?([A-Za-z0-9_.:/-]+)"#).captures_iter(line);
        for kind in pinned
            .map(|found| found.extract::<1>().1[0].trim_end_matches('.'))
            .filter(|kind| *kind != "general-purpose" && !known.contains(*kind))
        {
            let (severity, rule, why) = match kind.split_once(':').map(|(prefix, _)| own.as_deref() == Some(prefix)) {
                Some(true) if !known.is_empty() => {
                    (Warn, "subagent-type-not-found-in-plugin", "is no agent of this plugin")
                }
                Some(false) => {
                    (Info, "subagent-type-unresolvable", "belongs to another plugin, which may not be installed")
                }
                _ => (Info, "subagent-type-unknown", "is not defined here, and works only if it is built in"),
            };
            found.add(
                severity,
                rule,
                on_line(number),
                format!("the sub-agent type {kind} {why}"),
                format!("This plugin defines: {}.", listing(&known)),
            );
        }
    }
}
