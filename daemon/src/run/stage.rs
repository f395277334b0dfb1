//! Builds the session tree that the sandbox will see, and says how it is mounted.

use super::Run;
use crate::sandbox::{Bind, owner};
use cowork_core::error::Context;
use cowork_core::plan::tree::{self, Entry, Kind};
use cowork_core::plan::{AGENT_PATH, Mount, MountKind, Plan};
use cowork_core::run_dir::{present, write_atomically};
use cowork_core::session::Mode;
use cowork_core::{Error, Result};
use serde_json::json;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::Path;

/// The folders under `mnt` that always exist, parents first, with whether they can be written.
/// Each is a mount point, so that a skill can neither move one aside nor put a link in its place.
const FIXED: [(&str, bool); 7] = [
    ("outputs", true),
    ("uploads", false),
    (".projects", false),
    (".local-plugins", false),
    (".remote-plugins", false),
    (".claude", true),
    (".claude/skills", false),
];
const SETTINGS_FILES: [&str; 2] = ["settings.json", "cowork_settings.json"];

pub fn binds(run: &Run) -> Result<Vec<Bind>> {
    let root = &run.launch.session_root;
    let under_mnt = |(at, is_writable): (&str, bool)| Bind {
        source: run.dir.work_root().join(at),
        at: format!("{root}/mnt/{at}"),
        is_writable,
    };
    let folders = run
        .plan
        .mounts
        .iter()
        .filter(|mount| mount.kind == MountKind::Folder)
        .map(|mount| (mount.at.as_str(), mount.mode != Mode::R));
    let outer = [
        Bind { source: run.agent.clone(), at: AGENT_PATH.into(), is_writable: false },
        Bind { source: run.dir.session(), at: root.clone(), is_writable: true },
        Bind { source: run.dir.work_root(), at: format!("{root}/mnt"), is_writable: true },
    ];
    let inner: Vec<_> = FIXED.into_iter().chain(folders).map(under_mnt).collect();
    // In a resumed session, a folder that was not connected before is missing, or is whatever the skill put there.
    if let Some(bind) = inner.iter().find(|bind| !bind.source.symlink_metadata().is_ok_and(|found| found.is_dir())) {
        return Err(Error::boundary(format!("{} is not a folder of this session", bind.source.display()))
            .hint("A resumed session takes no new folder. Start a new one."));
    }
    Ok(outer.into_iter().chain(inner).collect())
}

pub fn stage(run: &Run) -> Result<()> {
    let (plan, mnt) = (&run.plan, run.dir.work_root());
    FIXED.iter().try_for_each(|(name, _)| make_dir(&mnt.join(name)))?;
    match &plan.config_dir {
        Some(own) => adopt_config(plan, own, &mnt.join(".claude"))?,
        None => write_config(plan, &run.dir.join("claude-config"))?,
    }
    write_config(plan, &mnt.join(".claude"))?;
    plan.mounts.iter().try_for_each(|mount| copy_mount(mount, &mnt.join(&mount.at)))?;

    let folders: serde_json::Map<_, _> =
        plan.connected().map(|mount| (mount.at.clone(), json!(mount.source))).collect();
    let mounts = json!({
        "v": 1, "sessionId": run.order.session_id, "effectiveFidelity": plan.tier, "outputsHostDir": mnt.join("outputs").to_str(),
        "uploadsHostDir": mnt.join("uploads").to_str(), "folders": folders,
    });
    write_atomically(&run.dir.join("mounts.json"), &present(mounts).to_string())?;
    hand_over(&run.dir.session())
}

pub fn make_dir(path: &Path) -> Result<()> {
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
fn copy_entries(source: &Path, entries: &[Entry], target: &Path) -> Result<()> {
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
