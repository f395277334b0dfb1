//! The cloud starts no plugin's MCP server. Desktop starts those that are programs on the user's computer, and relays them.

use crate::Plan;
use crate::catalog::ServerEntry;
use crate::connectors::why_withheld;
use cowork_types::connectors::plain_name;
use cowork_types::json::Fields;
use cowork_types::pattern;
use serde_json::Value;

pub struct Bridged {
    /// `plugin:<plugin>:<server>`
    pub name: String,
    /// What its tools' names start with.
    pub prefix: String,
    /// An error says why Desktop drops it.
    pub start: Result<Start, &'static str>,
}

pub struct Start {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<String>,
}

/// A variable with no value and no default stays as it is written.
fn expand(text: &str, variables: &[(String, String)]) -> String {
    let value = |found: &regex::Captures| {
        let known = variables.iter().find(|(name, _)| *name == found[1]).map(|(_, value)| value.as_str());
        known.or(found.get(2).map(|default| default.as_str())).unwrap_or(&found[0]).to_owned()
    };
    pattern!(r"\$\{(\w+)(?::-([^}]*))?\}").replace_all(text, value).into_owned()
}

fn start(entry: &Value, mut env: Vec<(String, String)>) -> Result<Start, &'static str> {
    let command = entry.text("command").ok_or("the cloud lane drops a server that has a URL")?;
    if entry.to_string().contains("${user_config.") {
        return Err("the cloud lane drops a server that uses `user_config`");
    }
    let words = [command].into_iter().chain(entry.list("args").iter().filter_map(Value::as_str));
    let (argv, cwd) = (words.map(|word| expand(word, &env)).collect(), entry.text("cwd").map(|dir| expand(dir, &env)));
    let own = entry["env"].as_object().into_iter().flatten();
    let own = Vec::from_iter(own.filter_map(|(name, value)| Some((name.clone(), expand(value.as_str()?, &env)))));
    env.extend(own);
    Ok(Start { argv, env, cwd })
}

impl Plan {
    /// `variables` gives those of a plugin, by its path under `mnt`. A server whose entry is not valid is left out.
    pub fn bridged_servers(&self, variables: impl Fn(&str) -> Vec<(String, String)>) -> Vec<Bridged> {
        let (mut bridged, declared) = (Vec::<Bridged>::new(), &self.catalog.declared.servers);
        for ServerEntry { name, key, plugin_at, entry } in &self.catalog.servers {
            if declared.iter().any(|server| server.name == *name && server.flaw.is_some())
                || self.connectors.served().any(|served| served == name)
            {
                continue;
            }
            let is_taken = bridged.iter().any(|other| other.prefix == plain_name(key));
            let prefix = plain_name(if is_taken { name } else { key });
            let is_withheld = entry.get("command").is_some() && self.connectors.replaces(name);
            let start =
                if is_withheld { Err(why_withheld(&self.session.mcp)) } else { start(entry, variables(plugin_at)) };
            bridged.push(Bridged { name: name.clone(), prefix, start });
        }
        bridged
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn variables_take_their_values_or_their_defaults() {
        let entry = json!({"command": "${ROOT}/s", "args": ["${LEVEL:-info}", "${TOKEN}"], "env": {"A": "${ROOT:-x}"}});
        let started = start(&entry, vec![("ROOT".into(), "/p".into())]).unwrap();
        assert_eq!(started.argv, ["/p/s", "info", "${TOKEN}"]);
        assert_eq!(started.env[1], ("A".into(), "/p".into()));
    }
}
