//! The parts of `check` that start nothing: what the sandbox is asked, and how all findings add up.

pub mod probe;
pub mod triggers;

use crate::package::{Package, is_within};
use crate::skill::WaiverList;
use crate::{paths, writeback};
use cowork_types::skill_rules::{Level, NOT_CHECKED, Rule};
use cowork_types::tier::Lane;
use cowork_types::views::check::{Check, CheckedPart, PartKind, Status};
use cowork_types::views::lint::{Finding, Lint, Severity};
use indexmap::IndexSet;
use std::collections::HashMap;

/// What `analyze-skill` finds.
pub fn analysis(package: &Package) -> Vec<Finding> {
    let mut found = package.found();
    let of_pages = package.pages.iter().map(|page| (&page.path, Ok(paths::examine(&page.text).unwrap_or_default())));
    let sources = package.files.iter().filter(|file| writeback::is_source(file) && package.skill_of(file).is_some());
    let sources =
        sources.filter(|file| package.is_in_scope(file) && !package.ignored.contains(*file) && !file.contains("dist/"));
    for (file, flaws) in of_pages.chain(sources.map(|file| (file, writeback::examine(file, &package.read_lossy(file)))))
    {
        match flaws {
            Ok(flaws) => flaws
                .into_iter()
                .for_each(|it| _ = Rule::named(it.rule).map(|rule| found.add(rule, file, it.line, it.message))),
            Err((_, why)) => {
                _ = found.add(&NOT_CHECKED, file, 0, format!("whether this page loses what is entered: {why}"))
            }
        }
    }
    found.all
}

/// Makes one list of what each lane's sandbox has found. What all lanes share is said once.
pub fn across_lanes(by_lane: Vec<(Lane, Vec<Finding>)>) -> Vec<Finding> {
    // Further on, a message may give a lane's own paths and versions.
    let key = |Finding { rule, file, line, message, .. }: &Finding| {
        (
            rule.clone(),
            file.clone(),
            *line,
            String::from_iter(message.chars().filter(|it| !it.is_ascii_digit()).take(40)),
        )
    };
    let keys = Vec::from_iter(by_lane.iter().map(|(_, findings)| IndexSet::<_>::from_iter(findings.iter().map(key))));
    let mut all = Vec::new();
    for (index, (lane, findings)) in by_lane.into_iter().enumerate() {
        for finding in findings {
            let is_shared = keys.iter().all(|of_lane| of_lane.contains(&key(&finding)));
            if !is_shared || index == 0 {
                all.push(Finding { lane: finding.lane.or((!is_shared).then_some(lane)), ..finding });
            }
        }
    }
    all
}

/// `asked` is empty for both lanes, with the cloud's faults as advice.
pub fn conclude(packages: &[&Package], findings: Vec<Finding>, asked: &[Lane], waivers: &WaiverList) -> Check {
    let lanes = Vec::from_iter(Lane::ALL.into_iter().filter(|lane| asked.is_empty() || asked.contains(lane)));
    let weigh = |finding: Finding| {
        let breaks = Rule::named(&finding.rule).is_some_and(|rule| matches!(rule.level, Level::Error | Level::Breaks));
        let is_advice = finding.lane == Some(Lane::Remote) && asked.is_empty();
        let severity = if !breaks {
            finding.severity
        } else if is_advice {
            Severity::Warn
        } else {
            Severity::Error
        };
        Finding { severity, ..finding }
    };
    let relevant = findings.into_iter().filter(|finding| finding.lane.is_none_or(|lane| lanes.contains(&lane)));
    let all = Lint::new(IndexSet::<_>::from_iter(relevant.map(weigh)).into_iter().collect()).findings;
    let (not_checked, rest): (Vec<_>, Vec<_>) = all.into_iter().partition(|finding| finding.rule == NOT_CHECKED.id);
    let (waived, mut findings): (Vec<_>, Vec<_>) = rest.into_iter().partition(|finding| waivers.covers(finding));
    findings.sort_by_key(|finding| finding.severity);
    let mut check = Check { lanes, parts: Vec::new(), findings, not_checked, waived };
    let mut is_placed = [vec![false; check.findings.len()], vec![false; check.not_checked.len()]];
    for package in packages {
        let parts = parts_of(package, &check, &mut is_placed);
        check.parts.extend(parts);
    }
    // A marketplace's own findings need a row too.
    let loose =
        is_placed.each_ref().map(|placed| Vec::from_iter((0..).zip(placed).filter(|(_, is)| !**is).map(|(at, _)| at)));
    let first = [&check.findings, &check.not_checked]
        .into_iter()
        .zip(&loose)
        .find_map(|(all, loose)| all.get(*loose.first()? as usize));
    if let Some(Finding { file, .. }) = first {
        let part = cowork_types::views::check::Part {
            plugin: file.clone(),
            kind: PartKind::Plugin,
            name: file.clone(),
            file: file.clone(),
            line: None,
        };
        let [findings, not_checked] = loose;
        check.parts.insert(0, CheckedPart { part, lanes: Default::default(), findings, not_checked });
    }
    settle_statuses(&mut check);
    check
}

