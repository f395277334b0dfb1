//! An eval on a terminal.

use super::{DEFAULT_ANSWER, describe_triggers, method, tables, verdicts};
use crate::text::{Table, line};
use cowork_types::eval::{Eval, Preview, dollars};
use cowork_types::result::Outcome;

pub fn preview(preview: &Preview) -> Vec<String> {
    let Preview { cases, runs, paid_runs, finished_runs, guessed_runs, .. } = *preview;
    let cost = match guessed_runs {
        _ if paid_runs == 0 => "None of them spends.".into(),
        0 => format!("{paid_runs} of them spend: about {}, by their earlier runs.", dollars(preview.estimate_usd)),
        _ => format!(
            "{paid_runs} of them spend: about {}, which is a rough guess for {guessed_runs}.",
            dollars(preview.estimate_usd)
        ),
    };
    let resumed = (finished_runs > 0)
        .then(|| format!("It resumes an eval that has finished {finished_runs} run(s); --fresh starts again."));
    let problems = preview.problems.iter().map(|why| format!("✗ {}", line(why)));
    problems
        .chain(resumed)
        .chain([format!("{cases} case(s), {runs} run(s). {cost}")])
        .chain(preview.power.clone())
        .collect()
}

/// `shorten` names paths from the caller's directory.
pub fn report(eval: &Eval, shorten: &dyn Fn(&str) -> String) -> Vec<String> {
    let mut lines = Vec::new();
    for table in tables(eval) {
        let rows =
            [table.head].into_iter().chain(table.rows).map(|row| Vec::from_iter(row.iter().map(|cell| line(cell))));
        lines.extend([table.title, Table::default().render(&Vec::from_iter(rows))]);
    }
    lines.extend(eval.summary.triggers.iter().map(|set| line(&describe_triggers(set, eval))));
    lines.extend(eval.manifest.is_comparison().then(|| method(eval)));
    lines.extend(
        eval.runs
            .iter()
            .any(|run| !run.default_answers.is_empty())
            .then(|| format!("{DEFAULT_ANSWER} --answers takes a file of rules.")),
    );
    let failed = verdicts(eval).into_iter().filter(|verdict| verdict.outcome != Outcome::Passed);
    lines.extend(failed.map(|it| {
        line(&shorten(&format!("{} {}: {}", if it.outcome == Outcome::Failed { "✗" } else { "?" }, it.name, it.words)))
    }));
    let word = match eval.summary.outcome {
        Outcome::Passed if eval.manifest.is_comparison() && eval.manifest.options.fail_on.is_none() => "COMPARED",
        Outcome::Passed => "PASS",
        Outcome::Failed => "FAIL",
        Outcome::Inconclusive => "INCONCLUSIVE",
    };
    lines.push(format!("{word} {}", eval.tally()));
    lines
}
