//! The digest of a session file as its author wrote it.

use cowork_types::input::shapes::Text;
use cowork_types::session::Session;
use cowork_types::text::{sha256_hex, stored_order};
use serde_json::{Value, json};

fn sorted<T: std::ops::Deref<Target = str>>(items: &[T]) -> Vec<&str> {
    let mut items: Vec<&str> = items.iter().map(|item| &**item).collect();
    items.sort_by(|a, b| stored_order(a, b));
    items
}

/// The format orders these two lists as a dictionary would, and not by code unit.
fn collated<T: Clone>(items: &[T], key: fn(&T) -> &Text) -> Vec<T> {
    let mut items = items.to_vec();
    if items.len() > 1
        && let Ok(collator) = icu_collator::Collator::try_new(Default::default(), Default::default())
    {
        items.sort_by(|a, b| collator.compare(key(a), key(b)));
    }
    items
}

fn shape(session: &Session) -> Value {
    let plugins = &session.plugins;
    let mut shape = json!({
        "model": session.model,
        "folders": collated(&session.folders, |folder| &folder.from),
        "plugins": {
            "config_dir": plugins.config_dir,
            "marketplaces": sorted(&plugins.marketplaces),
            "local_marketplaces": sorted(&plugins.local_marketplaces),
            "enabled": sorted(&plugins.enabled),
            "local_plugins": sorted(&plugins.local_plugins),
            "remote_plugins": sorted(&plugins.remote_plugins),
        },
        "skills": {"local": sorted(&session.skills.local)},
        "mcp": {"config": session.mcp.config, "enabled": sorted(&session.mcp.enabled)},
        "egress": {"extra_allow": sorted(&session.egress.extra_allow), "unrestricted": session.egress.unrestricted},
        "web_fetch": {"approved_domains": sorted(&session.web_fetch.approved_domains)},
    });
    for (name, value) in session.agent_env.variables() {
        shape["agent_env"][name] = value.into();
    }
    if !session.projects.is_empty() {
        shape["projects"] = json!(collated(&session.projects, |project| &project.uuid));
    }
    if !session.folders_on_request.is_empty() {
        shape["folders_on_request"] = json!(session.folders_on_request);
    }
    let added = [
        ("answer_channel", json!(session.answer_channel)),
        ("mocks", json!(session.mcp.mocks)),
        ("mock_overrides", json!(session.mcp.mock_overrides)),
        ("only_mocks", json!(session.mcp.only_mocks)),
        ("scratchpad", json!(session.scratchpad)),
        ("history", json!(session.history)),
        ("append_system_prompt", json!(session.append_system_prompt)),
        ("disallowed_tools", json!(Some(&session.disallowed_tools).filter(|tools| !tools.is_empty()))),
    ];
    added.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| shape[key] = value);
    if !session.agent_env.passthrough.is_empty() {
        shape["agent_env"]["passthrough"] = json!(sorted(&session.agent_env.passthrough));
    }
    if session.scheduled {
        shape["scheduled"] = true.into();
    }
    shape
}

pub fn digest(session: &Session) -> String {
    sha256_hex(shape(session).to_string())
}

/// Older recordings left out `model`, `projects` or both, so they cannot vouch for those.
pub fn matches_older_shape(session: &Session, recorded: &str) -> bool {
    [&["model"][..], &["projects"], &["model", "projects"]].iter().any(|left_out| {
        let mut shape = shape(session);
        shape.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| !left_out.contains(&key.as_str())));
        sha256_hex(shape.to_string()) == recorded
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_collated_and_other_lists_are_not() {
        let written = json!({"folders": [{"from": "B"}, {"from": "a", "mode": "r"}], "skills": {"local": ["a", "B"]}});
        let shape = shape(&cowork_types::input::strict::read(&written).unwrap().value);
        assert_eq!(shape["folders"].to_string(), r#"[{"from":"a","mode":"r"},{"from":"B","mode":"rw"}]"#);
        assert_eq!(shape["skills"]["local"], json!(["B", "a"]));
    }
}
