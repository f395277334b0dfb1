//! Paths that exist only on the author's computer, or only on one lane.

use crate::package::{Found, Language, Package, Page, Setting};
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use cowork_types::views::check::PartKind;
use std::collections::HashSet;

fn authors_path(line: &str) -> Option<&str> {
    let home = pattern!(
        r#"(?:^|[^\w./~}-]|file://)((?:/Users/|/home/|/Volumes/|[A-Za-z]:(?:\\+|/)Users(?:\\+|/))([A-Za-z][\w.-]*)(?:[/\\][^\s"'`),;]*)?)"#
    );
    let is_nobody = pattern!(
        r"(?i)^(claude|user_?(name)?|name|you|your.*|me|someone|shared|public|runner|node|vscode|linuxbrew|x+|foo|user\d)$"
    );
    let is_meant = |found: &regex::Captures| !is_nobody.is_match(&found[2]) && !found[1].contains("...");
    home.captures_iter(line)
        .find(is_meant)
        .and_then(|found| found.get(1))
        .map(|path| path.as_str().trim_end_matches('.'))
}

fn is_a_warning(line: &str) -> bool {
    pattern!(r"(?i)\b(never|not|don't|avoid|bad|wrong|instead of|e\.g|for example|example:|such as|like)\b|❌")
        .is_match(line)
}

/// Each kind is reported once for a file.
fn in_lines<'a>(file: &str, text: &str, lines: impl Iterator<Item = (usize, &'a str)>, found: &mut Found) {
    let local = pattern!(
        r"(?:^|[^\w.}/-])(/sessions/[^\s`'\x22)]*(?:mnt|outputs|uploads)\b)|(?:^|[\s`'\x22=])(mnt/(?:outputs|uploads))|(present_files|computer://)"
    );
    let cloud = pattern!(r"(?:^|[^\w.}/-])(/mnt/user-data[\w/]*|/mnt/skills|/home/claude)|(SendUserFile)");
    // A text that knows both lanes chooses between them.
    let is_aware = local.is_match(text) && cloud.is_match(text);
    let mut seen = HashSet::new();
    for (number, line) in lines.filter(|(_, line)| line.contains(['/', '\\', '_']) || line.contains("SendUser")) {
        if let Some(path) = authors_path(line).filter(|path| !is_a_warning(line) && seen.insert(*path)) {
            found.add(&AUTHOR_PATH, file, number, format!("{path} is a path of the author's computer"));
        }
        for (rule, shape, lane) in [(&LOCAL_ONLY, local, "Cowork's cloud"), (&CLOUD_ONLY, cloud, "a local session")] {
            let Some(named) = shape.captures(line).filter(|_| !is_aware && !is_a_warning(line)) else { continue };
            if !pattern!(r"(?i)\bif\b|\bor\b|\|\||\bfind\b|available").is_match(line) && seen.insert(rule.id) {
                found.add(rule, file, number, format!("{lane} has no {}", named.extract::<1>().1[0]));
            }
        }
    }
}

pub fn examine(page: &Page, found: &mut Found) {
    let is_followed = |setting| {
        !page.teaches && (page.kind != PartKind::Reference || matches!(setting, Setting::Shell | Setting::Prose))
    };
    let is_output = |line: &str, setting| match setting {
        Setting::Prose => page.kind == PartKind::Reference && line.contains(":\\"),
        _ => pattern!(r"^\s*(#|//|at |File )").is_match(line),
    };
    let lines = page.lines().filter(|(_, line, setting)| is_followed(*setting) && !is_output(line, *setting));
    in_lines(&page.path, &page.text, lines.map(|(number, line, _)| (number, line)), found);
}

pub fn of_programs(package: &Package, found: &mut Found) {
    for script in package.scripts.iter().filter(|script| script.language != Language::Other) {
        in_lines(&script.path, &script.text, super::scripts::code_lines(script), found);
    }
    let of_hooks = package.hooks.iter().map(|hook| (&hook.file, hook.line, &hook.written));
    for (file, line, written) in of_hooks.chain(package.servers.iter().map(|it| (&it.file, it.line, &it.written))) {
        if let Some(path) = authors_path(&written.to_string()) {
            found.add(
                &AUTHOR_PATH,
                file,
                line,
                format!("{} is a path of the author's computer", path.trim_end_matches('\\')),
            );
        }
    }
}
