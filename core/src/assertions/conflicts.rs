//! Assertions that cannot all hold, or cannot be seen at a tier.

use super::{Assertion, Check, checks, delete_waivers, uses_key};
use crate::agent::{WEB_FETCH, WORKSPACE_BASH};
use crate::baseline::Baseline;

use crate::input::Issue;
use crate::scenario::{Lane, Scenario, Tier};
use crate::{Error, Result};

pub fn at_load(assertions: &[Assertion], lane: Lane) -> Vec<Issue> {
    let waives_outputs =
        uses_key(assertions, "allow_outputs_delete") || delete_waivers(assertions).contains(&"outputs");
    let problem = |check: &Check| match check {
        Check::replay_protocol_fidelity(_) => Some("replay adds this check itself; remove it"),
        Check::no_delete_in_outputs(_) if waives_outputs => {
            Some("another entry allows deletes in outputs; keep one of the two")
        }
        Check::present_files_called(_) | Check::no_scratchpad_leak(_) | Check::user_visible_artifact(_)
            if lane == Lane::Remote =>
        {
            Some("it cannot pass on `lane: remote`, where neither a file's place nor present_files delivers it")
        }
        _ => None,
    };
    let entries =
        assertions.iter().enumerate().flat_map(|(index, entry)| entry.0.iter().map(move |check| (index, check)));
    entries
        .filter_map(|(index, check)| Some(Issue::at(format!("assert[{index}].{}", check.key().name), problem(check)?)))
        .collect()
}

/// A pair of keys that no run can satisfy.
pub fn opposed(assertions: &[Assertion]) -> Option<(&'static str, &'static str)> {
    let forbids_questions = checks(assertions).any(|check| matches!(check, Check::questions_count_max(0)));
    let opposite = |check: &Check| match check {
        Check::question_asked(_)
        | Check::question_options(_)
        | Check::question_context(_)
        | Check::gate_answer_count_min(1..)
        | Check::gate_answers_delivered(false) => forbids_questions.then_some("questions_count_max: 0"),
        Check::hook_blocked(_) => Some("no_hook_blocked").filter(|key| uses_key(assertions, key)),
        Check::path_denied(_) | Check::vm_path_denied(_) => {
            Some("no_path_denied").filter(|key| uses_key(assertions, key))
        }
        _ => None,
    };
    checks(assertions).find_map(|check| Some((check.key().name, opposite(check)?)))
}

pub fn contradiction(scenario: &Scenario) -> Result<()> {
    match opposed(&scenario.assert) {
        Some((key, opposite)) => {
            Err(Error::usage(format!("{}: `{key}` and `{opposite}` cannot both hold", scenario.name))
                .hint("Keep one of the two."))
        }
        None => Ok(()),
    }
}

/// The tool that does the work of `tool`, if the tier never serves that one.
pub fn stand_in(tool: &str, tier: Tier, baseline: &Baseline) -> Option<&'static str> {
    let replacements: &[(&str, &str)] = match tier {
        Tier::Hostloop => &[("Bash", WORKSPACE_BASH), ("WebFetch", WEB_FETCH), ("NotebookEdit", "Edit")],
        Tier::Container | Tier::Microvm if baseline.web_fetch().is_some() => {
            &[(WORKSPACE_BASH, "Bash"), ("WebFetch", WEB_FETCH)]
        }
        Tier::Container | Tier::Microvm => &[(WORKSPACE_BASH, "Bash")],
        Tier::Protocol | Tier::Cowork => &[],
    };
    replacements.iter().find(|(name, _)| *name == tool).map(|(_, instead)| *instead)
}

pub fn unseen_egress(scenario: &Scenario, tier: Tier) -> Result<()> {
    let watches_egress = !scenario.expect_denied.is_empty()
        || ["egress_denied", "egress_allowed"].iter().any(|key| uses_key(&scenario.assert, key));
    if tier == Tier::Protocol && watches_egress {
        return Err(Error::boundary(format!(
            "{} asserts on egress, and the protocol tier has no network boundary",
            scenario.name
        ))
        .hint("Set `fidelity: container`."));
    }
    Ok(())
}
