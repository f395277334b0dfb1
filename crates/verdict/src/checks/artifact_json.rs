//! `artifact_json`: one value inside a JSON file, and the operators on it.

use super::{Finding, Miss, Subject, files, holds};
use cowork_types::assertions::arguments::JsonQuery;
use cowork_types::json;
use cowork_types::text::{excerpt, nfc};
use serde_json::{Number, Value};
use std::borrow::Cow;
use std::cmp::Ordering;

pub(super) fn check(query: &JsonQuery, run: &Subject) -> Finding {
    files::each_text(&query.artifact, run, |file, text| check_file(query, file, text))
}

fn check_file(query: &JsonQuery, file: &str, text: &str) -> Finding {
    let invalid = |error| Miss::Failed(format!("{file} is not valid JSON: {}", json::explain(&error)));
    let root: Value = json::parse(text).map_err(invalid)?;
    let place = format!("{} in {file}", query.path.as_deref().unwrap_or("the root"));
    let found = descend(&root, query.path.as_deref()).map_err(|why| Miss::Failed(format!("{place}: {why}")))?;
    let value = found.as_deref();

    let shown = |value: &Value| excerpt(&value.to_string(), 200);
    let seen = format!("{place} is {}", value.map_or("absent".into(), shown));
    let is = |test: &dyn Fn(&Value) -> bool| value.is_some_and(test);
    let operators = [
        query.exists.map(|wanted| (wanted == value.is_some(), format!("exists: {wanted}"))),
        query.absent.map(|wanted| (wanted == value.is_none(), format!("absent: {wanted}"))),
        query.is_null.map(|wanted| (is(&|value| value.is_null() == wanted), format!("is_null: {wanted}"))),
        query.equals.as_ref().map(|wanted| (is(&|value| same(value, wanted)), format!("equals: {}", shown(wanted)))),
        query.one_of.as_ref().map(|all| {
            (is(&|value| all.iter().any(|one| same(value, one))), format!("in: {}", shown(&all.clone().into())))
        }),
        query.gt.as_ref().map(|bound| {
            (
                is(&|value| value.as_number().is_some_and(|number| compare(number, bound) == Some(Ordering::Greater))),
                format!("gt: {bound}"),
            )
        }),
    ];
    if let Some((_, operator)) = operators.iter().flatten().find(|(is_met, _)| !is_met) {
        return Err(Miss::Failed(format!("{seen}, which fails `{operator}`")));
    }
    let compares = query.equals.is_some() || query.one_of.is_some();
    if compares && is(&has_rounded_integer) && cowork_types::pattern!(r"(?:^|[:,\[\s])-?[0-9]{19,}").is_match(text) {
        return Err(Miss::Unavailable(format!(
            "{place} holds an integer past 64 bits, which cannot be compared exactly; store it as text"
        )));
    }
    holds(value.is_some() || operators.iter().any(Option::is_some), seen)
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

/// Whole numbers compare exactly, where doubles would round them together.
fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    let whole = |number: &Number| {
        number.as_i128().or_else(|| {
            number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 1e38).map(|float| float as i128)
        })
    };
    match (whole(a), whole(b)) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => compare(a, b) == Some(Ordering::Equal),
        (Value::String(a), Value::String(b)) => nfc(a) == nfc(b),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

fn has_rounded_integer(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= 2f64.powi(63)),
        Value::Array(items) => items.iter().any(has_rounded_integer),
        Value::Object(fields) => fields.values().any(has_rounded_integer),
        _ => false,
    }
}
