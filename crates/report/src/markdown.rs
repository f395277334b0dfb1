//! The summary in Markdown, as GitHub shows it for a step.

use crate::eval;
use crate::text::line;
use crate::views::lint::where_it_holds;
use cowork_types::eval::Eval;
use cowork_types::evidence::Evidence;
use cowork_types::json::name_of;
use cowork_types::lanes::Runs;
use cowork_types::location::Location;
use cowork_types::report::{Case, Finding, Report};
use cowork_types::result::Outcome;
use cowork_types::text::excerpt;
use cowork_types::views::check::Check;
use cowork_types::views::lint::Severity;
use std::path::Path;

/// GitHub drops a step's summary of more than 1 MiB.
const MAX_BYTES: usize = 512 << 10;
const MAX_CELL_CHARS: usize = 600;
/// Only so that one message cannot fill the summary.
const MAX_TEXT_CHARS: usize = 32_000;

/// Only a code span keeps GitHub from making links, mentions and emoji of a text.
fn inert(text: &str) -> String {
    let text = line(&excerpt(text, MAX_TEXT_CHARS));
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    format!("{0} {text} {0}", "`".repeat(longest_run + 1))
}

/// A table is split at a bar before its code spans are read, and a backslash in front would undo an escape.
fn cell(text: &str) -> String {
    if text.is_empty() { "–".into() } else { inert(&excerpt(text, MAX_CELL_CHARS).replace('|', "¦")) }
}

pub fn is_report(head: &str) -> bool {
    cowork_types::pattern!(r"\A### ` cowork [^`\n]*` (✅ passed|❌ did not pass|➖ nothing was run)").is_match(head)
}

fn mark(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "✅",
        Outcome::Failed => "❌",
        Outcome::Inconclusive => "⚠️",
    }
}

fn lanes_row((name, lanes): (&String, &[Runs; 2])) -> String {
    let [local, remote] = lanes.each_ref().map(|runs| format!("{} {}", mark(runs.worst()), runs.words()));
    format!("| {} | {local} | {remote} |", cell(name))
}

fn row(case: &Case) -> String {
    let (result, evidence) = (case.result.as_ref(), case.result.as_ref().map(|result| &result.evidence));
    let signals = Vec::from_iter(result.iter().flat_map(|result| &result.verdict.signals).map(|signal| &*signal.code));
    let skipped = Some(case.skip_count()).filter(|count| *count > 0).map(|count| format!(", {count} skipped"));
    let cells = [
        cell(&case.name),
        format!("{} {}{}", mark(case.outcome()), case.outcome().word(), skipped.unwrap_or_default()),
        cell(&result.and_then(|result| result.model_source).map(name_of).unwrap_or_default()),
        cell(&signals.join(", ")),
        evidence.and_then(Evidence::cost_usd).map_or("–".into(), |usd| format!("${usd:.4}")),
        evidence.and_then(Evidence::turns).map_or("–".into(), |turns| turns.to_string()),
    ];
    format!("| {} |", cells.join(" | "))
}

fn details(case: &Case, cwd: &Path) -> Vec<String> {
    let failures =
        case.failures().into_iter().map(|(why, at)| format!("- ❌ {}", inert(&Location::prefix(at, cwd, &why))));
    let mut items: Vec<_> = failures.chain(case.caveats().iter().map(|why| format!("- ⚠️ {}", inert(why)))).collect();
    items.extend(case.hook_runs().iter().map(|run| format!("- Hook {}", inert(run))));
    let heading = (!items.is_empty()).then(|| format!("\n#### {}\n", inert(&case.name)));
    heading.into_iter().chain(items).collect()
}

fn finding(finding: &Finding) -> String {
    format!(
        "| {} |",
        [&finding.severity, &finding.rule, &finding.place(), &finding.message].map(|it| cell(it)).join(" | ")
    )
}

fn checked(check: &Check) -> Vec<String> {
    let lanes = String::from_iter(check.lanes.iter().map(|lane| format!(" {lane} |")));
    let mut lines = vec![format!("\n| Part |{lanes}\n|---|{}", "---|".repeat(check.lanes.len()))];
    lines.extend(crate::views::check::rows(check).iter().map(|(name, statuses)| {
        format!("| {} |{}", cell(name), String::from_iter(statuses.iter().map(|it| format!(" {} |", it.words()))))
    }));
    let graver = check.findings.iter().filter(|finding| finding.severity != Severity::Info);
    let mut listed = Vec::from_iter(graver.chain(&check.not_checked));
    listed.sort_by_key(|finding| finding.severity);
    lines.extend(
        (!listed.is_empty()).then(|| "\n| Severity | Rule | Place | Finding | Fix |\n|---|---|---|---|---|".into()),
    );
    lines.extend(listed.iter().map(|it| {
        let cells = [&*name_of(it.severity), &it.rule, &where_it_holds(it), &it.message, &it.fix].map(cell);
        format!("| {} |", cells.join(" | "))
    }));
    lines
}

