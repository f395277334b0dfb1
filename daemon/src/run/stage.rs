//! Builds the session tree that the sandbox will see, and says how it is mounted.

use super::Run;
use super::copy::{copy_entries, copy_mount, make_dir};
use crate::mcp_config::CONFIG_DIR;
use crate::mcp_config::put_mcp_config;
use cowork_plan::fixture::ROOT_TOKENS;
use cowork_plan::fs::write_unsynced;
use cowork_plan::mounts::{Mount, MountKind};
use cowork_plan::secrets::redact_mcp_config;
use cowork_plan::{Plan, source_tree};
use cowork_sandbox::files::MountPoint;
use cowork_sandbox::{Bind, SessionFiles, Sharing, Spec, cover, hand_over};
use cowork_store::file_tree::read_only::{LISTINGS_FILE, Listing};
use cowork_types::error::Context;
use cowork_types::json::present;
use cowork_types::session::Mode;
use cowork_types::{Error, Result, file_names};
use serde_json::json;
use std::path::{Path, PathBuf};

const SETTINGS_FILES: [&str; 2] = ["settings.json", "cowork_settings.json"];
/// Where the agent keeps long tool results, which at `hostloop` the shell may read.
pub(super) const SPOOL: &str = ".claude/projects";

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().map_or(true, |mut entries| entries.next().is_none())
}

/// Whether the run has the user's own folder, and no copy.
pub(super) fn is_in_place(run: &Run, mount: &Mount) -> bool {
    let shares_kernel = run.backend.as_ref().is_some_and(|backend| backend.sharing() == Sharing::Kernel);
    let has_one_sandbox = !run.plan.is_host_loop() && run.container.is_none();
    let is_mountable = shares_kernel && has_one_sandbox && run.plan.mountable.contains(&mount.at);
    // A resumed session may hold a copy from an earlier turn.
    mount.is_live || (is_mountable && is_empty(&run.work_root.join(&mount.at)))
}

pub fn mount_points(run: &Run) -> Vec<MountPoint> {
    let of_mount = |mount: &Mount| {
        let host_folder = is_in_place(run, mount).then(|| mount.source.clone());
        let is_mounted = mount.kind == MountKind::Folder || host_folder.is_some();
        is_mounted.then(|| MountPoint { at: mount.at.clone(), is_writable: mount.mode != Mode::R, host_folder })
    };
    let spool = run.plan.is_host_loop().then(|| MountPoint {
        at: SPOOL.into(),
        is_writable: false,
        host_folder: (!run.is_in_pod()).then(|| config_dir(run).join("projects")),
    });
    // On the cloud lane these are not the device's to fill.
    let fixed = |point: MountPoint| MountPoint { is_writable: point.is_writable && run.container.is_none(), ..point };
    MountPoint::fixed().into_iter().map(fixed).chain(spool).chain(run.plan.mounts.iter().filter_map(of_mount)).collect()
}

/// Hides each `.env` of the caller's in a folder that the sandbox has at `at`.
pub(super) fn covers(run: &Run, folder: &Path, at: &str) -> Result<Vec<Bind>> {
    let files = run.plan.withheld.dotenv_files_in(folder)?;
    files.iter().map(|file| cover(&Path::new(at).join(file), &run.spec.settings)).collect()
}

/// Says how the sandbox is started that has the session at `root`, and makes a new session's mount points.
pub fn mount(run: &Run, files: &dyn SessionFiles, root: &str) -> Result<Spec> {
    let points = mount_points(run);
    for folder in points.iter().map(|point| run.work_root.join(&point.at)) {
        if !run.spec.resumes() {
            make_dir(&folder)?;
        } else if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            // It was not connected before, so it is missing, or is whatever the skill put there.
            return Err(Error::boundary(format!("{} is not a folder of this session", folder.display()))
                .hint("A resumed session takes no new folder. Start a new one."));
        }
    }
    let (places, mut spec) = (&run.launch.places, run.sandbox_spec());
    files.mount(root, &points, &mut spec)?;
    for MountPoint { at, host_folder, .. } in points {
        let Some(folder) = host_folder else { continue };
        make_dir(&folder)?;
        spec.binds.extend(covers(run, &folder, &format!("{}/{at}", places.shell_mnt))?);
    }
    Ok(spec)
}

/// Leaves no half copy.
pub fn stage(run: &Run) -> Result<()> {
    copy_all(run).inspect_err(|_| {
        let copies = run.plan.mounts.iter().map(|mount| run.work_root.join(&mount.at));
        for copy in copies.chain([run.dir.join(CONFIG_DIR).join("skills")]) {
            let _ = super::copy::empty(&copy).or_else(|_| std::fs::remove_file(&copy));
        }
    })
}

