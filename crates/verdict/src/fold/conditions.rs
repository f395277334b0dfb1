//! The evidence that comes from outside the agent's events: how the run was set up, and what a cassette kept.

use cowork_types::evidence::observation::{Conditions, RecordedFacts};
use cowork_types::evidence::{Collected, Evidence};

pub fn derive(conditions: &Conditions, evidence: &mut Evidence) {
    (evidence.lane, evidence.effective_fidelity) = (Some(conditions.lane), Some(conditions.tier.clone()));
    evidence.answer_channel = conditions.answer_channel;
    evidence.l0_host_config_contamination = conditions.reads_own_config;
    if let Collected::Yes(resources) = &mut evidence.resources {
        resources.tier.clone_from(&conditions.tier);
    }
    if conditions.has_open_decider {
        evidence.non_deterministic = Collected::Yes(true);
    }
    let offered = evidence.context.get_mut().and_then(|context| context.available_skills.as_mut());
    for skill in offered.into_iter().flatten() {
        skill.when_to_use = conditions.skill_descriptions.get(&skill.id).cloned();
    }
}

pub fn derive_recorded(facts: RecordedFacts, evidence: &mut Evidence) {
    evidence.egress = facts.egress;
    evidence.had_decider = facts.had_decider;
    evidence.user_visible_roots = facts.visible_roots;
    evidence.pre_run_paths = facts.pre_run_paths;
    evidence.pre_run_hashes = facts.pre_run_hashes;
    evidence.pre_run_origin = facts.pre_run_origin;
    evidence.pre_run_link_aware = Collected::Yes(facts.pre_run_lists_links);
    evidence.non_deterministic = Collected::Yes(false);
    evidence.scratchpad_evidence_complete = Collected::Yes(false);
}
