//! Reads one line of the agent's stdout.

use super::gate::Gate;
use crate::json::{self, Fields, Keep, is_truthy, take};
use serde_json::Value;

/// The subtype under which the failure of a slash command is passed on. The agent prints it as a message of the user's.
pub const COMMAND_ERROR: &str = "command_error";

#[derive(Debug, Clone)]
pub enum Event {
    Init(Init),
    /// `parent` is the call inside which it happened, if any.
    Text {
        text: String,
        parent: Option<String>,
    },
    Thinking {
        text: String,
        is_redacted: bool,
        parent: Option<String>,
    },
    /// The model named on an assistant message.
    Model {
        name: String,
        parent: Option<String>,
    },
    Call(Call),
    ToolResult(ToolResult),
    /// Text that the agent put in the user's mouth, such as a skill's body.
    Injected(String),
    /// Any other `system` message, whole.
    System {
        subtype: String,
        data: Value,
    },
    Request {
        id: String,
        request: Request,
    },
    /// The agent no longer wants a reply to the request with this id.
    Withdrawn(String),
    /// The `result` message, whole.
    Result(Value),
    InfraError {
        source: String,
        message: String,
    },
}

#[derive(Debug, Clone)]
pub struct Init {
    pub cwd: Option<String>,
    pub tools: Vec<String>,
    pub mcp_servers: Vec<Value>,
    pub skills: Vec<String>,
    /// What the user can type after a slash.
    pub commands: Vec<String>,
    pub agents: Vec<String>,
    /// Those that loaded.
    pub plugins: Vec<Value>,
    pub plugin_errors: Vec<Value>,
    pub mcp_server_errors: Vec<Value>,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub id: Option<String>,
    pub name: String,
    pub input: Value,
    pub parent: Option<String>,
    pub model: Option<String>,
}

impl Call {
    pub fn is_dispatch(&self) -> bool {
        matches!(self.name.as_str(), "Agent" | "Task") || self.input.get("subagent_type").is_some()
    }

    pub fn dispatch_type(&self) -> Option<&str> {
        self.input.text("subagent_type").or(self.input.text("subagentType"))
    }

    /// Those that a dispatch gives its sub-agent.
    pub fn declared_tools(&self) -> &[Value] {
        self.input.list(if self.input.get("tools").is_some() { "tools" } else { "allowedTools" })
    }

    pub fn shell_command(&self) -> Option<&str> {
        self.input.text("command").filter(|_| self.name == "Bash" || self.name == crate::tools::WORKSPACE_BASH)
    }
}

