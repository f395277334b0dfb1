//! The evidence of a run that was interrupted, from the logs that it had written by then.

use crate::agent::event::{Event, parse_line};
use crate::cassette::replay;
use crate::evidence::records::{EgressEntry, Mishap};
use crate::evidence::workspace::Workspace;
use crate::evidence::{Ending, Evidence, Fold, Observation};
use crate::json;
use crate::run_dir::RunDir;

/// A log's last line may be torn in the middle of a character.
fn lines(dir: &RunDir, name: &str) -> Vec<String> {
    String::from_utf8_lossy(&std::fs::read(dir.join(name)).unwrap_or_default()).lines().map(str::to_owned).collect()
}

pub fn evidence(dir: &RunDir, turn: u64, started_at_ms: i64, workspace: Option<Workspace>) -> Evidence {
    let (mut fold, events) = (Fold::default(), lines(dir, RunDir::EVENTS));
    let replies = replay::replies(&lines(dir, RunDir::CONTROL_OUT), &mut Vec::new());
    let opening = crate::run_dir::turn_marker(turn);
    let first = events.iter().rposition(|line| *line == opening).unwrap_or(if turn == 1 { 0 } else { events.len() });
    fold.apply(Observation::Answering);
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
    fold.apply(Observation::Ended(Ending::Stopped(
        "the daemon died, or could not write, before the run was filed".into(),
    )));
    let egress = lines(dir, RunDir::EGRESS).into_iter().filter_map(|line| json::parse::<EgressEntry>(&line).ok());
    Evidence {
        mishap: Some(Mishap::Infrastructure),
        egress: Some(egress.filter(|entry| entry.ts >= Some(started_at_ms)).collect()),
        ..fold.finish()
    }
}
