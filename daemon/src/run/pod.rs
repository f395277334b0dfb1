//! A run in a Kubernetes pod. All of its sandboxes are containers of that one pod, so the cluster finds room for them
//! together, and they can share folders.

use super::{Run, stage};
use crate::lock;
use cowork_guest::files::SESSION_FOLDER;
use cowork_plan::Plan;
use cowork_plan::mounts::MountKind;
use cowork_sandbox::files::{MountPoint, Piped};
use cowork_sandbox::{Companion, Lease, NamedFolder, SessionFiles, Spec, VolumeMount};
use cowork_types::cloud::DEVICE_HOME;
use cowork_types::session::Mode;
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};

/// The companions. The device's name is also that of its folder in the volume.
pub(super) const AGENT: &str = "agent";
pub(super) const DEVICE: &str = "device";
pub(super) const SERVERS: &str = "servers";
/// The host loop's config dir, in the volume.
const CONFIG: &str = "config";

/// What needs the user's own machine at `hostloop`.
pub(super) fn refuse_unfaithful(plan: &Plan) -> Result<()> {
    let needs = [
        (plan.scenario.allow_host_hooks == Some(true), "`allow_host_hooks`, which runs the agent on this machine"),
        (plan.provider.is_some(), "a cloud provider, whose credentials stay on this machine"),
        (plan.config_dir.is_some(), "`plugins.config_dir`, in which the agent would work"),
    ];
    needs.into_iter().find(|(applies, _)| *applies && plan.is_host_loop()).map_or(Ok(()), |(_, what)| {
        Err(Error::usage(format!("a pod cannot serve the `hostloop` tier with {what}"))
            .hint("Leave that out, or use another --sandbox."))
    })
}

fn mount(folder: impl Into<PathBuf>, at: impl AsRef<Path>, is_writable: bool) -> VolumeMount {
    VolumeMount { folder: folder.into(), at: at.as_ref().to_string_lossy().into(), is_writable }
}

impl Run<'_> {
    pub(super) fn is_in_pod(&self) -> bool {
        self.spec.settings.uses_pods()
    }

    /// `None` for a sandbox that is to be started by itself.
    pub(super) fn take_companion(&self, name: &str) -> Option<Lease> {
        lock(&self.companions).remove(name)
    }

    /// At `hostloop` the agent's config dir lies beside the session, and travels as that does.
    pub(super) fn config_files(&self) -> Result<Option<Piped>> {
        if !self.is_in_pod() || !self.plan.is_host_loop() {
            return Ok(None);
        }
        let files = Piped::beside_session(stage::config_dir(self), CONFIG);
        let points =
            ["projects", "skills"].map(|at| MountPoint { at: at.into(), is_writable: true, host_folder: None });
        // They must come back as folders.
        files.mount("/", &points, &mut Spec::default()).map(|()| Some(files))
    }

    pub(super) fn device_files(&self) -> Piped {
        Piped::beside_session(self.dir.session(), DEVICE)
    }

    /// The agent has the session and the connected folders at the paths that they have on this machine.
    fn agent_mounts(&self) -> Vec<VolumeMount> {
        let (places, mnt) = (&self.launch.places, Path::new(SESSION_FOLDER).join("mnt"));
        let in_volume = |(at, is_writable): (PathBuf, bool)| {
            let in_config = || at.strip_prefix(&places.config).ok().map(|rest| Path::new(CONFIG).join(rest));
            Some(mount(
                at.strip_prefix(&places.mnt).ok().map(|rest| mnt.join(rest)).or_else(in_config)?,
                &at,
                is_writable,
            ))
        };
        let mut mounts = Vec::from_iter(self.agent_folders().filter_map(in_volume));
        for folder in self.plan.mounts.iter().filter(|mount| mount.kind == MountKind::Folder) {
            if mounts.iter().all(|other| Path::new(&other.at) != folder.source) {
                mounts.push(mount(mnt.join(&folder.at), &folder.source, folder.mode != Mode::R));
            }
        }
        let home = self.agent_home().filter(|home| !mounts.iter().any(|mount| home.starts_with(&mount.at)));
        mounts.extend(home.map(|at| mount("home", at, true)));
        mounts.extend(places.empty_folder.as_ref().map(|at| mount("empty", at, false)));
        mounts
    }

    pub(super) fn add_companions(&self, spec: &mut Spec) -> Result<()> {
        if self.plan.is_host_loop() {
            let spool = spec.volume.iter_mut().filter(|mount| mount.folder.ends_with(stage::SPOOL));
            spool.for_each(|mount| mount.folder = Path::new(CONFIG).join("projects"));
            let programs = spec.programs.clone();
            spec.companions.push(Companion { name: AGENT, programs, volume: self.agent_mounts() });
        }
        let Some(container) = &self.container else { return Ok(()) };
        if self.plan.has_device() {
            let volume = stage::mount(self, &self.device_files(), DEVICE_HOME)?.volume;
            spec.companions.push(Companion { name: DEVICE, programs: Vec::new(), volume });
        }
        if self.plan.bridged_servers(|_| Vec::new()).iter().any(|server| server.start.is_ok()) {
            let roots = [(container.root.clone(), SESSION_FOLDER), (self.dir.session(), DEVICE)];
            let volume = self.servers_spec(container).binds.into_iter().filter_map(|bind| {
                let folder = roots
                    .iter()
                    .find_map(|(root, name)| Some(Path::new(name).join(bind.source.strip_prefix(root).ok()?)));
                Some(mount(folder?, bind.at, bind.is_writable))
            });
            spec.companions.push(Companion { name: SERVERS, programs: Vec::new(), volume: volume.collect() });
        }
        Ok(())
    }

    /// The paths in the pod that hold the run's id. `None` if a warm pod could not have them.
    pub(super) fn named_folders(&self, spec: &Spec) -> Option<Vec<NamedFolder>> {
        let session = NamedFolder { parent: "/sessions".into(), name: self.spec.session_id.clone() };
        let mut named = Vec::from_iter(self.container.is_none().then_some(session));
        if self.plan.is_host_loop() {
            // A mount there must hide neither a folder of the system's nor another mount.
            let is_taken =
                spec.companions.iter().flat_map(|it| &it.volume).any(|mount| Path::new(&mount.at) == self.runs_root);
            let parent = self.runs_root.to_str().filter(|_| !is_taken && self.runs_root.components().count() > 2)?;
            named.push(NamedFolder {
                parent: parent.into(),
                name: self.dir.0.strip_prefix(parent).ok()?.to_str()?.into(),
            });
        }
        Some(named)
    }
}
