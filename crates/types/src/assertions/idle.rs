//! Checks that cannot fail or cannot hold, in any scenario.

use super::Check;
use super::{Assertion, paths};
use crate::assertions::Tag;
use crate::input::shapes::ToolGlob;
use crate::input::strict;
use crate::json::{Fields, to_value};
use crate::pattern;
use crate::text::nearest;

pub fn message(check: &Check, why: &str) -> String {
    let (key, entry) = (check.key().name, to_value(Assertion(vec![check.clone()])));
    let argument = entry.text(key).map(|argument| format!(": {argument}")).unwrap_or_default();
    let is_positive = !check.key().has(Tag::WholeRun) && check.forbidden_tools().is_empty();
    format!("`{key}{argument}` cannot {}: {why}", if is_positive { "hold" } else { "fail" })
}

pub fn of_path(check: &Check) -> Option<String> {
    match check {
        Check::file_absent(path) => paths::problem(path).or_else(|| {
            let found = pattern!(r"\{[^{}]*,[^{}]*\}|\[[!^]?(\w-\w)+\]").find(path)?.as_str();
            Some(format!("`{found}` is literal text here; a glob has only `*`, `**` and `?`"))
        }),
        Check::artifact_json(query) => {
            paths::problem(&query.artifact).or_else(|| paths::json_path_problem(query.path.as_ref()?))
        }
        _ => paths::problem(check.artifact()?.0),
    }
}

/// What is wrong with a check in any scenario.
pub fn on_its_own(check: &Check) -> Option<String> {
    of_path(check).or_else(|| {
        let entry = check.key().has(Tag::WholeRun).then(|| to_value(Assertion(vec![check.clone()])))?;
        strict::read::<Assertion>(&entry).ok()?.misleading_patterns().next().map(|issue| issue.advice())
    })
}

pub fn no_such_tool(name: &str, known: &[&str]) -> String {
    let lower = ToolGlob::try_from(name.to_lowercase()).ok();
    let in_another_case = known.iter().find(|tool| lower.as_ref().is_some_and(|it| it.matches(&tool.to_lowercase())));
    let by_short_name = known.iter().find(|tool| tool.rsplit("__").next() == name.rsplit("__").next());
    match in_another_case.or(by_short_name).copied().or(nearest(name, known.iter().copied())) {
        Some(meant) => format!("no tool has that name; did you mean {meant}?"),
        None => "no tool has that name; `cowork run --dry-run` lists the tools".into(),
    }
}
