//! What the `when_tool` rules decide.

use super::{Decide, Rule};
use crate::agent::gate::{Grant, Permission, WEB_FETCH_PREFIX};
use crate::tools::{ACCESS_TOOLS, DEVICE_ACCESS_TOOLS, as_access_tool, tool_spellings};
use crate::{Error, Result, js};
use serde_json::Value;

/// The agent asks no permission for most tools, so a rule that can deny needs a hook to be heard.
pub fn hook_registration(rules: &[Rule]) -> Option<Value> {
    let can_deny = |rule: &Rule| rule.when_tool.is_some() && rule.decide != Some(Decide::Allow);
    rules.iter().any(can_deny).then(|| serde_json::json!({"hookCallbackIds": [crate::tools::RULES_HOOK]}))
}

/// The answer to that hook. It has the agent ask, so that a denial is a gate like any other.
pub fn hook_reply(rules: &[Rule], tool: &str, input: &Value) -> Result<Value> {
    let is_denied = match crate::tools::replaced_tool(tool).unwrap_or(tool) {
        "WebFetch" => {
            denied_fetch(rules, &Permission { tool: tool.into(), input: input.clone(), ..Permission::default() })?
                .is_some()
        }
        _ => denies(rules, tool, input)?,
    };
    Ok(if is_denied { crate::agent::frames::ask_reply() } else { serde_json::json!({}) })
}

pub fn denies(rules: &[Rule], tool: &str, input: &Value) -> Result<bool> {
    Ok(matches!(decide_tool(rules, tool, input)?, Some((Decide::Deny, _))))
}

/// The request that a rule denies, for the tool or for the host, though the fetch may need no approval.
pub fn denied_fetch(rules: &[Rule], asked: &Permission) -> Result<Option<Permission>> {
    let url = asked.input["url"].as_str().and_then(|url| url::Url::parse(url).ok());
    let of_host =
        url.as_ref().and_then(url::Url::host_str).map(crate::allowlist::canonical_host).map(|host| Permission {
            tool: format!("{WEB_FETCH_PREFIX}{host}"),
            input: serde_json::json!({"domain": host, "url": asked.input["url"]}),
            ..asked.clone()
        });
    for request in [asked.clone()].into_iter().chain(of_host) {
        if denies(rules, &request.tool, &request.input)? {
            return Ok(Some(request));
        }
    }
    Ok(None)
}

/// Whether a rule for `written` is one for `tool`. The shell and the fetch have another name at some tiers.
pub(super) fn names(written: &str, tool: &str) -> bool {
    let own = |name| crate::tools::replaced_tool(name).unwrap_or(name);
    tool_spellings(own(tool)).any(|name| name == own(written))
        || access_tool(written).is_some_and(|named| as_access_tool(tool) == Some(named))
}

/// The tool that asks for more access, if `written` is its name on either lane, with or without its server.
pub fn access_tool(written: &str) -> Option<&'static str> {
    let is_named = |tool: &&str| *tool == written || tool.rsplit("__").next() == Some(written);
    ACCESS_TOOLS.into_iter().chain(DEVICE_ACCESS_TOOLS).find(is_named).and_then(as_access_tool)
}

pub fn may_allow(rules: &[Rule], tool: &str) -> bool {
    let is_for_it = |rule: &&Rule| rule.when_tool.as_ref().is_some_and(|written| names(written, tool));
    rules.iter().find(is_for_it).is_some_and(|rule| rule.decide != Some(Decide::Deny))
}

/// What the first rule that names `tool` decides.
pub fn decide_tool(rules: &[Rule], tool: &str, input: &Value) -> Result<Option<(Decide, Grant)>> {
    let Some(rule) = rules.iter().find(|rule| rule.when_tool.as_ref().is_some_and(|written| names(written, tool)))
    else {
        return Ok(None);
    };
    let decision = match (&rule.allow_if, rule.decide) {
        (Some(predicate), _) => match js::evaluate_predicate(predicate, input) {
            Ok(true) => Decide::Allow,
            Ok(false) => rule.otherwise.unwrap_or(Decide::Deny),
            Err(why) => {
                return Err(Error::usage(format!("`allow_if: {predicate}` failed on a {tool} request: {why}")).hint(
                    "Reach a field that may be missing through `input`, as in `input.command?.includes('rm')`.",
                ));
            }
        },
        (None, decision) => decision.unwrap_or(Decide::Deny),
    };
    Ok(Some((decision, rule.grant.unwrap_or_default())))
}
