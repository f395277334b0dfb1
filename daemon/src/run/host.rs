//! The agent on this machine, at `protocol` and `hostloop`: its way to the gateway, and the gate on its file tools.

use super::Run;
use crate::blocking;
use crate::egress::{Proxy, Serving};
use crate::observer::Observer;
use cowork_guest::frame::Command;
use cowork_plan::Plan;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text, write_unsynced};
use cowork_plan::path_gate;
use cowork_sandbox::recent::Recent;
use cowork_sandbox::{HostAgent, Process};
use cowork_types::allowlist::Allowlist;
use cowork_types::error::Context;
use cowork_types::scrub::Scrubber;
use cowork_types::session::is_test_variable;
use cowork_types::settings::Settings;
use cowork_types::settings::{CREDENTIALS, Var};
use cowork_types::tier::Tier;
use cowork_types::{Result, file_names};
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

const VERSION_LIMIT: Duration = Duration::from_secs(10);

/// What an agent of the caller's own says it is.
pub(super) async fn version_of(agent: &Path) -> Option<String> {
    static KNOWN: Recent<(u64, u64, i64, i64), String> = Recent::new();
    let file = blocking(|| agent.metadata()).ok().map(|it| (it.dev(), it.ino(), it.ctime(), it.ctime_nsec()))?;
    match KNOWN.get(&file) {
        Some(version) => Some(version),
        None => Some(KNOWN.keep(file, ask_version(agent).await?)),
    }
}

async fn ask_version(agent: &Path) -> Option<String> {
    let home = blocking(tempfile::tempdir).ok()?;
    let mut command = tokio::process::Command::new(agent);
    command.arg("--version").env_clear().env("HOME", home.path()).current_dir(home.path()).kill_on_drop(true);
    let said = tokio::time::timeout(VERSION_LIMIT, command.stdin(Stdio::null()).output()).await;
    blocking(|| drop(home));
    let said = said.ok()?.ok()?.stdout;
    Some(cowork_types::pattern!(r"^\d+\.\d+\.\d+").find(&String::from_utf8_lossy(&said))?.as_str().to_owned())
}

/// The caller's variables that the session names. The scrubber learns those whose names say that they are secret.
pub(super) fn passed_variables(plan: &Plan, settings: &Settings, scrubber: &Scrubber) -> Vec<(String, String)> {
    let is_named = |name: &str| plan.session.agent_env.passthrough.iter().any(|named| **named == *name);
    let named = settings
        .all_variables()
        .filter(|(name, _)| (plan.tier.runs_on_host() || is_test_variable(name)) && is_named(name));
    let passed = Vec::from_iter(named.map(|(name, value)| (name.clone(), value.clone())));
    let secrets = passed
        .iter()
        .filter(|(name, _)| cowork_types::pattern!("(?i)token|key|secret|passw|credential").is_match(name));
    scrubber.learn(secrets.map(|(_, value)| value.clone()).collect());
    passed
}

impl Run<'_> {
    pub(super) async fn start_on_host(&self, observer: &Observer) -> Result<(HostAgent, Process, Serving)> {
        let proxy = self.proxy(Allowlist::without_rules(), observer);
        let (address, guard) = Proxy::serve_loopback(proxy).await?;
        let (host, process) = blocking(|| self.spawn_on_host(&address))?;
        Ok((host, process, guard))
    }

    fn spawn_on_host(&self, proxy: &str) -> Result<(HostAgent, Process)> {
        let settings = &self.spec.settings;
        let callers = settings
            .get(Var::NodeCerts)
            .map(|file| read_text(&settings.cwd.join(file), "certificates", MAX_CONFIG_BYTES));
        let certificates = self.dir.join("proxy/ca.pem");
        let callers = callers.and_then(Result::ok).unwrap_or_default();
        write_unsynced(&certificates, &format!("{}\n{callers}", self.daemon.authority.certificate_pem))?;

        let mut env: Vec<_> = self.launch.env.clone().into_iter().collect();
        env.extend(self.gateway.host_environment(proxy, &certificates));
        if self.plan.tier == Tier::Protocol {
            let declared = settings
                .list(Var::ScrubKeys)
                .into_iter()
                .filter(|name| CREDENTIALS.iter().all(|var| var.name() != name));
            env.splice(..0, declared.filter_map(|name| Some((name.clone(), settings.variables().get(&name)?.clone()))));
        }
        if Path::new(&self.launch.cwd).ends_with(file_names::HOST_CWD) {
            self.make_empty_folder(Some(r#"{"private": true}"#))?;
        }
        let mut argv = self.launch.argv.clone();
        argv[0] = self.agent.to_string_lossy().into();
        argv.extend(self.gateway.budget_flag());
        HostAgent::start(Command { cwd: self.launch.cwd.clone(), argv, env }, settings)
    }

    /// The agent's directory. A `package.json` keeps Node's tools from looking above it.
    pub(super) fn make_empty_folder(&self, package: Option<&str>) -> Result<PathBuf> {
        let folder = self.dir.join(file_names::HOST_CWD);
        let mode = if package.is_some() { 0o700 } else { 0o755 };
        DirBuilder::new().recursive(true).mode(mode).create(&folder).cannot_path("create", &folder)?;
        package.map(|text| write_unsynced(&folder.join("package.json"), text)).transpose()?;
        Ok(folder)
    }

    /// Whether the agent's config dir is the user's own, by whatever name.
    pub(super) fn reads_own_config(&self) -> bool {
        let settings = &self.spec.settings;
        let own = settings.path(settings.get(Var::ClaudeConfigDir).unwrap_or("~/.claude"), &settings.cwd);
        let real = |dir: &Path| dir.canonicalize().ok();
        let chosen = self.plan.config_dir.as_deref().and_then(real);
        self.plan.keeps_own_config || (chosen.is_some() && chosen == own.ok().as_deref().and_then(real))
    }

    /// `agent` is the agent's own sandbox, if it has one.
    pub(super) fn path_gate(&self, agent: Option<cowork_sandbox::Handle>) -> Option<path_gate::PathGate> {
        let home = self.spec.settings.home().unwrap_or_default();
        let in_pod = agent.filter(|_| self.is_in_pod()).map(|agent| Box::new(agent.path_resolver()) as _);
        let gate = self
            .plan
            .is_host_loop()
            .then(|| path_gate::PathGate::new(&self.plan, &self.launch.places, home, in_pod))?;
        for folder in &crate::lock(&self.granted).folders {
            gate.add_folder(folder.names(), self.launch.places.of(&folder.at).into());
        }
        Some(gate)
    }
}
