//! What stands in for an MCP server: a mock that a test gives, or what a recording holds.

use crate::input::shapes::{Text, TextOr, Valid, Validate};
use crate::pattern;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

/// By server, and then by tool. Plain text is the tool's one result.
pub type InlineMocks = IndexMap<String, IndexMap<String, TextOr<String, Box<Valid<ToolMock>>>>>;
pub type Mocks = TextOr<Text, InlineMocks>;

/// By a field's dotted path: the name of a type, a `/regex/`, a value, or a list of the values that it may have.
pub type InputRules = IndexMap<String, Value>;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolMock {
    pub description: Option<String>,
    /// A call that breaks one of these fails the run.
    pub expect: Option<InputRules>,
    /// Text, or anything else as JSON. It answers a call that nothing under `results` fits.
    #[serde(alias = "body")]
    pub result: Option<Value>,
    /// The result is an error.
    pub error: Option<bool>,
    /// The first whose `when` fits answers. Those with the same `when` take turns, and the last of them repeats.
    pub results: Option<Valid<Vec<TextOr<String, MockResult>>>>,
    /// Set when a model answers the calls that no result fits. Only a mock's file can ask for that.
    #[serde(skip)]
    pub played: Option<PlayedMock>,
}

#[derive(Debug, Clone)]
pub struct PlayedMock {
    pub instructions: String,
    /// In prose: when the model is to fail the run.
    pub abort_when: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MockResult {
    pub when: Option<InputRules>,
    #[serde(alias = "body")]
    pub result: Value,
    pub error: Option<bool>,
}

impl ToolMock {
    /// Its own result comes last.
    pub fn all_results(&self) -> Vec<MockResult> {
        let listed = self.results.iter().flat_map(|results| results.iter()).map(|entry| match entry {
            TextOr::Short(text) => MockResult { result: text.as_str().into(), ..MockResult::default() },
            TextOr::Long(entry) => entry.clone(),
        });
        listed.chain(self.result.clone().map(|result| MockResult { when: None, result, error: self.error })).collect()
    }

    pub fn has_broken_pattern(&self) -> bool {
        let results = self.all_results();
        let rules = self.expect.iter().chain(results.iter().flat_map(|entry| &entry.when)).flatten();
        rules
            .filter_map(|(_, rule)| regex_in(rule))
            .any(|(source, flags)| crate::js::check_regex(source, flags).is_err())
    }
}

impl Validate for ToolMock {
    fn problem(&self) -> Option<&'static str> {
        match self.result.is_none() && self.results.is_none() {
            true => Some("it needs `result` or `results`; a result that is JSON goes under `result`"),
            false => self.has_broken_pattern().then_some("a rule between slashes is no regex"),
        }
    }
}

/// The source and the flags of a rule such as `/^inv-/i`.
fn regex_in(rule: &Value) -> Option<(&str, &str)> {
    let (_, [source, flags]) = pattern!(r"(?s)^/(.+)/(i?)$").captures(rule.as_str()?)?.extract();
    Some((source, flags))
}

pub fn field<'a>(input: &'a Value, path: &str) -> Option<&'a Value> {
    let step = |value: &'a Value, key: &str| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?));
    input.get(path).or_else(|| path.split('.').try_fold(input, step))
}

pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether a rule with this value would be met by just that value.
pub fn is_literal(value: &Value) -> bool {
    let is_a_type =
        value.as_str().is_some_and(|name| ["string", "number", "boolean", "array", "object"].contains(&name));
    !is_a_type && !value.is_array() && regex_in(value).is_none()
}

fn meets(value: &Value, rule: &Value) -> bool {
    let is_same =
        |wanted: &Value| wanted == value || wanted.as_f64().is_some_and(|number| value.as_f64() == Some(number));
    match (rule.as_str(), regex_in(rule)) {
        (Some("string"), _) => value.is_string(),
        (Some("number"), _) => value.is_number(),
        (Some("boolean"), _) => value.is_boolean(),
        (Some("array"), _) => value.is_array(),
        (Some("object"), _) => value.is_object(),
        (_, Some((source, "i"))) => crate::js::is_match(source, &as_text(value)) == Ok(true),
        (_, Some((source, _))) => crate::js::is_match_with_case(source, &as_text(value)) == Ok(true),
        _ => rule.as_array().map_or_else(|| is_same(rule), |choices| choices.iter().any(is_same)),
    }
}

/// Says which rule the input breaks, if any.
pub fn breach(rules: Option<&InputRules>, input: &Value) -> Option<String> {
    rules.into_iter().flatten().find_map(|(path, rule)| {
        let found = field(input, path);
        let shown = found.map_or("missing".into(), |value| crate::text::excerpt(&value.to_string(), 200));
        (!found.is_some_and(|value| meets(value, rule)))
            .then(|| format!("`{path}` is {shown}, and must be {}", as_text(rule)))
    })
}

/// A server's name as it stands in the names of its tools.
pub fn plain_name(server: &str) -> String {
    pattern!("[^A-Za-z0-9_-]").replace_all(server, "_").into()
}

pub fn tool_prefix(server: &str) -> String {
    format!("mcp__{}__", plain_name(server))
}

#[derive(Debug, Clone)]
pub struct RecordedServer {
    /// As the agent had it.
    pub name: String,
    pub tools: Vec<String>,
    pub calls: Vec<RecordedCall>,
}

#[derive(Debug, Clone)]
pub struct RecordedCall {
    pub id: String,
    pub tool: String,
    pub input: Value,
    /// Text, or a list of MCP's content blocks.
    pub result: Value,
    pub is_error: bool,
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_rule_is_a_type_a_regex_a_value_or_a_choice() {
        let input = json!({"id": "INV-7", "size": 2.0, "to": [{"name": "sales"}]});
        for (path, rule, holds) in [
            ("id", json!("string"), true),
            ("id", json!("number"), false),
            ("id", json!("/^inv-/"), false),
            ("id", json!("/^inv-/i"), true),
            ("size", json!(2), true),
            ("size", json!("2"), false),
            ("to.0.name", json!(["sales", "support"]), true),
            ("to.1.name", json!("string"), false),
        ] {
            assert_eq!(breach(Some(&[(path.into(), rule.clone())].into()), &input).is_none(), holds, "{path}: {rule}");
        }
    }
}
