//! Checks and rules that cannot fail, because they name what no run can have.

use super::conflicts::stand_in;
use super::{Assertion, Check, artifact_json, checks, paths, tools};
use crate::agent::{ACCESS_TOOLS, PRESENT_FILES, WEB_FETCH, WORKSPACE_BASH, is_own_server};
use crate::baseline::Baseline;
use crate::evidence::Evidence;
use crate::input::shapes::ToolGlob;
use crate::input::strict;
use crate::json::{Fields, to_value};
use crate::plan::{Catalog, RESERVED};
use crate::rules::{Decide, WEB_FETCH_PREFIX, access_tool};
use crate::scenario::{Scenario, Tier};
use crate::text::{listing, nearest};
use crate::{Error, Note, Result, pattern};

/// The agent has these whatever the baseline lists: its name for `Task`, and those that come with an MCP server.
const UNLISTED_TOOLS: [&str; 4] = ["Agent", "ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"];
/// The agent brings these itself.
const BUNDLED_SKILLS: [&str; 2] = ["deep-research", "design"];

/// Refuses before the run. Without a catalog, what is staged is not known.
pub fn refuse(scenario: &Scenario, tier: Tier, baseline: &Baseline, catalog: Option<&Catalog>) -> Result<()> {
    let of_check = |check: &Check| {
        let why =
            on_its_own(check).or_else(|| at_tier(check, tier, baseline)).or_else(|| staged(check, tier, catalog?));
        Some(message(check, &why?))
    };
    let denials = scenario.answers.iter().filter(|rule| rule.decide != Some(Decide::Allow));
    let of_rule = |tool: &str| {
        let why = match tool.contains(['*', '|']) {
            true => "a rule takes one exact name".to_owned(),
            false if access_tool(tool).is_some() => return None,
            false if tool.starts_with(WEB_FETCH_PREFIX) || stand_in(tool, tier, baseline).is_some() => return None,
            false => unknown_tool(&tool.to_owned().try_into().ok()?, tier, baseline)?,
        };
        Some(format!("the rule for `{tool}` can deny nothing: {why}"))
    };
    let mut problems = checks(&scenario.assert)
        .filter_map(of_check)
        .chain(denials.filter_map(|rule| of_rule(rule.when_tool.as_ref()?)));
    problems.next().map_or(Ok(()), |problem| Err(Error::usage(format!("{}: {problem}", scenario.name))))
}

fn message(check: &Check, why: &str) -> String {
    let (key, entry) = (check.key().name, to_value(Assertion(vec![check.clone()])));
    let argument = entry.text(key).map(|argument| format!(": {argument}")).unwrap_or_default();
    let is_positive = !check.key().needs_whole_run;
    format!("`{key}{argument}` cannot {}: {why}", if is_positive { "hold" } else { "fail" })
}

pub fn of_path(check: &Check) -> Option<String> {
    match check {
        Check::file_absent(path) => paths::problem(path).or_else(|| {
            let found = pattern!(r"\{[^{}]*,[^{}]*\}|\[[!^]?(\w-\w)+\]").find(path)?.as_str();
            Some(format!("`{found}` is literal text here; a glob has only `*`, `**` and `?`"))
        }),
        Check::file_exists(path) => paths::problem(path),
        Check::user_visible_artifact(path) => paths::problem(path),
        Check::artifact_text(matchers) => paths::problem(&matchers.artifact),
        Check::artifact_json(query) => {
            paths::problem(&query.artifact).or_else(|| artifact_json::problem(query.path.as_ref()?))
        }
        _ => None,
    }
}

/// What is wrong with a check in any scenario.
fn on_its_own(check: &Check) -> Option<String> {
    of_path(check).or_else(|| {
        let reading = strict::read::<Assertion>(&to_value(Assertion(vec![check.clone()]))).ok()?;
        reading.misleading_patterns().next().filter(|_| check.key().needs_whole_run).map(|issue| issue.message)
    })
}

fn built_in(baseline: &Baseline) -> Vec<&str> {
    baseline.spawn.iter().flat_map(|spawn| &spawn.tools).map(String::as_str).chain(UNLISTED_TOOLS).collect()
}

fn no_such_tool(name: &str, known: &[&str]) -> String {
    let lower = ToolGlob::try_from(name.to_lowercase()).ok();
    let in_another_case = known.iter().find(|tool| lower.as_ref().is_some_and(|it| it.matches(&tool.to_lowercase())));
    let by_short_name = known.iter().find(|tool| tool.rsplit("__").next() == name.rsplit("__").next());
    match in_another_case.or(by_short_name).copied().or(nearest(name, known.iter().copied())) {
        Some(meant) => format!("no tool has that name; did you mean {meant}?"),
        None => "no tool has that name; `cowork run --dry-run` lists the tools".into(),
    }
}

