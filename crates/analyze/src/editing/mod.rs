//! Help for whoever writes a scenario in an editor: completions, hover text, and adding rules to `answers`.

pub mod answers;
mod schema;
mod words;

use crate::by_file::{is_scenario, is_yaml};
use cowork_plan::fs::MAX_CONFIG_BYTES;
use cowork_plan::targets::is_in_scenarios_folder;
use cowork_types::{Error, Result};
use schema::Forms;
use std::ops::Range;
use std::path::Path;
use words::{Role, Step, Word};

/// It is put at the cursor, so that there is a word there even before one is typed.
const PLACEHOLDER: char = '_';

pub struct Cursor<'a> {
    file: &'a Path,
    text: &'a str,
    offset: usize,
}

pub struct Completion {
    pub label: String,
    pub text: String,
    pub is_key: bool,
    pub documentation: String,
}

/// On the cursor's line, from 1.
pub type Columns = Range<usize>;

/// An editor's text, without its byte-order mark.
fn buffer<'a>(file: &Path, text: &'a str) -> Result<&'a str> {
    match text.len() as u64 > MAX_CONFIG_BYTES {
        true => {
            Err(Error::usage(format!("{} is larger than the limit of {} MiB", file.display(), MAX_CONFIG_BYTES >> 20)))
        }
        false => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
    }
}

/// A place beyond the end of its line, or of the text, stands for that end.
fn offset_of(text: &str, (line, column): (usize, usize)) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let within = text[start..].lines().next().unwrap_or_default().chars().take(column.saturating_sub(1));
    start + within.map(char::len_utf8).sum::<usize>()
}

fn position_of(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..offset];
    (before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap_or_default().chars().count() + 1)
}

fn keys(word: &Word, taken: &[&str]) -> Vec<Completion> {
    let here = Forms::at(&word.path);
    // Under a list's key, the dash is supplied.
    let needs_dash = here.keys().is_empty() && word.role == Role::Open && !word.is_in_brackets;
    let path = Vec::from_iter(word.path.iter().copied().chain(needs_dash.then_some(Step::Item(0))));
    let forms = Forms::at(&path);
    let completion = |key: &str| {
        let is_flag = forms.inside(Step::Key(key)).values().keys().eq(["true"]);
        let (dash, value) = (if needs_dash { "- " } else { "" }, if is_flag { "true" } else { "" });
        let text = if word.role == Role::Key { key.into() } else { format!("{dash}{key}: {value}") };
        Completion { label: key.into(), text, is_key: true, documentation: schema::documentation(&path, key) }
    };
    forms.keys().into_iter().filter(|key| !taken.contains(key)).map(completion).collect()
}

fn values(word: &Word) -> impl Iterator<Item = Completion> {
    let completion = |(value, description): (String, &str)| Completion {
        label: value.clone(),
        text: value,
        is_key: false,
        documentation: description.into(),
    };
    Forms::at(&word.path).values().into_iter().map(completion)
}

impl<'a> Cursor<'a> {
    /// `position` is a line and a column, from 1.
    pub fn new(file: &'a Path, text: &'a str, position: (usize, usize)) -> Result<Self> {
        let text = buffer(file, text)?;
        Ok(Self { file, text, offset: offset_of(text, position) })
    }

    /// A new scenario says little of itself. It must have no other program's key, and have one of ours or lie among ours.
    fn is_in_scenario(&self) -> bool {
        let may_become_one = || {
            let (written, known) = (words::keys_beside(self.text, &[], self.offset), Forms::at(&[]).keys());
            let is_telling = |key: &&str| !["name", "session", "skills", "metrics", "execution"].contains(key);
            written.iter().all(|key| known.contains(key))
                && (written.iter().any(is_telling) || is_in_scenarios_folder(self.file))
        };
        is_yaml(self.file) && (is_scenario(self.file, self.text) || may_become_one())
    }

    fn columns(&self, bytes: Range<usize>) -> Columns {
        position_of(self.text, bytes.start).1..position_of(self.text, bytes.end).1
    }

    /// What may stand here, and what each would replace.
    pub fn completions(&self) -> Option<(Vec<Completion>, Columns)> {
        let mut typed = self.text.to_owned();
        typed.insert(self.offset, PLACEHOLDER);
        let word =
            words::at(&typed, self.offset).filter(|it| it.bytes.contains(&self.offset) && self.is_in_scenario())?;
        // In quotes, or right after a colon or a dash, the user is not choosing a word.
        if !word.text.starts_with(char::is_alphanumeric) && !word.text.starts_with(PLACEHOLDER)
            || word.text.len() != word.bytes.len()
            || word.text.contains(':')
        {
            return None;
        }
        let mut all = Vec::new();
        if word.role != Role::Value {
            all = keys(&word, &words::keys_beside(&typed, &word.path, self.offset));
        }
        if word.role != Role::Key {
            all.extend(values(&word));
        }
        Some((all, self.columns(word.bytes.start..word.bytes.end - PLACEHOLDER.len_utf8())))
    }

