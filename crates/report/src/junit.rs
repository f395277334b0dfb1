//! JUnit XML. A run that says nothing about the skill is an `error`, and never `skipped`, which readers count as green.
//! A check that was skipped is a `skipped` case beside its run's, and so is a test that `--changed` has left out.

use crate::eval::verdicts;
use crate::footer;
use crate::text::{block, line};
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::job::NotRun;
use cowork_types::json::name_of;
use cowork_types::location::Location;
use cowork_types::report::{Case, Report};
use cowork_types::result::Outcome;
use cowork_types::tier::Lane;
use cowork_types::views::check::{Check, CheckedPart, Status};
use cowork_types::views::lint::Severity;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use std::path::Path;
use std::time::Duration;

/// Files are named from `cwd`.
pub fn render(report: &Report, cwd: &Path) -> Result<String> {
    let class = format!("cowork.{}", report.command);
    let mut suite = TestSuite::new(&class);
    for case in &report.cases {
        suite.add_test_case(test_case(case, &class, cwd));
        suite.add_test_cases(case.skips().into_iter().map(|(check, reason)| {
            let mut status = TestCaseStatus::skipped();
            status.set_message(legal(reason));
            let mut test = TestCase::new(legal(&line(&format!("{}: skipped {check}", case.name))), status);
            test.set_classname(&*class);
            test
        }));
    }
    suite.add_test_cases(report.not_run.iter().map(|NotRun { name, file }| {
        let mut status = TestCaseStatus::skipped();
        status.set_message(format!("not run: {}", NotRun::REASON));
        let mut test = TestCase::new(legal(&line(name)), status);
        test.set_classname(&*class).extra.insert("file".into(), legal(file).into());
        test
    }));
    suite.add_test_cases(report.findings.iter().filter(|_| !report.pass).map(|finding| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(legal(&finding.message));
        TestCase::new(legal(&finding.place()), status)
    }));
    suite.add_test_cases(report.check.iter().flat_map(|check| parts(check, report.pass)));
    suite.add_test_cases(report.eval.iter().flat_map(|eval| verdicts(eval)).map(|verdict| {
        let mut status = status_of(verdict.outcome);
        status.set_message(legal(&verdict.words));
        let mut test = TestCase::new(legal(&line(&verdict.name)), status);
        test.set_classname(&*class).set_system_out(legal(&verdict.words));
        let file = verdict.file.map(|file| legal(&file.strip_prefix(cwd).unwrap_or(file).to_string_lossy()));
        test.extra.extend(file.map(|file| ("file".into(), file.into())));
        test
    }));
    suite.set_time(suite.test_cases.iter().filter_map(|case| case.time).fold(Duration::ZERO, Duration::saturating_add));
    let mut whole = quick_junit::Report::new("cowork");
    whole.add_test_suite(suite).to_string().cannot("write JUnit XML")
}

/// A case for each part on each lane. Advice is a failure only where it alone has failed the command.
fn parts(check: &Check, has_passed: bool) -> impl Iterator<Item = TestCase> {
    let fails_on_advice = !has_passed && check.count(Severity::Error) == 0;
    let case = move |CheckedPart { part, findings, not_checked, .. }: &CheckedPart, lane: Lane, status: Status| {
        let own = findings.iter().filter_map(|at| check.findings.get(*at as usize));
        let own = own.chain(not_checked.iter().filter_map(|at| check.not_checked.get(*at as usize)));
        let mut own = Vec::from_iter(own.filter(|it| it.lane.is_none_or(|only| only == lane)));
        own.sort_by_key(|finding| finding.severity);
        let text =
            Vec::from_iter(own.iter().map(|it| format!("{}: {} [{}]\n{}", it.place(), it.message, it.rule, it.fix)));
        let text = legal(&text.join("\n"));
        let mut outcome = match status {
            Status::Breaks => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Status::Advice if fails_on_advice => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Status::NotChecked => TestCaseStatus::skipped(),
            Status::Advice | Status::Ok => TestCaseStatus::success(),
        };
        outcome.set_message(text.lines().next().unwrap_or_default());
        let mut test = TestCase::new(legal(&line(&format!("{} {} [{lane}]", name_of(part.kind), part.name))), outcome);
        test.set_classname(legal(&line(&format!("cowork.check.{}", part.plugin)))).set_system_out(text);
        test.extra.insert("file".into(), legal(&part.file).into());
        test
    };
    check.parts.iter().flat_map(move |part| part.lanes.iter().map(move |(lane, status)| case(part, *lane, *status)))
}

pub fn is_report(head: &str) -> bool {
    cowork_types::pattern!(r#"\A<\?xml[^>]*>\s*<testsuites name="cowork""#).is_match(head)
}

/// XML cannot hold control characters or these two, however they are escaped.
fn legal(text: &str) -> String {
    block("", text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn status_of(outcome: Outcome) -> TestCaseStatus {
    match outcome {
        Outcome::Passed => TestCaseStatus::success(),
        Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Outcome::Inconclusive => TestCaseStatus::non_success(NonSuccessKind::Error),
    }
}

fn test_case(case: &Case, class: &str, cwd: &Path) -> TestCase {
    let (result, failures) = (case.result.as_ref(), case.failures());
    let text = legal(&Vec::from_iter(failures.iter().map(|(why, at)| Location::prefix(*at, cwd, why))).join("\n"));
    let mut status = status_of(case.outcome());
    if let Some(first) = text.lines().next() {
        status.set_type(result.and_then(|it| it.evidence.mishap).map_or(case.outcome().word().into(), name_of));
        status.set_message(first).set_description(&*text);
    }
    let mut test = TestCase::new(legal(&case.name), status);
    test.set_classname(class).set_assertions(result.map_or(0, |result| result.assertions.len()));
    test.time = result.and_then(footer::seconds).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    if let Some(file) = result.and_then(|result| result.scenario_file.as_deref()).map(Path::new) {
        test.extra.insert("file".into(), legal(&file.strip_prefix(cwd).unwrap_or(file).to_string_lossy()).into());
    }
    test.extra.extend(failures.iter().find_map(|(_, at)| *at).map(|at| ("line".into(), at.line.to_string().into())));
    let facts = result.map(|result| footer::facts(result).join(", "));
    let lines: Vec<_> = facts.into_iter().chain(case.caveats()).chain(case.recording.clone()).collect();
    test.set_system_out(legal(&lines.join("\n")));
    test
}
