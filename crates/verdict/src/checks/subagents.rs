//! Checks on dispatches and what their sub-agents did.

use super::{Finding, Matcher, Miss, Subject, Want, among, holds, need, none_of, select, within};
use cowork_types::assertions::arguments::{FileWrite, Health, Output};
use cowork_types::evidence::records::{FileAttempt, Origin, Subagent};
use cowork_types::input::shapes::{Regex, ToolGlob};
use cowork_types::text::{listing, nfc};
use cowork_types::tools::{is_vm_path, replaced_tool};
use std::collections::HashSet;

fn names(subagent: &Subagent) -> impl Iterator<Item = &str> {
    let description = subagent.description.as_deref().unwrap_or_default();
    [Some(subagent.dispatch_agent_type.as_str()), subagent.resolved_agent_type.as_deref(), Some(description)]
        .into_iter()
        .flatten()
}

fn selected<'a>(selector: Option<&Regex>, run: &Subject<'a>) -> Result<Vec<&'a Subagent>, Miss> {
    select(need(run.evidence.subagents.get(), "dispatches")?, |subagent| match selector {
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

impl Matcher for String {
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

fn attempts<'a>(run: &Subject<'a>) -> Result<impl Iterator<Item = &'a FileAttempt> + use<'a>, Miss> {
    Ok(need(run.evidence.file_tool_attempts.get(), "file tool calls")?
        .iter()
        .filter(|attempt| attempt.origin == Origin::Subagent))
}

pub(super) fn file_write(wanted: &FileWrite, run: &Subject) -> Finding {
    match landed(wanted, run)?.first().and_then(|attempt| attempt.gate_path.as_ref()) {
        Some(path) => Ok(format!("a sub-agent wrote {path}")),
        None => {
            let tried = listing(attempts(run)?.filter_map(|attempt| attempt.gate_path.as_ref()));
            Err(Miss::Failed(format!("no sub-agent wrote it; the paths that they tried: {tried}")))
        }
    }
}

pub(super) fn healthy(wanted: &Health, run: &Subject) -> Finding {
    let subagents = selected(wanted.selector.as_ref(), run)?;
    holds(wanted.selector.is_none() || !subagents.is_empty(), "no dispatch matches `type`".into())?;
    let writes =
        landed(&FileWrite { path: wanted.path.clone(), path_suffix: wanted.path_suffix.clone(), tool: None }, run)?;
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

/// The sub-agents' writes that fit and did not fail.
fn landed<'a>(wanted: &FileWrite, run: &Subject<'a>) -> Result<Vec<&'a FileAttempt>, Miss> {
    let results = need(run.evidence.tool_results.get(), "tool results")?.iter();
    let succeeded: HashSet<_> =
        results.filter(|result| !result.is_error).filter_map(|result| result.tool_use_id.as_ref()).collect();
    let is_writer = |tool: &str| {
        wanted.tool.as_ref().map_or(cowork_types::tools::WRITING_TOOLS.contains(&tool), |glob| glob.matches(tool))
    };
    let is_target = |path: &str| match (&wanted.path, &wanted.path_suffix) {
        (Some(exact), _) => path == &**exact,
        (None, suffix) => suffix.as_ref().is_none_or(|suffix| path.ends_with(&**suffix)),
    };
    let fits = |attempt: &&FileAttempt| is_writer(&attempt.tool) && attempt.gate_path.as_deref().is_some_and(is_target);
    Ok(attempts(run)?
        .filter(fits)
        .filter(|attempt| attempt.tool_use_id.as_ref().is_some_and(|id| succeeded.contains(id)))
        .collect())
}
