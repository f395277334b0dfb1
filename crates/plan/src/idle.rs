//! Checks and rules that cannot fail, because they name what no run can have.

use crate::catalog::Catalog;
use crate::conflicts::replacement;
use cowork_types::agent::gate::WEB_FETCH_PREFIX;
use cowork_types::assertions::Check;
use cowork_types::assertions::idle::{message, no_such_tool, on_its_own};
use cowork_types::assertions::{checks, paths};
use cowork_types::baseline::Baseline;
use cowork_types::file_names::RESERVED;
use cowork_types::input::shapes::ToolGlob;
use cowork_types::rules::Decide;
use cowork_types::rules::tools::access_tool;
use cowork_types::scenario::Scenario;
use cowork_types::text::listing;
use cowork_types::tier::{Lane, Tier};
use cowork_types::tools::{ACCESS_TOOLS, PRESENT_FILES, SEND_FILE, WEB_FETCH};
use cowork_types::{Error, Result};

/// The agent has these whatever the baseline lists: its name for `Task`, and those that come with an MCP server.
const UNLISTED_TOOLS: [&str; 4] = ["Agent", "ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"];
/// The agent brings these itself.
const BUNDLED_SKILLS: [&str; 2] = ["deep-research", "design"];

/// Refuses before the run. Without a catalog, what is staged is not known.
pub fn refuse(scenario: &Scenario, tier: Tier, baseline: &Baseline, catalog: Option<&Catalog>) -> Result<()> {
    let lane = scenario.lane();
    let of_check = |check: &Check| {
        let why = on_its_own(check)
            .or_else(|| at_tier(check, tier, lane, baseline))
            .or_else(|| staged(check, tier, catalog?));
        Some(message(check, &why?))
    };
    let denials = scenario.answers.iter().filter(|rule| rule.decide != Some(Decide::Allow));
    let of_rule = |tool: &str| {
        let why = match tool.contains(['*', '|']) {
            true => "a rule takes one exact name".to_owned(),
            false if access_tool(tool).is_some() => return None,
            false if tool.starts_with(WEB_FETCH_PREFIX) || replacement(tool, tier, baseline).is_some() => return None,
            // The rules serve every lane of the scenario.
            false => unknown_tool(&tool.to_owned().try_into().ok()?, tier, Lane::Remote, baseline)?,
        };
        Some(format!("the rule for `{tool}` can deny nothing: {why}"))
    };
    let mut problems = checks(&scenario.assert)
        .filter_map(of_check)
        .chain(denials.filter_map(|rule| of_rule(rule.when_tool.as_ref()?)));
    problems.next().map_or(Ok(()), |problem| Err(Error::usage(format!("{}: {problem}", scenario.name))))
}

fn built_in(baseline: &Baseline) -> Vec<&str> {
    baseline.spawn.iter().flat_map(|spawn| &spawn.tools).map(String::as_str).chain(UNLISTED_TOOLS).collect()
}

/// The tools of MCP servers are known only once the agent has started, as are all of them at `protocol`.
fn unknown_tool(glob: &ToolGlob, tier: Tier, lane: Lane, baseline: &Baseline) -> Option<String> {
    let mut known = built_in(baseline);
    known.extend((lane == Lane::Remote).then_some(SEND_FILE));
    let start = glob.split(['*', '?']).next().unwrap_or_default();
    let may_be_mcp = start.starts_with("mcp__") || (start.len() < glob.len() && "mcp__".starts_with(start));
    let is_mistyped = known.iter().any(|tool| tool.eq_ignore_ascii_case(glob));
    if may_be_mcp || known.iter().any(|tool| glob.matches(tool)) || (tier == Tier::Protocol && !is_mistyped) {
        return None;
    }
    known.extend([PRESENT_FILES, WEB_FETCH].into_iter().chain(ACCESS_TOOLS));
    Some(no_such_tool(glob, &known))
}

pub fn at_tier(check: &Check, tier: Tier, lane: Lane, baseline: &Baseline) -> Option<String> {
    let why = |glob: &ToolGlob| match replacement(glob, tier, baseline) {
        Some(instead) => Some(format!("the {tier} tier has no such tool; name {instead}, which does that work there")),
        None => unknown_tool(glob, tier, lane, baseline),
    };
    check.forbidden_tools().iter().map(why).collect::<Option<Vec<_>>>()?.into_iter().next()
}

fn staged(check: &Check, tier: Tier, catalog: &Catalog) -> Option<String> {
    match check {
        Check::no_skill_triggered(regex) | Check::no_skill_consulted(regex) if !catalog.has_broken_plugin => {
            let ids = Vec::from_iter(catalog.ids().map(String::as_str));
            let is_idle = ids.iter().chain(&BUNDLED_SKILLS).all(|id| regex.is_match(id) == Ok(false));
            is_idle.then(|| format!("it matches none of the skills that are staged: {}", listing(ids)))
        }
        // At `protocol` the agent works in the root itself. Elsewhere, `{{mnt}}` says that the root is meant.
        Check::file_absent(written) if !written.contains("{{") => {
            let path = paths::expand(written);
            let first = path.split('/').next().unwrap_or_default();
            let mut roots = RESERVED.into_iter().chain(catalog.roots.iter().map(String::as_str));
            let is_astray =
                !roots.any(|root| cowork_types::glob::matches(first, root)) || (first == path && first.contains("*."));
            let rest = path.strip_prefix("mnt/").map_or(format!("outputs/{path}"), str::to_owned);
            (is_astray && (tier != Tier::Protocol || first == "mnt"))
                .then(|| format!("a path starts with outputs, uploads or a connected folder; did you mean {rest}?"))
        }
        _ => None,
    }
}
