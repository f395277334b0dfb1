//! Checks that could not fail, by what the agent turned out to have.

use super::tools;
use cowork_types::Note;
use cowork_types::assertions::Check;
use cowork_types::assertions::idle::{message, no_such_tool, on_its_own};
use cowork_types::assertions::{Assertion, checks};
use cowork_types::evidence::Evidence;
use cowork_types::json::Fields;
use cowork_types::text::listing;
use cowork_types::tools::{WORKSPACE_BASH, is_own_server};

/// The negative checks on tools that the agent turned out not to have.
pub fn in_run(assertions: &[Assertion], evidence: &Evidence) -> Vec<String> {
    let Some((context, offered)) = evidence.context.get().and_then(|it| Some((it, it.tools.as_ref()?))) else {
        return Vec::new();
    };
    let called = evidence.tool_errors.get().into_iter().flat_map(|tallies| tallies.keys());
    let known = Vec::from_iter(offered.iter().chain(called).map(String::as_str).chain(["Agent"]));
    // A server that is named as not tested fails nothing, and its tools are unknown.
    let lacks_a_server = context
        .mcp_servers
        .iter()
        .flatten()
        .any(|server| server["status"] != "connected" && !server.text("name").is_some_and(is_own_server));
    let why = |check: &Check| match check {
        _ if let globs @ [first, ..] = check.forbidden_tools() => {
            let is_open = |glob: &str| glob.starts_with(['m', '*']) && lacks_a_server && glob != WORKSPACE_BASH;
            let is_idle = globs.iter().all(|glob| !is_open(glob) && !known.iter().any(|tool| glob.matches(tool)));
            is_idle.then(|| no_such_tool(first, &known))
        }
        Check::tool_no_error_if_called(regex) if !lacks_a_server => {
            known.iter().all(|tool| tools::names_tool(regex, tool) == Ok(false)).then(|| no_such_tool(&regex.0, &known))
        }
        _ => None,
    };
    checks(assertions).filter_map(|check| Some(message(check, &why(check)?))).collect()
}

/// For a run or a recording that exists already.
pub fn warnings(assertions: &[Assertion], evidence: &Evidence) -> Vec<Note> {
    let offered = evidence.context.get().and_then(|context| context.available_skills.as_ref());
    let of_skill = |check: &Check| {
        let Check::no_skill_triggered(regex) = check else { return None };
        let ids = Vec::from_iter(offered?.iter().map(|skill| &skill.id).chain(evidence.skills_invoked.seen().iter()));
        let is_idle = ids.iter().all(|id| regex.is_match(id) == Ok(false));
        is_idle.then(|| format!("it matches none of the skills offered: {}", listing(ids)))
    };
    let own =
        checks(assertions).filter_map(|check| Some(message(check, &on_its_own(check).or_else(|| of_skill(check))?)));
    own.chain(in_run(assertions, evidence)).map(Note::Warning).collect()
}
