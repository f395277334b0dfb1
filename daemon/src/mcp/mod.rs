//! The MCP servers that Cowork runs in its own process, and that the agent reaches through control requests.

mod access;
mod connectors;
mod device;
mod discovery;
mod played;
mod present;
mod provenance;
mod relay;
mod sent;
mod shell;
mod transfer;
mod web_fetch;

pub use access::Access;
pub use connectors::StandIns;
pub use device::{Device, DeviceTools, StagedDigests};
pub use played::MockModel;
pub use relay::Relay;
pub use sent::SentFiles;
pub use shell::{Shell, ShellEnd};
pub use transfer::SandboxFiles;
pub use web_fetch::Fetcher;

use cowork_plan::Plan;
use cowork_plan::launch::places::Places;
use cowork_plan::path_gate::PathGate;
use cowork_sandbox::SessionFiles;
use cowork_types::evidence::faults::Fault;
use cowork_types::evidence::records::McpError;
use cowork_types::json::Fields;
use cowork_types::tools::DEVICE_SERVER;
use serde_json::{Value, json};

const NO_SUCH_SERVER: i64 = -32601;
const BAD_ARGUMENTS: i64 = -32602;
const SERVER_FAILED: i64 = -32603;
const NO_SANDBOX: &str = "this session has no sandbox";

pub struct Servers<'a> {
    pub plan: &'a Plan,
    pub places: &'a Places,
    /// `None` at `protocol`.
    pub files: Option<&'a dyn SessionFiles>,
    pub fetcher: Option<Fetcher>,
    /// These two are `hostloop`'s.
    pub shell: Option<Shell<'a>>,
    pub path_gate: Option<PathGate>,
    /// `None` at `protocol`.
    pub access: Option<&'a dyn Access>,
    /// These two are the cloud lane's.
    pub device_tools: Option<DeviceTools<'a>>,
    pub relays: &'a [Relay],
    pub stand_ins: StandIns<'a>,
}

#[derive(Default)]
pub struct Served {
    /// The body of the control response.
    pub reply: Value,
    /// A user message that goes with it.
    pub follow_up: Option<String>,
    /// Settings that the agent must have before it.
    pub settings: Option<Value>,
    /// The server itself failed.
    pub fault: Option<McpError>,
    /// A mock or a recording has no answer to the call.
    pub misfit: Option<Fault>,
}

/// What a tool returns: text blocks.
#[derive(Default)]
struct Output {
    texts: Vec<String>,
    is_error: bool,
    follow_up: Option<String>,
    settings: Option<Value>,
}

impl Output {
    fn text(text: String) -> Self {
        Self { texts: vec![text], ..Self::default() }
    }

    fn error(text: String) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// An `Err` refuses the arguments.
type Called = Result<Output, String>;

fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Value {
    json!({
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "_meta": {"anthropic/alwaysLoad": true},
    })
}

/// Whether a mock or a recording stands in for it.
fn plays(plan: &Plan, server: &str) -> bool {
    plan.connectors.served().any(|name| name == server)
}

fn exists(plan: &Plan, server: &str) -> bool {
    plan.servers().contains(&server) || plays(plan, server)
}

fn tools(plan: &Plan, relays: &[Relay], server: &str) -> Vec<Value> {
    let is_host_loop = plan.is_host_loop();
    match server {
        _ if plays(plan, server) => connectors::declarations(&plan.connectors, server),
        DEVICE_SERVER => {
            device::declarations().into_iter().chain(relays.iter().flat_map(Relay::declarations)).collect()
        }
        "cowork" => [present::declaration(is_host_loop)].into_iter().chain(access::declarations()).collect(),
        "skills" => discovery::skill_tools(plan.skill_suggestions()),
        "plugins" => discovery::plugin_tools(),
        _ => is_host_loop.then(shell::declaration).into_iter().chain([web_fetch::declaration()]).collect(),
    }
}

fn response(request: &Value, outcome: Result<Value, (i64, String)>) -> Value {
    let id = &request["id"];
    json!({"mcp_response": match outcome {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}),
    }})
}

