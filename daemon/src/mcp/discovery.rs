//! The `skills` and `plugins` servers. There is no catalogue behind them, so only what is installed is ever found.

use super::tool;
use cowork_plan::catalog::{Catalog, Plugin};
use cowork_types::json::{Fields, present};
use serde_json::{Value, json};

const SHOWN: &str = "The user now sees these in a widget. Do not list them again in your reply.";

fn text() -> Value {
    json!({"type": "string"})
}

fn texts() -> Value {
    json!({"type": "array", "items": text()})
}

fn trigger() -> Value {
    json!({"type": "string", "enum": ["user_asked", "proactive"]})
}

/// `suggestions` says whether `suggest_skills` is served, and whether proactively.
pub fn skill_tools(suggestions: Option<bool>) -> Vec<Value> {
    let list = tool(
        "list_skills",
        "Shows the user their installed skills. With no arguments it shows all; `skill_names` picks exact ones, and \
         `keywords` narrows by topic. Use it when the user asks which skills they have.",
        json!({"skill_names": texts(), "keywords": texts(), "context_label": text()}),
        &[],
    );
    let suggest = suggestions.map(|is_proactive| {
        let mut description = "Looks for skills that the user could add. Use it when they ask for suggestions, or when \
                               list_skills found nothing."
            .to_owned();
        let mut properties = json!({"keywords": texts(), "context_label": text()});
        if is_proactive {
            description += " Also use it unasked, with `trigger` set to proactive, for a task that will come up again and \
                            that no installed skill covers. Not for a one-off, not when the fit is doubtful, not twice for \
                            the same thing, and with no text to introduce it.";
            properties["trigger"] = trigger();
        }
        tool("suggest_skills", &description, properties, &[])
    });
    std::iter::once(list).chain(suggest).collect()
}

pub fn plugin_tools() -> Vec<Value> {
    let list_of = |properties: Value, required: &[&str]| json!({"type": "array", "items": {"type": "object", "properties": properties, "required": required}});
    let skills = list_of(json!({"name": text(), "description": text()}), &["name"]);
    let plugin =
        json!({"pluginName": text(), "pluginId": text(), "description": text(), "backendId": text(), "skills": skills});
    vec![
        tool(
            "list_plugins",
            "Shows the user their installed plugins and the skills in each. `keywords` narrows by topic; `context_label` is only a heading.",
            json!({"keywords": texts(), "context_label": text()}),
            &[],
        ),
        tool(
            "search_plugins",
            "Searches the catalogue for plugins that would help with what the user wants to do.",
            json!({"userIntent": text(), "keywords": texts(), "includeInstalled": {"type": "boolean"}, "trigger": trigger()}),
            &["userIntent"],
        ),
        tool(
            "suggest_plugin_install",
            "Offers the user plugins that search_plugins found, with a button to install each.",
            json!({"contextLabel": text(), "plugins": list_of(plugin, &["pluginName", "pluginId", "description"])}),
            &["contextLabel", "plugins"],
        ),
    ]
}

pub fn call(catalog: &Catalog, name: &str, arguments: &Value) -> Value {
    let keywords: Vec<_> = arguments.list("keywords").iter().filter_map(Value::as_str).map(str::to_lowercase).collect();
    let is_on_topic = |about: &[&String]| {
        keywords.is_empty() || about.iter().any(|text| keywords.iter().any(|word| text.to_lowercase().contains(word)))
    };
    let note = |found: &[Value]| if found.is_empty() { "Nothing that is installed matches." } else { SHOWN };
    present(match name {
        "list_skills" => {
            let names = arguments.list("skill_names");
            let skills = catalog.skills.iter().filter(|skill| match names {
                [] => is_on_topic(&[&skill.id, &skill.description]),
                names => names.iter().any(|name| *name == skill.id),
            });
            let skills: Vec<_> = skills
                .map(|skill| json!({"name": skill.id, "description": skill.description, "skill_id": skill.id, "is_user_created": skill.plugin.is_none()}))
                .collect();
            let plugins: Vec<_> = catalog.plugins.iter().map(|plugin| &plugin.name).collect();
            json!({
                "resolved_skills": skills, "installed_plugins": plugins, "context_label": arguments["context_label"],
                "request_skill_names": arguments["skill_names"], "request_keywords": arguments["keywords"], "note": note(&skills),
            })
        }
        "suggest_skills" => {
            let same_trigger =
                arguments.text("trigger").map(|trigger| format!(" and trigger {trigger}")).unwrap_or_default();
            let otherwise = if arguments["trigger"] == "proactive" {
                "say nothing about this search"
            } else {
                "tell the user that you found nothing new"
            };
            let note = format!(
                "No skill matches. Call search_plugins with the same keywords{same_trigger}, and suggest_plugin_install for anything \
                 that it finds. Then call list_skills. If neither has anything, {otherwise}."
            );
            json!({"resolved_skills": [], "context_label": arguments["context_label"], "trigger": arguments["trigger"], "note": note})
        }
        "list_plugins" => {
            let describe = |plugin: &Plugin| {
                let skills: Vec<_> =
                    catalog.skills.iter().filter(|skill| skill.plugin.as_ref() == Some(&plugin.id)).collect();
                let fits = is_on_topic(&[&plugin.name, &plugin.description])
                    || skills.iter().any(|skill| is_on_topic(&[&skill.name, &skill.description]));
                let skills: Vec<_> =
                    skills.iter().map(|skill| json!({"name": skill.name, "description": skill.description})).collect();
                fits.then(|| json!({"pluginName": plugin.name, "pluginId": plugin.id, "description": plugin.description, "skills": skills}))
            };
            let plugins: Vec<_> = catalog.plugins.iter().filter_map(describe).collect();
            json!({"contextLabel": arguments["context_label"], "plugins": plugins, "note": note(&plugins)})
        }
        "search_plugins" => json!({
            "userIntent": arguments["userIntent"], "keywords": arguments.list("keywords"), "matched_plugins": [],
            "note": "No plugin in the catalogue matches.",
        }),
        _ => json!({"contextLabel": arguments["contextLabel"], "plugins": arguments["plugins"], "note": SHOWN}),
    })
}
