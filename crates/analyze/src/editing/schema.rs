//! What the scenario's schema allows at a path, and says of it.

use super::words::Step;
use cowork_types::assertions::{Basis, KEYS, Tag};
use cowork_types::json::Fields;
use cowork_types::scenario::Scenario;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use std::sync::LazyLock;

static ROOT: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Scenario).to_value());

/// Every form that a value may take, with references and unions spelled out. The outermost comes first.
#[derive(Default)]
pub struct Forms(Vec<&'static Value>);

impl Forms {
    fn of(schemas: impl IntoIterator<Item = &'static Value>) -> Self {
        let mut forms = Vec::new();
        for schema in schemas {
            let target = schema.text("$ref").and_then(|link| ROOT.pointer(link.trim_start_matches('#')));
            let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| schema.list(key));
            forms.push(schema);
            forms.extend(Self::of(Vec::from_iter(target.into_iter().chain(branches))).0);
        }
        Self(forms)
    }

    pub fn at(path: &[Step]) -> Self {
        path.iter().fold(Self::of([&*ROOT]), |forms, step| forms.inside(*step))
    }

    pub fn inside(&self, step: Step) -> Self {
        Self::of(self.0.iter().filter_map(|form| match step {
            Step::Key(key) => {
                form["properties"].get(key).or(form.get("additionalProperties").filter(|it| it.is_object()))
            }
            Step::Item(_) => form.get("items"),
        }))
    }

    pub fn keys(&self) -> IndexSet<&'static str> {
        let mappings = self.0.iter().filter_map(|form| form["properties"].as_object());
        mappings.flat_map(|keys| keys.keys().map(String::as_str)).collect()
    }

    fn has_type(&self, name: &str) -> bool {
        self.0.iter().any(|form| form["type"] == name || form.list("type").iter().any(|it| it == name))
    }

    /// The words that it may be, each with its own description.
    pub fn values(&self) -> IndexMap<String, &'static str> {
        let spelled = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut values = IndexMap::new();
        for form in &self.0 {
            values.extend(form.list("enum").iter().filter(|it| !it.is_null()).map(|value| (spelled(value), "")));
            values
                .extend(form.get("const").map(|value| (spelled(value), form.text("description").unwrap_or_default())));
        }
        if values.is_empty() && self.has_type("boolean") {
            values.extend([("true".into(), ""), ("false".into(), "")]);
        }
        values
    }

    /// What it takes, in words.
    fn takes(&self) -> Option<String> {
        let code = |words: Vec<&str>| Vec::from_iter(words.iter().map(|word| format!("`{word}`"))).join(", ");
        let (values, keys) = (self.values(), self.keys());
        let kinds = [
            (!values.is_empty(), code(values.keys().map(String::as_str).collect())),
            (values.is_empty() && self.has_type("string"), "text".into()),
            (self.has_type("integer") || self.has_type("number"), "a number".into()),
            (self.has_type("array"), "a list".into()),
            (keys.is_empty() && self.has_type("object"), "a mapping".into()),
            (!keys.is_empty(), format!("a mapping with {}", code(keys.into_iter().collect()))),
        ];
        let kinds = Vec::from_iter(kinds.into_iter().filter(|(applies, _)| *applies).map(|(_, words)| words));
        (!kinds.is_empty()).then(|| format!("It takes {}.", kinds.join(", or ")))
    }
}

/// What the registry knows of a check, beyond its description.
fn remarks(name: &str) -> Vec<String> {
    let Some(key) = KEYS.iter().find(|key| key.name == name) else { return Vec::new() };
    let all = [
        (!key.tiers.is_empty(), format!("It works only at `{}`.", key.tiers.join("` and `"))),
        (key.has(Tag::LocalLane), "It cannot pass on `lane: remote`.".into()),
        (key.has(Tag::Judged), "A model grades it, so it spends.".into()),
        (key.basis == Basis::Model, "With a `model_script`, it may only restate the script.".into()),
    ];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark).collect()
}

/// Markdown about `key` of the mapping at `path`. It is empty for a key that the schema lacks.
pub fn documentation(path: &[Step], key: &str) -> String {
    let forms = Forms::at(path).inside(Step::Key(key));
    let described = forms.0.iter().enumerate().filter(|(index, form)| *index == 0 || form.get("const").is_none());
    let description = described.filter_map(|(_, form)| form.text("description")).find(|text| !text.is_empty());
    let remarks = if let [Step::Key("assert"), Step::Item(_)] = path { remarks(key) } else { Vec::new() };
    Vec::from_iter(description.map(str::to_owned).into_iter().chain(forms.takes()).chain(remarks)).join("\n\n")
}