    /// Markdown about the word here, and where that word is.
    pub fn description(&self) -> Option<(String, Columns)> {
        let word = words::at(self.text, self.offset).filter(|_| self.is_in_scenario())?;
        let markdown = match word.role {
            Role::Key => schema::documentation(&word.path, word.text),
            _ => values(&word).find(|value| value.label == word.text)?.documentation,
        };
        (!markdown.is_empty()).then(|| (markdown, self.columns(word.bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `‸` is the cursor.
    fn with_cursor<T>(file: &str, marked: &str, ask: impl FnOnce(&Cursor) -> T) -> T {
        let plain = marked.trim_start_matches('\u{feff}');
        let position = position_of(plain, plain.find('‸').unwrap());
        ask(&Cursor::new(file.as_ref(), &marked.replace('‸', ""), position).unwrap())
    }

    fn offered(file: &str, marked: &str) -> Vec<String> {
        let found = with_cursor(file, marked, |cursor| cursor.completions());
        found.into_iter().flat_map(|(all, _)| all).map(|completion| completion.text).collect()
    }

    #[test]
    fn half_typed_text_is_completed_by_where_the_cursor_is() {
        for (rest, wanted, unwanted) in [
            ("‸", "assert: ", "prompt: "),
            ("fid‸\nassert: []", "fidelity: ", "assert: "),
            ("fid‸elity: cowork", "fidelity", "fidelity: "),
            ("fidelity: ‸", "cowork", "assert: "),
            ("lane: [local, ‸]", "remote", "assert: "),
            ("assert:\r\n  - tool_c‸\r\n", "tool_called: ", "assert: "),
            ("assert:\n- result: success\n- ‸", "result: ", "assert: "),
            ("assert:\n  - result: success\n    ‸", "no_delete_in_outputs: true", "result: "),
            ("assert:\n  - result: success\n  ‸", "- result: ", "result: "),
            ("assert:\n  - result: su‸ # why", "success", "true"),
            ("assert:\n  - artifact_json: {artifact: 'a, b', ‸", "equals: ", "artifact: "),
            ("assert:\n  - artifact_json: {artifact: a\n  - ‸", "result: ", "equals: "),
            ("assert:\n  - artifact_json:\n      ‸\n      path: a", "equals: ", "path: "),
            ("assert: [{result: success},\n  {‸}]", "result: ", "assert: "),
            ("session: &own\n  folders:\n    - {from: é, mode: ‸}", "rwd", "from: "),
            ("model_script:\n  - agent:\n      turns:\n        - bash: echo {{a}}\n        - ‸", "ask: ", "turns: "),
            ("name: |\n  assert:\n    - [\n‸", "assert: ", "result: "),
        ] {
            let offered = offered("/a.yaml", &format!("\u{feff}prompt: Go.\n{rest}"));
            assert!(
                offered.iter().any(|it| it == wanted) && offered.iter().all(|it| it != unwanted),
                "{rest}: {offered:?}"
            );
        }
    }

    #[test]
    fn nothing_is_offered_in_prose_or_in_other_programs_files() {
        for (file, text) in [
            ("/a.yaml", "prompt: Go ‸"),
            ("/a.yaml", "prompt: |\n  fidelity: ‸"),
            ("/a.yaml", "prompt: Go.\n# ‸"),
            ("/a.yaml", "prompt: Go.\nfidelity:‸"),
            ("/a.yaml", "prompt: Go.\nfidelity: '‸'"),
            ("/a.yaml", "name: CI\n‸"),
            ("/scenarios/a.yaml", "services: {}\n‸"),
            ("/a.md", "prompt: Go.\n‸"),
        ] {
            assert_eq!(offered(file, text), [""; 0], "{text}");
        }
        assert!(offered("/scenarios/new.yaml", "‸").contains(&"prompt: ".into()));
    }

    #[test]
    fn a_key_and_a_value_are_described_from_the_schema() {
        let describe = |text| with_cursor("/a.yaml", text, |cursor| cursor.description());
        let (markdown, columns) = describe("prompt: é\nassert: [{é: 1, res‸ult: success}]").unwrap();
        assert!(
            markdown.starts_with("The run ended this way.") && markdown.contains("`success`, `error`"),
            "{markdown}"
        );
        assert_eq!(columns, 17..23);
        assert_eq!(describe("prompt: x\nlane: re‸mote").unwrap().0, "A session in Cowork's cloud.");
        assert!(describe("prompt: x\nassert:\n- sem‸antic_matches: {}").unwrap().0.contains("so it spends"));
        assert_eq!(describe("prompt: x\nun‸known: 1"), None);
    }

    #[test]
    fn any_text_and_any_cursor_are_taken() {
        let pieces = [
            "- ", "-", "\n", "\r\n", " ", ":", ": ", "[", "]", "{", "}", ",", "'", "\"", "\\", "#", "é", "&", "assert",
            "\u{a0}",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let noise = String::from_iter((0..random.usize(..20)).map(|_| pieces[random.usize(..pieces.len())]));
            let text = format!("prompt: x\n{noise}");
            let cursor =
                Cursor::new("/scenarios/a.yaml".as_ref(), &text, (random.usize(..5), random.usize(..12))).unwrap();
            let spans = [cursor.completions().map(|it| it.1), cursor.description().map(|it| it.1)];
            assert!(spans.iter().flatten().all(|span| 1 <= span.start && span.start <= span.end), "{text:?}");
        }
    }
}
