//! The other things that a baseline takes from Desktop's code, and those that it only checks are still there.

use super::asar::Chunk;
use super::scope::{Scope, only};
use cowork_analyze::javascript::{Entry, Expression};
use cowork_types::json::Fields;
use cowork_types::pattern;
use serde_json::Value;
use std::collections::BTreeSet;

/// Where this release's agent is published.
pub fn release_url(bundle: &[Chunk]) -> Option<String> {
    let literals =
        Scope::search(bundle, pattern!(r#"JSON\.parse\(['`](\{"version":"\d+(?:\.\d+)+[^"]*","manifest":)"#));
    let urls = literals.iter().filter_map(|(_, code)| {
        serde_json::Deserializer::from_str(code).into_iter::<Value>().next()?.ok()?.string("baseUrl")
    });
    only(urls.filter(|url| pattern!(r"^https://downloads\.claude\.ai/claude-code-releases(/rc/\w+)?$").is_match(url)))
}

/// `effortByModel` and `effortRegexDefault`.
pub fn efforts(bundle: &[Chunk]) -> Option<(Value, Value)> {
    let declarations = pattern!(
        r"=(\{effortLevels:[^{}]*\})[,;](?:\w+ )?[\w$]+=(\{(?:[^{}]|\{[^{}]*\})*\})[,;](?:\w+ )?[\w$]+=/([^/\n]*fable\|mythos[^/\n]*)/"
    );
    let found = bundle.iter().flat_map(|chunk| declarations.captures_iter(&chunk.code)).map(|found| found.extract().1);
    let [default, by_model, pattern] = only(found)?;
    let literal = |code| Expression::at_start_of(code)?.literal();
    Some((literal(by_model)?, cowork_types::json::merged([serde_json::json!({"pattern": pattern}), literal(default)?])))
}

pub fn gate_ids(bundle: &[Chunk]) -> BTreeSet<&str> {
    let quoted = bundle.iter().flat_map(|chunk| pattern!(r#"["`]\d{8,10}["`]"#).find_iter(&chunk.code));
    quoted.map(|found| found.as_str().trim_matches(['"', '`'])).collect()
}

/// The built-in tools that a list always has.
fn tools<'a>(scope: Scope<'a>, list: &Expression<'a>) -> Vec<Value> {
    let names = |item: &Entry<'a>| match item {
        Entry::Spread(name) => scope.constant(name, &|list| list.literal()?.as_array().cloned()).unwrap_or_default(),
        Entry::Keyed(_, item) | Entry::Unkeyed(item) => item.text().into_iter().map(Value::from).collect(),
    };
    let all = list.entries().iter().flat_map(names);
    all.filter(|name| !name.as_str().is_some_and(|name| name.starts_with("mcp__"))).collect()
}

/// What the new baseline would carry over from `spawn`, although the code no longer shows it.
pub fn vanished(bundle: &[Chunk], spawn: &Value) -> Vec<String> {
    let lists =
        [("tools", pattern!(r#"\btools:(\[["`]Task)"#)), ("allowedTools", pattern!(r#"\ballowedTools:(\[["`]Task)"#))];
    let changed = lists.into_iter().filter(|(key, anchor)| {
        !Scope::search_literals(bundle, anchor).iter().any(|(scope, list)| tools(*scope, list) == spawn.list(key))
    });
    let facts = [
        ("settings from the user alone", pattern!(r#"settingSources:\[["`]user["`]\]"#)),
        ("the thinking budget of 31999", pattern!(r"[=:?]31999[,;:})]")),
        ("the config dir at mnt/.claude", pattern!(r"/sessions/\$\{[^{}]*\}/mnt/\.claude`")),
        ("read-only uploads", pattern!(r#"\(["`]uploads["`]\)\]=\{path:[^{}]*mode:["`]ro["`]"#)),
        ("read-only skills", pattern!(r#"\(["`]\.claude/skills["`]\)\]=\{path:[^{}]*mode:["`]ro["`]"#)),
        ("read-only projects", pattern!(r#"\(`\.projects/\$\{[^{}]*\}`\)\]=\{path:[^{}]*mode:["`]ro["`]"#)),
        ("the no-delete rule", pattern!(r#"\?["`]rwd["`]:["`]rw["`]"#)),
        ("the default network policy", pattern!(r"vmEgressPolicy\(\)\{return null\}")),
        (
            "the five tools behind the path gate",
            pattern!(r#"\[["`]Read["`],["`]Write["`],["`]Edit["`],["`]Glob["`],["`]Grep["`]\]"#),
        ),
    ];
    let unseen = facts.into_iter().filter(|(_, shape)| !bundle.iter().any(|chunk| shape.is_match(&chunk.code)));
    let changed = changed.map(|(key, _)| format!("the list `{key}` has changed"));
    changed.chain(unseen.map(|(fact, _)| format!("the code no longer shows {fact}"))).collect()
}
