//! The files that are generated from the types: the JSON Schemas, the manual's table of assertions, and its pages of rules.

use cowork_types::assertions::{Basis, KEYS, Key, Replay};
use cowork_types::skill_rules::{self, Level, Rule};
use cowork_types::tier::Lane;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// Each file's path in the repository, and its content.
pub fn files() -> Vec<(String, String)> {
    let fixed = [
        ("schema/scenario.schema.json", written_by_people::<cowork_types::scenario::Scenario>()),
        ("schema/session.schema.json", written_by_people::<cowork_types::session::Session>()),
        ("schema/redact.schema.json", written_by_people::<crate::cassette::redact::Policy>()),
        ("schema/cassette.schema.json", render::<crate::cassette::CassetteData>(SchemaSettings::draft07())),
        ("schema/run-result.schema.json", render::<cowork_types::result::RunResult>(SchemaSettings::draft07())),
        (
            "schema/cassette-report.schema.json",
            render::<cowork_types::views::cassettes::CassetteReport>(SchemaSettings::draft07()),
        ),
        ("docs/reference/assertions.md", assertions_page()),
        ("docs/rules/README.md", rules_index()),
    ];
    let pages = skill_rules::ALL.iter().map(|rule| (format!("docs/rules/{}.md", rule.id), rule_page(rule)));
    fixed.into_iter().map(|(path, content)| (path.into(), content)).chain(pages).collect()
}

const FROM_RULES: &str = "<!-- Generated from crates/types/src/skill_rules.rs -->";

fn weight(rule: &Rule) -> &'static str {
    match (rule.level, rule.lane) {
        (Level::Error | Level::Breaks, Some(Lane::Remote)) => "Advice, or an error with `--lane remote`",
        (Level::Error | Level::Breaks, _) => "Error",
        (Level::Warn, _) => "Advice",
        (Level::Info, _) => "Note",
    }
}

fn rule_page(rule: &Rule) -> String {
    let (Rule { id, why, certainty, .. }, fix) = (rule, rule.fix.replace('<', "&lt;").replace('*', r"\*"));
    format!(
        "{FROM_RULES}\n# {id}\n\n{why}\n\n- **In `check`:** {}.\n- **How sure:** {certainty}\n- **Fix:** {fix}\n",
        weight(rule)
    )
}

fn rules_index() -> String {
    let rows = skill_rules::ALL.iter().map(|rule| format!("| [{0}]({0}.md) | {1} |\n", rule.id, weight(rule)));
    format!(
        "{FROM_RULES}\n# Rules of `check`\n\nEach page says why the rule exists, how sure it is, and the fix. [Check](../reference/check.md) says how to\n\
         waive a finding.\n\n| Rule | In `check` |\n|---|---|\n{}",
        String::from_iter(rows)
    )
}

fn render<T: JsonSchema>(settings: SchemaSettings) -> String {
    format!("{:#}\n", settings.into_generator().into_root_schema_for::<T>().to_value())
}

/// In these files an optional key is left out, and is never null.
fn written_by_people<T: JsonSchema>() -> String {
    let refuse_null = |schema: &mut Schema| {
        if schema.remove("x-nullable").is_some() {
            return;
        }
        for (key, null) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
            schema
                .get_mut(key)
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|choices| choices.retain(|choice| *choice != null));
        }
    };
    render::<T>(SchemaSettings::draft07().with_transform(RecursiveTransform(refuse_null)))
}

fn assertions_page() -> String {
    let row = |key: &Key| {
        let replay = match key.replay {
            Replay::Always => "yes",
            Replay::Gates => "with replies",
            Replay::Manifest => "with files",
            Replay::Egress => "with egress",
            Replay::Never => "no",
        };
        let only = if key.tiers.is_empty() { String::new() } else { format!(" Only at {}.", key.tiers.join(" and ")) };
        format!(
            "| `{}`{} | {}{only} | {replay} |\n",
            key.name,
            if key.basis == Basis::Model { " †" } else { "" },
            key.description
        )
    };
    let rows: String = KEYS.iter().map(row).collect();
    format!(
        "<!-- Generated from crates/types/src/assertions/registry.rs: `cargo run -p cowork-store --example generate`. -->\n\
         # Assertions\n\n\
         The keys of one `assert` entry must all hold. A key whose evidence is missing fails as unavailable, a negative one too.\n\
         Paths and globs are relative to `mnt`, as in `outputs/report.md`. In a glob, `*` and `?` stay within a segment and `**`\n\
         spans any number. [Checks in detail](checks.md) explains the keys that take a mapping, and [Verdict](verdict.md) lists\n\
         what fails a run with no assertion at all.\n\n\
         † marks keys that rest only on what the model said or chose, so that they restate a script or a tape.\n\
         *Replay* says whether a [cassette](cassettes.md) can check the key; where it cannot, the key is skipped with a warning.\n\n\
         | Key | Passes when | Replay |\n|---|---|---|\n{rows}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn the_generated_files_are_current() {
        for (path, content) in files() {
            let committed =
                std::fs::read_to_string(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap_or_default();
            assert!(committed == content, "{path} is out of date; run `cargo run -p cowork-store --example generate`");
        }
    }
}
