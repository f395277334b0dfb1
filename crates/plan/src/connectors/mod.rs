//! Which MCP servers the daemon stands in for, and which a run must not reach.

mod mocks;
mod removal;

pub use mocks::holds_mocks;

use crate::catalog::Catalog;
use crate::mounts::resolver::Resolver;
use cowork_types::connectors::{RecordedServer, ToolMock, plain_name, tool_prefix};
use cowork_types::input::shapes::TextOr;
use cowork_types::json::{self, Fields};
use cowork_types::session::Mcp;
use cowork_types::text::listing;
use cowork_types::tools::is_own_server;
use cowork_types::{Error, Result, pattern};
use indexmap::IndexMap;
use serde_json::Value;
use std::path::PathBuf;

/// Why a withheld server went untested.
pub fn why_withheld(mcp: &Mcp) -> &'static str {
    match mcp.only_mocks {
        Some(_) => "it has no mock, so it was not started",
        None => {
            "a run with no real model calls no remote server. Mock it with `mcp.mocks`, or name it in `mcp.allow_real_servers`"
        }
    }
}

#[derive(Clone)]
pub struct MockServer {
    /// As the agent has it, such as `plugin:sales:crm`.
    pub name: String,
    pub tools: IndexMap<String, ToolMock>,
    /// The entries of a saved `tools/list`.
    pub listing: Vec<Value>,
    /// Where `{{file:…}}` starts: in the first that has the file.
    pub dirs: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Connectors {
    pub mocks: Vec<MockServer>,
    pub recorded: Vec<RecordedServer>,
    /// The names of the remote servers that are not started, and of those that are.
    pub withheld: Vec<String>,
    pub real: Vec<String>,
}

/// A server of a plugin's, or of the session's `mcp.config`.
struct Declared<'a> {
    name: &'a str,
    key: &'a str,
    is_remote: bool,
}

impl Declared<'_> {
    fn goes_by(&self, written: &str) -> bool {
        [self.name, self.key].iter().any(|name| plain_name(name) == plain_name(written))
    }
}

/// An entry that the agent would reject is not, so that the agent goes on to say what is wrong with it.
fn is_remote(entry: &Value) -> bool {
    let mut words = entry.text("command").into_iter().chain(entry.list("args").iter().filter_map(Value::as_str));
    let is_address = |url: &str| pattern!(r"(?i)^\s*((https?|wss?):|\$\{)").is_match(url);
    let has_transport = matches!(entry.text("type"), Some("http" | "streamable-http" | "sse" | "ws"));
    (has_transport && entry.text("url").is_some_and(is_address))
        || words.any(|word| pattern!(r"(^|[/\s])mcp-remote(@|\s|$)").is_match(word))
}

impl Connectors {
    /// `recording` is what a rerun's cassette holds. Takes the servers that are not to start out of `config`.
    pub(crate) fn resolve(
        mcp: &Mcp,
        (catalog, config): (&Catalog, &mut Option<String>),
        (is_live, recording): (bool, &[RecordedServer]),
        resolver: &mut Resolver,
    ) -> Result<Self> {
        let mut parsed: Value = config.as_deref().and_then(|text| json::parse(text).ok()).unwrap_or_default();
        let of_plugins = catalog.servers.iter().map(|server| (&server.name, &server.key, &server.entry));
        let of_session =
            parsed["mcpServers"].as_object().into_iter().flatten().map(|(name, entry)| (name, name, entry));
        let describe = |(name, key, entry): (_, _, _)| {
            let (name, key): (&String, &String) = (name, key);
            Declared { name, key, is_remote: is_remote(entry) }
        };
        let (declared, mut all) = (Vec::from_iter(of_plugins.chain(of_session).map(describe)), Self::default());
        for mock in mocks::load(mcp, resolver)? {
            if let Some((tool, _)) = mock.tools.iter().find(|(_, tool)| tool.played.is_some() && !is_live) {
                // A recording holds what the model answered then.
                if !recording.is_empty() {
                    continue;
                }
                let why = format!("mcp.mocks: a model plays {tool} of {}, and this run has no real model", mock.name);
                return Err(
                    Error::usage(why).hint("Write out the results, with `when` for those that depend on the input.")
                );
            }
            let names = Vec::from_iter(declared.iter().filter(|it| it.goes_by(&mock.name)).map(|it| it.name));
            if names.is_empty() && is_own_server(&mock.name) {
                return Err(Error::usage(format!("mcp.mocks: {} is a server of Cowork's own", mock.name)));
            }
            let names = if names.is_empty() { vec![&*mock.name] } else { names };
            all.mocks.extend(names.into_iter().map(|name| MockServer { name: name.into(), ..mock.clone() }));
        }
        let is_replayed = |recorded: &&RecordedServer| {
            let today = declared.iter().find(|server| server.name == recorded.name);
            today.map_or(!recorded.name.starts_with("plugin:"), |server| server.is_remote)
        };
        all.recorded = recording.iter().filter(|it| !all.replaces(&it.name)).filter(is_replayed).cloned().collect();
        let allowed = match &mcp.allow_real_servers {
            Some(TextOr::Long(names)) => names.as_slice(),
            _ => &[],
        };
        if let Some(unknown) = allowed.iter().find(|name| !declared.iter().any(|server| server.goes_by(name))) {
            return Err(Error::usage(format!("mcp.allow_real_servers: no server is called {unknown}"))
                .hint(format!("The servers are: {}.", listing(declared.iter().map(|server| server.key)))));
        }
        for server in declared.iter().filter(|server| server.is_remote || mcp.only_mocks.is_some()) {
            let is_allowed = (is_live && mcp.only_mocks.is_none())
                || matches!(mcp.allow_real_servers, Some(TextOr::Short(_)))
                || allowed.iter().any(|name| server.goes_by(name));
            if !all.replaces(server.name) {
                (if is_allowed { &mut all.real } else { &mut all.withheld }).push(server.name.into());
            }
        }
        if let Some(servers) = parsed.get_mut("mcpServers").and_then(Value::as_object_mut)
            && servers.keys().any(|name| all.replaces(name))
        {
            servers.retain(|name, _| !all.replaces(name));
            *config = Some(format!("{parsed:#}\n"));
        }
        Ok(all)
    }

    /// For plugins that were left out, whose servers go with them.
    pub(crate) fn drop_mocks_of(&mut self, catalog: &Catalog) {
        let theirs = Vec::from_iter(catalog.servers.iter().map(|it| Declared {
            name: &it.name,
            key: &it.key,
            is_remote: false,
        }));
        self.mocks.retain(|mock| !theirs.iter().any(|server| server.goes_by(&mock.name)));
    }

    /// The names of the servers that the daemon plays.
    pub fn served(&self) -> impl Iterator<Item = &String> {
        self.mocks.iter().map(|mock| &mock.name).chain(self.recorded.iter().map(|recorded| &recorded.name))
    }

    /// Whether the real server is kept from starting.
    pub fn replaces(&self, server: &str) -> bool {
        self.served().chain(&self.withheld).any(|name| name == server)
    }

    pub fn mocked_prefixes(&self) -> Vec<String> {
        self.mocks.iter().map(|mock| tool_prefix(&mock.name)).collect()
    }

    /// For the hook by which a recording learns what each of their tools was sent, and answered.
    pub(crate) fn matcher(&self) -> Option<String> {
        let prefixes = Vec::from_iter(self.served().chain(&self.real).map(|name| tool_prefix(name)));
        (!prefixes.is_empty()).then(|| format!("^({})", prefixes.join("|")))
    }
}
