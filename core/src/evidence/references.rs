//! Which of a plugin's `references/` and `scripts/` files the run touched.

use super::records::ReferenceAccess;
use super::trail::Trail;
use super::{Evidence, unless_empty};
use crate::agent::event::Call;
use crate::json::Fields;
use crate::pattern;
use indexmap::{IndexMap, IndexSet};

/// Commands that name a file without taking in its content.
const NOT_READERS: [&str; 12] =
    ["rm", "mv", "mkdir", "touch", "chmod", "tee", "ls", "test", "[", "stat", "echo", "basename"];

pub fn derive(trail: &Trail, evidence: &mut Evidence) {
    evidence.references_read = read_by(trail.main_calls());
    evidence.references_accessed = Some(accessed_by(trail.main_calls()));
}

pub fn read_by<'a>(calls: impl Iterator<Item = &'a Call>) -> Option<Vec<String>> {
    let paths: IndexSet<_> =
        calls.filter(|call| call.name == "Read").filter_map(|call| tail(call.input.text("file_path")?)).collect();
    unless_empty(paths.into_iter().map(str::to_owned).collect())
}

pub fn accessed_by<'a>(calls: impl Iterator<Item = &'a Call>) -> Vec<ReferenceAccess> {
    let mut accesses = IndexMap::<&str, IndexSet<&str>>::new();
    for call in calls {
        let (via, paths) = match (call.name.as_str(), call.shell_command()) {
            ("Read", _) => ("read", call.input.text("file_path").into_iter().collect()),
            ("Grep", _) => ("grep", call.input.text("path").into_iter().collect()),
            (_, Some(command)) if command.contains("-plugins/") => ("bash", operands_read(command)),
            _ => continue,
        };
        for path in paths.into_iter().filter_map(tail) {
            accesses.entry(path).or_default().insert(via);
        }
    }
    let record = |(path, via): (&str, IndexSet<&str>)| ReferenceAccess {
        path: path.into(),
        via: via.into_iter().map(Into::into).collect(),
    };
    accesses.into_iter().map(record).collect()
}

/// From the first `references` or `scripts` folder inside a plugin mount.
fn tail(path: &str) -> Option<&str> {
    let start = [".local-plugins/", ".remote-plugins/"].iter().filter_map(|mount| path.find(mount)).min()?;
    let at = ["/references/", "/scripts/"].iter().filter_map(|folder| path[start..].find(folder)).min()?;
    Some(&path[start + at + 1..]).filter(|_| !path.contains(".."))
}

fn operands_read(command: &str) -> Vec<&str> {
    let tokens: Vec<_> = pattern!(r#""[^"]*"|'[^']*'|>+&?|[;|&\n()`<]|[^\s;|&()`<>"']+"#)
        .find_iter(command)
        .map(|token| token.as_str())
        .collect();
    let mut read = Vec::new();
    for segment in tokens.split(|token| [";", "|", "&", "\n", "(", ")", "`"].contains(token)) {
        let previous = std::iter::once(&"").chain(segment);
        let words =
            segment.iter().zip(previous).filter(|(word, before)| !word.starts_with('>') && !before.starts_with('>'));
        let is_prefix = |word: &&str| ["sudo", "env"].contains(word) || pattern!(r"^-|^\w+=").is_match(word);
        let mut words: Vec<_> = words.map(|(word, _)| word.trim_matches(['"', '\''])).skip_while(is_prefix).collect();
        match words.first().and_then(|program| program.rsplit('/').next()) {
            Some(program) if NOT_READERS.contains(&program) => continue,
            Some("cp") => drop(words.pop()),
            _ => {}
        }
        read.extend(words);
    }
    read
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reading_counts() {
        for (command, expected) in [
            ("sudo env A=1 python3 P/scripts/a.py | head", vec!["scripts/a.py"]),
            ("ls P/references/a.md && cat \"P/references/b c.md\"", vec!["references/b c.md"]),
            ("cp P/references/a.md P/references/b.md", vec!["references/a.md"]),
            ("cat x >P/references/a.md; rm P/scripts/a.py; cat P/references/../a.md", vec![]),
            ("cat /sessions/s/mnt/.claude/skills/s/references/a.md", vec![]),
        ] {
            let command = command.replace("P/", "/sessions/s/mnt/.local-plugins/p/");
            assert_eq!(operands_read(&command).into_iter().filter_map(tail).collect::<Vec<_>>(), expected, "{command}");
        }
    }
}
