//! JUnit XML. A run that says nothing about the skill is an `error`, and never `skipped`, which readers count as green.
//! A check that was skipped is a `skipped` case beside its run's.

use super::{Case, Report, Standing};
use crate::footer;
use cowork_report::text::{block, line};
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::json::Fields;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use std::time::Duration;

pub fn render(report: &Report) -> Result<String> {
    let class = format!("cowork.{}", report.command);
    let mut suite = TestSuite::new(&class);
    for case in &report.cases {
        suite.add_test_case(test_case(case, &class));
        suite.add_test_cases(case.skipped_checks().into_iter().map(|(check, reason)| {
            let mut status = TestCaseStatus::skipped();
            status.set_message(legal(reason));
            let mut test = TestCase::new(legal(&line(&format!("{}: skipped {check}", case.name))), status);
            test.set_classname(&*class);
            test
        }));
    }
    suite.add_test_cases(report.findings.iter().filter(|_| !report.pass).map(|finding| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(legal(finding.text("message").unwrap_or_default()));
        TestCase::new(legal(&super::markdown::place_of(finding)), status)
    }));
    suite.set_time(suite.test_cases.iter().filter_map(|case| case.time).fold(Duration::ZERO, Duration::saturating_add));
    let mut whole = quick_junit::Report::new("cowork");
    whole.add_test_suite(suite).to_string().cannot("write JUnit XML")
}

pub fn is_report(head: &str) -> bool {
    cowork_types::pattern!(r#"\A<\?xml[^>]*>\s*<testsuites name="cowork""#).is_match(head)
}

/// XML cannot hold control characters or these two, however they are escaped.
fn legal(text: &str) -> String {
    block("", text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn test_case(case: &Case, class: &str) -> TestCase {
    let (result, failures) = (&case.result, legal(&case.failures().join("\n")));
    let mut status = match case.standing() {
        Standing::Passed => TestCaseStatus::success(),
        Standing::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Standing::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    if let Some(first) = failures.lines().next() {
        status.set_type(result.text("mishap").unwrap_or(case.standing().word()));
        status.set_message(first).set_description(&*failures);
    }
    let mut test = TestCase::new(legal(&case.name), status);
    test.set_classname(class).set_assertions(result.list("assertions").len());
    test.time = case.seconds().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let facts = (!result.is_null()).then(|| footer::facts(result).join(", "));
    let lines: Vec<_> = facts.into_iter().chain(case.caveats()).chain(case.recording.clone()).collect();
    test.set_system_out(legal(&lines.join("\n")));
    test
}
