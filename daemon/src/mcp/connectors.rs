//! Plays the MCP servers that a test mocks, and those that a recording holds.

use super::played::MockModel;
use crate::{blocking, lock};
use cowork_plan::connectors::{Connectors, MockServer};
use cowork_plan::fs::MAX_CONFIG_BYTES;
use cowork_store::file_tree::Tree;
use cowork_types::connectors::{MockResult, RecordedServer, ToolMock, as_text, breach, field};
use cowork_types::evidence::faults::{Code, Fault};
use cowork_types::files::Files;
use cowork_types::json::{Fields, map_strings, merged, present};
use cowork_types::pattern;
use cowork_types::text::excerpt;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Mutex;

pub struct StandIns<'a> {
    connectors: &'a Connectors,
    model: MockModel<'a>,
    /// By server: its calls and their results, for the model that plays it.
    history: Mutex<HashMap<String, String>>,
    /// How often each has answered: by server, tool, and the place of a sequence among the tool's results.
    answered: Mutex<HashMap<(String, String, usize), usize>>,
}

fn reply(result: &Value, is_error: bool) -> Value {
    let content = json!([{"type": "text", "text": as_text(result)}]);
    present(json!({"content": content, "isError": is_error.then_some(true)}))
}

fn declaration(name: &str, saved: Option<&Value>, description: Option<&str>) -> Value {
    let open = json!({"name": name, "inputSchema": {"type": "object", "additionalProperties": true}});
    let mut tool = merged([open, saved.cloned().unwrap_or_default(), present(json!({"description": description}))]);
    // With this the agent would want structured content of each result.
    tool.as_object_mut().map(|fields| fields.remove("outputSchema"));
    tool
}

pub(super) fn declarations(connectors: &Connectors, server: &str) -> Vec<Value> {
    let mocked = connectors.mocks.iter().filter(|mock| mock.name == server).flat_map(|mock| {
        let saved = |name: &str| mock.listing.iter().find(|tool| tool["name"] == name);
        mock.tools.iter().map(move |(name, tool)| declaration(name, saved(name), tool.description.as_deref()))
    });
    let recorded = connectors.recorded.iter().filter(|recorded| recorded.name == server);
    mocked.chain(recorded.flat_map(|it| &it.tools).map(|name| declaration(name, None, None))).collect()
}

impl<'a> StandIns<'a> {
    pub fn new(connectors: &'a Connectors, model: MockModel<'a>) -> Self {
        Self { connectors, model, history: Mutex::default(), answered: Mutex::default() }
    }

    fn next_turn(&self, server: &str, tool: &str, sequence: usize) -> usize {
        *lock(&self.answered).entry((server.into(), tool.into(), sequence)).and_modify(|count| *count += 1).or_default()
    }

    /// Returns the call's result, and a fault if the call is not one that the mock expects.
    pub(super) async fn call(&self, server: &str, params: &Value) -> (Value, Option<Fault>) {
        let (tool, input) = (params.text("name").unwrap_or_default(), &params["arguments"]);
        let outcome = match self.connectors.mocks.iter().find(|mock| mock.name == server) {
            Some(mock) => self.answer(mock, tool, input).await,
            None => {
                let recorded = self.connectors.recorded.iter().find(|recorded| recorded.name == server);
                let result = recorded.and_then(|recorded| self.of_recording(recorded, tool, params));
                result.ok_or("the recording has no answer to it".into())
            }
        };
        let fail = |why: String| {
            let message = format!("{tool} of {server} was called with {}: {why}", excerpt(&input.to_string(), 300));
            (
                reply(&why.into(), true),
                Some(Fault { code: Code::MockError, message, names: vec![server.into(), tool.into()] }),
            )
        };
        outcome.map_or_else(fail, |result| (result, None))
    }

