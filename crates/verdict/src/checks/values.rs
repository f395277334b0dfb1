//! The comparisons that a value of a JSON file or of a table must meet.

use super::{Finding, Miss, with_values};
use cowork_types::assertions::arguments::Comparisons;
use cowork_types::text::{excerpt, nfc};
use serde_json::{Number, Value};
use std::cmp::Ordering;

pub(super) fn shown(value: &Value) -> String {
    excerpt(&value.to_string(), 200)
}

/// A comparison as it is written: its key and its argument.
pub(super) struct Unmet(pub &'static str, pub Value);

impl Unmet {
    /// `seen` says what the value is, and where.
    pub fn failure(self, seen: &str, value: Option<&Value>) -> Finding {
        let Self(key, argument) = self;
        with_values(Err(Miss::Failed(format!("{seen}, which fails `{key}: {}`", shown(&argument)))), || {
            let expected = if key == "equals" { format!("{argument:#}") } else { format!("{key}: {argument}") };
            (expected, value.map_or("absent".into(), |value| format!("{value:#}")))
        })
    }
}

/// The first comparison that no reading of the value meets. An absent value has no reading.
pub(super) fn unmet(wanted: Comparisons, readings: &[&Value]) -> Option<Unmet> {
    let (is, exists) = (|test: &dyn Fn(&Value) -> bool| readings.iter().any(|value| test(value)), !readings.is_empty());
    let is_above =
        |value: &Value, bound| value.as_number().and_then(|it| compare(it, bound)) == Some(Ordering::Greater);
    let Comparisons { equals, one_of, gt, .. } = wanted;
    (wanted.exists.filter(|wanted| *wanted != exists).map(|wanted| Unmet("exists", wanted.into())))
        .or_else(|| wanted.absent.filter(|wanted| *wanted == exists).map(|wanted| Unmet("absent", wanted.into())))
        .or_else(|| {
            wanted.is_null.filter(|it| !is(&|value| value.is_null() == *it)).map(|it| Unmet("is_null", it.into()))
        })
        .or_else(|| equals.filter(|it| !is(&|value| same(value, it))).map(|it| Unmet("equals", it.clone())))
        .or_else(|| {
            let all = one_of.filter(|all| !is(&|value| all.iter().any(|one| same(value, one))))?;
            Some(Unmet("in", all.into()))
        })
        .or_else(|| {
            gt.filter(|bound| !is(&|value| is_above(value, bound))).map(|bound| Unmet("gt", bound.clone().into()))
        })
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

pub(super) fn same(a: &Value, b: &Value) -> bool {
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
