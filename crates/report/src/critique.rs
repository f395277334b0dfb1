//! A critique, for a person.

use crate::text::line;
use cowork_types::job::{Critique, CritiqueFinding};

const GROUPS: [&str; 4] =
    ["ACTIONABLE", "OTHER CLASSIFIED FINDINGS", "NOT ADJUDICABLE", "DROPPED: the quotation is not in the evidence"];

fn group(finding: &CritiqueFinding) -> &'static str {
    match &*finding.classification {
        _ if !finding.quotation_found => GROUPS[3],
        "grounded-and-actionable" => GROUPS[0],
        "not-adjudicable" => GROUPS[2],
        _ => GROUPS[1],
    }
}

/// Whether a file that begins so is an earlier critique, as text or as JSON.
pub fn is_critique(head: &str) -> bool {
    cowork_types::pattern!(r#"(?s)\ACritique of [^\n]*\nRun: |\A\{\n.*"skillFolder": "#).is_match(head)
}

pub fn render(critique: &Critique) -> String {
    let [folder, task, dir] = [&critique.folder, &critique.task_result, &critique.run_dir].map(|text| line(text));
    let mut lines = vec![format!("Critique of {folder} (task: {task}, ${:.4})\nRun: {dir}", critique.cost_usd)];
    if let Some(why) = &critique.failure {
        return format!("{}\nNO CRITIQUE: {}", lines[0], line(why));
    }
    lines.extend(critique.cautions.iter().map(|caution| format!("Caution: {caution}.")));
    for title in GROUPS {
        let mut findings = critique.findings.iter().filter(|finding| group(finding) == title).peekable();
        lines.extend(findings.peek().map(|_| format!("\n{title}")));
        lines.extend(findings.map(|it| {
            let [idea, class, source, quote, action] =
                [&it.idea, &it.classification, &it.source, &it.quotation, &it.action].map(|text| line(text));
            format!("- {idea} ({class}, {source})\n  evidence: {quote}\n  action: {action}")
        }));
    }
    lines.extend(critique.findings.is_empty().then(|| "No findings.".into()));
    lines.join("\n") + "\n\n" + Critique::CAVEAT
}