/// The tools of MCP servers are known only once the agent has started, as are all of them at `protocol`.
fn unknown_tool(glob: &ToolGlob, tier: Tier, baseline: &Baseline) -> Option<String> {
    let mut known = built_in(baseline);
    let start = glob.split(['*', '?']).next().unwrap_or_default();
    let may_be_mcp = start.starts_with("mcp__") || (start.len() < glob.len() && "mcp__".starts_with(start));
    let is_mistyped = known.iter().any(|tool| tool.eq_ignore_ascii_case(glob));
    if may_be_mcp || known.iter().any(|tool| glob.matches(tool)) || (tier == Tier::Protocol && !is_mistyped) {
        return None;
    }
    known.extend([PRESENT_FILES, WEB_FETCH].into_iter().chain(ACCESS_TOOLS));
    Some(no_such_tool(glob, &known))
}

pub fn at_tier(check: &Check, tier: Tier, baseline: &Baseline) -> Option<String> {
    let (Check::tool_not_called(glob) | Check::subagent_tool_absent(glob)) = check else { return None };
    match stand_in(glob, tier, baseline) {
        Some(instead) => Some(format!("the {tier} tier has no such tool; name {instead}, which does that work there")),
        None => unknown_tool(glob, tier, baseline),
    }
}

fn staged(check: &Check, tier: Tier, catalog: &Catalog) -> Option<String> {
    match check {
        Check::no_skill_triggered(regex) if !catalog.has_broken_plugin => {
            let ids = Vec::from_iter(
                catalog.skills.iter().map(|skill| &skill.id).chain(&catalog.commands).map(String::as_str),
            );
            let is_idle = ids.iter().chain(&BUNDLED_SKILLS).all(|id| regex.is_match(id) == Ok(false));
            is_idle.then(|| format!("it matches none of the skills that are staged: {}", listing(ids)))
        }
        // At `protocol` the agent works in the root itself. Elsewhere, `{{mnt}}` says that the root is meant.
        Check::file_absent(written) if !written.contains("{{") => {
            let path = paths::expand(written);
            let first = path.split('/').next().unwrap_or_default();
            let mut roots = RESERVED.into_iter().chain(catalog.roots.iter().map(String::as_str));
            let is_astray =
                !roots.any(|root| crate::glob::matches(first, root)) || (first == path && first.contains("*."));
            let rest = path.strip_prefix("mnt/").map_or(format!("outputs/{path}"), str::to_owned);
            (is_astray && (tier != Tier::Protocol || first == "mnt"))
                .then(|| format!("a path starts with outputs, uploads or a connected folder; did you mean {rest}?"))
        }
        _ => None,
    }
}

/// The negative checks on tools that the agent turned out not to have.
pub fn in_run(assertions: &[Assertion], evidence: &Evidence) -> Vec<String> {
    let Some((context, offered)) = evidence.context.as_ref().and_then(|it| Some((it, it.tools.as_ref()?))) else {
        return Vec::new();
    };
    let called = evidence.tool_errors.iter().flat_map(|tallies| tallies.keys());
    let known = Vec::from_iter(offered.iter().chain(called).map(String::as_str).chain(["Agent"]));
    // A server that is named as not tested fails nothing, and its tools are unknown.
    let lacks_a_server = context
        .mcp_servers
        .iter()
        .flatten()
        .any(|server| server["status"] != "connected" && !server.text("name").is_some_and(is_own_server));
    let why = |check: &Check| match check {
        Check::tool_not_called(glob) | Check::subagent_tool_absent(glob) => {
            let is_open = glob.starts_with(['m', '*']) && lacks_a_server && **glob != *WORKSPACE_BASH;
            (!is_open && !known.iter().any(|tool| glob.matches(tool))).then(|| no_such_tool(glob, &known))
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
    let offered = evidence.context.as_ref().and_then(|context| context.available_skills.as_ref());
    let of_skill = |check: &Check| {
        let Check::no_skill_triggered(regex) = check else { return None };
        let ids =
            Vec::from_iter(offered?.iter().map(|skill| &skill.id).chain(evidence.skills_invoked.iter().flatten()));
        let is_idle = ids.iter().all(|id| regex.is_match(id) == Ok(false));
        is_idle.then(|| format!("it matches none of the skills offered: {}", listing(ids)))
    };
    let own =
        checks(assertions).filter_map(|check| Some(message(check, &on_its_own(check).or_else(|| of_skill(check))?)));
    own.chain(in_run(assertions, evidence)).map(Note::Warning).collect()
}
