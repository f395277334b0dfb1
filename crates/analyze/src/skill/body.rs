//! `$CLAUDE_PLUGIN_ROOT` in a skill's commands. In the host loop it is a path of the host's, which the shell cannot see.

use super::hooks::{self, names_plugin_root};
use super::{Skill, plugin_name};
use crate::Severity::*;
use crate::files;
use crate::finding::{Findings, on_line};
use crate::markdown::{Block, Kind, blocks};
use cowork_plan::yaml::frontmatter;
use cowork_types::json::Fields;
use cowork_types::pattern;

const FIND_IT: &str = "If that path is missing, look for the plugin with `find /sessions -path …`.";

pub fn examine(skill: &Skill, found: &mut Findings) {
    for block in blocks(skill.text) {
        if block.is_tagged(&["bash", "sh", "shell", "zsh"]) {
            shell_block(skill, &block, found);
        } else if block.is_tagged(&["json", "jsonc", "json5"]) {
            block.lines.iter().for_each(|(number, line)| hooks::command(*number, line, found));
        } else if !matches!(block.kind, Kind::Fence(_)) {
            let calls_it =
                |line: &str| pattern!(r"Bash\([^)]*\)").find_iter(line).any(|call| names_plugin_root(call.as_str()));
            for (number, _) in block.lines.iter().filter(|(_, line)| calls_it(line)) {
                found.add(
                    Warn,
                    "plugin-root-in-vm-bash",
                    on_line(*number),
                    "the plugin's root is not in Cowork's shell",
                    FIND_IT,
                );
            }
        }
    }
}

/// The name that a `find … -path` looks for.
fn name_searched_for(find: &str) -> Option<&str> {
    let glob = pattern!(r#"-path\s+["']([^"']*)["']"#).captures(find)?.get(1)?.as_str();
    let shapes = [
        pattern!("/skills/([A-Za-z0-9_.-]+)/"),
        pattern!("/plugins/([A-Za-z0-9_.-]+)/"),
        pattern!("/([A-Za-z0-9_.-]+)/scripts"),
    ];
    shapes.iter().find_map(|shape| Some(shape.captures(glob)?.get(1)?.as_str()))
}

fn shell_block(skill: &Skill, block: &Block, found: &mut Findings) {
    let is_own = |name: &str| {
        let declared = frontmatter(skill.text).and_then(|fields| fields.ok()?.string("name"));
        let plugin = skill.plugin.as_deref();
        [declared, Some(files::name(&skill.dir)), plugin.map(files::name), plugin.and_then(plugin_name)]
            .iter()
            .flatten()
            .any(|own| own == name)
    };
    let uses: Vec<_> = block.lines.iter().filter(|(_, line)| names_plugin_root(line)).collect();
    let find = block.lines.iter().find(|(_, line)| !uses.is_empty() && pattern!(r"\bfind\b.*/sessions").is_match(line));
    let (severity, rule, message, fix) =
        match find.map(|(_, line)| name_searched_for(line).filter(|name| !is_own(name))) {
            None => (Warn, "plugin-root-in-vm-bash", "the plugin's root is not in Cowork's shell".into(), FIND_IT),
            Some(Some(other)) => (
                Warn,
                "guard-pattern-mismatch",
                format!("the fallback looks for {other}, which is neither this skill nor its plugin"),
                "Mend the -path.",
            ),
            Some(None) => (
                Info,
                "plugin-root-guarded",
                "the plugin's root is used, with a fallback".into(),
                "Try the fallback at `fidelity: hostloop`.",
            ),
        };
    uses.iter().for_each(|(number, _)| found.add(severity, rule, on_line(*number), &message, fix));
}
