//! Assertions that cannot all hold, or cannot be seen at a tier.

use cowork_types::assertions::Check;
use cowork_types::assertions::KeyName;
use cowork_types::assertions::Replay;
use cowork_types::assertions::Tag;
use cowork_types::assertions::{Assertion, checks, delete_waivers, uses_key};
use cowork_types::baseline::Baseline;
use cowork_types::input::shapes::TextOr;
use cowork_types::input::strict::Issue;
use cowork_types::input::strict::IssueKind;
use cowork_types::scenario::Scenario;
use cowork_types::tier::{Lane, Tier};
use cowork_types::tools::{WEB_FETCH, WORKSPACE_BASH};
use cowork_types::{Error, Result};

pub fn at_load(assertions: &[Assertion], lanes: &[Lane]) -> Vec<Issue> {
    let waives_outputs =
        uses_key(assertions, KeyName::allow_outputs_delete) || delete_waivers(assertions).contains(&"outputs");
    let problem = |entry: &Assertion, check: &Check| match check {
        _ if check.key().has(Tag::ReplayOnly) => {
            Some((IssueKind::ReplayOnly, "replay adds this check itself", Some("remove it")))
        }
        Check::no_delete_in_outputs(_) if waives_outputs => {
            Some((IssueKind::Value, "another entry allows deletes in outputs", Some("keep one of the two")))
        }
        Check::artifact_json(query) if query.quantifier.is_some() && !query.artifact.contains(['*', '?']) => {
            Some((IssueKind::Value, "`match` is for an `artifact` with `*` or `?`", Some("remove it")))
        }
        Check::lane(_) if entry.0.len() == 1 => {
            Some((IssueKind::Value, "it stands alone, so it checks nothing", Some("put it in the entry of a check")))
        }
        _ if check.key().has(Tag::LocalLane) && lanes.contains(&Lane::Remote) && entry.is_for(Lane::Remote) => Some((
            IssueKind::WrongLane,
            "it cannot pass on `lane: remote`, which has no present_files",
            Some("use `user_visible_artifact`, or add `lane: local` to this entry"),
        )),
        _ => None,
    };
    let entries =
        assertions.iter().enumerate().flat_map(|(index, entry)| entry.0.iter().map(move |check| (index, check)));
    entries
        .filter_map(|(index, check)| {
            let (kind, why, fix) = problem(&assertions[index], check)?;
            let mut issue = Issue::at(format!("assert[{index}].{}", check.key().name), why);
            (issue.kind, issue.fix) = (kind, fix.map(Into::into));
            Some(issue)
        })
        .collect()
}

/// A pair of keys that no run can satisfy.
pub fn opposed(assertions: &[Assertion]) -> Option<(&'static str, &'static str)> {
    let forbids_questions = checks(assertions).any(|check| matches!(check, Check::questions_count_max(0)));
    let used = |name: KeyName| uses_key(assertions, name).then_some(name.key().name);
    let opposite = |check: &Check| match check {
        Check::question_asked(_)
        | Check::question_options(_)
        | Check::question_context(_)
        | Check::question_option_count(_)
        | Check::gate_answer_count_min(1..)
        | Check::gate_answers_delivered(false) => forbids_questions.then_some("questions_count_max: 0"),
        Check::hook_event_blocked(TextOr::Short(_)) | Check::hook_blocked(_) => used(KeyName::no_hook_blocked),
        Check::path_denied(_) | Check::vm_path_denied(_) => used(KeyName::no_path_denied),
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
pub fn replacement(tool: &str, tier: Tier, baseline: &Baseline) -> Option<&'static str> {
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
        || checks(&scenario.assert).any(|check| check.key().replay == Replay::Egress);
    if tier == Tier::Protocol && watches_egress {
        return Err(Error::boundary(format!(
            "{} asserts on egress, and the protocol tier has no network boundary",
            scenario.name
        ))
        .hint("Set `fidelity: container`."));
    }
    Ok(())
}
