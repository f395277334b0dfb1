//! Assertions that cannot pass, cannot fail or are lost on replay.

use super::LintedScenario;
use crate::Severity;
use crate::Severity::*;
use cowork_plan::{conflicts, idle};
use cowork_types::assertions::KeyName;
use cowork_types::assertions::{Assertion, Basis, Check, Replay};
use cowork_types::assertions::{checks, uses_key};
use cowork_types::input::shapes::TextOr;
use cowork_types::json::Fields;
use cowork_types::tier::{Lane, Tier};
use cowork_types::tools::{ASK_USER, WEB_FETCH};
use serde::Deserialize;
use std::collections::HashSet;

const OPPOSITES: [(KeyName, KeyName, &str); 2] = [
    (KeyName::file_exists, KeyName::file_absent, "file-absent-contradiction"),
    (KeyName::reference_read, KeyName::no_observed_reference_access, "reference-access-contradiction"),
];

fn class(check: &Check) -> Option<Replay> {
    (check.key().basis != Basis::Modifier).then_some(check.key().replay)
}

impl LintedScenario<'_> {
    /// Each key with its path.
    fn keys(&self) -> impl Iterator<Item = (String, &Check)> {
        let entries = self.entries.iter().enumerate();
        entries.flat_map(|(index, entry)| {
            entry.0.iter().map(move |check| (format!("assert[{index}].{}", check.key().name), check))
        })
    }

    /// Reports the first key that fits. `why` follows its name.
    fn first(&mut self, severity: Severity, rule: &'static str, fits: impl Fn(&Check) -> bool, why: &str, fix: &str) {
        let found = self.keys().find(|(_, check)| fits(check)).map(|(path, check)| (self.at(&path), check.key().name));
        if let Some((position, key)) = found {
            self.found.add(severity, rule, position, format!("`{key}` {why}"), fix);
        }
    }
}

pub fn examine(linted: &mut LintedScenario) {
    let (tier, all) =
        (Tier::deserialize(&linted.document.value["fidelity"]).unwrap_or_default(), linted.entries.clone());
    let first = linted.found.all.len();
    for lane in linted.lanes() {
        // An entry for the other lane keeps its place, so that the positions hold.
        let own = |entry: &Assertion| if entry.is_for(lane) { entry.clone() } else { Assertion(Vec::new()) };
        linted.entries = all.iter().map(own).collect();
        on_tier(linted, tier.on(lane), lane);
        tool_names(linted, tier.on(lane), lane);
        on_replay(linted);
        contradictions(linted);
    }
    linted.entries = all;
    let mut seen = HashSet::new();
    let found = linted.found.all.split_off(first).into_iter();
    linted.found.all.extend(found.filter(|finding| seen.insert((finding.rule.clone(), finding.line, finding.column))));
}

fn on_tier(linted: &mut LintedScenario, tier: Tier, lane: Lane) {
    let (scenario, container) = (&linted.document.value, "Set `fidelity: container`, or remove it.");
    let (here, is_local) = (format!("cannot pass at `{tier}`"), lane == Lane::Local);
    let (severity, why) = if tier == Tier::Cowork {
        (Warn, "cannot pass where `cowork` stands for `hostloop`")
    } else {
        (Error, here.as_str())
    };
    if tier.runs_on_host() || tier == Tier::Cowork {
        let rule = if tier == Tier::Cowork { "host-path-assert-cowork" } else { "host-path-assert-tier" };
        linted.first(severity, rule, |check| matches!(check, Check::transcript_no_host_path(_)), why, container);
    }
    if tier != Tier::Container && is_local {
        linted.first(
            severity,
            "container-only-key-off-container",
            |check| matches!(check, Check::no_scratchpad_leak(_)),
            why,
            container,
        );
    }
    if matches!(tier, Tier::Protocol | Tier::Microvm) && is_local {
        linted.first(
            Error,
            "present-files-key-off-tier",
            |check| matches!(check, Check::present_files_called(_)),
            why,
            container,
        );
    }
    if !matches!(tier, Tier::Hostloop | Tier::Cowork) {
        let fits = |check: &Check| check.key().tiers == ["hostloop"];
        linted.first(Severity::Warn, "hostloop-only-key", fits, &here, "Set `fidelity: hostloop`, or remove it.");
    }
    if tier != Tier::Protocol {
        return;
    }
    match scenario.list("expect_denied") {
        [] => linted.first(Error, "egress-on-protocol", |check| check.key().replay == Replay::Egress, why, container),
        _ => linted.found.add(
            Error,
            "egress-on-protocol",
            linted.at("expect_denied"),
            format!("`expect_denied` {why}"),
            container,
        ),
    }
    if !scenario.list("requires_capabilities").is_empty()
        && !uses_key(&linted.entries, KeyName::allow_missing_capability)
    {
        linted.found.add(
            Error,
            "capabilities-on-protocol",
            linted.at("requires_capabilities"),
            "nothing is probed at `protocol`",
            container,
        );
    }
}

