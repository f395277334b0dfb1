//! Checks on single calls: their input, their result and whoever made them.

use super::{Finding, Matcher, Miss, Subject, Want, counted, need, tools};
use cowork_types::assertions::Check;
use cowork_types::assertions::arguments::{AgentScope, CallQuery, Called, Count, NotCalled, ResultQuery};
use cowork_types::connectors::as_text;
use cowork_types::evidence::activity::ToolCall;
use cowork_types::evidence::records::{Origin, StoredResult};
use cowork_types::input::shapes::{Regex, TextOr};
use cowork_types::text::{excerpt, listing};
use serde_json::Value;
use std::collections::HashMap;

/// `None` where there is no telling.
type Fit = Option<bool>;

fn all(fits: impl IntoIterator<Item = Fit>) -> Fit {
    let fits = Vec::from_iter(fits);
    if fits.contains(&Some(false)) { Some(false) } else { fits.into_iter().try_fold(true, |_, fit| fit) }
}

fn any(fits: impl IntoIterator<Item = Fit>) -> Fit {
    all(fits.into_iter().map(|fit| fit.map(|fits| !fits))).map(|none| !none)
}

/// Such a check does more than restate a script.
pub(super) fn reads_result(check: &Check) -> bool {
    match check {
        Check::tool_called(TextOr::Long(query)) => query.result.is_some(),
        Check::tool_not_called(TextOr::Long(query)) => (***query).0.result.is_some(),
        _ => false,
    }
}

/// A miss proves nothing in a text that has lost a part.
fn search(regex: &Regex, text: &str, is_cut: bool) -> Result<Fit, Miss> {
    Ok(regex.is_in(text)?.then_some(true).or((!is_cut && !text.contains("[REDACTED")).then_some(false)))
}

fn field_fits(wanted: &Value, found: Option<&Value>) -> Result<Fit, Miss> {
    match (wanted, found) {
        (_, None) => Ok(Some(false)),
        (Value::String(source), Some(found)) => search(&Regex(source.clone()), &as_text(found), false),
        (_, Some(found)) => Ok(Some(super::values::same(wanted, found))),
    }
}

fn result_fits(wanted: &ResultQuery, result: Option<&&StoredResult>) -> Result<Fit, Miss> {
    let Some(result) = result else { return Ok(None) };
    let (text, is_cut) = result.searchable();
    let mut fits = Vec::from_iter(wanted.is_error.map(|is_error| Some(is_error == result.is_error)));
    for (regex, is_wanted) in [(&wanted.matches, true), (&wanted.not_matches, false)] {
        let found = regex.as_ref().map(|regex| search(regex, text, is_cut)).transpose()?;
        fits.extend(found.map(|found| found.map(|found| found == is_wanted)));
    }
    Ok(all(fits))
}

fn fit(query: &CallQuery, call: &ToolCall, result: Option<&&StoredResult>) -> Result<Fit, Miss> {
    let usual = if query.subagent_type.is_some() { AgentScope::Subagent } else { AgentScope::Main };
    let mut fits = vec![match (query.scope.unwrap_or(usual), call.origin) {
        (AgentScope::Any, _) => Some(true),
        (_, Origin::Unknown) => None,
        (scope, origin) => Some((scope == AgentScope::Main) == (origin == Origin::Main)),
    }];
    if let Some(regex) = query.subagent_type.as_ref().filter(|_| call.origin != Origin::Unknown) {
        fits.push(any(call.made_by.iter().map(|name| search(regex, name, false)).collect::<Result<Vec<_>, _>>()?));
    }
    for (name, wanted) in query.input.iter().flatten() {
        fits.push(field_fits(wanted, call.input.get(name))?);
    }
    if let Some(regex) = &query.input_any {
        let fields = call.input.as_object().into_iter().flat_map(|fields| fields.values());
        fits.push(any(fields.map(|field| search(regex, &as_text(field), false)).collect::<Result<Vec<_>, _>>()?));
    }
    fits.extend(query.result.as_ref().map(|wanted| result_fits(wanted, result)).transpose()?);
    Ok(all(fits))
}

fn count(query: &CallQuery, wanted: Count, run: &Subject) -> Finding {
    let calls = need(run.evidence.calls.get(), "the input of each call")?;
    let results = run.evidence.tool_results.seen().iter();
    let results: HashMap<_, _> = results.filter_map(|result| Some((result.tool_use_id.as_ref()?, result))).collect();
    let of_tool = calls.iter().filter(|call| query.tool.items().iter().any(|glob| glob.matches(&call.tool)));
    let (mut fitting, mut others, mut unsure) = (Vec::new(), Vec::new(), 0);
    for call in of_tool {
        let fit = fit(query, call, call.id.as_ref().and_then(|id| results.get(id)))?;
        unsure += u64::from(fit.is_none());
        (if fit == Some(true) { &mut fitting } else { &mut others }).push(call);
    }
    let show = |calls: &[&ToolCall]| {
        listing(calls.iter().map(|call| format!("{} {}", call.tool, excerpt(&call.input.to_string(), 160))))
    };
    let names = indexmap::IndexSet::<_>::from_iter(calls.iter().map(|call| &call.tool));
    let seen = match (fitting.is_empty(), others.is_empty()) {
        (false, _) => show(&fitting),
        (true, false) => format!("those that do not: {}", show(&others)),
        (true, true) => format!("the tools called: {}", listing(names)),
    };
    counted((fitting.len() as u64, unsure), wanted, "calls that fit", &seen, run)
}

pub(super) fn called(wanted: &Called, run: &Subject) -> Finding {
    match wanted {
        TextOr::Short(glob) => tools::called(Want::Some, glob, run),
        TextOr::Long(query) => count(query, query.count.as_deref().copied().unwrap_or_default(), run),
    }
}

pub(super) fn not_called(unwanted: &NotCalled, run: &Subject) -> Finding {
    match unwanted {
        TextOr::Short(glob) => tools::called(Want::None, glob, run),
        TextOr::Long(query) => count(&query.0, Count::NONE, run),
    }
}
