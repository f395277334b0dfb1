//! The agent's stdout, through the fold to a stored result.

use cowork_types::agent::event::{Event, Request, parse_line};
use cowork_types::agent::gate::Ruling;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::{Observation, ScanRules};
use cowork_types::evidence::records::RunOutcome;
use cowork_types::json::{self, is_truthy, to_value};
use cowork_types::result::RunResult;
use cowork_verdict::fold::Fold;
use cowork_verdict::fold::timeline::TimelineBuilder;
use cowork_verdict::judge::{EvidenceSource, conclude};
use serde_json::{Value, json};

/// As a live run would, in which every hook blocks and every gate is allowed.
fn fold(stdout: &str) -> Evidence {
    let (mut fold, mut timeline) = (Fold::default(), TimelineBuilder::default());
    let rules = ScanRules { guarded_roots: vec!["outputs".into()], ..ScanRules::default() };
    for start in [Observation::Live { rules, sample_interval_ms: 1 }, Observation::Answering, Observation::Timing] {
        fold.apply(start);
    }
    for (number, line) in (0..).zip(stdout.lines()) {
        for event in parse_line(line).inspect_err(|_| fold.apply(Observation::Unreadable)).unwrap_or_default() {
            timeline.stamp(&event, number, number).into_iter().for_each(|entry| fold.apply(Observation::Timed(entry)));
            match event.clone() {
                Event::Request { id, request: Request::Hook(_) } => {
                    fold.apply(Observation::HookAnswered { request_id: id, reply: json!({"decision": "block"}) })
                }
                Event::Request { id, request: Request::Gate(gate) } => {
                    let answer = gate.read_reply(&json!({"behavior": "allow"}));
                    assert_eq!(gate.reply(&gate.read_reply(&gate.reply(&answer))), gate.reply(&answer));
                    fold.apply(Observation::Decided { request_id: id, gate, ruling: Ruling::new(answer, "scripted") })
                }
                _ => {}
            }
            fold.apply(Observation::Agent(event));
        }
    }
    fold.evidence()
}

/// A run succeeds only if the agent's last result says so, and what is stored of it is repeatable and can be read again.
pub fn check(bytes: &[u8]) {
    let stdout = String::from_utf8_lossy(bytes);
    let mut frames = stdout.lines().rev().filter_map(|line| json::parse::<Value>(line).ok());
    let ended_well = frames.find(|frame| frame["type"] == "result").is_some_and(|last| !is_truthy(&last["is_error"]));

    let mut result = RunResult { evidence: fold(&stdout), ..RunResult::default() };
    assert_eq!(result.evidence.result == RunOutcome::Success, ended_well);
    assert_eq!(to_value(&result.evidence).to_string(), to_value(fold(&stdout)).to_string());
    conclude(&mut result, &[], EvidenceSource::Live);
    assert!(ended_well || !result.verdict.pass);

    let reread = json::parse::<RunResult>(&to_value(&result).to_string());
    assert_eq!(reread.map(|it| it.evidence.result).map_err(|error| error.to_string()), Ok(result.evidence.result));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{edited, edits, for_all};
    use proptest::prelude::*;

    const RUN: &str = include_str!("../../../fuzz/seeds/events/run.jsonl");

    #[test]
    fn the_seed_reaches_each_part_of_the_fold() {
        let evidence = fold(RUN);
        assert_eq!((evidence.result, &evidence.evidence_errors), (RunOutcome::Success, &None));
        let counts = [
            evidence.subagents.seen().len(),
            evidence.tasks.seen().len(),
            evidence.presented_files.seen().len(),
            evidence.path_denials.seen().len(),
            evidence.gate_deliveries.seen().len(),
            evidence.skills_invoked.seen().len(),
            evidence.web_searches.len(),
            evidence.faults.len(),
        ];
        assert!(!counts.contains(&0), "{counts:?}");
    }

    #[test]
    fn frames_of_any_shape_are_folded() {
        let frames = Value::from_iter(RUN.lines().map(|line| json::parse::<Value>(line).unwrap()));
        for_all(400, edits(), |edits| {
            let frames = edited(&frames, edits);
            check(String::from_iter(frames.as_array().unwrap().iter().map(|frame| format!("{frame}\n"))).as_bytes());
        });
    }

    #[test]
    fn lines_may_be_lost_reordered_and_cut() {
        let lines = Vec::from_iter(RUN.lines());
        let some = prop::sample::subsequence(lines.clone(), 1..=lines.len()).prop_shuffle();
        for_all(150, (some, 0..40usize), |(lines, lost)| {
            let stdout = lines.join("\n");
            check(&stdout.as_bytes()[..stdout.len().saturating_sub(lost)]);
        });
    }
}
