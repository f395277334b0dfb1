//! A scenario's `rerun_ignore`. An entry that matches a file names that file, and any other names calls.

use super::recorded_turns::{RecordedTurns, Step};
use cowork_types::input::shapes::Text;
use cowork_types::{glob, pattern};
use regex::Regex;
use std::path::Path;

pub struct Ignored {
    globs: Vec<String>,
    /// By the index of the step.
    steps: Vec<bool>,
    /// Hooks and skills whose text is not compared.
    sources: Vec<String>,
    /// The entries that name nothing.
    pub idle: Vec<String>,
}

fn as_glob(entry: &str) -> String {
    let root = pattern!(r"^(?:\{\{\s*(?:root|mnt)\s*\}\}/|\./)?(?:mnt/)?(?:\{\{\s*(outputs|uploads)\s*\}\})?");
    let path = root.replace(entry, "$1");
    let path = path.trim_end_matches('/');
    if path.contains('/') { path.to_owned() } else { format!("**/{path}") }
}

/// A folder stands for all that it holds.
fn covers(glob: &str, path: &str) -> bool {
    let path = path.strip_prefix("mnt/").unwrap_or(path);
    Path::new(path).ancestors().filter_map(Path::to_str).any(|part| !part.is_empty() && glob::matches(glob, part))
}

/// Whole words of a call, in which `*` and a placeholder stand for any text.
fn as_words(entry: &str) -> Option<Regex> {
    let literals: Vec<_> = pattern!(r"\*+|\{\{\s*\w+\s*\}\}").split(entry).map(regex::escape).collect();
    Regex::new(&format!(r"(?s)(?:^|\W){}(?:$|\W)", literals.join(".*"))).ok()
}

impl Ignored {
    /// `files` are those that either run wrote.
    pub fn new(entries: &[Text], recorded_turns: &RecordedTurns, files: &[&str]) -> Self {
        let mut ignored = Self {
            globs: Vec::new(),
            steps: vec![false; recorded_turns.steps.len()],
            sources: Vec::new(),
            idle: Vec::new(),
        };
        for entry in entries.iter().map(|entry| entry.trim()) {
            let (glob, words) = (as_glob(entry), as_words(entry));
            let names_files = files.iter().any(|path| covers(&glob, path));
            let names = |index: usize, step: &Step| {
                let call = format!("{}: {}", step.tool, super::recorded_turns::gist(&step.input));
                let has_words = || words.as_ref().is_some_and(|words| words.is_match(&call));
                match names_files {
                    // The call that writes a file names it too, and what that call prints still counts.
                    true => step.tool == "Read" && has_words(),
                    false => entry == format!("step {}", index + 1) || glob::matches(entry, &step.tool) || has_words(),
                }
            };
            let named: Vec<_> =
                (0..recorded_turns.steps.len()).filter(|index| names(*index, &recorded_turns.steps[*index])).collect();
            // The whole ending, since a skill's name is also a word of its scripts' paths.
            let ends_with_it = |source: &&str| entry.contains(' ') && source.ends_with(&format!(" {entry}"));
            let sources = Vec::from_iter(recorded_turns.context.sources().filter(ends_with_it).map(str::to_owned));
            ignored.idle.extend((!names_files && named.is_empty() && sources.is_empty()).then(|| entry.to_owned()));
            ignored.sources.extend(sources);
            ignored.globs.extend(names_files.then_some(glob));
            named.into_iter().for_each(|index| ignored.steps[index] = true);
        }
        ignored
    }

    pub fn has_result(&self, step: usize) -> bool {
        self.steps[step]
    }

    pub fn has_source(&self, source: &str) -> bool {
        self.sources.iter().any(|named| named == source)
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.globs.iter().any(|glob| covers(glob, path))
    }

    /// Whether one entry names both.
    pub fn are_kin(&self, one: &str, other: &str) -> bool {
        self.globs.iter().any(|glob| covers(glob, one) && covers(glob, other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_names_files_or_calls_and_never_both() {
        let mut recorded_turns = RecordedTurns::default();
        for command in ["date +%N", "python3 /s/scripts/validate.py /s/mnt/outputs/log/a.txt"] {
            let input = serde_json::json!({"command": command});
            recorded_turns
                .steps
                .insert(command.into(), Step { tool: "Bash".into(), input, result: None, skill_dir: None });
        }
        let file = "outputs/log/a.txt";
        for (entry, expected) in [
            ("date", [true, false, false]),
            ("Bash", [true, true, false]),
            ("Bash: date*", [true, false, false]),
            ("step 2", [false, true, false]),
            ("{{skill_dir}}/scripts/validate.py", [false, true, false]),
            ("outputs/log/a.txt", [false, false, true]),
            ("{{outputs}}/log/", [false, false, true]),
            ("*.txt", [false, false, true]),
            ("outputs/*.csv", [false; 3]),
        ] {
            let ignored = Ignored::new(&[Text::try_from(entry.to_owned()).unwrap()], &recorded_turns, &[file]);
            assert_eq!([ignored.has_result(0), ignored.has_result(1), ignored.has_file(file)], expected, "{entry}");
            assert_eq!(ignored.idle.is_empty(), expected.contains(&true), "{entry}");
        }
    }
}