/// What has failed comes first.
fn evaluated(eval: &Eval, cwd: &Path) -> Vec<String> {
    let failed = eval::verdicts(eval).into_iter().filter(|verdict| verdict.outcome != Outcome::Passed);
    let short = |text: &str| inert(&text.replace(&format!("{}/", cwd.display()), ""));
    let mut lines = vec![String::new()];
    lines.extend(failed.map(|it| format!("- {} {}", mark(it.outcome), short(&format!("{}: {}", it.name, it.words)))));
    lines.extend(eval.summary.triggers.iter().map(|set| format!("- {}", inert(&eval::describe_triggers(set, eval)))));
    for eval::Table { title, head, rows } in eval::tables(eval) {
        let row = |cells: &Vec<String>| format!("| {} |", Vec::from_iter(cells.iter().map(|it| cell(it))).join(" | "));
        lines.push(format!("\n#### {title}\n\n{}\n|{}", row(&head), "---|".repeat(head.len())));
        lines.extend(rows.iter().map(row));
    }
    lines.extend(eval.manifest.is_comparison().then(|| format!("\n{}", eval::method(eval))));
    lines.extend(
        eval.runs.iter().any(|run| !run.default_answers.is_empty()).then(|| format!("\n{}", eval::DEFAULT_ANSWER)),
    );
    lines
}

/// Files are named from `cwd`.
pub fn render(report: &Report, cwd: &Path) -> String {
    let verdict = match report.pass {
        true if report.is_idle() => "➖ nothing was run",
        true => "✅ passed",
        false => "❌ did not pass",
    };
    let mut lines =
        vec![format!("### {} {verdict}\n\n{}", inert(&format!("cowork {}", report.command)), report.tally())];
    let lanes = report.lanes();
    if !lanes.is_empty() {
        lines.push("\n| Scenario | Local | Remote |\n|---|---|---|".into());
        lines.extend(lanes.iter().map(lanes_row));
    }
    // What has failed comes first, where no cut reaches it.
    let cases = report.worst_first();
    if !cases.is_empty() {
        lines.push("\n| Scenario | Verdict | Model | Signals | Cost | Turns |\n|---|---|---|---|--:|--:|".into());
        lines.extend(cases.iter().map(|case| row(case)));
        lines.extend(cases.iter().flat_map(|case| details(case, cwd)));
    }
    if !report.not_run.is_empty() {
        lines.push("\n| Not run, since no change affects it | File |\n|---|---|".into());
        lines.extend(report.not_run.iter().map(|test| format!("| {} | {} |", cell(&test.name), cell(&test.file))));
    }
    if !report.findings.is_empty() {
        lines.push("\n| Severity | Rule | Place | Finding |\n|---|---|---|---|".into());
        lines.extend(report.findings.iter().map(finding));
    }
    lines.extend(report.check.iter().flat_map(checked));
    lines.extend(report.eval.iter().flat_map(|eval| evaluated(eval, cwd)));
    lines.extend(report.coverage.iter().map(|coverage| format!("\n{}", coverage.summary())));
    let mut text = String::new();
    for (index, line) in lines.iter().enumerate() {
        if text.len() + line.len() > MAX_BYTES {
            return format!(
                "{text}\n{} more lines are left out; the JUnit and HTML reports are whole.\n",
                lines.len() - index
            );
        }
        text.extend([line, "\n"]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use cowork_types::result::RunResult;
    use cowork_types::result::verdict::Verdict;

    #[test]
    fn no_text_leaves_its_code_span_or_its_cell() {
        assert_eq!(inert("a`` [b](c)\n# d"), "``` a`` [b](c) # d ```");
        assert_eq!(cell(r"a\|b"), r"` a\¦b `");
    }

    #[test]
    fn a_long_summary_is_cut_below_githubs_limit_and_keeps_the_failure() {
        let case = |pass| {
            Case::from(RunResult {
                scenario: "n".repeat(500),
                verdict: Verdict { pass, ..Verdict::default() },
                ..RunResult::default()
            })
        };
        let cases = std::iter::repeat_n(true, 3000).chain([false]).map(case).collect();
        let text = render(&Report { cases, ..Report::default() }, Path::new("/"));
        assert!(text.len() < 1 << 20 && text.contains("❌ failed") && text.contains("more lines are left out"));
    }
}
