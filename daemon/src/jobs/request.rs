//! What is wrong with a job's request, whatever the files hold.

use cowork_proto::v1::{self, JobMode};
use cowork_store::suite::is_descriptor;
use cowork_types::{Error, Result};

const MAX_CELLS: u32 = 10_000;

pub fn check(request: &v1::JobRequest) -> Result<()> {
    let (mode, run) = (request.mode(), request.run.clone().unwrap_or_default());
    let is_run = matches!(mode, JobMode::Unspecified | JobMode::Run);
    let (has_text, repeat) = (run.scenario_text.is_some(), request.repeat.as_ref());
    let has_changed = request.changed_since.is_some();
    let is_eval = matches!(mode, JobMode::Eval | JobMode::Regrade);
    let mut files = request.targets.iter().chain(request.matrix.as_ref().map(|matrix| &matrix.file));
    let problems = [
        (JobMode::try_from(request.mode).is_err(), "this daemon does not know that `mode`"),
        (has_text != request.targets.is_empty(), "a job needs either `targets` or `run.scenario_text`"),
        (has_text && !is_run && mode != JobMode::Critique, "`run.scenario_text` is for RUN and CRITIQUE"),
        (!is_run && (repeat.is_some() || request.matrix.is_some()), "`repeat` and `matrix` are for RUN"),
        (
            !request.lanes.is_empty() && matches!(mode, JobMode::Rerun | JobMode::Critique | JobMode::Regrade),
            "`lanes` is for RUN, RECORD, WATCH, CHECK and EVAL",
        ),
        (
            request.queue_all && (!is_run || request.concurrency > 0 || repeat.is_some()),
            "`queue_all` is for RUN, with no `concurrency` or `repeat`",
        ),
        (
            has_changed && (has_text || (!is_run && mode != JobMode::Rerun)),
            "`changed_since` is for the `targets` of RUN and RERUN",
        ),
        (
            has_changed && (request.coverage.is_some() || request.matrix.is_some() || run.plugin_dir.is_some()),
            "`changed_since` cannot go with `coverage`, `matrix` or `run.plugin_dir`",
        ),
        (request.eval.is_some() && !is_eval, "`eval` is for EVAL and REGRADE"),
        (is_eval && request.wanted_lanes()?.len() > 1, "an eval runs on one lane"),
        (
            is_eval
                && (run.baseline.is_some() || run.plugin_dir.is_some() || run.ablate_skill || run.session_id.is_some()),
            "an eval takes no `baseline`, `plugin_dir`, `ablate_skill` or `session_id`",
        ),
        (request.check.is_some() && mode != JobMode::Check, "`check` is for CHECK"),
        (request.coverage.is_some() && !is_run && mode != JobMode::Rerun, "`coverage` is for RUN and RERUN"),
        (
            request.coverage.and_then(|it| it.minimum).is_some_and(|percent| !(0.0..=100.0).contains(&percent)),
            "a minimum of coverage is from 0 to 100",
        ),
        (run.session_id.is_some() && request.wanted_lanes()?.len() > 1, "a session with an id runs on one lane"),
        (request.shard.is_some() && !is_run && mode != JobMode::Rerun, "`shard` is for RUN and RERUN"),
        (
            request.max_budget_usd.is_some() && !is_run && !is_eval && mode != JobMode::Record,
            "`max_budget_usd` is for RUN, RECORD, EVAL and REGRADE",
        ),
        (request.max_budget_usd.is_some_and(|usd| usd.is_nan() || usd <= 0.0), "a budget is above 0"),
        (run.max_budget_usd.is_some(), "a job's budget is its own `max_budget_usd`, and not that of `run`"),
        (run.rerun.is_some() && !matches!(mode, JobMode::Rerun | JobMode::Watch), "`run.rerun` is for RERUN and WATCH"),
        (run.lane.is_some() && mode == JobMode::Watch, "WATCH takes `lanes`, and not `run.lane`"),
        (run.interactive, "a job's runs are not interactive; start a conversation with `Runs.Run`"),
        (repeat.is_some_and(|repeat| !(2..=100).contains(&repeat.times)), "`repeat.times` is from 2 to 100"),
        (
            repeat.and_then(|it| it.min_pass_rate).is_some_and(|rate| !(0.0..=1.0).contains(&rate)),
            "a pass rate is from 0 to 1",
        ),
        (
            request.matrix.as_ref().is_some_and(|matrix| matrix.max_cells > MAX_CELLS),
            "a matrix runs at most 10000 cells",
        ),
        (
            files.any(|file| is_descriptor(file.as_ref())),
            "the daemon cannot read the caller's stdin or pipes; name a file",
        ),
    ];
    problems.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(Error::usage(why)))?;
    request.wanted_lanes().and_then(|_| crate::launch::check(&run))
}
