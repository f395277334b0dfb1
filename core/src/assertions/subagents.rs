//! Checks on dispatches and what their sub-agents did.

use super::{Finding, Miss, Needle, Subject, Want, among, holds, need, none_of, select, within};
use crate::agent::replaced_tool;
use crate::evidence::is_vm_path;
use crate::evidence::records::{FileAttempt, Origin, Subagent};
use crate::input::shapes::{Regex, Text, ToolGlob, Validate};
use crate::text::{listing, nfc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::HashSet;

fn names(subagent: &Subagent) -> impl Iterator<Item = &str> {
    let description = subagent.description.as_deref().unwrap_or_default();
    [Some(subagent.dispatch_agent_type.as_str()), subagent.resolved_agent_type.as_deref(), Some(description)]
        .into_iter()
        .flatten()
}

fn selected<'a>(selector: Option<&Regex>, run: &Subject<'a>) -> Result<Vec<&'a Subagent>, Miss> {
    select(need(run.evidence.subagents.as_ref(), "dispatches")?, |subagent| match selector {
        Some(regex) => Ok(!select(names(subagent), |name| regex.is_in(name))?.is_empty()),
        None => Ok(true),
    })
}

pub(super) fn dispatched(selector: &Regex, run: &Subject) -> Finding {
    among(Want::Some, selector, selected(None, run)?.into_iter().flat_map(names), "types and descriptions dispatched")
}

pub(super) fn used(want: Want, glob: &ToolGlob, run: &Subject) -> Finding {
    let tools = selected(None, run)?.into_iter().flat_map(|subagent| &subagent.tools_used);
    among(want, glob, tools.map(|tool| tool.name.as_str()), "tools that sub-agents called")
}

pub(super) fn declared_but_unused(tool: &str, run: &Subject) -> Finding {
    let is_idle = |subagent: &&Subagent| {
        subagent.declared_tools.iter().any(|declared| declared == tool)
            && !subagent.tools_used.iter().any(|used| used.name == tool || replaced_tool(&used.name) == Some(tool))
    };
    none_of(
        selected(None, run)?.into_iter().filter(is_idle).map(|subagent| &subagent.dispatch_agent_type),
        "sub-agents that left it unused",
    )
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Output {
    #[serde(rename = "match")]
    selector: Option<Regex>,
    contains: String,
}

impl Needle for String {
    fn is_in(&self, text: &str) -> Result<bool, Miss> {
        Ok(nfc(text).contains(&*nfc(self)))
    }
}

pub(super) fn output_contains(wanted: &Output, run: &Subject) -> Finding {
    let subagents = selected(wanted.selector.as_ref(), run)?;
    let outputs = subagents
        .iter()
        .filter_map(|subagent| Some((subagent.output.as_deref()?, subagent.output_truncated == Some(true))));
    within(
        Want::Some,
        &wanted.contains,
        outputs,
        &format!("the output of the {} selected sub-agent(s)", subagents.len()),
    )
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileWrite {
    path: Option<Text>,
    path_suffix: Option<Text>,
    tool: Option<ToolGlob>,
}

impl Validate for FileWrite {
    fn problem(&self) -> Option<&'static str> {
        (self.path.is_none() && self.path_suffix.is_none()).then_some("it needs `path` or `path_suffix`")
    }
}

fn attempts<'a>(run: &Subject<'a>) -> Result<impl Iterator<Item = &'a FileAttempt> + use<'a>, Miss> {
    Ok(need(run.evidence.file_tool_attempts.as_ref(), "file tool calls")?
        .iter()
        .filter(|attempt| attempt.origin == Origin::Subagent))
}

impl FileWrite {
    /// The sub-agents' writes that fit and did not fail.
    fn landed<'a>(&self, run: &Subject<'a>) -> Result<Vec<&'a FileAttempt>, Miss> {
        let results = need(run.evidence.tool_results.as_ref(), "tool results")?.iter();
        let succeeded: HashSet<_> =
            results.filter(|result| !result.is_error).filter_map(|result| result.tool_use_id.as_ref()).collect();
        let is_writer = |tool: &str| {
            self.tool.as_ref().map_or(crate::agent::WRITING_TOOLS.contains(&tool), |glob| glob.matches(tool))
        };
        let is_target = |path: &str| match (&self.path, &self.path_suffix) {
            (Some(exact), _) => path == &**exact,
            (None, suffix) => suffix.as_ref().is_none_or(|suffix| path.ends_with(&**suffix)),
        };
        let fits =
            |attempt: &&FileAttempt| is_writer(&attempt.tool) && attempt.gate_path.as_deref().is_some_and(is_target);
        Ok(attempts(run)?
            .filter(fits)
            .filter(|attempt| attempt.tool_use_id.as_ref().is_some_and(|id| succeeded.contains(id)))
            .collect())
    }
}

pub(super) fn file_write(wanted: &FileWrite, run: &Subject) -> Finding {
    match wanted.landed(run)?.first().and_then(|attempt| attempt.gate_path.as_ref()) {
        Some(path) => Ok(format!("a sub-agent wrote {path}")),
        None => {
            let tried = listing(attempts(run)?.filter_map(|attempt| attempt.gate_path.as_ref()));
            Err(Miss::Failed(format!("no sub-agent wrote it; the paths that they tried: {tried}")))
        }
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Health {
    #[serde(rename = "type")]
    selector: Option<Regex>,
    delivered: Option<bool>,
    path: Option<Text>,
    path_suffix: Option<Text>,
    no_vm_paths: Option<bool>,
}

pub(super) fn healthy(wanted: &Health, run: &Subject) -> Finding {
    let subagents = selected(wanted.selector.as_ref(), run)?;
    holds(wanted.selector.is_none() || !subagents.is_empty(), "no dispatch matches `type`".into())?;
    let writes =
        FileWrite { path: wanted.path.clone(), path_suffix: wanted.path_suffix.clone(), tool: None }.landed(run)?;
    let strays: Vec<_> = attempts(run)?.filter(|attempt| attempt.paths.values().any(|path| is_vm_path(path))).collect();
    let fault = |subagent: &&Subagent| {
        let made_one_of = |attempts: &[&FileAttempt]| {
            attempts.iter().any(|attempt| attempt.parent_tool_use_id.as_ref() == Some(&subagent.tool_use_id))
        };
        let kind = &subagent.dispatch_agent_type;
        if wanted.delivered != Some(false) && !made_one_of(&writes) {
            return Some(format!("{kind} wrote no such file"));
        }
        (wanted.no_vm_paths != Some(false) && made_one_of(&strays)).then(|| format!("{kind} tried a /sessions path"))
    };
    none_of(subagents.iter().filter_map(fault), "faults")
}
