//! The mode `check`. It reads each plugin, has the real agent load it on each lane, and has each lane's toolchain parse its scripts.

mod agent_run;
mod hooks;
mod messages;
mod sandbox;
mod stage;

pub(super) use hooks::fired as fired_hooks;

use super::job::{Job, in_order};
use cowork_analyze::check::{self, probe};
use cowork_analyze::package::{Found, Package, Source};
use cowork_analyze::skill::{self, WaiverList};
use cowork_analyze::{Finding, Severity, Unsaved};
use cowork_store::suite::spending::Planned;
use cowork_types::allowlist::Allowlist;
use cowork_types::result::Outcome;
use cowork_types::skill_rules::{NO_SKILL, NOT_CHECKED};
use cowork_types::tier::Lane;
use cowork_types::views::check::{Check, PartKind, Status};
use cowork_types::views::lint::Waivers;
use cowork_types::{Error, Result};
use futures_util::future::join_all;
use stage::Staged;
use std::cell::RefCell;

struct Checker<'a> {
    job: &'a Job,
    lanes: Vec<Lane>,
    allowlist: Allowlist,
    /// The first thing that kept a sandbox from giving its answer.
    trouble: RefCell<Option<Error>>,
}

pub async fn run(job: &Job) -> Result<bool> {
    let (settings, options) = (&job.settings, job.request.check.clone().unwrap_or_default());
    let mut waivers = WaiverList::load(
        &Waivers { rules: options.ignore_rules, file: options.suppressions.map(Into::into) },
        settings,
    )?;
    let sources =
        Vec::from_iter(job.targets().iter().map(|target| Source::open(target, &Unsaved::default(), settings)));
    let mut findings = Vec::from_iter(sources.iter().flat_map(|source| source.findings.clone()));
    if let Some(nothing) = findings.iter().find(|finding| finding.rule == NO_SKILL.id) {
        return Err(Error::usage(format!("{}: {}", nothing.file, nothing.message)).hint(&*nothing.fix));
    }
    let (packages, asked) =
        (Vec::from_iter(sources.iter().flat_map(|source| &source.packages)), job.request.wanted_lanes()?);
    let lanes = Vec::from_iter(Lane::ALL.into_iter().filter(|lane| asked.is_empty() || asked.contains(lane)));
    let checker = Checker { job, lanes, allowlist: skill::allowlist(settings)?, trouble: RefCell::default() };
    job.begin(&Planned { runs: packages.len() as u32, ..Planned::default() });
    findings.extend(packages.iter().flat_map(|package| waivers.read_comments(package)));
    let each = packages.iter().map(|package| checker.package(package, packages.len() > 1));
    findings.extend(in_order(each, job.concurrency()).await.into_iter().flatten());
    if job.is_cancelled() {
        return Err(Error::cancelled());
    }
    for Finding { message, fix, .. } in &mut findings {
        (*message, *fix) = (job.scrubber.text(message).into(), job.scrubber.text(fix).into());
    }
    let (check, trouble) = (check::conclude(&packages, findings, &asked, &waivers), checker.trouble.into_inner());
    let has_failed = check.count(Severity::Error) > 0 || (options.strict && check.count(Severity::Warn) > 0);
    count_plugins(job, &check, options.strict, trouble.is_some());
    job.update(|job| job.check = Some(check.into()));
    trouble.map_or(Ok(!has_failed), Err)
}

fn count_plugins(job: &Job, check: &Check, is_strict: bool, had_trouble: bool) {
    for parts in check.parts.chunk_by(|a, b| a.part.plugin == b.part.plugin) {
        let has = |status| parts.iter().any(|part| part.lanes.values().any(|it| *it == status));
        job.count(match () {
            _ if has(Status::Breaks) || (is_strict && has(Status::Advice)) => Outcome::Failed,
            _ if had_trouble && has(Status::NotChecked) => Outcome::Inconclusive,
            _ => Outcome::Passed,
        });
    }
}

impl Checker<'_> {
    async fn package(&self, package: &Package, is_announced: bool) -> Vec<Finding> {
        if self.job.is_cancelled() {
            return Vec::new();
        } else if is_announced {
            self.job.emit(cowork_proto::v1::job_event::Event::Phase(package.name.clone()));
        }
        let mut findings = skill::examine(package, &self.allowlist, &self.job.settings);
        findings.extend(check::analysis(package));
        let on_lane = async |lane: &Lane| {
            let mut found = package.found();
            if let Err(error) = self.on_lane(package, *lane, &mut found).await {
                leave_unchecked(package, &format!("the sandbox gave no answer: {}", error.message), &mut found);
                self.trouble.borrow_mut().get_or_insert(error);
            }
            (*lane, found.all)
        };
        let mut proven = check::across_lanes(join_all(self.lanes.iter().map(on_lane)).await);
        // Reading has named the cause, and the sandbox has only met it.
        proven.retain(|met| !findings.iter().any(|read| agent_run::explains(read, met)));
        findings.extend(skill::within_scope(package, proven));
        findings
    }

    async fn on_lane(&self, package: &Package, lane: Lane, found: &mut Found<'_>) -> Result<()> {
        let staged = Staged::new(package)?;
        let unfired = agent_run::examine(self.job, package, &staged, lane, found).await?;
        let mut commands = Vec::from_iter(unfired.iter().map(|hook| hooks::by_hand(hook, &staged)));
        let validates = package.manifest["name"].is_string() && package.is_plugin;
        commands.extend((validates && lane == self.lanes[0]).then(|| agent_run::validation(&staged)));
        if commands.is_empty() && package.scripts.is_empty() {
            return Ok(());
        }
        let request = probe::request(package, &staged.in_sandbox(), lane, commands);
        let (reply, has_coworks_tools) = sandbox::probe(self.job, &staged, lane, &request).await?;
        unfired.iter().zip(&reply.commands).for_each(|(hook, end)| hooks::judge_by_hand(package, hook, end, found));
        reply
            .commands
            .get(unfired.len())
            .into_iter()
            .for_each(|end| agent_run::read_validation(package, &staged, end, found));
        reply.examine(package, (lane, has_coworks_tools), &self.allowlist, found);
        Ok(())
    }
}

/// No part of it may look as if it had been tried.
fn leave_unchecked(package: &Package, why: &str, found: &mut Found) {
    for (file, part) in package.parts().into_iter().filter(|(_, part)| part.kind != PartKind::Reference) {
        found.add(&NOT_CHECKED, file, part.line.unwrap_or_default() as usize, why);
    }
}
