//! Checks on what the main agent said, called and was offered.

use super::{
    Finding, Matcher, Miss, Subject, Want, among, holds, need, none_of, select, with_text, with_values, within,
};
use cowork_types::assertions::arguments::{SkillTool, TaskStatus};
use cowork_types::evidence::Collected;
use cowork_types::evidence::records::{AgentContext, RunOutcome, StoredResult, Task};
use cowork_types::input::shapes::{Regex, ToolGlob, True};
use cowork_types::json::{Fields, name_of};
use cowork_types::tools::tool_spellings;

pub(super) fn result(wanted: &RunOutcome, run: &Subject) -> Finding {
    let ended = name_of(run.evidence.result);
    with_values(holds(run.evidence.result == *wanted, format!("the run ended in {ended}")), || {
        (name_of(*wanted), ended)
    })
}

pub(super) fn transcript(want: Want, matcher: &dyn Matcher, run: &Subject) -> Finding {
    let text = need(run.evidence.transcript.get(), "its transcript")?;
    with_text(within(want, matcher, [(text.as_str(), false)], "the transcript"), want, matcher, || text.clone())
}

pub(super) fn results(want: Want, matcher: &dyn Matcher, run: &Subject) -> Finding {
    let results = need(run.evidence.tool_results.get(), "tool results")?;
    let texts = || results.iter().map(StoredResult::searchable);
    let finding = within(want, matcher, texts(), "the tool results");
    with_text(finding, want, matcher, || Vec::from_iter(texts().map(|(text, _)| text)).join("\n"))
}

pub(super) fn called(want: Want, glob: &ToolGlob, run: &Subject) -> Finding {
    among(want, glob, need(run.evidence.tool_counts.get(), "tool calls")?.keys().map(String::as_str), "tools called")
}

pub(super) fn names_tool(regex: &Regex, tool: &str) -> Result<bool, Miss> {
    let mut spellings = tool_spellings(tool).chain(cowork_types::tools::replaced_tool(tool));

    let is_whole_name = spellings.any(|name| regex.0.trim_matches(['^', '$']).eq_ignore_ascii_case(name));
    Ok(is_whole_name || regex.is_in(tool)?)
}

pub(super) fn no_error(regex: &Regex, must_be_called: bool, run: &Subject) -> Finding {
    let tallies = select(need(run.evidence.tool_errors.get(), "tool errors")?, |(name, _)| names_tool(regex, name))?;
    if tallies.is_empty() {
        return holds(!must_be_called, format!("no tool that matches {regex} returned a result"));
    }
    let failed = tallies.iter().filter(|(_, tally)| tally.errors > 0);
    none_of(failed.map(|(name, tally)| format!("{name} ({} of {})", tally.errors, tally.calls)), "failed calls")
}

fn offered<'a, T>(run: &Subject<'a>, field: fn(&AgentContext) -> &Option<Vec<T>>) -> Result<&'a Vec<T>, Miss> {
    need(run.evidence.context.get().and_then(|context| field(context).as_ref()), "what the agent started with")
}

pub(super) fn tool_available(regex: &Regex, run: &Subject) -> Finding {
    among(Want::Some, regex, offered(run, |context| &context.tools)?.iter().map(String::as_str), "tools offered")
}

pub(super) fn connector_available(regex: &Regex, run: &Subject) -> Finding {
    let servers = offered(run, |context| &context.mcp_servers)?;
    let connected = servers.iter().filter(|server| server["status"] == "connected");
    among(Want::Some, regex, connected.filter_map(|server| server.text("name")), "MCP servers that connected")
}

pub(super) fn skill_available(regex: &Regex, run: &Subject) -> Finding {
    let skills = offered(run, |context| &context.available_skills)?;
    among(Want::Some, regex, skills.iter().map(|skill| skill.id.as_str()), "skills offered")
}

pub(super) fn compaction(_: &True, run: &Subject) -> Finding {
    let events = need(run.evidence.context_events.get(), "context events")?;
    let count = events.iter().filter(|event| event.subtype == "compact_boundary").count();
    holds(count > 0, format!("compactions: {count}"))
}

pub(super) fn skill_triggered(want: Want, regex: &Regex, run: &Subject) -> Finding {
    if run.evidence.skill_tool_available != Collected::Yes(true) {
        return Err(Miss::Unavailable("the agent did not list the Skill tool".into()));
    }
    let invoked = need(run.evidence.skills_invoked.get(), "skill calls")?;
    among(want, regex, invoked.iter().map(String::as_str), "skills loaded")
}

pub(super) fn skill_tool_used(wanted: &SkillTool, run: &Subject) -> Finding {
    let windows = select(need(run.evidence.skill_activity.get(), "its timeline")?, |window| {
        wanted.skill.is_in(&window.skill_id)
    })?;
    let tools = windows.iter().flat_map(|window| window.tool_counts.keys()).map(String::as_str);
    among(Want::Some, &wanted.tool, tools, &format!("tools called under {}", wanted.skill))
}

pub(super) fn references(want: Want, regex: &Regex, run: &Subject) -> Finding {
    let mut lists = vec![need(run.evidence.references_accessed.get(), "reference access")?];
    for subagent in run.evidence.subagents.seen().iter() {
        lists.extend(&subagent.references_accessed);
    }
    among(want, regex, lists.into_iter().flatten().map(|access| access.path.as_str()), "references accessed")
}

pub(super) fn tasks<'a>(run: &Subject<'a>) -> Result<&'a Vec<Task>, Miss> {
    if run.evidence.evidence_errors.as_ref().is_some_and(|errors| errors.task_tracking > 0) {
        return Err(Miss::Unavailable("the result of a TaskCreate call is missing or not understood".into()));
    }
    need(run.evidence.tasks.get(), "tasks")
}

pub(super) fn all_tasks_completed(_: &True, run: &Subject) -> Finding {
    let tasks = tasks(run)?;
    holds(!tasks.is_empty(), "no task was created".into())?;
    none_of(
        tasks
            .iter()
            .filter(|task| task.status != "completed")
            .map(|task| format!("{} ({})", task.subject, task.status)),
        "open tasks",
    )
}

pub(super) fn task_status(wanted: &TaskStatus, run: &Subject) -> Finding {
    let matching =
        select(tasks(run)?, |task| Ok(wanted.selector.is_in(&task.subject)? || wanted.selector.is_in(&task.id)?))?;
    match matching.first() {
        Some(task) => holds(task.status == wanted.status, format!("{:?} is {}", task.subject, task.status)),
        None => Err(Miss::Failed(format!("no task matches {}", wanted.selector))),
    }
}

pub(super) fn skill_consulted(want: Want, regex: &Regex, run: &Subject) -> Finding {
    need(run.evidence.skills_invoked.get(), "the skills that loaded")?;
    among(want, regex, run.evidence.skills_consulted().map(String::as_str), "skills that loaded or were read")
}
