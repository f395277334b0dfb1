//! `check`, and `--coverage`

use super::lint::{describe, where_it_holds};
use super::table;
use crate::text::line;
use cowork_types::json::name_of;
use cowork_types::views::check::{Check, CheckedPart, Coverage, PartKind, Status};
use cowork_types::views::lint::Severity;

/// Each has a status for each lane. Of several plugins, each is one row with its gravest status.
pub(crate) fn rows(check: &Check) -> Vec<(String, Vec<Status>)> {
    let statuses = |parts: &[CheckedPart]| {
        let worst = |lane| parts.iter().filter_map(|part| part.lanes.get(lane)).min().copied();
        Vec::from_iter(check.lanes.iter().map(|lane| worst(lane).unwrap_or(Status::NotChecked)))
    };
    let plugins = Vec::from_iter(check.parts.chunk_by(|a, b| a.part.plugin == b.part.plugin));
    let of_plugin =
        |parts: &&[CheckedPart]| (format!("{} ({} parts)", parts[0].part.plugin, parts.len()), statuses(parts));
    let of_part = |it: &[CheckedPart]| (format!("{} {}", name_of(it[0].part.kind), it[0].part.name), statuses(it));
    if plugins.len() > 1 {
        plugins.iter().map(of_plugin).collect()
    } else {
        check.parts.chunks(1).map(of_part).collect()
    }
}

pub fn text(check: &Check, shows_notes: bool) -> Vec<String> {
    let headings = Vec::from_iter(check.lanes.iter().map(ToString::to_string).chain(["part".into()]));
    let row = |(name, statuses): (String, Vec<Status>)| {
        statuses.into_iter().map(|status| status.words().into()).chain([line(&name)]).collect()
    };
    let mut lines =
        if check.parts.is_empty() { Vec::new() } else { table(&headings, rows(check).into_iter().map(row)) };
    if !check.not_checked.is_empty() {
        lines.push("\nNot checked:".into());
        lines.extend(check.not_checked.iter().map(|it| line(&format!("  - {}: {}", where_it_holds(it), it.message))));
    }
    let shown = check.findings.iter().filter(|finding| shows_notes || finding.severity != Severity::Info);
    lines.extend(shown.map(|finding| format!("\n{}", describe(finding))));
    lines.push(String::new());
    lines
}

pub fn coverage(coverage: &Coverage) -> Vec<String> {
    let plugins = std::collections::HashSet::<_>::from_iter(coverage.parts.iter().map(|it| &it.part.plugin));
    let names = |kind: PartKind, used: Option<bool>| {
        let parts = coverage.parts.iter().filter(|it| it.part.kind == kind && it.used == used).map(|it| &it.part);
        let name = |it: &cowork_types::views::check::Part| match plugins.len() {
            1 => it.name.clone(),
            _ => format!("{}: {}", it.plugin, it.name),
        };
        Vec::from_iter(parts.map(name))
    };
    let of_kind = |(kind, (used, all)): (PartKind, (usize, usize))| {
        let list =
            |used, what: &'static str| names(kind, used).into_iter().map(move |name| format!("  {what}  {name}"));
        let parts =
            list(Some(true), "used      ").chain(list(Some(false), "untouched ")).chain(list(None, "unreported"));
        std::iter::once(format!("{}s: {used} of {all}", name_of(kind))).chain(parts)
    };
    super::lines(coverage.by_kind().into_iter().flat_map(of_kind).chain([coverage.summary()]))
}