    async fn answer(&self, server: &MockServer, tool: &str, input: &Value) -> Result<Value, String> {
        let mock = server.tools.get(tool).ok_or("it has no mock")?;
        if let Some(why) = blocking(|| breach(mock.expect.as_ref(), input)) {
            return Err(format!("that breaks `expect`, since {why}"));
        }
        let result = match &mock.played {
            Some(played) => {
                let earlier = lock(&self.history).get(&server.name).cloned().unwrap_or_default();
                let (text, is_error) = self.model.answer((server, played), (tool, input), &earlier).await?;
                reply(&text.into(), is_error)
            }
            None => blocking(|| self.written_result(server, (tool, mock), input))?,
        };
        if server.tools.values().any(|tool| tool.played.is_some()) {
            let line = format!("{tool} {input} → {}\n", result["content"][0]["text"]);
            lock(&self.history).entry(server.name.clone()).or_default().push_str(&line);
        }
        Ok(result)
    }

    fn written_result(
        &self,
        server: &MockServer,
        (tool, mock): (&str, &ToolMock),
        input: &Value,
    ) -> Result<Value, String> {
        let results = mock.all_results();
        let first = results.iter().position(|entry| breach(entry.when.as_ref(), input).is_none());
        let first = first.ok_or("no `when` of its mock fits that")?;
        let sequence = Vec::from_iter(results.iter().filter(|entry| entry.when == results[first].when));
        let MockResult { result, error, .. } =
            sequence[self.next_turn(&server.name, tool, first).min(sequence.len() - 1)];
        let mut result = result.clone();
        let filled = map_strings(&mut result, &mut |text| fill(text, input, server).map(|filled| *text = filled));
        Ok(filled.map_or_else(|why| reply(&why.into(), true), |()| reply(&result, *error == Some(true))))
    }

    fn of_recording(&self, server: &RecordedServer, tool: &str, params: &Value) -> Option<Value> {
        let mut calls = server.calls.iter().filter(|call| call.tool == tool);
        let call = match params["_meta"].text("claudecode/toolUseId") {
            Some(id) => calls.find(|call| call.id == id)?,
            None => calls.nth(self.next_turn(&server.name, tool, 0))?,
        };
        Some(match call.result.as_array() {
            Some(blocks) => json!({"content": Value::from_iter(blocks.iter().map(as_mcp_block))}),
            None => reply(&call.result, call.is_error),
        })
    }
}

/// The agent passes an image on in the shape of the Messages API.
fn as_mcp_block(block: &Value) -> Value {
    match block.get("source") {
        Some(source) => json!({"type": block["type"], "data": source["data"], "mimeType": source["media_type"]}),
        None => block.clone(),
    }
}

/// An error is the tool's. What is inserted is not read again.
fn fill(template: &str, input: &Value, server: &MockServer) -> Result<String, String> {
    let (value_of, mut trouble) = (|path: &str| field(input, path).map(as_text).unwrap_or_default(), None);
    let read = |written: &str| {
        let mut is_plain = true;
        let path = pattern!(r"\{input\.([^{}]+)\}").replace_all(written.trim(), |found: &regex::Captures| {
            let value = value_of(&found[1]);
            // The model chooses the value, and must not choose among the files beside the mocks.
            is_plain &= !value.is_empty() && !value.starts_with('.') && !value.contains(['/', '\\']);
            value
        });
        let mut trees = server.dirs.iter().filter(|_| is_plain).flat_map(|dir| Tree::open(dir, Vec::new()));
        let bytes = trees.find_map(|tree| tree.read(&path, MAX_CONFIG_BYTES).ok());
        bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()).ok_or_else(|| format!("Not found: {path}"))
    };
    let placeholder = pattern!(r"\{\{\s*(?:input\.([^{}\s]+)|file:((?:[^{}]|\{[^{}]*\})+))\s*\}\}");
    let filled = placeholder.replace_all(template, |found: &regex::Captures| match found.get(1) {
        Some(path) => value_of(path.as_str()),
        None => read(&found[2]).map_err(|why| trouble = Some(why)).unwrap_or_default(),
    });
    trouble.map_or(Ok(filled.into_owned()), Err)
}
