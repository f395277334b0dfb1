//! Which of a plugin's or skill's `references/` and `scripts/` files the run touched.

use super::event_log::EventLog;
use super::unless_empty;
use cowork_types::agent::event::Call;
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::ReferenceAccess;
use cowork_types::json::Fields;
use cowork_types::pattern;
use indexmap::IndexMap;
use indexmap::IndexSet;

/// Commands that name a file without taking in its content.
const NOT_READERS: [&str; 12] =
    ["rm", "mv", "mkdir", "touch", "chmod", "tee", "ls", "test", "[", "stat", "echo", "basename"];

pub fn derive(log: &EventLog, evidence: &mut Evidence) {
    evidence.references_read = read_by(log.main_calls()).unwrap_or_default();
    evidence.references_accessed = Collected::Yes(accessed_by(log.main_calls()));
}

pub fn read_by<'a>(calls: impl Iterator<Item = &'a Call>) -> Option<Vec<String>> {
    let paths: IndexSet<_> =
        calls.filter(|call| call.name == "Read").filter_map(|call| tail(call.input.text("file_path")?)).collect();
    unless_empty(paths.into_iter().map(str::to_owned).collect())
}

pub fn accessed_by<'a>(calls: impl Iterator<Item = &'a Call>) -> Vec<ReferenceAccess> {
    let mut accesses = IndexMap::<String, IndexSet<&str>>::new();
    // The agent's shell stays where a `cd` left it.
    let mut folder = String::new();
    for call in calls {
        let (via, paths) = match (call.name.as_str(), call.shell_command()) {
            ("Read", _) => ("read", Vec::from_iter(call.input.string("file_path"))),
            ("Grep", _) => ("grep", Vec::from_iter(call.input.string("path"))),
            (_, Some(command)) => ("bash", operands_read(command, &mut folder)),
            _ => continue,
        };
        for path in paths.iter().filter_map(|path| tail(path)) {
            accesses.entry(path.into()).or_default().insert(via);
        }
    }
    let record = |(path, via): (String, IndexSet<&str>)| ReferenceAccess {
        path,
        via: via.into_iter().map(Into::into).collect(),
    };
    accesses.into_iter().map(record).collect()
}

/// From the first `references` or `scripts` folder inside the mount of a plugin or skill.
fn tail(path: &str) -> Option<&str> {
    let mounts =
        [".local-plugins/", ".remote-plugins/", ".claude/plugins/synced/", ".claude/skills/", "claude-config/skills/"];
    let start = mounts.iter().filter_map(|mount| path.find(mount)).min()?;
    let at = ["/references/", "/scripts/"].iter().filter_map(|folder| path[start..].find(folder)).min()?;
    Some(&path[start + at + 1..]).filter(|_| !path.contains(".."))
}

/// A relative path is taken from `folder`, which follows each `cd`.
fn operands_read(command: &str, folder: &mut String) -> Vec<String> {
    let tokens: Vec<_> = pattern!(r#""[^"]*"|'[^']*'|>+&?|[;|&\n()`<]|[^\s;|&()`<>"']+"#)
        .find_iter(command)
        .map(|token| token.as_str())
        .collect();
    let mut read = Vec::new();
    for segment in tokens.split(|token| [";", "|", "&", "\n", "(", ")", "`"].contains(token)) {
        let previous = std::iter::once(&"").chain(segment);
        let words =
            segment.iter().zip(previous).filter(|(word, before)| !word.starts_with('>') && !before.starts_with('>'));
        let is_prefix = |word: &&str| ["sudo", "env"].contains(word) || pattern!(r"^-|^[[:word:]]+=").is_match(word);
        let mut words: Vec<_> = words.map(|(word, _)| word.trim_matches(['"', '\''])).skip_while(is_prefix).collect();
        match words.first().and_then(|program| program.rsplit('/').next()) {
            Some(program) if NOT_READERS.contains(&program) => continue,
            Some("cp") => drop(words.pop()),
            Some("cd") => {
                *folder = in_folder(folder, words.get(1).unwrap_or(&"/"));
                continue;
            }
            _ => {}
        }
        let is_staged = tail(&format!("{folder}/scripts/")).is_some();
        // In the skill's own folder only a path counts, and in `scripts` any word with an extension.
        let names_a_file = |word: &&&str| word.contains('/') || (is_staged && word.contains('.'));
        read.extend(words.iter().filter(names_a_file).map(|word| in_folder(folder, word)));
    }
    read
}

fn in_folder(folder: &str, path: &str) -> String {
    if path.starts_with(['/', '$']) {
        path.into()
    } else {
        format!("{}/{}", folder.trim_end_matches('/'), path.trim_start_matches("./"))
    }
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
            ("cat /sessions/s/mnt/.claude/skills/s/references/a.md", vec!["references/a.md"]),
            (
                "cd P/ && python3 scripts/a.py; cd scripts; sh ./b.sh; cd /tmp; sh scripts/c.sh",
                vec!["scripts/a.py", "scripts/b.sh"],
            ),
        ] {
            let command = command.replace("P/", "/sessions/s/mnt/.local-plugins/p/");
            let read = operands_read(&command, &mut String::new());
            assert_eq!(Vec::from_iter(read.iter().filter_map(|path| tail(path))), expected, "{command}");
        }
    }
}
