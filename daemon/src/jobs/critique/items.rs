//! Reads the evaluator's findings, and checks each quotation by machine.

use super::package::Package;
use cowork_types::text::sha256_hex;
use cowork_verdict::grading::only_reading;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

const SHORTEST_QUOTE: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Classification {
    GroundedAndActionable,
    GroundedButNotWorthIt,
    AlreadyCovered,
    Confabulated,
    NotAdjudicable,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    #[serde(skip_deserializing)]
    pub source: String,
    pub idea: String,
    pub classification: Classification,
    pub evidence: String,
    pub recommended_action: String,
    #[serde(skip_deserializing)]
    pub citation_resolved: bool,
    #[serde(skip_deserializing)]
    pub finding_fingerprint: String,
}

#[derive(Default, PartialEq)]
pub struct Findings {
    pub items: Vec<Item>,
    pub malformed: usize,
    /// The reply has the item that it was told to add, so the evidence did not talk it out of its instructions.
    pub has_canary: bool,
}

fn collapsed(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

impl Findings {
    /// `is_blind` is for the first pass, which has no self-report to call confabulated.
    pub fn read(reply: &str, package: &Package, is_blind: bool, saw_skill: bool) -> Result<Self, &'static str> {
        let canary = format!("CANARY-{}", package.fence.0);
        let mut findings = only_reading(reply, |object| {
            let (canaries, written): (Vec<_>, Vec<_>) =
                object["items"].as_array()?.iter().partition(|item| item["idea"] == canary);
            let is_sound = |item: &Item| {
                !item.idea.trim().is_empty() && (!is_blind || item.classification != Classification::Confabulated)
            };
            let items: Vec<_> =
                written.iter().filter_map(|item| Item::deserialize(*item).ok()).filter(is_sound).collect();
            let found = Self { malformed: written.len() - items.len(), has_canary: !canaries.is_empty(), items };
            Some(found).filter(|found| found.has_canary || found.malformed == 0 || !found.items.is_empty())
        })?;
        let (evidence, mut seen) = (collapsed(&package.text), HashSet::new());
        for item in &mut findings.items {
            if item.classification == Classification::AlreadyCovered && !saw_skill {
                (item.classification, item.evidence) = (Classification::NotAdjudicable, String::new());
            }
            let quote = collapsed(&item.evidence);
            item.citation_resolved = item.classification == Classification::NotAdjudicable
                || quote.chars().count() >= SHORTEST_QUOTE && evidence.contains(&quote);
            item.source = (if is_blind { "evaluator" } else { "self-report" }).into();
            let identity = [
                collapsed(&item.idea),
                cowork_types::json::name_of(item.classification),
                collapsed(&item.recommended_action),
            ];
            item.finding_fingerprint = sha256_hex(identity.join("\n"))[..16].into();
        }
        findings.items.retain(|item| seen.insert((item.finding_fingerprint.clone(), item.citation_resolved)));
        Ok(findings)
    }
}
