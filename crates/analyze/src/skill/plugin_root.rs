//! The plugin's root in a skill's commands. The agent fills in the braced form, and the shell has no such variable.

use crate::package::{Found, Mention, Package, Page, Setting, name_of};
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use cowork_types::views::check::PartKind;
use std::collections::{BTreeSet, HashMap};

/// What is wrong with the `find` by which a command looks for the plugin.
fn flaw_of_search(package: &Package, page: &Page, find: &str) -> Option<String> {
    let glob = pattern!(r#"-(?:i?path|i?name|wholename)\s+["']?([^"'\s]*)"#).captures(find)?.get(1)?.as_str();
    let inner = |name: &str| package.files.iter().any(|file| file.split('/').any(|part| part == name));
    let own = [package.name.clone(), crate::files::name(&package.root)];
    let names = Vec::from_iter(
        glob.split('/').map(|name| name.trim_matches('*')).filter(|name| pattern!(r"^[\w.-]+$").is_match(name)),
    );
    let is_under_skills = |name: &str| glob.contains(&format!("skills/{name}")) && inner(name);
    match names.iter().find(|name| own.iter().any(|own| own == *name) && !is_under_skills(name)) {
        Some(name) if package.is_plugin && !inner(name) => Some(format!(
            "the fallback looks for a folder called {name}, and an installed plugin's folder is called plugin_<id>"
        )),
        Some(_) => None,
        None => {
            let is_known = |name: &str| {
                inner(name)
                    || page.fields.text("name") == Some(name)
                    || pattern!(r"^\.|plugins?_?$|^(mnt|skills|sessions)$").is_match(name)
            };
            names
                .iter()
                .find(|name| !is_known(name))
                .map(|other| format!("the fallback looks for {other}, which is neither this skill nor its plugin"))
        }
    }
}

pub fn examine(package: &Package, page: &Page, found: &mut Found) {
    let variable = pattern!(r"\$(\{)?CLAUDE_(?:PLUGIN_ROOT|SKILL_DIR)(?-u:\b)(\})?");
    if !variable.is_match(&page.text) {
        return;
    }
    let lines = Vec::from_iter(page.lines());
    let mut searches = HashMap::new();
    for block in lines.chunk_by(|a, b| a.2 == b.2 && a.0 + 1 == b.0).filter(|block| block[0].2 != Setting::Prose) {
        let find = block.iter().find(|(_, line, _)| pattern!(r"\bfind\b.*/sessions").is_match(line));
        if let Some(flaw) = find.map(|(_, find, _)| flaw_of_search(package, page, find)) {
            searches.extend(block.iter().map(|(number, ..)| (*number, flaw.clone())));
        }
    }
    let is_assigned = pattern!(r"\bCLAUDE_(PLUGIN_ROOT|SKILL_DIR)=").is_match(&page.text);
    let mut seen = BTreeSet::new();
    for (setting, command) in &page.commands {
        let is_command = *setting == Setting::Shell || crate::package::is_launcher(command.program());
        let names_own = |word: &String| Mention::of(word).is_some_and(|it| package.resolve(&page.path, it).is_some());
        let is_own =
            command.all_words().any(names_own) || (is_command && !page.teaches && page.kind != PartKind::Reference);
        let Some(used) = command.all_words().find_map(|word| variable.captures(word)).filter(|_| is_own) else {
            continue;
        };
        let is_location = |option: &str| pattern!(r"^--[a-z-]*(root|dir|path|base|plugin)[a-z-]*$").is_match(option);
        let forwards = command.words.windows(2).any(|pair| is_location(&pair[0]) && variable.is_match(&pair[1]))
            || command
                .words
                .iter()
                .filter_map(|word| word.split_once('='))
                .any(|(option, value)| is_location(option) && variable.is_match(value));
        let (rule, why) = match (searches.get(&command.line), used.get(1).and(used.get(2))) {
            (Some(Some(flaw)), _) => (&GUARD_MISMATCH, flaw.clone()),
            (Some(None), _) => (&ROOT_GUARDED, "the plugin's root is used, with a fallback".into()),
            (None, None) if is_assigned || (used.get(1).is_some() && !command.all_words().any(names_own)) => continue,
            (None, None) => (
                &ROOT_BARE,
                format!("the agent does not fill in `{}`, and in Cowork's shell that variable is empty", &used[0]),
            ),
            _ if forwards && !["uv", "npm", "git"].contains(&name_of(command.program())) => {
                (&ROOT_FORWARDED, "the script gets the shell's path of the plugin, which a file tool refuses".into())
            }
            _ => (&ROOT_BRACED, "the plugin's root works here because Cowork rewrites it for the shell".into()),
        };
        if seen.insert(command.line) {
            found.add(rule, &page.path, command.line, why);
        }
    }
}
