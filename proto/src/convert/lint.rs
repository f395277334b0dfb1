use crate::v1;
use crate::v1::finding::Severity as Wire;
use cowork_types::json::{self, name_of};
use cowork_types::views::check::{Check, CheckedPart, Coverage, CoveredPart, Part, PartKind, Status};
use cowork_types::views::lint::{Finding, Severity};

fn location(file: String, line: Option<u64>, column: Option<u64>) -> Option<v1::Location> {
    let [line, column] = [line, column].map(|number| number.and_then(|it| it.try_into().ok()).unwrap_or_default());
    Some(v1::Location { file, line, column })
}

fn place(location: Option<v1::Location>) -> (String, Option<u64>, Option<u64>) {
    let v1::Location { file, line, column } = location.unwrap_or_default();
    let [line, column] = [line, column].map(|number| (number > 0).then_some(number.into()));
    (file, line, column)
}

fn all<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}

impl From<Finding> for v1::Finding {
    fn from(Finding { severity, rule, message, fix, file, line, column, lane }: Finding) -> Self {
        let severity = match severity {
            Severity::Error => Wire::Error,
            Severity::Warn => Wire::Warning,
            Severity::Info => Wire::Info,
        };
        let (location, lane) = (location(file, line, column), lane.map(name_of));
        Self { severity: severity.into(), rule: rule.into(), message, fix, location, lane }
    }
}

impl From<v1::Finding> for Finding {
    fn from(finding: v1::Finding) -> Self {
        let severity = match finding.severity() {
            Wire::Error | Wire::Unspecified => Severity::Error,
            Wire::Warning => Severity::Warn,
            Wire::Info => Severity::Info,
        };
        let v1::Finding { rule, message, fix, location, lane, .. } = finding;
        let ((file, line, column), lane) = (place(location), lane.and_then(|lane| lane.parse().ok()));
        Self { severity, rule: rule.into(), message, fix, file, line, column, lane }
    }
}

impl From<Part> for v1::Part {
    fn from(Part { plugin, kind, name, file, line }: Part) -> Self {
        Self { plugin, kind: name_of(kind), name, location: location(file, line, None) }
    }
}

fn part(wire: Option<v1::Part>) -> Part {
    let v1::Part { plugin, kind, name, location } = wire.unwrap_or_default();
    let (file, line, _) = place(location);
    Part { plugin, kind: json::parse(&json::to_value(kind).to_string()).unwrap_or(PartKind::Plugin), name, file, line }
}

impl From<Check> for v1::Check {
    fn from(Check { lanes, parts, findings, not_checked, waived }: Check) -> Self {
        let checked = |CheckedPart { part, lanes, findings, not_checked }| v1::check::CheckedPart {
            part: Some(part.into()),
            lanes: lanes.into_iter().map(|(lane, status)| (name_of(lane), name_of(status))).collect(),
            findings,
            not_checked,
        };
        let (lanes, parts) = (lanes.into_iter().map(name_of).collect(), parts.into_iter().map(checked).collect());
        Self { lanes, parts, findings: all(findings), not_checked: all(not_checked), waived: all(waived) }
    }
}

impl From<v1::Check> for Check {
    fn from(v1::Check { lanes, parts, findings, not_checked, waived }: v1::Check) -> Self {
        let status = |(lane, status): (String, String)| {
            Some((lane.parse().ok()?, json::parse(&json::to_value(status).to_string()).unwrap_or(Status::NotChecked)))
        };
        let checked = |v1::check::CheckedPart { part: wire, lanes, findings, not_checked }| CheckedPart {
            part: part(wire),
            lanes: lanes.into_iter().filter_map(status).collect(),
            findings,
            not_checked,
        };
        let (lanes, parts) =
            (lanes.iter().flat_map(|lane| lane.parse()).collect(), parts.into_iter().map(checked).collect());
        Self { lanes, parts, findings: all(findings), not_checked: all(not_checked), waived: all(waived) }
    }
}

impl From<Coverage> for v1::Coverage {
    fn from(Coverage { parts, percent, minimum }: Coverage) -> Self {
        let covered = |CoveredPart { part, used }| v1::coverage::CoveredPart { part: Some(part.into()), used };
        Self { parts: parts.into_iter().map(covered).collect(), percent, minimum }
    }
}

impl From<v1::Coverage> for Coverage {
    fn from(v1::Coverage { parts, percent, minimum }: v1::Coverage) -> Self {
        let covered = |v1::coverage::CoveredPart { part: wire, used }| CoveredPart { part: part(wire), used };
        Self { parts: parts.into_iter().map(covered).collect(), percent, minimum }
    }
}
