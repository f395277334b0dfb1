//! Reads from a run's dir the texts that its graders look at.

use crate::file_tree::{Tree, is_packed_document};
use crate::run_dir::RunDir;
use cowork_types::agent::event::{Event, parse_line};
use cowork_types::assertions::{Assertion, focuses};
use cowork_types::document::Unreadable;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::material::Material;
use cowork_types::evidence::records::FileClass;
use cowork_types::file_names::EVENTS;
use cowork_types::files::{FileError, Files};
use cowork_types::focus::{Focus, RunText};
use cowork_types::input::shapes::TextOr;
use cowork_types::json::{self, Fields, present};
use cowork_types::paths::normalize;
use cowork_verdict::authored::{self, Roots};
use serde_json::{Value, json};
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The most that the Messages API takes.
const MAX_IMAGE_BYTES: usize = 3_750_000;
/// For a judge who reads the whole run: of one step, of a delivered file, of a scratch file, and of all the files.
const STEP_BYTES: usize = 3000;
const DELIVERED_BYTES: usize = 96 << 10;
const SCRATCH_BYTES: usize = 8 << 10;
const ALL_FILES_BYTES: usize = 160 << 10;
/// The scratchpad is the sandbox's home too, where programs keep these.
const NOT_THE_RUNS: [&str; 5] = ["mnt", ".cache", ".config", ".local", ".npm"];

pub struct FinishedRun<'a> {
    pub dir: &'a RunDir,
    pub prompt: &'a str,
    pub evidence: &'a Evidence,
    pub work: &'a Tree,
    pub scratchpad: &'a Tree,
}

/// Whether a path of the scratchpad may be one that a run, or its test, has put there.
pub fn is_workspace_path(path: &str) -> bool {
    !NOT_THE_RUNS.contains(&path) && path.rsplit('/').next() != Some(".git")
}

fn start_of(text: &str, max_bytes: usize) -> String {
    match text.floor_char_boundary(max_bytes) {
        end if end < text.len() => format!("{} … [{} more bytes were cut]", &text[..end], text.len() - end),
        _ => text.into(),
    }
}

fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

fn mock_calls(evidence: &Evidence) -> Result<String, String> {
    let calls = evidence.calls.get().ok_or("the run has no record of its calls")?;
    // Every replay comes here, and most call no connector.
    let results = evidence.tool_results.seen().iter().map(|result| (&result.tool_use_id, result));
    let results = LazyCell::new(|| HashMap::<_, _>::from_iter(results));
    let lines = calls.iter().filter_map(|call| {
        let ((input, _), result) = (call.exchange.as_ref()?, results.get(&call.id)?);
        let line = json!({
            "tool": call.tool,
            "input": input,
            "output": result.searchable().0,
            "isError": result.is_error.then_some(true),
            "verdict": if result.is_error { "tool_error" } else { "ok" },
        });
        Some(present(line).to_string())
    });
    Ok(Vec::from_iter(lines).join("\n"))
}

/// The texts that need none of the run's files, and so are in its cassette too.
pub fn of_evidence(evidence: &Evidence) -> Vec<(Focus, Material)> {
    let calls = mock_calls(evidence).map_or_else(Material::Unknown, Material::Text);
    let last = Material::Text(evidence.final_message.clone().unwrap_or_default());
    vec![(TextOr::Short(RunText::LastMessage), last), (TextOr::Short(RunText::MockCalls), calls)]
}

