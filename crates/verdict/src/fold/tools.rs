//! What the calls and their results add up to.

use super::event_log::{Actor, EventLog};
use cowork_types::agent::event::{Call, ToolResult};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::{
    EvidenceErrors, FileAttempt, Origin, PREVIEW_CHARS, PresentedFile, RedundantCall, StoredResult, Task, ToolTally,
    WebSearch,
};
use cowork_types::json::Fields;
use cowork_types::paths::normalize;
use cowork_types::pattern;
use cowork_types::text::{cut, sha256_hex};
use cowork_types::tools::{FILE_TOOLS, PRESENT_FILES};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use std::path::Path;

pub fn derive(log: &EventLog, evidence: &mut Evidence) {
    let mut errors = EvidenceErrors::default();
    evidence.tool_counts = Collected::Yes(counts(log));
    evidence.tool_errors = Collected::Yes(tallies(log));
    evidence.redundant_tool_calls = Collected::Yes(redundant(log));
    evidence.tasks = Collected::Yes(tasks(log, &mut errors));
    evidence.web_searches = log.main_calls().filter_map(|call| web_search(call, log)).collect();

    evidence.file_tool_attempts = Collected::Yes(file_attempts(log));
    let presents: Vec<_> = log.all_calls().filter(|call| call.name == PRESENT_FILES).collect();
    evidence.present_files_calls =
        Collected::Yes(presents.iter().filter(|call| presented_paths(call).next().is_some()).count() as u64);
    let presented = presents.iter().filter_map(|call| {
        presented(call, log).or_else(|| {
            errors.present_files_malformed += 1;
            None
        })
    });
    evidence.presented_files = Collected::Yes(presented.flatten().collect());
    errors.protocol_malformed = log.unreadable_lines;
    evidence.evidence_errors = (errors != EvidenceErrors::default()).then_some(errors);
}

pub fn stored(result: &ToolResult) -> StoredResult {
    StoredResult {
        tool_use_id: result.call_id.clone(),
        is_error: result.is_error,
        text: cut(&result.text, PREVIEW_CHARS).to_owned(),
        assert_text: Some(result.text.clone()),
        assert_text_truncated: Some(false),
    }
}

pub fn counts(log: &EventLog) -> IndexMap<String, u64> {
    tally(log.main_calls().map(|call| call.name.as_str()))
}

pub fn tally<'a>(names: impl Iterator<Item = &'a str>) -> IndexMap<String, u64> {
    let mut counts = IndexMap::new();
    names.for_each(|name| *counts.entry(name.to_owned()).or_default() += 1);
    counts
}

fn tallies(log: &EventLog) -> IndexMap<String, ToolTally> {
    let mut tallies = IndexMap::<_, ToolTally>::new();
    for (call, result) in log.all_calls().filter_map(|call| Some((call, log.result(call.id.as_deref())?))) {
        let tally = tallies.entry(call.name.clone()).or_default();
        tally.calls += 1;
        tally.errors += u64::from(result.is_error);
    }
    tallies
}

fn redundant(log: &EventLog) -> Vec<RedundantCall> {
    let mut groups = IndexMap::<_, u64>::new();
    for call in log.main_calls() {
        let mut input = call.input.clone();
        input.sort_all_objects();
        *groups.entry((&call.name, sha256_hex(input.to_string()))).or_default() += 1;
    }
    let repeated = groups.into_iter().filter(|(_, count)| *count > 1);
    repeated
        .map(|((name, hash), count)| RedundantCall { name: name.clone(), arg_hash: hash[..16].to_owned(), count })
        .collect()
}

