//! `artifact_json`: one value inside a JSON file. A metric is such a value too.

use super::paths::visible_roots;
use super::values::{self, shown};
use super::{Finding, Miss, Subject, content, files, holds};
use cowork_types::assertions::arguments::{JsonQuery, Quantifier};
use cowork_types::input::shapes::Valid;
use cowork_types::json;
use cowork_types::metrics::{Measurement, Metric};
use cowork_types::text::{excerpt, listing, nfc};
use serde_json::{Map, Value};
use std::borrow::Cow;
use std::path::Path;

/// For a glob with `match`.
const MAX_MATCHED: usize = 200;

pub(super) fn check(query: &JsonQuery, run: &Subject) -> Finding {
    let mut paths = files::deliverables(&query.artifact, query.authored, run)?;
    let of_file = |path: &str| check_file(query, path, &content::text_of(path, run)?);
    if query.quantifier.is_some() {
        paths.retain(|path| visible_roots(run).iter().any(|root| Path::new(path).starts_with(root)));
        holds(!paths.is_empty(), format!("{} names no file that the user can see", query.artifact))?;
        if paths.len() > MAX_MATCHED {
            return Err(Miss::Unavailable(format!("{} names more than {MAX_MATCHED} files", query.artifact)));
        }
    }
    if query.quantifier != Some(Quantifier::Any) {
        return content::each(&paths, of_file);
    }
    let (mut failures, mut doubt) = (Vec::new(), None);
    for path in &paths {
        match of_file(path) {
            Ok(seen) => return Ok(seen),
            Err(Miss::Failed(why) | Miss::Differs { why, .. }) => failures.push(why),
            Err(unavailable) => doubt = Some(unavailable),
        }
    }
    Err(doubt.unwrap_or_else(|| Miss::Failed(format!("no file fits: {}", listing(failures)))))
}

fn parse(file: &str, text: &str) -> Result<Value, Miss> {
    json::parse(text).map_err(|error| Miss::Failed(format!("{file} is not valid JSON: {}", json::explain(&error))))
}

fn fits_schema(schema: &Map<String, Value>, value: &Value, place: &str) -> Result<(), Miss> {
    let validator = jsonschema::draft202012::new(&schema.clone().into())
        .map_err(|error| Miss::Unavailable(format!("the schema is not valid: {error}")))?;
    let errors = validator.iter_errors(value).take(5).map(|error| {
        let at = Some(error.instance_path().to_string()).filter(|at| !at.is_empty()).map(|at| format!("at {at}, "));
        at.unwrap_or_default() + &excerpt(&error.to_string(), 300)
    });
    let errors = Vec::from_iter(errors);
    holds(errors.is_empty(), format!("{place} fails its schema: {}", errors.join("; "))).map(drop)
}

fn check_file(query: &JsonQuery, file: &str, text: &str) -> Finding {
    let (root, wanted) = (parse(file, text)?, query.comparisons());
    let place = format!("{} in {file}", query.path.as_deref().unwrap_or("the root"));
    let found = descend(&root, query.path.as_deref()).map_err(|why| Miss::Failed(format!("{place}: {why}")))?;
    let value = found.as_deref();
    let seen = format!("{place} is {}", value.map_or("absent".into(), shown));
    if let Some(unmet) = values::unmet(wanted, value.as_slice()) {
        return unmet.failure(&seen, value);
    }
    if let Some(schema) = &query.schema {
        fits_schema(schema, value.ok_or(Miss::Failed(seen.clone()))?, &place)?;
    }
    let compares = wanted.equals.is_some() || wanted.one_of.is_some();
    let may_be_rounded = compares && value.is_some_and(has_rounded_integer);
    if may_be_rounded && cowork_types::pattern!(r"(?:^|[:,\[\s])-?[0-9]{19,}").is_match(text) {
        return Err(Miss::Unavailable(format!(
            "{place} holds an integer past 64 bits, which cannot be compared exactly; store it as text"
        )));
    }
    holds(value.is_some() || wanted.are_given(), seen)
}

/// `None` for a scenario with no metric.
pub fn measure(metrics: &[Valid<Metric>], run: &Subject) -> Option<Vec<Measurement>> {
    let number = |Metric { artifact, path, .. }: &Metric| {
        let [file] = &files::deliverables(artifact, None, run)?[..] else {
            return Err(Miss::Failed(format!("{artifact} names several files")));
        };
        let root = parse(file, &content::text_of(file, run)?)?;
        let found = descend(&root, Some(path)).map_err(Miss::Failed)?.and_then(|value| value.as_number().cloned());
        found.ok_or_else(|| Miss::Failed(format!("{path} in {file} is no number")))
    };
    let of_metric = |metric: &Valid<Metric>| match number(metric) {
        Ok(value) => Measurement { id: metric.id.to_string(), value: Some(value), unavailable: None },
        Err(Miss::Failed(why) | Miss::Differs { why, .. } | Miss::Unavailable(why)) => {
            Measurement { id: metric.id.to_string(), value: None, unavailable: Some(why) }
        }
    };
    (!metrics.is_empty()).then(|| metrics.iter().map(of_metric).collect())
}

/// `None` when only the last segment is missing.
fn descend<'a>(root: &'a Value, path: Option<&str>) -> Result<Option<Cow<'a, Value>>, String> {
    let path = path.map(|path| path.strip_prefix("$.").filter(|_| root.get("$").is_none()).unwrap_or(path));
    if path.is_some_and(|path| path.starts_with('/') && root.pointer(path).is_some()) {
        return Err("that is a JSON Pointer; join keys and indexes by dots".into());
    }
    let mut current = Some(Cow::Borrowed(root));
    let mut segments = Vec::from_iter(path.into_iter().flat_map(|path| path.rsplit('.')));
    while let Some(segment) = segments.pop() {
        let is_a_key = current.as_ref().is_some_and(|value| value.get(segment).is_some());
        if let Some(found) = cowork_types::pattern!(r"^(.*)\[([0-9]+)\]$").captures(segment).filter(|_| !is_a_key) {
            let (_, [list, index]) = found.extract();
            segments.extend([index, list].into_iter().filter(|part| !part.is_empty()));
            continue;
        }
        current = match current {
            Some(Cow::Borrowed(Value::Object(fields))) => {
                let in_another_form =
                    || fields.iter().find(|(key, _)| nfc(key) == nfc(segment)).map(|(_, value)| value);
                fields.get(segment).or_else(in_another_form).map(Cow::Borrowed)
            }
            Some(Cow::Borrowed(Value::Array(items))) if segment == "length" => Some(Cow::Owned(items.len().into())),
            Some(Cow::Borrowed(Value::Array(items))) => {
                let index = segment.parse().ok().filter(|index: &usize| index.to_string() == segment);
                let index = index.ok_or_else(|| format!("an array stands before `{segment}`, which is no index"))?;
                items.get(index).map(Cow::Borrowed)
            }
            Some(_) => return Err(format!("what stands before `{segment}` is neither an object nor an array")),
            None => return Err(format!("what should stand before `{segment}` is absent")),
        };
    }
    Ok(current)
}

fn has_rounded_integer(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= 2f64.powi(63)),
        Value::Array(items) => items.iter().any(has_rounded_integer),
        Value::Object(fields) => fields.values().any(has_rounded_integer),
        _ => false,
    }
}