/// The reply to a message by which the agent gets to know a server. It changes nothing, and needs no sandbox.
pub fn handshake(plan: &Plan, relays: &[Relay], server: &str, message: &Value) -> Option<Value> {
    let result = match message.text("method") {
        _ if message.get("id").is_none() => return Some(json!({})),
        _ if !exists(plan, server) => return None,
        Some("initialize") => json!({
            "protocolVersion": message["params"].text("protocolVersion").unwrap_or("2025-06-18"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": server, "version": "1.0.0"},
        }),
        Some("tools/list") => json!({"tools": tools(plan, relays, server)}),
        _ => return None,
    };
    Some(response(message, Ok(result)))
}

impl Servers<'_> {
    pub async fn serve(&self, server: &str, message: &Value) -> Served {
        let mut served = Served::default();
        if let Some(reply) = handshake(self.plan, self.relays, server, message) {
            return Served { reply, ..served };
        }
        let params = &message["params"];
        let outcome = match message.text("method") {
            Some("tools/call") if plays(self.plan, server) => {
                let result;
                (result, served.misfit) = self.stand_ins.call(server, params).await;
                Ok(result)
            }
            _ if !exists(self.plan, server) => {
                let message = format!("There is no server named {server}");
                served.fault =
                    Some(McpError { server: server.into(), code: Some(NO_SUCH_SERVER), message: message.clone() });
                Err((NO_SUCH_SERVER, message))
            }
            Some("tools/call") if let Some((relay, name)) = self.relay_of(server, params) => {
                relay.call(name, &params["arguments"]).await
            }
            Some("tools/call") => {
                match self.call(server, params.text("name").unwrap_or_default(), &params["arguments"]).await {
                    Ok(Output { texts, is_error, follow_up, settings }) => {
                        (served.follow_up, served.settings) = (follow_up, settings);
                        let content: Vec<_> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
                        Ok(if is_error {
                            json!({"content": content, "isError": true})
                        } else {
                            json!({"content": content})
                        })
                    }
                    Err(why) => Err((BAD_ARGUMENTS, why)),
                }
            }
            _ => Ok(json!({})),
        };
        Served { reply: response(message, outcome), ..served }
    }

    /// The plugin's server whose tool is called, and its own name for that tool.
    fn relay_of<'p>(&self, server: &str, params: &'p Value) -> Option<(&Relay, &'p str)> {
        let name = params.text("name").filter(|_| server == DEVICE_SERVER)?;
        self.relays.iter().find_map(|relay| Some((relay, relay.own_name(name)?)))
    }

    async fn call(&self, server: &str, name: &str, arguments: &Value) -> Called {
        let declared = tools(self.plan, self.relays, server).into_iter().find(|tool| tool["name"] == name);
        let declared = declared.ok_or_else(|| format!("{server} has no tool named {name}"))?;
        let none = json!({});
        check(&declared["inputSchema"], if arguments.is_null() { &none } else { arguments }, "arguments")?;
        match (name, &self.fetcher, &self.shell) {
            _ if let Some(tools) = self.device_tools.as_ref().filter(|_| server == DEVICE_SERVER) => {
                Ok(tools.call(name, arguments).await.unwrap_or_else(Output::error))
            }
            ("present_files", ..) => present::files(self, self.files.ok_or(NO_SANDBOX)?, arguments).await,
            (access::ALLOW_DELETE | access::REQUEST_FOLDER, ..) => access::call(self, name, arguments).await,
            ("bash", _, Some(shell)) => Ok(shell.run(arguments, self.files).await),
            ("web_fetch", Some(fetcher), _) => Ok(fetcher.fetch(arguments.text("url").unwrap_or_default()).await),
            _ => Ok(Output::text(discovery::call(&self.plan.catalog, name, arguments).to_string())),
        }
    }
}

/// Holds arguments to the few schema keywords that these tools declare.
fn check(schema: &Value, value: &Value, place: &str) -> Result<(), String> {
    let kind = schema.text("type").unwrap_or_default();
    match (kind, value) {
        ("object", Value::Object(fields)) => {
            if let Some(missing) =
                schema.list("required").iter().filter_map(Value::as_str).find(|key| !fields.contains_key(*key))
            {
                return Err(format!("{place}.{missing} is required"));
            }
            let declared = fields.iter().filter_map(|(key, field)| Some((key, field, schema["properties"].get(key)?)));
            declared.into_iter().try_for_each(|(key, field, schema)| check(schema, field, &format!("{place}.{key}")))
        }
        ("array", Value::Array(items))
            if let Some((least, most)) = schema["minItems"].as_u64().zip(schema["maxItems"].as_u64())
                && !(least..=most).contains(&(items.len() as u64)) =>
        {
            Err(format!("{place} must have {least} to {most} items"))
        }
        ("array", Value::Array(items)) => {
            items.iter().try_for_each(|item| check(&schema["items"], item, &format!("{place}[]")))
        }
        ("string", Value::String(_)) if schema.get("enum").is_some() && !schema.list("enum").contains(value) => {
            Err(format!("{place} must be one of {}", schema["enum"]))
        }
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => Ok(()),
        _ => Err(format!("{place} must be of type {kind}")),
    }
}
