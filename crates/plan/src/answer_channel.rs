//! `answer_channel: none`, for a session that nobody attends.

use cowork_types::assertions::{Check, Replay, checks};
use cowork_types::scenario::Scenario;
use cowork_types::session::{PermissionMode, Session};
use cowork_types::tier::{Lane, Tier};
use cowork_types::{Error, Result};

pub(crate) fn refuse(scenario: &Scenario, session: &Session, tier: Tier) -> Result<()> {
    let is_on_gates = |check: &Check| {
        check.key().replay == Replay::Gates && !matches!(check, Check::hook_blocked(_) | Check::no_hook_blocked(_))
    };
    let has_file_check = checks(&scenario.assert).any(|check| check.artifact().is_some());
    let problems = [
        (
            session.permission_mode != Some(PermissionMode::BypassPermissions),
            "needs `permission_mode: bypassPermissions`",
        ),
        (tier == Tier::Hostloop, "does not work in the host loop; set `fidelity: container`"),
        (scenario.lane() == Lane::Remote, "does not work on `lane: remote`"),
        (
            !scenario.answers.is_empty() || scenario.on_unanswered.is_some(),
            "leaves nothing for `answers` or `on_unanswered` to answer",
        ),
        (checks(&scenario.assert).any(is_on_gates), "leaves no gate to check"),
        (!has_file_check, "needs a check on a file, since a run that stops to ask does not fail"),
    ];
    let problem = problems.into_iter().find(|(applies, _)| *applies).filter(|_| session.answer_channel.is_some());
    problem.map_or(Ok(()), |(_, why)| Err(Error::usage(format!("{}: `answer_channel: none` {why}", scenario.name))))
}
