//! What a recording holds of its MCP servers, for a rerun to serve and for `scaffold` to write as mocks.

use crate::cassette::Cassette;
use cowork_types::connectors::{RecordedCall, RecordedServer, as_text, is_literal, tool_prefix};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::activity::ToolCall;
use cowork_types::json::{Fields, present};
use cowork_types::tools::{CONNECTOR_HOOK, is_own_server};
use indexmap::IndexSet;
use serde_json::{Map, Value, json};
use std::collections::HashMap;

/// Each that connected, but for Cowork's own. `evidence` is the cassette's.
pub fn recorded(cassette: &Cassette, evidence: &Evidence) -> Vec<RecordedServer> {
    let Some(context) = evidence.context.get() else { return Vec::new() };
    // Only then does the recording show which calls a hook or a rule kept from the server.
    let was_watched = cassette.data.control_out.iter().flatten().any(|line| line.contains(CONNECTOR_HOOK));
    let results = evidence.tool_results.seen().iter();
    let results: HashMap<_, _> = results.filter_map(|result| Some((result.tool_use_id.as_ref()?, result))).collect();
    let server = |listed: &Value| {
        let name = listed.string("name").filter(|name| !is_own_server(name) && listed["status"] == "connected")?;
        let prefix = tool_prefix(&name);
        let record = |call: &ToolCall| {
            let (tool, id) = (call.tool.strip_prefix(&prefix)?, call.id.as_ref()?);
            let result = results.get(id).filter(|result| !result.text.contains("No such tool available"))?;
            let unwatched = (!was_watched).then(|| (call.input.clone(), Value::Null));
            let (input, answer) = call.exchange.clone().or(unwatched)?;
            let is_error = answer.is_null() && result.is_error;
            let result = if answer.is_null() { result.searchable().0.into() } else { answer };
            Some(RecordedCall { id: id.clone(), tool: tool.into(), input, result, is_error })
        };
        let calls = Vec::from_iter(evidence.calls.seen().iter().filter_map(record));
        let offered = context.tools.iter().flatten().filter_map(|tool| tool.strip_prefix(&prefix));
        let tools = IndexSet::<_>::from_iter(offered.chain(calls.iter().map(|call| &*call.tool)));
        Some(RecordedServer { name, tools: tools.into_iter().map(str::to_owned).collect(), calls })
    };
    context.mcp_servers.iter().flatten().filter_map(server).collect()
}

fn text_of(result: &Value) -> String {
    let texts = result.as_array().map(|blocks| Vec::from_iter(blocks.iter().filter_map(|block| block.text("text"))));
    texts.map_or_else(|| as_text(result), |texts| texts.join("\n"))
}

/// The fields by which the calls differ become each result's `when`.
fn mock_of(calls: &[&RecordedCall]) -> Value {
    let entry = |call: &RecordedCall| {
        let fields = call.input.as_object().into_iter().flatten();
        let telling = fields.filter(|(key, value)| calls.iter().any(|other| other.input[*key] != **value));
        let rule = |value: &Value| if is_literal(value) { value.clone() } else { json!([value]) };
        let when = Map::from_iter(telling.map(|(key, value)| (key.clone(), rule(value))));
        let when = Some(when).filter(|when| !when.is_empty());
        present(json!({"when": when, "result": text_of(&call.result), "error": call.is_error.then_some(true)}))
    };
    let mut entries = Vec::from_iter(calls.iter().map(|call| entry(call)));
    // One with fewer conditions would also take the calls of one with more.
    entries.sort_by_key(|entry| std::cmp::Reverse(entry["when"].as_object().map_or(0, Map::len)));
    match &mut entries[..] {
        [] => json!({"result": "The recording has no call of this tool.", "error": true}),
        [only] => only.take(),
        _ => json!({"results": entries}),
    }
}

/// The value of `mcp.mocks` for the servers whose calls were recorded. A plugin's own program is left to run.
pub fn as_mocks(cassette: &Cassette, evidence: &Evidence) -> Option<Value> {
    let is_remote = |server: &&RecordedServer| {
        let prefix = tool_prefix(&server.name);
        let was_watched = |call: &ToolCall| call.tool.starts_with(&prefix) && call.exchange.is_some();
        evidence.calls.seen().iter().any(was_watched) || evidence.remote_servers.contains(&server.name)
    };
    let of_server = |server: &RecordedServer| {
        let of_tool = |tool: &String| mock_of(&Vec::from_iter(server.calls.iter().filter(|call| call.tool == *tool)));
        (server.name.clone(), Value::from_iter(server.tools.iter().map(|tool| (tool.clone(), of_tool(tool)))))
    };
    let mocks = Map::from_iter(recorded(cassette, evidence).iter().filter(is_remote).map(of_server));
    (!mocks.is_empty()).then(|| mocks.into())
}
