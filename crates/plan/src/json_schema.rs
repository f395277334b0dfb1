//! The schemas of `artifact_json`. What a validator would pass over in silence is refused.

use crate::fs::read_text;
use cowork_types::assertions::{Assertion, Check};
use cowork_types::input::strict::Issue;
use cowork_types::json::{self, Fields};
use serde_json::{Map, Value};
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;
const HOLDS_A_SCHEMA: &str =
    "not if then else items contains additionalProperties propertyNames unevaluatedItems unevaluatedProperties";
const HOLDS_SEVERAL: &str = "allOf anyOf oneOf prefixItems properties patternProperties dependentSchemas $defs";
const HOLDS_NONE: &str = "$schema $ref $anchor $comment type enum const multipleOf maximum exclusiveMaximum minimum \
    exclusiveMinimum maxLength minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties \
    minProperties required dependentRequired title description default deprecated readOnly writeOnly examples";

fn refusal(schema: &Value) -> Option<String> {
    schema.as_object()?.iter().find_map(|(keyword, value)| {
        let is_among = |keywords: &str| keywords.split_whitespace().any(|known| known == keyword);
        match keyword.as_str() {
            "format" => Some("`format` would check nothing; use `pattern`".into()),
            "$ref" if !value.as_str().is_some_and(|target| target.starts_with('#')) => {
                Some(format!("the `$ref` {value} leaves the schema; copy its target under `$defs`"))
            }
            "$schema" if !value.as_str().is_some_and(|draft| draft.contains("/draft/2020-12/")) => {
                Some("only draft 2020-12 is read".into())
            }
            _ if is_among(HOLDS_A_SCHEMA) => refusal(value),
            _ if is_among(HOLDS_SEVERAL) => {
                let named = value.as_object().into_iter().flat_map(Map::values);
                value.as_array().into_iter().flatten().chain(named).find_map(refusal)
            }
            _ => (!is_among(HOLDS_NONE)).then(|| format!("`{keyword}` is no keyword that can be used here")),
        }
    })
}

fn settle(schema: &mut Map<String, Value>, dir: &Path) -> Result<(), String> {
    let mut whole = Value::from(schema.clone());
    if let Some(file) = whole.string("file").filter(|_| schema.len() == 1) {
        let text = read_text(&dir.join(&file), "the schema", MAX_BYTES).map_err(|error| error.message)?;
        *schema = json::parse(&text).map_err(|error| format!("{file} is no schema: {}", json::explain(&error)))?;
        whole = schema.clone().into();
    }
    refusal(&whole).map_or(Ok(()), Err)?;
    jsonschema::draft202012::new(&whole).map(drop).map_err(|error| format!("it is not valid: {error}"))
}

/// Puts the content of each schema's file in its place, so that a cassette holds it. Paths start at `dir`.
pub(crate) fn inline(assertions: &mut [Assertion], dir: &Path) -> Result<(), Issue> {
    for (index, entry) in assertions.iter_mut().enumerate() {
        for check in &mut entry.0 {
            if let Check::artifact_json(query) = check
                && let Some(schema) = &mut query.schema
            {
                settle(schema, dir).map_err(|why| Issue::at(format!("assert[{index}].artifact_json.schema"), why))?;
            }
        }
    }
    Ok(())
}
