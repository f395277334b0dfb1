//! The summary in Markdown, as GitHub shows it for a step.

use super::{Case, Report, Standing};
use cowork_report::text::line;
use cowork_types::json::Fields;
use cowork_types::text::excerpt;
use serde_json::Value;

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
    cowork_types::pattern!(r"\A### ` cowork [^`\n]*` (✅ passed|❌ did not pass)").is_match(head)
}

pub fn place_of(finding: &Value) -> String {
    let line = finding["line"].as_u64().map(|line| format!(":{line}")).unwrap_or_default();
    format!("{}{line}", finding.text("file").or(finding.text("path")).unwrap_or_default())
}

fn row(case: &Case) -> String {
    let result = &case.result;
    let mark = match case.standing() {
        Standing::Passed => "✅",
        Standing::Failed => "❌",
        Standing::Inconclusive => "⚠️",
    };
    let signals: Vec<_> = result["verdict"].list("signals").iter().filter_map(|signal| signal.text("code")).collect();
    let skipped =
        Some(crate::footer::skipped(result)).filter(|count| *count > 0).map(|count| format!(", {count} skipped"));
    let cells = [
        cell(&case.name),
        format!("{mark} {}{}", case.standing().word(), skipped.unwrap_or_default()),
        cell(result.text("modelSource").unwrap_or_default()),
        cell(&signals.join(", ")),
        result["cost"]["usd"].as_f64().map_or("–".into(), |usd| format!("${usd:.4}")),
        result["usage"]["turns"].as_u64().map_or("–".into(), |turns| turns.to_string()),
    ];
    format!("| {} |", cells.join(" | "))
}

fn details(case: &Case) -> Vec<String> {
    let failures = case.failures().into_iter().map(|why| format!("- ❌ {}", inert(&why)));
    let items: Vec<_> = failures.chain(case.caveats().iter().map(|why| format!("- ⚠️ {}", inert(why)))).collect();
    let heading = (!items.is_empty()).then(|| format!("\n#### {}\n", inert(&case.name)));
    heading.into_iter().chain(items).collect()
}

fn finding(finding: &Value) -> String {
    let [severity, rule, message] =
        ["severity", "rule", "message"].map(|key| cell(finding.text(key).unwrap_or_default()));
    format!("| {severity} | {rule} | {} | {message} |", cell(&place_of(finding)))
}

pub fn render(report: &Report) -> String {
    let verdict = if report.pass { "✅ passed" } else { "❌ did not pass" };
    let mut lines =
        vec![format!("### {} {verdict}\n\n{}", inert(&format!("cowork {}", report.command)), report.tally())];
    // What has failed comes first, where no cut reaches it.
    let mut cases: Vec<_> = report.cases.iter().collect();
    cases.sort_by_key(|case| case.standing());
    if !cases.is_empty() {
        lines.push("\n| Scenario | Verdict | Model | Signals | Cost | Turns |\n|---|---|---|---|--:|--:|".into());
        lines.extend(cases.iter().map(|case| row(case)));
        lines.extend(cases.iter().flat_map(|case| details(case)));
    }
    if !report.findings.is_empty() {
        lines.push("\n| Severity | Rule | Place | Finding |\n|---|---|---|---|".into());
        lines.extend(report.findings.iter().map(finding));
    }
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

    #[test]
    fn no_text_leaves_its_code_span_or_its_cell() {
        assert_eq!(inert("a`` [b](c)\n# d"), "``` a`` [b](c) # d ```");
        assert_eq!(cell(r"a\|b"), r"` a\¦b `");
    }

    #[test]
    fn a_long_summary_is_cut_below_githubs_limit_and_keeps_the_failure() {
        let case = |pass| Case::new("n".repeat(500), serde_json::json!({"verdict": {"pass": pass}}));
        let cases = std::iter::repeat_n(true, 3000).chain([false]).map(case).collect();
        let text = render(&Report { cases, ..Report::default() });
        assert!(text.len() < 1 << 20 && text.contains("❌ failed") && text.contains("more lines are left out"));
    }
}