fn tool_names(linted: &mut LintedScenario, tier: Tier, lane: Lane) {
    let checks: Vec<_> = linted.keys().map(|(path, check)| (linted.at(&path), check.clone())).collect();
    for (position, check) in checks {
        let glob = if let [only] = check.forbidden_tools() { &**only } else { "" };
        if let Some(instead) = conflicts::replacement(glob, tier, linted.baseline) {
            let message =
                format!("`{tier}` has no tool named {glob}, so this cannot fail, and `cowork run` refuses it");
            // Only newer baselines replace this one, and `lint` does not read the scenario's.
            let severity = if instead == WEB_FETCH && tier != Tier::Hostloop { Info } else { Warn };
            linted.found.add(severity, "tool-not-called-tier-vacuous", position, message, format!("Name {instead}."));
        } else if let Some(why) = idle::at_tier(&check, tier, lane, linted.baseline)
            .or_else(|| cowork_types::assertions::idle::of_path(&check))
        {
            let (message, fix) = why.rsplit_once("; ").unwrap_or((&why, "Correct it."));
            let rule = if check.forbidden_tools().is_empty() { "path-names-nothing" } else { "tool-name-case" };
            linted.found.add(Warn, rule, position, format!("{message}, so `cowork run` refuses it"), fix);
        }
    }
}

fn on_replay(linted: &mut LintedScenario) {
    let survives = |check: &Check| class(check).is_some_and(|class| ![Replay::Never, Replay::Egress].contains(&class));
    let is_live_only = |check: &Check| matches!(class(check), Some(Replay::Never | Replay::Egress));
    if checks(&linted.entries).next().is_some() && !checks(&linted.entries).any(survives) {
        linted.found.add(
            Warn,
            "replay-noop",
            linted.at("assert"),
            "`cowork replay` can check none of these keys",
            "Add one that it can, such as `result`, or use `cowork rerun`.",
        );
    }
    for (index, _) in linted
        .entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| entry.0.iter().any(survives) && entry.0.iter().any(is_live_only))
    {
        let position = linted.at(&format!("assert[{index}]"));
        linted.found.add(
            Warn,
            "mixed-assert-item",
            position,
            "`cowork replay` checks only some keys of this entry",
            "Give each key an entry of its own.",
        );
    }
    let reads_files = |check: &Check| class(check) == Some(Replay::Manifest);
    let again = "`cowork record` stores that; record an older cassette again.";
    linted.first(
        Info,
        "manifest-needs-snapshot",
        reads_files,
        "is skipped on replay unless the cassette holds the run's files",
        again,
    );
    linted.first(
        Info,
        "gate-needs-controlout",
        |check| class(check) == Some(Replay::Gates),
        "is skipped on replay unless the cassette holds the answers",
        again,
    );
}

fn contradictions(linted: &mut LintedScenario) {
    let expects_a_question = checks(&linted.entries).any(|check| match check {
        Check::question_asked(_)
        | Check::question_options(_)
        | Check::question_context(_)
        | Check::question_option_count(_)
        | Check::gate_answer_count_min(1..) => true,
        Check::tool_called(TextOr::Short(glob)) => glob.matches(ASK_USER),
        _ => false,
    });
    let is_vacuous = |check: &Check| !expects_a_question && matches!(check, Check::gate_answers_delivered(true));
    linted.first(
        Warn,
        "vacuous-gate-assert",
        is_vacuous,
        "passes when nothing is asked",
        "Add `gate_answer_count_min: 1`.",
    );
    if let Some((key, opposite)) = conflicts::opposed(&linted.entries) {
        linted.first(
            Error,
            "assert-contradiction",
            |check| check.key().name == key,
            &format!("and `{opposite}` cannot both hold"),
            "Keep one of the two.",
        );
    }
    let argument = |check: &Check| check.argument().as_str().map(str::to_owned);
    for (wants, forbids, rule) in OPPOSITES {
        let wanted: HashSet<_> =
            checks(&linted.entries).filter(|check| check.key().id == wants).filter_map(argument).collect();
        let clashes =
            |check: &Check| check.key().id == forbids && argument(check).is_some_and(|text| wanted.contains(&text));
        linted.first(Error, rule, clashes, &format!("names what `{}` does", wants.key().name), "Keep one of the two.");
    }
}
