//! SARIF 2.1.0, which code scanning and editors read.

use crate::VERSION;
use cowork_types::skill_rules::Rule;
use cowork_types::views::check::Check;
use cowork_types::views::lint::{Finding, Severity};
use cowork_types::{Error, json::present};
use indexmap::IndexSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn is_report(head: &str) -> bool {
    head.contains(r#""version": "2.1.0""#) && head.contains(r#""name": "cowork""#)
}

fn result(finding: &Finding, is_waived: bool) -> Value {
    let level = match finding.severity {
        Severity::Error => "error",
        Severity::Warn => "warning",
        Severity::Info => "note",
    };
    let scheme = if finding.file.starts_with('/') { "file://" } else { "" };
    let place = json!({
        "artifactLocation": {"uri": format!("{scheme}{}", utf8_percent_encode(&finding.file, ESCAPED))},
        "region": {"startLine": finding.line.unwrap_or(1)},
    });
    // A viewer takes `[text](target)` for a link, and `{0}` for an argument.
    let text = cowork_types::pattern!(r"[\[\]]")
        .replace_all(&format!("{}. {}", finding.message, finding.fix), r"\$0")
        .into_owned();
    present(json!({
        "ruleId": finding.rule, "level": level, "message": {"text": text.replace('{', "{{").replace('}', "}}")},
        "locations": [{"physicalLocation": place}],
        "properties": finding.lane.map(|lane| json!({"lane": lane})),
        "suppressions": is_waived.then(|| json!([{"kind": "external"}])),
    }))
}

/// `error` is what kept the check from being whole.
pub fn render(check: &Check, error: Option<&Error>) -> String {
    let standing = check.findings.iter().chain(&check.not_checked);
    let ids = IndexSet::<_>::from_iter(standing.clone().chain(&check.waived).map(|finding| &*finding.rule));
    let describe = |rule: &Rule| {
        let help = format!("{} {}", rule.fix, rule.certainty);
        json!({"id": rule.id, "shortDescription": {"text": rule.why}, "help": {"text": help}})
    };
    let rules = Vec::from_iter(ids.into_iter().filter_map(Rule::named).map(describe));
    let results = standing.map(|it| result(it, false)).chain(check.waived.iter().map(|it| result(it, true)));
    let troubles = Vec::from_iter(error.map(|error| json!({"level": "error", "message": {"text": error.message}})));
    let run = json!({
        "tool": {"driver": {"name": "cowork", "version": VERSION, "rules": rules}},
        "invocations": [{"executionSuccessful": error.is_none(), "toolExecutionNotifications": troubles}],
        "results": Value::from_iter(results),
    });
    format!("{:#}\n", json!({"version": "2.1.0", "runs": [run]}))
}
