//! Tells an MCP server that is broken from one that a test cannot reach or log in to.

use crate::fold::event_log::EventLog;
use cowork_types::connectors::tool_prefix;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::{Declared, Server};
use cowork_types::evidence::faults::{Code, Fault, SERVERS_LINE, quote};
use cowork_types::json::Fields;
use cowork_types::pattern;
use serde_json::Value;

/// Also gives each server in the evidence the status that it settled on.
pub(super) fn derive(log: &EventLog, declared: &Declared, evidence: &mut Evidence) -> Vec<Fault> {
    evidence.remote_servers =
        declared.servers.iter().filter(|it| it.program.is_none()).map(|it| it.name.clone()).collect();
    let Some(init) = &log.init else { return Vec::new() };
    let (mut listed, mut late_tools) = (init.mcp_servers.clone(), Vec::new());
    for settled in log.system_events(SERVERS_LINE).last().into_iter().flat_map(|line| line.list("servers")) {
        let mut settled = settled.clone();
        let tools = settled.as_object_mut().and_then(|fields| fields.remove("tools")).unwrap_or_default();
        let prefix = tool_prefix(settled.text("name").unwrap_or_default());
        let tools = tools.as_array().into_iter().flatten().filter_map(Value::as_str).map(|it| prefix.clone() + it);
        match listed.iter_mut().find(|server| server["name"] == settled["name"]) {
            Some(server) if server["status"] == "connected" && settled["status"] == "connected" => {}
            Some(server) => {
                // A server that connects after the agent has listed its tools offers its own from then on.
                late_tools.extend(tools);
                *server = settled
            }
            None => listed.push(settled),
        }
    }
    let of_listed = |server: &Value| {
        let (name, status) = (server.text("name")?, server.text("status").filter(|status| *status != "connected")?);
        let said = ["error", "stderr"].iter().filter_map(|key| server.text(key)).collect::<Vec<_>>().join(": ");
        let own = declared.servers.iter().find(|own| own.name == name);
        let said = match status {
            // The agent takes the proxy's 403 for the server's.
            "needs-auth" => "it wants a login, or the network refused its host".into(),
            "pending" => "it was still starting when the run ended".into(),
            _ if said.is_empty() => format!("its status is `{status}`"),
            _ => quote(&said),
        };
        Some(match own.map_or(Some(String::new()), |own| excuse(own, status, &said)) {
            Some(excuse) => untested(name, &format!("{excuse}{said}")),
            None => broken(name, &said),
        })
    };
    let mut faults: Vec<_> = listed.iter().filter_map(of_listed).collect();
    let has_others = listed.iter().any(|server| !server.text("name").is_some_and(cowork_types::tools::is_own_server));
    let is_dropped = |own: &&Server| {
        init.plugins.iter().any(|plugin| plugin["name"] == own.plugin)
            && !listed.iter().any(|server| server["name"] == own.name)
    };
    faults.extend(declared.servers.iter().filter(is_dropped).map(|own| match (&own.flaw, &own.needs) {
        (Some(flaw), _) => broken(&own.name, &format!("the agent left it out, as {flaw}")),
        (_, Some(value)) => untested(&own.name, &format!("it needs the user's {value}")),
        _ if has_others || own.program.is_none() => {
            untested(&own.name, "the agent left it out, as it does a duplicate")
        }
        _ => broken(&own.name, "the agent left it out"),
    }));
    faults.extend(init.mcp_server_errors.iter().map(|error| {
        untested(error.text("name").unwrap_or_default(), &quote(error.text("message").unwrap_or_default()))
    }));
    if let Some(context) = evidence.context.get_mut() {
        context.mcp_servers = Some(listed.clone());
        context.tools.iter_mut().for_each(|tools| tools.append(&mut late_tools));
    }
    faults
}

/// The start of a message that says why the failure is not the plugin's.
fn excuse(server: &Server, status: &str, said: &str) -> Option<String> {
    let is_offline = pattern!(concat!(
        r"(?i)ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|fetch failed|failed to fetch|tunnel|proxy ?error",
        r"|name resolution|could not resolve host|network is unreachable"
    ));
    let wants_login = pattern!(concat!(
        r"(?i)\b401\b|unauthori[sz]ed|not (logged|signed) in|(missing|no|set|provide)\b.{0,40}(token|api.?key|credential)",
        r"|(token|api.?key|secret|credentials?)\b.{0,40}(required|not set|missing|must be set)",
        r"|KeyError: '\w*(token|key|secret|password)'"
    ));
    let is_unsound = match server.program {
        Some(_) => pattern!(concat!(
            r"Executable not found|ENOENT|EACCES|can't open file|cannot open|Cannot find (module|package)",
            r"|ModuleNotFoundError|ImportError|SyntaxError|IndentationError|Permission denied|\bE404\b"
        )),
        None => pattern!(r"(?i)endpoint not found|invalid URL|not a valid URL|cannot be parsed as a URL"),
    };
    match &server.needs {
        _ if ["needs-auth", "disabled"].contains(&status) => Some(String::new()),
        _ if server.program.is_some() && is_unsound.is_match(said) => None,
        Some(value) => Some(format!("it needs the user's {value}: ")),
        None if server.program.is_none() => (!is_unsound.is_match(said)).then(String::new),
        None if server.needs_network || is_offline.is_match(said) => Some("it needs the network: ".into()),
        None => wants_login.is_match(said).then(|| "it needs the user's login: ".into()),
    }
}

fn named(name: &str, fault: Fault) -> Fault {
    let short = name.splitn(3, ':').nth(2).filter(|_| name.starts_with("plugin:"));
    Fault { names: short.into_iter().chain([name]).map(str::to_owned).collect(), ..fault }
}

fn broken(name: &str, why: &str) -> Fault {
    named(name, Fault::new(Code::McpServerError, format!("the MCP server {name} failed: {why}")))
}

fn untested(name: &str, why: &str) -> Fault {
    named(name, Fault::new(Code::McpServerUntested, format!("the MCP server {name} was not tested: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fault_of_the_plugins_own_has_no_excuse() {
        let local = Server { program: Some("python3".into()), ..Server::default() };
        let with_secret = Server { needs: Some("CRM_TOKEN".into()), ..local.clone() };
        let (downloaded, remote) = (Server { needs_network: true, ..local.clone() }, Server::default());
        for (server, said, is_excused) in [
            (&local, "Connection closed", false),
            (&local, "Connection closed: ZeroDivisionError: division by zero", false),
            (&local, "Connection closed: SyntaxError: Unexpected token '}', missing )", false),
            (&local, "Connection closed: CRM_TOKEN is not set", true),
            (&local, "Connection closed: getaddrinfo EAI_AGAIN crm.test", true),
            (&with_secret, "Connection closed", true),
            (&with_secret, "Connection closed: ModuleNotFoundError: No module named 'mcp'", false),
            (&downloaded, "Connection closed", true),
            (&downloaded, "Connection closed: npm error code E404", false),
            (&remote, "No URL configured for this server", true),
            (&remote, "Error POSTing to endpoint", true),
            (&remote, "MCP endpoint not found at https://crm.test", false),
        ] {
            assert_eq!(excuse(server, "failed", said).is_some(), is_excused, "{said}");
        }
    }
}
