//! The evidence of a run that was interrupted, from the logs that it had written by then.

use crate::cassette::replay;
use crate::run_dir::RunDir;
use cowork_types::agent::event::{Event, parse_line};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::ending::{Ending, Mishap};
use cowork_types::evidence::observation::Conditions;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::records::EgressEntry;
use cowork_types::evidence::workspace::Workspace;
use cowork_types::{file_names, json};
use cowork_verdict::fold::Fold;

/// A log's last line may be torn in the middle of a character.
fn lines(dir: &RunDir, name: &str) -> Vec<String> {
    String::from_utf8_lossy(&std::fs::read(dir.join(name)).unwrap_or_default()).lines().map(str::to_owned).collect()
}

pub fn evidence(
    dir: &RunDir,
    conditions: Conditions,
    turn: u64,
    started_at_ms: i64,
    workspace: Option<Workspace>,
) -> Evidence {
    let (mut fold, events) = (Fold::default(), lines(dir, file_names::EVENTS));
    let replies = replay::replies(&lines(dir, file_names::CONTROL_OUT), &mut Vec::new());
    let opening = crate::run_dir::turn_marker(turn);
    let first = events.iter().rposition(|line| *line == opening).unwrap_or(if turn == 1 { 0 } else { events.len() });
    fold.apply(Observation::Began(conditions));
    fold.apply(Observation::Answering);
    fold.apply(Observation::Proxying);
    for line in &events[first..] {
        let Ok(events) = parse_line(line) else {
            fold.apply(Observation::Unreadable);
            continue;
        };
        for event in events {
            if let Event::Request { id, request } = &event {
                let answered = replay::answer(id, request, replies.get(id), &mut Vec::new());
                answered.into_iter().flatten().for_each(|observation| fold.apply(observation));
            }
            fold.apply(Observation::Agent(event));
        }
    }
    workspace.into_iter().for_each(|workspace| fold.apply(Observation::Workspace(workspace)));
    let why = "the daemon died, or could not write, before the run was filed".to_owned();
    fold.apply(Observation::Ended(Ending::Stopped(why.clone())));
    fold.apply(Observation::Stopped { why, mishap: Some(Mishap::Infrastructure) });
    let egress = lines(dir, file_names::EGRESS).into_iter().filter_map(|line| json::parse::<EgressEntry>(&line).ok());
    egress.filter(|entry| entry.ts >= Some(started_at_ms)).for_each(|entry| fold.apply(Observation::Egress(entry)));
    fold.evidence()
}
