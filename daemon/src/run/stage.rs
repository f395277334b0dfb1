//! Builds the session tree that the sandbox will see, and says how it is mounted.

use super::Run;
use crate::sandbox::session::{self, FIXED};
use crate::sandbox::{Bind, owner};
use cowork_core::error::Context;
use cowork_core::json::present;
use cowork_core::plan::tree::{self, Entry, Kind};
use cowork_core::plan::{Mount, MountKind, Plan};
use cowork_core::run_dir::RunDir;
use cowork_core::session::Mode;
use cowork_core::text::write_atomically;
use cowork_core::{Error, Result};
use serde_json::json;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::Path;

const SETTINGS_FILES: [&str; 2] = ["settings.json", "cowork_settings.json"];
/// Where the agent keeps long tool results, which at `hostloop` the shell may read.
const SPOOL: &str = ".claude/projects";

/// The mount points under `mnt`, with whether they can be written.
pub fn mount_points(plan: &Plan) -> Vec<(&str, bool)> {
    let folders = plan.mounts.iter().filter(|mount| mount.kind == MountKind::Folder);
    let spool = plan.is_host_loop().then_some((SPOOL, false));
    FIXED.into_iter().chain(spool).chain(folders.map(|mount| (mount.at.as_str(), mount.mode != Mode::R))).collect()
}

/// Also makes a new session's mount points.
pub fn binds(run: &Run) -> Result<Vec<Bind>> {
    let points = mount_points(&run.plan);
    for folder in points.iter().map(|(at, _)| run.work_root.join(at)) {
        if !run.order.resumes() {
            make_dir(&folder)?;
        } else if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            // It was not connected before, so it is missing, or is whatever the skill put there.
            return Err(Error::boundary(format!("{} is not a folder of this session", folder.display()))
                .hint("A resumed session takes no new folder. Start a new one."));
        }
    }
    let places = &run.launch.places;
    let mut binds = session::binds(&run.agent, &run.dir.session(), &places.root, &points);
    let live =
        run.plan.mounts.iter().filter(|mount| mount.is_live).map(|mount| (mount.at.as_str(), mount.source.clone()));
    let spool = run.plan.is_host_loop().then(|| (SPOOL, Path::new(&places.config).join("projects")));
    for (at, source) in live.chain(spool) {
        make_dir(&source)?;
        let at = format!("{}/{at}", places.shell_mnt);
        binds.iter_mut().filter(|bind| bind.at == at).for_each(|bind| bind.source.clone_from(&source));
    }
    Ok(binds)
}

pub fn stage(run: &Run) -> Result<()> {
    let (plan, mnt, places) = (&run.plan, &run.work_root, &run.launch.places);
    ["outputs", "uploads"].iter().try_for_each(|name| make_dir(&mnt.join(name)))?;
    if plan.tier.runs_on_host() {
        write_config(plan, places.config.as_ref())?;
        let mut skills = plan.mounts.iter().filter(|mount| mount.kind == MountKind::Skill);
        skills.try_for_each(|skill| copy_mount(skill, places.of(&skill.at).as_ref()))?;
    } else {
        match &plan.config_dir {
            Some(own) => adopt_config(plan, own, &mnt.join(".claude"))?,
            None => write_config(plan, &run.dir.join("claude-config"))?,
        }
        write_config(plan, &mnt.join(".claude"))?;
    }
    let is_copied = |mount: &&Mount| !mount.is_live && (run.backend.is_some() || mount.kind != MountKind::Skill);
    plan.mounts.iter().filter(is_copied).try_for_each(|mount| copy_mount(mount, &mnt.join(&mount.at)))?;

    let folders: serde_json::Map<_, _> =
        plan.connected().map(|mount| (mount.at.clone(), json!(mount.source))).collect();
    let mounts = json!({
        "v": 1, "sessionId": run.order.session_id, "effectiveFidelity": plan.tier, "outputsHostDir": mnt.join("outputs").to_str(),
        "uploadsHostDir": mnt.join("uploads").to_str(), "folders": folders,
    });
    write_atomically(&run.dir.join(RunDir::MOUNTS), &present(mounts).to_string())?;
    run.backend.as_ref().map_or(Ok(()), |_| hand_over(&run.dir.session()))
}

fn make_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).cannot_path("create", path)
}

fn write_config(plan: &Plan, dir: &Path) -> Result<()> {
    make_dir(&dir.join("skills")).and_then(|()| make_dir(&dir.join("plugins")))?;
    SETTINGS_FILES
        .iter()
        .try_for_each(|name| write_atomically(&dir.join(name), &format!("{:#}", plan.agent_settings)))?;
    plan.mcp_config.as_ref().map_or(Ok(()), |config| write_atomically(&dir.join("mcp.json"), config))
}

/// The sandbox gets a copy of the user's own config dir, without the login that it may hold.
fn adopt_config(plan: &Plan, own: &Path, target: &Path) -> Result<()> {
    if let Some(link) = ["skills", "plugins"].map(|name| own.join(name)).iter().find(|path| path.is_symlink()) {
        return Err(Error::boundary(format!(
            "plugins.config_dir: {} is a link, so staging would write outside the session",
            link.display()
        ))
        .hint("Make it a folder."));
    }
    write_config(plan, own)?;
    let is_replaced =
        |path: &Path| plan.mounts.iter().any(|mount| Path::new(".claude").join(path) == Path::new(&mount.at));
    copy_entries(own, &tree::list(own, |path, _| path != Path::new(".credentials.json") && !is_replaced(path))?, target)
}

fn copy_mount(mount: &Mount, target: &Path) -> Result<()> {
    match mount.kind {
        MountKind::Upload => copy_file(&mount.source, target).cannot_path("copy", &mount.source),
        _ => make_dir(target).and_then(|()| copy_entries(&mount.source, &mount.entries, target)),
    }
}

/// The listing never enters a link, so no entry is written through one.
pub(super) fn copy_entries(source: &Path, entries: &[Entry], target: &Path) -> Result<()> {
    entries.iter().try_for_each(|entry| {
        let (from, to) = (source.join(&entry.path), target.join(&entry.path));
        match &entry.kind {
            Kind::Dir => fs::create_dir_all(to),
            Kind::File => copy_file(&from, &to),
            Kind::Link(text) => symlink(text, to),
        }
        .cannot_path("copy", &from)
    })
}

/// Keeps the permission bits, but not set-user-id and its kin.
fn copy_file(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::copy(from, to)?;
    fs::set_permissions(to, Permissions::from_mode(to.metadata()?.permissions().mode() & 0o777 | 0o400))
}

/// Under a root caller the sandbox runs as an ordinary uid, which has to own its session.
fn hand_over(session: &Path) -> Result<()> {
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let (uid, gid) = owner();
    walkdir::WalkDir::new(session)
        .into_iter()
        .try_for_each(|entry| lchown(entry?.path(), Some(uid), Some(gid)))
        .cannot_path("change the owner of", session)
}
