//! Assertions as data. `cowork-verdict` evaluates them.

pub mod arguments;
mod call_arguments;
mod file_arguments;
pub mod idle;
mod keys;
pub mod paths;
mod registry;
mod text_arguments;

pub use keys::{Assertion, Basis, Check, KEYS, Key, KeyName, Replay, Tag};

use crate::focus::{Focus, RunText};
use crate::input::shapes::{TextOr, ToolGlob};
use crate::rubric::Rubric;
use crate::tier::Lane;

pub fn checks(assertions: &[Assertion]) -> impl Iterator<Item = &Check> {
    assertions.iter().flat_map(|assertion| &assertion.0)
}

pub fn uses_key(assertions: &[Assertion], name: KeyName) -> bool {
    checks(assertions).any(|check| check.key().id == name)
}

pub fn has_tag(assertions: &[Assertion], tag: Tag) -> bool {
    checks(assertions).any(|check| check.key().has(tag))
}

pub fn delete_waivers(assertions: &[Assertion]) -> Vec<&str> {
    let lists = checks(assertions)
        .filter_map(|check| if let Check::allow_delete_in(mounts) = check { Some(mounts) } else { None });
    lists.flat_map(|mounts| mounts.iter().map(|mount| &**mount)).collect()
}

pub fn rubrics(assertions: &[Assertion]) -> impl Iterator<Item = &Rubric> {
    checks(assertions).filter_map(|check| if let Check::semantic_matches(rubric) = check { Some(rubric) } else { None })
}

/// The texts of a run that these assertions read. A file's name is looked up among those that the run created.
pub fn focuses(assertions: &[Assertion]) -> impl Iterator<Item = Focus> {
    checks(assertions).filter_map(|check| match check {
        Check::text_matches(query) => Some(query.focus.clone()),
        Check::file_created(_) => Some(TextOr::Short(RunText::Files)),
        Check::semantic_matches(rubric) => rubric.focus.clone(),
        _ => None,
    })
}

impl Assertion {
    /// Whether it counts on that lane.
    pub fn is_for(&self, lane: Lane) -> bool {
        self.0.iter().all(|check| !matches!(check, Check::lane(only) if *only != lane))
    }
}

impl Check {
    /// The path that must name a file, and whether the run must have written that.
    pub fn artifact(&self) -> Option<(&str, Option<bool>)> {
        Some(match self {
            Self::file_exists(file) => file.path_and_authored(),
            Self::user_visible_artifact(file) => file.path_and_authored(),
            Self::artifact_text(query) => (&query.artifact, query.authored),
            Self::artifact_json(query) => (&query.artifact, query.authored),
            Self::artifact_table(query) => (&query.artifact, query.authored),
            _ => return None,
        })
    }

    /// The tools whose calls it forbids.
    pub fn forbidden_tools(&self) -> &[ToolGlob] {
        match self {
            Self::tool_not_called(TextOr::Short(glob)) | Self::subagent_tool_absent(glob) => std::slice::from_ref(glob),
            Self::tool_not_called(TextOr::Long(query)) => query.0.tool.items(),
            Self::tool_called(TextOr::Long(query)) if query.count.as_ref().is_some_and(|it| it.least() == 0) => {
                query.tool.items()
            }
            _ => &[],
        }
    }

    /// Why it can never hold. An eval suite with such a grader still loads, and that grader fails.
    pub fn flaw(&self) -> Option<String> {
        let broken = |source: &String, flags: &str| {
            crate::js::check_regex(source, flags).err().map(|why| format!("/{source}/{flags} is no regex: {why}"))
        };
        match self {
            Self::text_matches(query) => broken(&query.pattern, query.flags.as_deref().unwrap_or_default()),
            Self::tool_used(query) if query.max.is_some_and(|max| max < query.min.unwrap_or(1)) => {
                Some("`min`, which is 1 by default, is above `max`".into())
            }
            Self::tool_used(query) => broken(query.input_match.as_ref()?, ""),
            Self::tool_order(order) => {
                [&order.before, &order.after].iter().find_map(|call| broken(&call.pattern().input_match?, ""))
            }
            _ => None,
        }
    }

    /// The key's argument, as it is written.
    pub fn argument(&self) -> serde_json::Value {
        crate::json::to_value(Assertion(vec![self.clone()]))[self.key().name].take()
    }
}

/// Whether a check needs to know which files were there before the run.
pub fn needs_pre_run(assertions: &[Assertion]) -> bool {
    has_tag(assertions, Tag::PreRun)
        || checks(assertions).any(|check| matches!(check.artifact(), Some((_, Some(true)))))
}