impl FinishedRun<'_> {
    pub fn roots(&self) -> Roots<'_> {
        Roots { work: self.work, scratchpad: self.scratchpad }
    }

    pub fn material(&self, assertions: &[Assertion]) -> Vec<(Focus, Material)> {
        let mut all = Vec::<(Focus, Material)>::new();
        for focus in focuses(assertions) {
            if all.iter().any(|(known, _)| *known == focus) {
                continue;
            }
            let text = |text: Result<String, String>| text.map_or_else(Material::Unknown, Material::Text);
            let material = match &focus {
                TextOr::Long(wanted) => self.file(&wanted.file),
                TextOr::Short(RunText::LastMessage) => text(Ok(self.last_message())),
                TextOr::Short(RunText::Trace) => text(self.trace().map(|lines| lines.join("\n"))),
                TextOr::Short(RunText::Files) => text(self.created().map(|paths| Vec::from_iter(paths).join("\n"))),
                TextOr::Short(RunText::MockCalls) => text(mock_calls(self.evidence)),
                TextOr::Short(RunText::Run) => text(self.whole_run()),
            };
            all.push((focus, material));
        }
        all
    }

    fn last_message(&self) -> String {
        self.evidence.final_message.clone().unwrap_or_default()
    }

    /// Without the control protocol, and without our own lines.
    fn trace(&self) -> Result<Vec<String>, String> {
        let mut lines = self.dir.lines(EVENTS).map_err(|error| error.message)?;
        lines.retain(|line| {
            let frame: Value = json::parse(line).unwrap_or_default();
            matches!(frame.text("type"), Some("system" | "assistant" | "user" | "result"))
                && !frame.text("subtype").is_some_and(|subtype| subtype.starts_with("cowork_"))
        });
        Ok(lines)
    }

    /// `outputs` and the scratchpad count as one folder, since either is where Cowork's agent puts a file with a bare name.
    fn created(&self) -> Result<BTreeSet<String>, String> {
        let unknown = || "it is not known which files the run created".to_owned();
        let before = self.evidence.pre_run_paths.get().filter(|_| self.evidence.has_whole_pre_run());
        let before = HashSet::<_>::from_iter(before.ok_or_else(unknown)?);
        let listed = self.evidence.workspace_files.get().ok_or_else(unknown)?.iter();
        let visible = listed.filter(|file| [FileClass::Output, FileClass::Mount].contains(&file.class));
        let scratch = self.scratchpad.walk("", &is_workspace_path);
        scratch.gap.map_or(Ok(()), Err)?;
        let scratch = scratch.files.into_iter().map(|file| format!("scratchpad/{}", file.path));
        let new = visible.map(|file| file.path.clone()).chain(scratch).filter(|path| !before.contains(path));
        let bare =
            |path: String| path.strip_prefix("outputs/").or(path.strip_prefix("scratchpad/")).unwrap_or(&path).into();
        Ok(new.map(bare).collect())
    }

    fn file(&self, written: &str) -> Material {
        let path = normalize(written.as_ref()).to_string_lossy().into_owned();
        let visible = self.evidence.user_visible_roots.seen().iter().any(|root| path.starts_with(&format!("{root}/")));
        let places = [(self.work, format!("outputs/{path}")), (self.scratchpad, path.clone())];
        let mut places = places.into_iter().chain(visible.then_some((self.work, path)));
        let Some((tree, path)) = places.find(|(tree, path)| tree.look(path) != Err(FileError::Absent)) else {
            return Material::Missing(format!("{written} is neither in outputs nor in the scratchpad"));
        };
        let read = || {
            if let Some(reading) = is_packed_document(&path).then(|| tree.document(&path)).transpose()?.flatten() {
                return Ok(match &*reading {
                    Ok(document) => Material::Text(document.text()),
                    Err(why @ Unreadable::Corrupt(_)) => Material::Missing(format!("{written} {why}")),
                    Err(why) => Material::Unknown(format!("{written} {why}")),
                });
            }
            let bytes = tree.read(&path, MAX_FILE_BYTES)?;
            Ok(match media_type(&bytes) {
                Some(_) if bytes.len() > MAX_IMAGE_BYTES => {
                    Material::Unknown(format!("{written} is too large a picture"))
                }
                Some(media_type) => Material::Image { media_type, bytes },
                None => Material::Text(encoding_rs::UTF_8.decode(&bytes).0.into()),
            })
        };
        read().unwrap_or_else(|error| match error {
            FileError::Absent => Material::Missing(format!("{written} is gone")),
            FileError::Wrong(why) => Material::Missing(format!("{written}: {why}")),
            FileError::Unknown(why) => Material::Unknown(format!("{written}: {why}")),
        })
    }

    /// What a judge needs most stands at the two ends, since a long text loses its middle.
    fn whole_run(&self) -> Result<String, String> {
        let mut text =
            format!("# The request\n{}\n\n# The final answer\n{}\n\n# The steps\n", self.prompt, self.last_message());
        for event in self.trace()?.iter().flat_map(|line| parse_line(line).unwrap_or_default()) {
            let (label, body) = match event {
                Event::Text { text, parent: None } => ("It said".into(), text),
                Event::Call(call) => (format!("It called {}", call.name), call.input.to_string()),
                Event::ToolResult(result) => {
                    (if result.is_error { "That failed" } else { "That gave" }.into(), result.text)
                }
                _ => continue,
            };
            text += &format!("{label}: {}\n", start_of(&body, STEP_BYTES));
        }
        let mut files = authored::list(self.evidence).ok_or("it is not known which files the run wrote")?;
        files.sort_by_key(|file| !file.is_delivered);
        let mut room = ALL_FILES_BYTES;
        for file in files {
            let (kind, share) =
                if file.is_delivered { ("A file", DELIVERED_BYTES) } else { ("A scratch file", SCRATCH_BYTES) };
            let content = (room > 0).then(|| file.text(self.roots(), MAX_FILE_BYTES).ok()).flatten();
            let shown = match content {
                Some(content) if content.contains('\0') => "[It is no text.]".into(),
                Some(content) => start_of(&content, share.min(room)),
                None => "[All of it was cut.]".into(),
            };
            room = room.saturating_sub(shown.len());
            text += &format!("\n# {kind} that it wrote: {}\n{shown}\n", file.path);
        }
        Ok(text)
    }
}