fn tasks(log: &EventLog, errors: &mut EvidenceErrors) -> Vec<Task> {
    let mut tasks = IndexMap::<String, Task>::new();
    for call in log.main_calls() {
        let input = &call.input;
        match (call.name.as_str(), log.result(call.id.as_deref())) {
            ("TaskCreate", Some(result)) if result.is_error => {}
            ("TaskCreate", result) => {
                match result.and_then(|result| pattern!(r"^Task #(\S+) created successfully").captures(&result.text)) {
                    Some(found) => {
                        let task = Task {
                            id: found[1].to_owned(),
                            subject: input.string("subject").unwrap_or_default(),
                            status: "pending".into(),
                            description: input.string("description"),
                            active_form: input.string("activeForm"),
                        };
                        tasks.insert(task.id.clone(), task);
                    }
                    None => errors.task_tracking += 1,
                }
            }
            ("TaskUpdate", _) => {
                let id = input.string("taskId").unwrap_or_else(|| input["taskId"].to_string());
                if let (Some(task), Some(status)) = (tasks.get_mut(&id), input.string("status")) {
                    task.status = status;
                }
            }
            _ => {}
        }
    }
    tasks.into_values().collect()
}

fn web_search(call: &Call, log: &EventLog) -> Option<WebSearch> {
    let result = log.result(call.id.as_deref()).filter(|_| call.name == "WebSearch")?;
    let (_, links) = result.text.split_once("Links: ")?;
    let results = Vec::deserialize(&mut serde_json::Deserializer::from_str(links)).ok()?;
    Some(WebSearch { tool_use_id: call.id.clone(), query: call.input.string("query")?, results })
}

/// `file_path` and `path`, where they are text.
pub fn paths_of(input: &Value) -> IndexMap<String, String> {
    ["file_path", "path"].into_iter().filter_map(|key| Some((key.to_owned(), input.string(key)?))).collect()
}

fn file_attempts(log: &EventLog) -> Vec<FileAttempt> {
    let attempts = log.calls.iter().filter(|placed| FILE_TOOLS.contains(&placed.call.name.as_str())).map(|placed| {
        let paths = paths_of(&placed.call.input);
        let (origin, dispatch) = match placed.actor {
            Actor::Main => (Origin::Main, None),
            Actor::Subagent(index) => (Origin::Subagent, log.calls[index].call.id.clone()),
            Actor::Unknown => (Origin::Unknown, None),
        };
        FileAttempt {
            tool: placed.call.name.clone(),
            gate_path: paths.values().next().cloned(),
            paths,
            origin,
            parent_tool_use_id: dispatch.or(placed.call.parent.clone()),
            tool_use_id: placed.call.id.clone(),
        }
    });
    attempts.collect()
}

fn presented_paths(call: &Call) -> impl Iterator<Item = &str> {
    call.input.list("files").iter().filter_map(|file| file.text("file_path"))
}

/// Pairs each path with the one that came back. `None` when they cannot be paired.
fn presented(call: &Call, log: &EventLog) -> Option<Vec<PresentedFile>> {
    let result = log.result(call.id.as_deref())?;
    if result.is_error {
        // A refusal shows nothing, and its text is no path even if it starts with one.
        return Some(Vec::new());
    }
    let returned: Vec<_> = match result.blocks.as_slice() {
        [] => vec![result.text.as_str()],
        blocks => blocks.iter().map(|range| &result.text[range.clone()]).collect(),
    };
    let sent: Vec<_> = presented_paths(call).collect();
    if sent.len() != returned.len() || sent.len() != call.input.list("files").len() {
        return None;
    }
    let cwd = log.init.as_ref().and_then(|init| init.cwd.as_deref());
    let pair = |(from, to): (&str, &str)| {
        let (source, target) = (normalize(Path::new(from)), normalize(Path::new(to)));
        if !source.is_absolute() || !target.is_absolute() {
            return None;
        }
        // On an older baseline the host loop's agent starts in outputs itself, which is no scratchpad.
        let root = Some(Path::new(cwd?)).filter(|root| !root.ends_with("mnt/outputs"));
        let scratch_root = root.filter(|root| source.starts_with(root) && !source.starts_with(root.join("mnt")));
        let promoted = scratch_root.is_some_and(|root| target.starts_with(root.join("mnt/outputs")));
        Some(PresentedFile { from: from.into(), to: to.into(), promoted, leaked: scratch_root.is_some() && !promoted })
    };
    sent.into_iter().zip(returned).map(pair).collect()
}