/// A finding is its file's part's: the last that starts above it. Otherwise it is its skill's, or else its plugin's.
fn parts_of(package: &Package, check: &Check, is_placed: &mut [Vec<bool>; 2]) -> Vec<CheckedPart> {
    let listed = Vec::from_iter(package.parts().into_iter().filter(|(_, part)| part.kind != PartKind::Reference));
    let mut by_file = HashMap::<_, Vec<_>>::new();
    (0..)
        .zip(&listed)
        .for_each(|(at, (file, part)): (usize, _)| by_file.entry(*file).or_default().push((part.line, at)));
    let own = HashMap::<_, _>::from_iter(package.files.iter().map(|file| (package.shown(file), file.as_str())));
    let root = package.shown("");
    let owner = |finding: &Finding| {
        let Some(file) = own.get(&finding.file) else {
            let is_folder = finding.file == root
                || is_within(&finding.file, &root)
                    && package.has_folder(finding.file[root.len()..].trim_start_matches('/'));
            return (is_folder && !listed.is_empty()).then_some(0);
        };
        let in_file = |file: &str| {
            by_file.get(file).and_then(|parts| parts.iter().rfind(|(line, _)| *line <= finding.line).or(parts.first()))
        };
        let of_skill = || in_file(&crate::package::join(package.skill_of(file)?, "SKILL.md"));
        let at = in_file(file).or_else(of_skill).map(|(_, at)| *at);
        at.or((!listed.is_empty() && !file.ends_with("marketplace.json")).then_some(0))
    };
    let blank = |(_, part): &(_, cowork_types::views::check::Part)| CheckedPart {
        part: part.clone(),
        lanes: Default::default(),
        findings: Vec::new(),
        not_checked: Vec::new(),
    };
    let mut parts = Vec::from_iter(listed.iter().map(blank));
    for (list, all) in [&check.findings, &check.not_checked].into_iter().enumerate() {
        for (index, at) in all.iter().enumerate().filter_map(|(index, finding)| Some((index, owner(finding)?))) {
            is_placed[list][index] = true;
            // In JSON that is all on one line, there is no telling which entry is meant.
            let (file, first) = &listed[at];
            for (_, at) in
                by_file[file].iter().filter(|(line, other)| *other == at || (line.is_some() && *line == first.line))
            {
                (if list == 0 { &mut parts[*at].findings } else { &mut parts[*at].not_checked }).push(index as u32);
            }
        }
    }
    parts
}

fn settle_statuses(Check { lanes, parts, findings, not_checked, .. }: &mut Check) {
    for part in parts {
        let own = part
            .findings
            .iter()
            .map(|at| &findings[*at as usize])
            .chain(part.not_checked.iter().map(|at| &not_checked[*at as usize]));
        let status = |finding: &Finding| match finding.severity {
            Severity::Error => Status::Breaks,
            Severity::Warn => Status::Advice,
            Severity::Info if finding.rule == NOT_CHECKED.id => Status::NotChecked,
            Severity::Info => Status::Ok,
        };
        let worst = |lane: &Lane| own.clone().filter(|it| it.lane.is_none_or(|only| only == *lane)).map(status).min();
        part.lanes = lanes.iter().map(|lane| (*lane, worst(lane).unwrap_or(Status::Ok))).collect();
    }
}
