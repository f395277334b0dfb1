//! A package's scripts, and the commands that start them.

use super::entries::command_of;
use super::{Anchor, Mention, Package, Setting, name_of};
use crate::shell::{self, Command};
use cowork_types::pattern;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Python,
    Shell,
    Node,
    Other,
}

pub struct Script {
    pub path: String,
    pub text: String,
    pub language: Language,
    /// Only hooks and servers start it. In a local session those run on the user's computer.
    pub is_on_host: bool,
}

/// A command that starts one of the package's scripts.
pub struct Call {
    pub file: String,
    pub line: usize,
    pub script: String,
    /// The program in front of the script.
    pub launcher: Option<String>,
    pub arguments: Vec<String>,
    pub is_on_host: bool,
}

pub(crate) fn is_launcher(program: &str) -> bool {
    pattern!(r"^(python[\d.]*|py|node|(ba|z|da)?sh|fish|ruby|perl|tsx|ts-node|bun|deno|uvx?|npx|pipx|pwsh|php|Rscript|source|\.)$")
        .is_match(program)
}

pub(crate) fn is_script(path: &str) -> bool {
    pattern!(r"\.(py|sh|bash|zsh|[cm]?js|ts|rb|pl|R|ps1)$").is_match(path)
}

impl Script {
    /// The program that its first line names.
    pub fn shebang(&self) -> Option<&str> {
        let found = pattern!(r"\A\x{feff}?#![ \t]*(?:\S*/env[ \t]+(?:-\S+[ \t]+)*)?(\S+)").captures(&self.text)?;
        found.get(1).map(|program| program.as_str())
    }

    fn read(package: &Package, path: &str, is_on_host: bool) -> Self {
        let mut script =
            Self { path: path.into(), text: package.read_lossy(path), language: Language::Other, is_on_host };
        let ending = name_of(path).rsplit_once('.').map(|(_, ending)| ending);
        script.language = match ending.or(script.shebang().map(name_of)).unwrap_or_default() {
            "py" | "python" | "python3" => Language::Python,
            "sh" | "bash" => Language::Shell,
            "js" | "cjs" | "mjs" | "node" => Language::Node,
            _ => Language::Other,
        };
        script
    }
}

/// The place of the word that names what the command starts, and that word as a path.
pub(crate) fn started_by(command: &Command) -> Option<(usize, String)> {
    if !is_launcher(command.program()) {
        return command.words.first().filter(|word| word.contains('/')).map(|word| (0, word.clone()));
    }
    let mut words = command.words.iter().enumerate().skip(1);
    while let Some((index, word)) = words.next() {
        match word.as_str() {
            "-c" | "-e" | "-" | "--eval" => return None,
            "-m" => return words.next().map(|(index, module)| (index, format!("{}.py", module.replace('.', "/")))),
            "--with" | "--python" | "--directory" | "--project" | "--cwd" => _ = words.next(),
            _ if word.starts_with('-') || word == "run" || is_launcher(word) => {}
            _ => return Some((index, word.clone())),
        }
    }
    None
}

impl Package {
    /// The commands of its hooks and servers, each with its file and line.
    pub(crate) fn entry_commands(&self) -> impl Iterator<Item = (&String, Command)> {
        let of_hooks = self.hooks.iter().map(|hook| (&hook.file, hook.line, &hook.written));
        let all = of_hooks.chain(self.servers.iter().map(|server| (&server.file, server.line, &server.written)));
        all.flat_map(|(file, line, written)| {
            let commands = shell::commands(&command_of(written).unwrap_or_default(), line);
            commands.into_iter().map(move |command| (file, Command { line, ..command }))
        })
    }

    fn call(&self, file: &str, command: &Command, is_on_host: bool) -> Option<Call> {
        let (index, word) = started_by(command)?;
        let mention = Mention::of(&word).filter(|it| !is_on_host || it.anchor != Anchor::Relative)?;
        let script = self
            .resolve(file, mention)
            .filter(|it| is_script(it) || (!name_of(it).contains('.') && word.contains('/')) || is_on_host)?;
        let (launcher, arguments) =
            (command.words.first().filter(|_| index > 0).cloned(), command.words[index + 1..].into());
        Some(Call { file: file.into(), line: command.line, script: script.clone(), launcher, arguments, is_on_host })
    }

    pub(super) fn read_calls(&mut self) {
        let of_pages = self.pages.iter().flat_map(|page| {
            // In a drawing of a folder or in a sentence, a path alone is only a name.
            let is_command = |(setting, it): &&(Setting, Command)| {
                *setting == Setting::Shell
                    || is_launcher(it.program())
                    || it.words.get(1).is_some_and(|word| pattern!(r"^[-<$\w]").is_match(word))
                        && (*setting == Setting::Plain || it.words[0].starts_with(['.', '$', '{']))
            };
            page.commands.iter().filter(is_command).filter_map(|(_, command)| self.call(&page.path, command, false))
        });
        let of_entries = self.entry_commands().filter_map(|(file, command)| self.call(file, &command, true));
        let calls = Vec::from_iter(of_pages.chain(of_entries));

        let is_aside = pattern!(
            r"^workflows/|(^|/)(\.[^/]+|tests?|examples?|templates?|fixtures|evals?|assets|vendor)/|(^|/)test_|[._]test\.|conftest\.py$|\.min\.js$"
        );
        let is_shipped = |file: &&String| {
            let Some(skill) = self.skill_of(file) else { return false };
            let below = file[skill.len()..].trim_start_matches('/');
            is_script(file)
                && below.starts_with("scripts/")
                && !is_aside.is_match(below)
                && !self.ignored.contains(*file)
        };
        let mut paths = BTreeMap::from_iter(self.files.iter().filter(is_shipped).map(|file| (file, false)));
        let named = self.pages.iter().filter(|page| !page.teaches).flat_map(|page| {
            let words = pattern!(r"(\$\{\w+\}/)?(\b[\w.-]+/)+[\w.-]+\.(py|sh|[cm]?js)\b").find_iter(page.body());
            words
                .filter_map(|word| self.resolve(&page.path, Mention::of(word.as_str())?))
                .filter(|it| !is_aside.is_match(it))
        });
        paths.extend(named.map(|file| (file, false)));
        for (file, command) in self.entry_commands() {
            let own = command
                .words
                .iter()
                .filter_map(|word| self.resolve(file, Mention::of(word).filter(|it| it.is_anchored())?));
            own.filter(|file| is_script(file)).for_each(|file| _ = paths.insert(file, true));
        }
        calls.iter().for_each(|call| *paths.entry(&call.script).or_insert(true) &= call.is_on_host);
        let in_scope =
            paths.into_iter().filter(|(path, _)| self.is_in_scope(path) || calls.iter().any(|it| it.script == **path));
        self.scripts = Vec::from_iter(in_scope.map(|(path, is_on_host)| Script::read(self, path, is_on_host)));
        self.calls = calls;
    }
}
