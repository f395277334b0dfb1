//! The agent on this machine, at `protocol` and `hostloop`: its way to the gateway, and the gate on its file tools.

use super::{Observer, Run};
use crate::egress::Proxy;
use crate::sandbox::{HostAgent, Process};
use cowork_core::allowlist::Allowlist;

use cowork_core::scenario::Tier;
use cowork_core::settings::{CREDENTIALS, Var};
use cowork_core::text::{MAX_CONFIG_BYTES, read_text, write_atomically};
use cowork_core::{Result, agent};
use cowork_guest::frame::Command;

use tokio_util::sync::DropGuard;

impl Run<'_> {
    /// The guard holds its proxy.
    pub(super) async fn start_on_host(&self, observer: &Observer) -> Result<(HostAgent, Process, DropGuard)> {
        let (proxy, settings) = (self.proxy(Allowlist::without_rules(), observer), &self.order.settings);
        let (address, guard) = Proxy::serve_loopback(proxy).await?;
        let callers = settings
            .get(Var::NodeCerts)
            .map(|file| read_text(&settings.cwd.join(file), "certificates", MAX_CONFIG_BYTES));
        let certificates = self.dir.join("proxy/ca.pem");
        let callers = callers.and_then(Result::ok).unwrap_or_default();
        write_atomically(&certificates, &format!("{}\n{callers}", self.daemon.authority.certificate_pem))?;

        let mut env: Vec<_> = self.launch.env.clone().into_iter().collect();
        env.extend(self.gateway.host_environment(&address, &certificates));
        if self.plan.tier == Tier::Protocol {
            let declared = settings
                .list(Var::ScrubKeys)
                .into_iter()
                .filter(|name| CREDENTIALS.iter().all(|var| var.name() != name));
            env.splice(..0, declared.filter_map(|name| Some((name.clone(), settings.variables().get(&name)?.clone()))));
        }
        let mut argv = self.launch.argv.clone();
        argv[0] = self.agent.to_string_lossy().into();
        argv.extend(self.gateway.budget_flag());
        let (host, process) = HostAgent::start(Command { cwd: self.launch.cwd.clone(), argv, env }, settings)?;
        Ok((host, process, guard))
    }

    /// Whether the agent's config dir is the user's own, by whatever name.
    pub(super) fn reads_own_config(&self) -> bool {
        let settings = &self.order.settings;
        let own = settings.path(settings.get(Var::ClaudeConfigDir).unwrap_or("~/.claude"), &settings.cwd);
        let real = |dir: &std::path::Path| dir.canonicalize().ok();
        let chosen = self.plan.config_dir.as_deref().and_then(real);
        self.plan.keeps_own_config || (chosen.is_some() && chosen == own.ok().as_deref().and_then(real))
    }

    pub(super) fn path_gate(&self) -> Option<agent::path_gate::PathGate> {
        let home = self.order.settings.home().unwrap_or_default();
        self.plan.is_host_loop().then(|| agent::path_gate::PathGate::new(&self.plan, &self.launch.places, home))
    }
}