fn copy_all(run: &Run) -> Result<()> {
    let (plan, mnt, places) = (&run.plan, &run.work_root, &run.launch.places);
    ["outputs", "uploads"].iter().try_for_each(|name| make_dir(&mnt.join(name)))?;
    if plan.tier.runs_on_host() {
        write_config(plan, &config_dir(run))?;
        refuse_linked_folders(&config_dir(run))?;
        let mut skills = plan.mounts.iter().filter(|mount| mount.kind == MountKind::Skill);
        skills.try_for_each(|skill| copy_mount(skill, &run.on_disk(places.of(&skill.at))))?;
    } else if run.container.is_none() {
        write_sandbox_config(run, &mnt.join(".claude"))?;
    }
    let is_copied = |mount: &&Mount| match mount.kind {
        MountKind::Upload | MountKind::Folder | MountKind::Project => !is_in_place(run, mount),
        _ if run.container.is_some() => false,
        kind => run.backend.is_some() || kind != MountKind::Skill,
    };
    plan.mounts.iter().filter(is_copied).try_for_each(|mount| copy_mount(mount, &mnt.join(&mount.at)))?;
    for plugin in plan.mounts.iter().filter(|mount| mount.kind.is_plugin()).filter(is_copied) {
        for (path, text) in plan.without_replaced_servers(plugin) {
            write_unsynced(&mnt.join(&plugin.at).join(path), &text)?;
        }
    }
    copy_fixture(run, &mnt.join("outputs"))?;

    let folders: serde_json::Map<_, _> =
        plan.connected().map(|mount| (mount.at.clone(), json!(mount.source))).collect();
    let mounts = json!({
        "v": 1, "sessionId": run.spec.session_id, "effectiveFidelity": plan.tier, "outputsHostDir": mnt.join("outputs").to_str(),
        "uploadsHostDir": mnt.join("uploads").to_str(), "folders": folders,
    });
    write_unsynced(&run.dir.join(file_names::MOUNTS), &present(mounts).to_string())?;
    run.backend.as_ref().map_or(Ok(()), |_| hand_over(&run.dir.session()))
}

pub(super) fn copy_fixture(run: &Run, outputs: &Path) -> Result<()> {
    let (Some(fixture), places) = (&run.plan.fixture, &run.launch.places) else { return Ok(()) };
    copy_entries(&fixture.source, &fixture.entries, outputs)?;
    let on_host = || run.launch_context.run_dir.join(file_names::SESSION).display().to_string();
    let of_file_tools = if run.plan.is_host_loop() { on_host() } else { places.root.clone() };
    for file in fixture.files().map(|path| outputs.join(path)) {
        let Some(text) =
            std::fs::read_to_string(&file).ok().filter(|text| ROOT_TOKENS.iter().any(|it| text.contains(it)))
        else {
            continue;
        };
        let text = text.replace(ROOT_TOKENS[0], &of_file_tools).replace(ROOT_TOKENS[1], &places.root);
        std::fs::write(&file, text).cannot_path("write", &file)?;
    }
    Ok(())
}

/// A resumed session gets back the read-only folders that its last turn did not keep.
pub(super) fn restore_read_only_folders(run: &Run) -> Result<()> {
    let listed = Vec::from_iter(Listing::all_of(&run.work_root).into_iter().map(|listing| listing.at));
    for mount in run.plan.connected().filter(|mount| listed.contains(&mount.at) && !is_in_place(run, mount)) {
        copy_mount(mount, &run.work_root.join(&mount.at))?;
        run.backend.as_ref().map_or(Ok(()), |_| hand_over(&run.work_root.join(&mount.at)))?;
    }
    let _ = std::fs::remove_file(run.dir.join(LISTINGS_FILE));
    Ok(())
}

/// The agent's config dir, as this machine has it.
pub(super) fn config_dir(run: &Run) -> PathBuf {
    match &run.container {
        Some(container) => container.path(&run.launch.places.config),
        None if run.plan.tier.runs_on_host() => run.on_disk(&run.launch.places.config),
        None => run.work_root.join(".claude"),
    }
}

/// For an agent in a sandbox. The run dir gets a copy too, which the skill cannot change.
pub(super) fn write_sandbox_config(run: &Run, dir: &Path) -> Result<()> {
    match &run.plan.config_dir {
        Some(own) => adopt_config(&run.plan, own, dir)?,
        None => write_config(&run.plan, &run.dir.join(CONFIG_DIR))?,
    }
    write_config(&run.plan, dir)
}

/// The MCP config is without its secrets, which it has only while the agent runs.
fn write_config(plan: &Plan, dir: &Path) -> Result<()> {
    make_dir(&dir.join("skills")).and_then(|()| make_dir(&dir.join("plugins")))?;
    SETTINGS_FILES
        .iter()
        .try_for_each(|name| write_unsynced(&dir.join(name), &format!("{:#}", plan.agent_settings)))?;
    plan.mcp_config.as_ref().map_or(Ok(()), |config| put_mcp_config(dir, &redact_mcp_config(config)))
}

fn refuse_linked_folders(own: &Path) -> Result<()> {
    if let Some(link) = ["skills", "plugins"].map(|name| own.join(name)).iter().find(|path| path.is_symlink()) {
        return Err(Error::boundary(format!(
            "plugins.config_dir: {} is a link, so staging would write outside the session",
            link.display()
        ))
        .hint("Make it a folder."));
    }
    Ok(())
}

/// The sandbox gets a copy of the user's own config dir, without the login that it may hold.
fn adopt_config(plan: &Plan, own: &Path, target: &Path) -> Result<()> {
    refuse_linked_folders(own).and_then(|()| write_config(plan, own))?;
    let own = own.canonicalize().cannot_path("open", own)?;
    let is_left_out = |path: &Path| {
        path == Path::new(".credentials.json")
            || plan.withheld.covers(&own.join(path))
            || plan.mounts.iter().any(|mount| Path::new(".claude").join(path) == Path::new(&mount.at))
    };
    copy_entries(&own, &source_tree::list(&own, |path, _| !is_left_out(path))?, target)
}
