//! `prune`: chooses old run dirs, and removes them.

use super::project::{ProjectFilter, project_of};
use crate::run_dir::layout::{self, MIGRATING};
use crate::run_dir::{RunDir, status};
use cowork_types::error::Context;
use cowork_types::file_names::{self, PINNED_PREFIX};
use cowork_types::json::Fields;
use cowork_types::paths::name;
use cowork_types::settings::Settings;
use cowork_types::views::upkeep::Pruning;
use cowork_types::{Note, pattern};
use jiff::Timestamp;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub struct Policy {
    pub keep_last: usize,
    /// Pinned sessions that were last touched before this go too.
    pub pinned_before: Option<Timestamp>,
    pub project: ProjectFilter,
    /// The run dirs that a daemon has in hand. A chat writes no status, so nothing else shows that it is running.
    pub in_hand: Vec<PathBuf>,
    pub is_dry_run: bool,
}

#[derive(Default)]
struct Selection {
    to_remove: Vec<PathBuf>,
    kept: usize,
    /// The runs that were left alone because they are another project's.
    foreign: usize,
    /// Those that were because they name no project, and so may be another's.
    unowned: usize,
    /// The scenario folders that an unfinished migration protects.
    migrating: Vec<PathBuf>,
}

fn is_real(dir: &RunDir) -> bool {
    dir.join(file_names::EVENTS).exists() || !layout::turns(dir).is_empty() || !layout::markers(dir).is_empty()
}

/// Anything else is the user's own, as when the wrong folder is given. A name such as `result.json` proves nothing.
fn is_run(dir: &RunDir) -> bool {
    let has_text = |value: Value, keys: &[&str]| keys.iter().all(|key| value.text(key).is_some());
    let is_result = |result: Value| has_text(result, &["scenario", "fidelity", "baseline", "result", "outDir"]);
    has_text(dir.json(file_names::STATUS), &["state", "scenario", "fidelity", "sessionId"])
        || layout::turns(dir).into_iter().any(|turn| is_result(dir.result(turn)))
        || layout::markers(dir)
            .iter()
            .any(|marker| marker.name == file_names::RESULT && is_result(cowork_plan::fs::read(&marker.path)))
        || is_unfinished_run(dir)
}

/// One that died before it had a status or a result: named as a run is, and with a run's log and only a run's files.
fn is_unfinished_run(dir: &RunDir) -> bool {
    let run_file = pattern!(
        r"^((events|control-out|timeline)\.jsonl|(status|mounts|scenario|session|pre-run-manifest)\.json|(agent\.stderr|egress)\.log|\.origin|claude-config|proxy|gates|turns|work)$"
    );
    let frame = pattern!(r#"\A\s*\z|\A\{\s*"(_emu"|type":\s*"(system|assistant|user|result|control_\w+)")"#);
    let events = dir.join(file_names::EVENTS);
    let has_log = match events.is_file() {
        true => frame.is_match(&cowork_plan::fs::head(&events, 100)),
        false => dir.join(file_names::EGRESS).is_file() || dir.json(file_names::STATUS)["toolCounts"].is_object(),
    };
    pattern!(r"^(local_[0-9a-z]+|sess-.+)$").is_match(&name(&dir.0))
        && has_log
        && dir.0.read_dir().is_ok_and(|mut entries| {
            entries.all(|entry| entry.is_ok_and(|entry| run_file.is_match(&entry.file_name().to_string_lossy())))
        })
}

pub fn prune(runs_root: &Path, policy: &Policy, settings: &Settings, notes: &mut Vec<Note>) -> Pruning {
    let in_hand = Vec::from_iter(policy.in_hand.iter().filter_map(|dir| dir.canonicalize().ok()));
    let selection = select(runs_root, policy, |dir| {
        status::is_running(dir, settings) || dir.0.canonicalize().is_ok_and(|real| in_hand.contains(&real))
    });
    notes.extend(selection.migrating.iter().map(|folder| {
        let finish = "finish it with `cowork migrate-run-dir --write`";
        Note::Warning(format!("{} is left alone, in the middle of a migration; {finish}", folder.display()))
    }));
    let (mut removed, mut errors) = (Vec::new(), Vec::new());
    for dir in &selection.to_remove {
        match if policy.is_dry_run { Ok(()) } else { remove(dir).cannot_path("remove", dir) } {
            Ok(()) => removed.push(dir.to_string_lossy().into()),
            Err(error) => errors.push(error),
        }
    }
    let Selection { kept, foreign: other_projects, unowned: no_project, .. } = selection;
    Pruning { dry_run: policy.is_dry_run, removed, kept, other_projects, no_project, errors }
}

/// Skills leave read-only folders behind, as Go's module cache does.
fn remove(dir: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(dir).or_else(|_| {
        let mut folders = vec![dir.to_owned()];
        while let Some(folder) = folders.pop() {
            fs::set_permissions(&folder, PermissionsExt::from_mode(0o700))?;
            folders.extend(layout::folders(&folder));
        }
        fs::remove_dir_all(dir)
    })
}

fn select(runs_root: &Path, policy: &Policy, is_running: impl Fn(&RunDir) -> bool) -> Selection {
    let (mut selection, mut filter) = (Selection::default(), policy.project.clone());
    for scenario in layout::scenario_folders(runs_root) {
        if !super::migrate::journals(&runs_root.join(MIGRATING).join(&*name(&scenario))).is_empty() {
            selection.migrating.push(scenario);
            continue;
        }
        let mut by_project = BTreeMap::<_, Vec<_>>::new();
        for dir in layout::folders(&scenario).into_iter().map(RunDir).filter(is_run) {
            by_project.entry(project_of(&dir)).or_default().push(dir);
        }
        for (project, runs) in by_project {
            match project {
                None if !filter.takes_all() => selection.unowned += runs.len(),
                Some(project) if !filter.admits(Some(&project)) => selection.foreign += runs.len(),
                _ => selection.thin_out(runs, policy, &is_running),
            }
        }
    }
    selection
}

impl Selection {
    /// `runs` are those of one scenario in one project.
    fn thin_out(&mut self, runs: Vec<RunDir>, policy: &Policy, is_running: &impl Fn(&RunDir) -> bool) {
        let (pinned, mut others): (Vec<_>, Vec<_>) =
            runs.into_iter().partition(|dir| name(&dir.0).starts_with(PINNED_PREFIX));
        others.sort_by_cached_key(|dir| Reverse((is_real(dir), layout::modified(&dir.0), dir.0.clone())));
        let is_old = |dir: &&RunDir| {
            policy.pinned_before.zip(layout::modified(&dir.0)).is_some_and(|(limit, time)| time < limit)
        };
        let unwanted = others.iter().skip(policy.keep_last).chain(pinned.iter().filter(is_old));
        let to_remove: Vec<_> = unwanted.filter(|dir| !is_running(dir)).map(|dir| dir.0.clone()).collect();
        self.kept += pinned.len() + others.len() - to_remove.len();
        self.to_remove.extend(to_remove);
    }
}
