//! `lint-skill`: what reading a skill or a plugin shows to break in Cowork.

mod agents;
mod commands;
mod expansion;
mod frontmatter;
mod hooks;
mod install;
mod links;
mod places;
mod plugin_root;
pub(crate) mod scripts;
pub mod tools;
mod waivers;

pub use agents::agent_types;
pub(crate) use commands::{Fetch, network};
pub use waivers::WaiverList;

use crate::Unsaved;
use crate::package::{Package, Source};
use cowork_types::Result;
use cowork_types::allowlist::Allowlist;
use cowork_types::settings::Settings;
use cowork_types::skill_rules::NOT_CHECKED;
use cowork_types::views::lint::{Finding, Lint, Waivers};
use indexmap::IndexSet;
use std::path::{Path, PathBuf};

/// The hosts that today's Cowork lets its shell reach.
pub fn allowlist(settings: &Settings) -> Result<Allowlist> {
    let baseline = cowork_plan::baselines::load("latest", settings)?;
    Ok(Allowlist::new(baseline.network.allow_domains.iter().map(String::as_str)))
}

pub fn examine(package: &Package, allowlist: &Allowlist, settings: &Settings) -> Vec<Finding> {
    let mut found = package.found();
    install::examine(package, &mut found);
    hooks::examine(package, &mut found);
    scripts::examine(package, allowlist, settings, &mut found);
    links::of_entries(package, &mut found);
    places::of_programs(package, &mut found);
    let known = agents::Known::of(package);
    for page in package.pages.iter().filter(|page| package.is_in_scope(&page.path)) {
        if frontmatter::examine(package, page, &mut found) {
            tools::examine(package, page, &mut found);
            known.examine(package, page, &mut found);
            links::examine(package, page, &mut found);
            expansion::examine(package, page, &mut found);
            plugin_root::examine(package, page, &mut found);
            commands::examine(package, page, allowlist, &mut found);
            places::examine(page, &mut found);
        }
    }
    within_scope(package, found.all)
}

pub fn within_scope(package: &Package, mut findings: Vec<Finding>) -> Vec<Finding> {
    let scope = package.scope.as_ref().map(|scope| package.shown(scope));
    let is_inside = |file: &str, scope: &String| {
        if scope == "." { !file.starts_with("..") } else { Path::new(file).starts_with(scope) }
    };
    findings.retain(|finding| scope.as_ref().is_none_or(|scope| is_inside(&finding.file, scope)));
    findings
}

/// A buffer is linted in place of its file.
pub fn lint(given: &[PathBuf], unsaved: &Unsaved, waivers: &Waivers, settings: &Settings) -> Result<Lint> {
    let (mut waivers, allowlist, mut all) =
        (WaiverList::load(waivers, settings)?, allowlist(settings)?, IndexSet::new());
    let sources = Vec::from_iter(given.iter().map(|target| Source::open(target, unsaved, settings)));
    for source in &sources {
        all.extend(source.findings.iter().cloned());
        for package in &source.packages {
            all.extend(examine(package, &allowlist, settings).into_iter().filter(|it| it.rule != NOT_CHECKED.id));
            all.extend(waivers.read_comments(package));
        }
    }
    let (waived, findings) = all.into_iter().partition(|finding| waivers.covers(finding));
    Ok(Lint { waived, ..Lint::new(findings) })
}