#[derive(Debug, Clone)]
pub struct ToolResult {
    pub call_id: Option<String>,
    pub is_error: bool,
    pub text: String,
    /// Where in `text` each block lies, when the content was a list.
    pub blocks: Vec<std::ops::Range<usize>>,
    pub agent_type: Option<String>,
    pub resolved_model: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Request {
    Hook(Hook),
    Gate(Gate),
    Mcp { server: String, message: Value },
}

#[derive(Debug, Clone)]
pub struct Hook {
    pub callback_id: String,
    pub tool: Option<String>,
    pub tool_input: Value,
    /// Null before the call.
    pub tool_response: Value,
    pub call_id: Option<String>,
    pub agent_id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unreadable {
    NotJson(String),
    /// A frame that breaks the protocol. If it is a request with an id, the agent is owed an error.
    Malformed {
        why: String,
        request_id: Option<String>,
    },
}

fn malformed(why: impl Into<String>) -> Unreadable {
    Unreadable::Malformed { why: why.into(), request_id: None }
}

/// All that this module reads of a frame that it does not pass on whole.
const READ: Keep = Keep::Fields(&[
    ("type", Keep::All),
    ("message", Keep::Fields(&[("content", Keep::All), ("model", Keep::All)])),
    ("parent_tool_use_id", Keep::All),
    ("tool_use_result", Keep::Fields(&[("agentType", Keep::All), ("resolvedModel", Keep::All)])),
    ("request_id", Keep::All),
    ("request", Keep::All),
    ("source", Keep::All),
]);

fn frame(line: &str) -> serde_json::Result<Value> {
    // Its start only spares a second reading.
    if line.starts_with(r#"{"type":"#) && !line.starts_with(r#"{"type":"system""#) {
        let frame = json::parse_keeping(line, &READ)?;
        if !matches!(frame.text("type"), Some("system" | "result")) {
            return Ok(frame);
        }
    }
    json::parse_keeping(line, &Keep::All)
}

pub fn parse_line(line: &str) -> Result<Vec<Event>, Unreadable> {
    let mut frame = frame(line).map_err(|error| Unreadable::NotJson(json::explain(&error)))?;
    let subtype = frame.string("subtype").unwrap_or_default();
    let event = match frame.text("type") {
        Some("assistant") => return Ok(assistant(&mut frame)),
        Some("user") => return Ok(user(&mut frame)),
        Some("system") if subtype == "init" => Event::Init(init(&frame)?),
        Some("system") => Event::System { subtype, data: frame },
        Some("control_request") => request(&mut frame)?,
        Some("control_cancel_request") => Event::Withdrawn(frame.string("request_id").unwrap_or_default()),
        Some("result") => Event::Result(frame),
        Some("infra_error") => Event::InfraError {
            source: frame.string("source").unwrap_or("hostloop-sidecar".into()),
            message: frame.string("message").unwrap_or_default(),
        },
        _ => return Ok(Vec::new()),
    };
    Ok(vec![event])
}

fn into_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { String::new() }
}

fn take_blocks(frame: &mut Value) -> Vec<Value> {
    match frame.get_mut("message").map(|message| take(message, "content")) {
        Some(Value::Array(blocks)) => blocks,
        _ => Vec::new(),
    }
}

fn assistant(frame: &mut Value) -> Vec<Event> {
    let (model, message_parent) = (frame["message"].string("model"), frame.string("parent_tool_use_id"));
    let mut events: Vec<_> =
        model.iter().map(|name| Event::Model { name: name.clone(), parent: message_parent.clone() }).collect();
    for mut block in take_blocks(frame) {
        let parent = block.string("parent_tool_use_id").or(message_parent.clone());
        events.push(match block.text("type") {
            Some("text") => Event::Text { text: into_text(take(&mut block, "text")), parent },
            Some("thinking") => {
                let text = into_text(take(&mut block, "thinking"));
                Event::Thinking { is_redacted: text.is_empty() && is_truthy(&block["signature"]), text, parent }
            }
            Some("tool_use") => Event::Call(Call {
                id: block.string("id"),
                name: block.string("name").unwrap_or_default(),
                input: take(&mut block, "input"),
                parent,
                model: model.clone(),
            }),
            _ => continue,
        });
    }
    events
}

fn user(frame: &mut Value) -> Vec<Event> {
    if let Some(said) = frame["message"].text("content").and_then(|text| text.strip_prefix("<local-command-stderr>")) {
        let data = serde_json::json!({"message": said.trim_end_matches("</local-command-stderr>")});
        return vec![Event::System { subtype: COMMAND_ERROR.into(), data }];
    }
    let details = take(frame, "tool_use_result");
    let read = |mut block: Value| match block.text("type")? {
        "text" => Some(Event::Injected(into_text(take(&mut block, "text")))),
        "tool_result" => {
            let (text, blocks) = result_text(take(&mut block, "content"));
            Some(Event::ToolResult(ToolResult {
                call_id: block.string("tool_use_id"),
                is_error: is_truthy(&block["is_error"]),
                text,
                blocks,
                agent_type: details.string("agentType"),
                resolved_model: details.string("resolvedModel"),
            }))
        }
        _ => None,
    };
    take_blocks(frame).into_iter().filter_map(read).collect()
}

/// A tool result's text, and where in it each block lies.
pub fn result_text(content: Value) -> (String, Vec<std::ops::Range<usize>>) {
    let items = match content {
        Value::Array(items) => items,
        Value::String(text) => return (text, Vec::new()),
        Value::Null => return Default::default(),
        other => return (other.to_string(), Vec::new()),
    };
    let (mut text, mut blocks) = (String::new(), Vec::new());
    for item in items {
        if !blocks.is_empty() {
            text.push(' ');
        }
        let start = text.len();
        match item.text("text") {
            Some(part) => text.push_str(part),
            None => text.push_str(&item.to_string()),
        }
        blocks.push(start..text.len());
    }
    (text, blocks)
}

fn init(frame: &Value) -> Result<Init, Unreadable> {
    let list = |key: &str| match &frame[key] {
        Value::Null | Value::Array(_) => Ok(frame.list(key)),
        _ => Err(malformed(format!("`{key}` of system/init is not a list"))),
    };
    let names =
        |key| Ok(list(key)?.iter().filter_map(|item| item.as_str().or(item.text("name")).map(str::to_owned)).collect());
    Ok(Init {
        cwd: frame.string("cwd"),
        tools: names("tools")?,
        mcp_servers: list("mcp_servers")?.to_vec(),
        skills: names("skills")?,
        commands: names("slash_commands").unwrap_or_default(),
        agents: names("agents").unwrap_or_default(),
        plugins: frame.list("plugins").to_vec(),
        plugin_errors: frame.list("plugin_errors").to_vec(),
        mcp_server_errors: frame.list("mcp_server_errors").to_vec(),
    })
}

fn request(frame: &mut Value) -> Result<Event, Unreadable> {
    let id = frame
        .string("request_id")
        .filter(|id| !id.is_empty())
        .ok_or_else(|| malformed("a control request has no request_id"))?;
    let mut body = take(frame, "request");
    let request = match body.text("subtype") {
        Some("hook_callback") => {
            let mut input = take(&mut body, "input");
            Request::Hook(Hook {
                callback_id: body.string("callback_id").unwrap_or_default(),
                tool: input.string("tool_name"),
                tool_input: take(&mut input, "tool_input"),
                tool_response: take(&mut input, "tool_response"),
                call_id: body.string("tool_use_id").or(input.string("tool_use_id")),
                agent_id: input.string("agent_id"),
            })
        }
        Some("mcp_message") => {
            Request::Mcp { server: body.string("server_name").unwrap_or_default(), message: take(&mut body, "message") }
        }
        _ => {
            Request::Gate(Gate::parse(body).map_err(|why| Unreadable::Malformed { why, request_id: Some(id.clone()) })?)
        }
    };
    Ok(Event::Request { id, request })
}
