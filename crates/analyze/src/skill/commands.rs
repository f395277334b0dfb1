//! Shell commands that the sandbox will stop: by its network rule, its read-only plugin folder, or a program that it lacks.

use crate::package::{Found, Mention, Package, Page, Setting};
use crate::shell::Command;
use cowork_types::allowlist::{Allowlist, is_local_name};
use cowork_types::pattern;
use cowork_types::skill_rules::*;
use cowork_types::views::check::PartKind;
use std::collections::{HashMap, HashSet};

/// A Mac or Windows has these, or they need a machine of their own.
#[rustfmt::skip]
const HOST_PROGRAMS: [&str; 19] = [
    "osascript", "pbcopy", "pbpaste", "open", "say", "sips", "mdfind", "mdls", "textutil", "afplay", "screencapture", "plutil",
    "xcodebuild", "launchctl", "gsed", "gdate", "powershell", "pwsh", "docker",
];

#[derive(serde::Deserialize)]
pub struct Fetch {
    pub line: usize,
    pub url: String,
    pub is_guarded: bool,
}

/// Each host is reported once for a file, at its first call that nothing guards.
pub fn network(file: &str, mut fetches: Vec<Fetch>, allowlist: &Allowlist, found: &mut Found) {
    fetches.sort_by_key(|fetch| fetch.is_guarded);
    let mut seen = HashSet::new();
    for Fetch { line, url, is_guarded } in &fetches {
        let host = pattern!(r"^https?://(?:[^/@\s]*@)?([A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]+)(?:[:/?#]|$)")
            .captures(url);
        let Some((_, [host])) = host.map(|found| found.extract()) else { continue };
        if !is_local_name(host)
            && !pattern!(r"/(project|org|owner|user)/repo\b").is_match(url)
            && allowlist.permit(host).is_none()
            && seen.insert(host)
        {
            let rule = if *is_guarded { &HOST_REFUSED_GUARDED } else { &HOST_REFUSED };
            found.add(rule, file, *line, format!("it calls {host}, which Cowork's network refuses"));
        }
    }
}

/// Each command with its words after the variables that earlier ones have set are filled in.
pub fn with_variables<'a>(commands: impl Iterator<Item = &'a Command>) -> Vec<Command> {
    let mut values = HashMap::<String, String>::new();
    let fill = |word: &String, values: &HashMap<String, String>| {
        let value = |found: &regex::Captures| values.get(found.extract::<1>().1[0]).cloned().unwrap_or(found[0].into());
        pattern!(r"^\$(?:\{(\w+)\}|(\w+))").replace(word, value).into_owned()
    };
    let filled = |command: &Command| {
        let declared = command.words.iter().filter(|_| ["export", "local", "readonly"].contains(&command.program()));
        for (name, value) in command.assignments.iter().chain(declared).filter_map(|word| word.split_once('=')) {
            values.insert(name.into(), cowork_types::text::cut(&fill(&value.into(), &values), 500).into());
        }
        let [words, writes] =
            [&command.words, &command.writes].map(|words| words.iter().map(|word| fill(word, &values)).collect());
        Command { words, writes, ..command.clone() }
    };
    commands.map(filled).collect()
}

pub fn fetches(commands: &[Command]) -> Vec<Fetch> {
    let is_fetch = |it: &&Command| {
        ["curl", "wget"].contains(&it.program()) || it.words.starts_with(&["git".into(), "clone".into()])
    };
    let of = |command: &Command| {
        let url = command.words.iter().find(|word| word.starts_with("http"))?;
        Some(Fetch { line: command.line, url: url.clone(), is_guarded: command.is_guarded })
    };
    commands.iter().filter(is_fetch).filter_map(of).collect()
}

pub fn examine(package: &Package, page: &Page, allowlist: &Allowlist, found: &mut Found) {
    // A reference is as often a manual for the user's own machine.
    if page.teaches || page.kind == PartKind::Reference {
        return;
    }
    let commands = with_variables(page.commands.iter().map(|(_, command)| command));
    let lines = HashMap::<_, _>::from_iter(page.lines().map(|(number, line, _)| (number, line)));
    let mut calls = fetches(&commands);
    calls.retain(|call| {
        lines
            .get(&call.line)
            .is_none_or(|line| !pattern!(r"(?i)\b(never|don't|do not|e\.g|such as)\b|❌").is_match(line))
    });
    let has_fallback =
        pattern!(r"(?i)\bif\b[^.\n]{0,60}\b(fails|blocked|refused|unreachable|offline|no network)|fall ?back")
            .is_match(&page.text);
    calls.iter_mut().for_each(|call| call.is_guarded |= has_fallback);
    network(&page.path, calls, allowlist, found);

    let is_own = |word: &&String| Mention::of(word).is_some_and(Mention::is_anchored);
    let by_commands = commands.iter().filter_map(|it| Some((it.line, it.targets().into_iter().find(is_own)?.as_str())));
    let told = pattern!(
        r"(?i)\b(?:save|write|store|append|cache|log|persist)\b[^.`]{0,60}\b(?:to|in|into|under|at|as) `?(\$\{CLAUDE_(?:PLUGIN_ROOT|SKILL_DIR)\}[\w./-]*)"
    );
    let by_words = page.lines().filter(|(_, line, _)| !pattern!(r"(?i)never|not\b|n't").is_match(line));
    let by_words = by_words.filter_map(|(number, line, _)| Some((number, told.captures(line)?.get(1)?.as_str())));
    for (line, path) in std::collections::BTreeMap::from_iter(by_commands.chain(by_words)) {
        found.add(
            &PLUGIN_FOLDER_WRITE,
            &page.path,
            line,
            format!("it writes to {path}, and the plugin's folder is read-only"),
        );
    }

    let mut seen = HashSet::new();
    for (_, command) in page.commands.iter().filter(|(setting, it)| *setting == Setting::Shell && !it.is_guarded) {
        let program = command.program();
        if HOST_PROGRAMS.contains(&program) && !package.files.contains(program) && seen.insert(program) {
            found.add(&PROGRAM_MISSING, &page.path, command.line, format!("Cowork's sandbox has no {program}"));
        }
    }
}
