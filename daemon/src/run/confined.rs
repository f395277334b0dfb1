//! The host loop's agent in a sandbox of its own, in which the session and the connected folders have their host paths.

use super::copy::make_dir;
use super::{Run, pod, stage};
use crate::blocking;
use crate::egress::Serving;
use crate::observer::Observer;
use cowork_guest::frame::Command;
use cowork_plan::launch::AGENT_PATH;
use cowork_sandbox::{Backend, Bind, Guest, Pool, Process, Spec, hand_over};
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::session::Mode;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) struct ConfinedAgent {
    pub guest: Guest,
    home: Home,
}

/// A folder of the run dir that stands in for the user's home. It is not kept.
struct Home(PathBuf);

impl Drop for Home {
    fn drop(&mut self) {
        let _ = blocking(|| std::fs::remove_dir_all(&self.0));
    }
}

impl ConfinedAgent {
    pub async fn stop(self, pool: &Pool, has_ended_early: bool) {
        super::lease::release(pool, self.guest, has_ended_early).await;
    }

    /// For when the folders of its run dir have been moved to another.
    pub fn follow_to(&mut self, run_dir: &Path) {
        self.home.0 = run_dir.join(self.home.0.file_name().unwrap_or_default());
    }
}

impl Run<'_> {
    /// Those of the run dir that the agent has at their own paths, with whether it can write in each.
    pub(super) fn agent_folders(&self) -> impl Iterator<Item = (PathBuf, bool)> {
        let places = &self.launch.places;
        let config = Path::new(&places.config);
        // The shell mounts `projects` and the gate seals `skills`, so a hook must not be able to put links there.
        let own = [
            (PathBuf::from(&places.mnt), true),
            (config.into(), true),
            (config.join("projects"), true),
            (config.join("skills"), false),
        ];
        // `mnt` takes the folders that are connected later. What it holds now stays where it is.
        let fixed = stage::mount_points(self)
            .into_iter()
            .map(|point| (Path::new(&places.mnt).join(&point.at), point.at == "outputs"));
        own.into_iter().chain(fixed)
    }

    /// An empty one is mounted where the user's is, so that `~` in a tool's path means what the path gate takes it for.
    pub(super) fn agent_home(&self) -> Option<PathBuf> {
        let home = self.spec.settings.home().ok().and_then(|home| blocking(|| home.canonicalize()).ok());
        home.filter(|at| !Path::new("/tmp").starts_with(at))
    }

    fn agent_binds(&self, home: &Path, home_at: Option<&Path>) -> Result<Vec<Bind>> {
        let (places, own) = (&self.launch.places, self.agent_folders());
        let config = Path::new(&places.config);
        let live = self.plan.mounts.iter().filter(|mount| mount.is_live);
        // By path, parents come first. A folder that is connected twice is writable if either is.
        let mut binds = BTreeMap::new();
        for (source, is_writable) in live.map(|mount| (mount.source.clone(), mount.mode != Mode::R)).chain(own) {
            let (at, real) = (
                source.to_string_lossy().into_owned(),
                self.on_disk(&source).canonicalize().cannot_path("open", &source)?,
            );
            binds.extend(stage::covers(self, &real, &at)?.into_iter().map(|cover| (PathBuf::from(&cover.at), cover)));
            binds.entry(source).or_insert(Bind { source: real, at, is_writable }).is_writable |= is_writable;
        }
        if let Some(at) = home_at.filter(|at| !binds.keys().any(|folder| at.starts_with(folder))) {
            // An engine would make the mount points as root, and the user could not remove them.
            let inside = binds.iter().filter(|(_, bind)| bind.source.is_dir());
            inside
                .filter_map(|(path, _)| path.strip_prefix(at).ok())
                .try_for_each(|path| make_dir(&home.join(path)))?;
            binds.insert(at.into(), Bind { source: home.into(), at: at.to_string_lossy().into(), is_writable: true });
        }
        hand_over(home)?;
        if self.plan.config_dir.is_none() {
            hand_over(&self.on_disk(config))?;
        }
        let empty = places
            .empty_folder
            .clone()
            .map(|at| Ok(Bind { source: self.make_empty_folder(None)?, at, is_writable: false }));
        binds.into_values().map(Ok).chain(empty).collect()
    }

    /// `fallback` is the shell's back end.
    pub(super) async fn start_confined(
        &self,
        fallback: &Arc<dyn Backend>,
        observer: &Observer,
    ) -> Result<(ConfinedAgent, Process, Serving)> {
        let make_home = || tempfile::Builder::new().prefix("home").tempdir_in(&self.dir.0);
        let home = Home(blocking(make_home).cannot_path("write in", &self.dir.0)?.keep());
        let home_at = self.agent_home();
        let spec = || Ok(Spec { binds: self.agent_binds(&home.0, home_at.as_deref())?, ..self.sandbox_spec() });
        let (guest, connections) = self.lease_for_host_programs(pod::AGENT, fallback, spec).await?;
        guest.handle().trust(&self.daemon.authority.certificate_pem).await;
        let proxy = self.proxy(self.plan.allowlist.clone(), observer).serve_host_loop_agent(connections);

        let (mut argv, mut env) = (self.launch.argv.clone(), self.environment());
        argv[0] = AGENT_PATH.into();
        env.push(("HOME".into(), home_at.map_or("/tmp".into(), |at| at.to_string_lossy().into())));
        // The agent logs there what a server printed, which is read after the home is gone.
        env.push(("XDG_CACHE_HOME".into(), format!("{}/.cache", self.launch.places.config)));
        // To this agent `localhost` is the user's machine, once the session has named that.
        for (_, direct) in env.iter_mut().filter(|(name, _)| name.eq_ignore_ascii_case("NO_PROXY")) {
            *direct = Vec::from_iter(direct.split(',').filter(|host| !self.plan.allowlist.names(host))).join(",");
        }
        let agent = guest.handle().spawn(Command { cwd: self.launch.cwd.clone(), argv, env }).await;
        Ok((ConfinedAgent { guest, home }, agent, proxy))
    }
}
