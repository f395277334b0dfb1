//! Puts the sandbox's rules in force, and starts the agent in the place that the run's tier gives it.

use super::Run;
use super::confined::ConfinedAgent;
use crate::egress::{Proxy, Serving};
use crate::observer::Observer;
use cowork_guest::GUEST_PATH;
use cowork_guest::frame::Command;
use cowork_sandbox::{AgentPlace, Handle, HostAgent, Pool, Process};
use cowork_types::Result;
use cowork_types::allowlist::Allowlist;
use cowork_types::cloud::CLOUD;
use std::sync::Arc;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;

/// A sandbox, and the connections that it makes to its proxy.
type Sandbox<'a> = (Handle<'a>, mpsc::Receiver<DuplexStream>);

/// What a started agent needs beside the run's sandbox.
#[derive(Default)]
pub(super) struct Surroundings {
    pub proxies: Vec<Serving>,
    pub confined: Option<ConfinedAgent>,
    host: Option<HostAgent>,
}

impl Surroundings {
    /// `guest` has the run's sandbox, which only an agent on the host can lack, and `computer` has those that stand for the user's computer on the cloud lane.
    pub fn place<'a>(&'a self, guest: &'a [Handle<'a>], computer: &'a [Handle<'a>]) -> AgentPlace<'a> {
        match (&self.host, &self.confined) {
            (Some(host), _) => AgentPlace::Host(host, guest.first().copied()),
            (None, Some(confined)) => AgentPlace::Apart(confined.guest.handle(), guest),
            (None, None) if computer.is_empty() => AgentPlace::Sandbox(guest[0]),
            (None, None) => AgentPlace::Apart(guest[0], computer),
        }
    }

    pub async fn stop(self, pool: &Pool, has_ended_early: bool) {
        drop(self.proxies);
        if let Some(host) = self.host {
            host.stop().await;
        }
        if let Some(confined) = self.confined {
            confined.stop(pool, has_ended_early).await;
        }
    }
}

impl Run<'_> {
    pub(super) fn proxy(&self, allowlist: Allowlist, observer: &Observer) -> Proxy {
        Proxy::new(
            &self.daemon.authority,
            allowlist,
            self.gateway.clone(),
            Arc::clone(&self.upstream),
            observer.clone(),
        )
        .supplying(Arc::clone(&self.supply.shared))
        .holding(self.egress_alarm.clone())
    }

    /// Puts Cowork's rules for the network and for deletes in force.
    pub(super) async fn confine(&self, (guest, connections): Sandbox<'_>, observer: &Observer) -> Serving {
        if self.container.is_some() {
            guest.guard(vec![CLOUD.outputs.clone()]).await;
            guest.set_delete_rule(CLOUD.outputs.clone(), true).await;
        } else {
            self.guard_folders(guest).await;
        }
        self.open_network((guest, connections), self.plan.allowlist.clone(), observer).await
    }

    pub(super) async fn guard_folders(&self, guest: Handle<'_>) {
        let mount_point = |at: &String| format!("{}/{at}", self.launch.places.shell_mnt);
        guest.guard(self.guarded_roots().iter().map(mount_point).collect()).await;
        for at in self.deletes_allowed_in() {
            guest.set_delete_rule(mount_point(&at), true).await;
        }
    }

    pub(super) async fn open_network(
        &self,
        (guest, connections): Sandbox<'_>,
        allowlist: Allowlist,
        observer: &Observer,
    ) -> Serving {
        guest.trust(&self.daemon.authority.certificate_pem).await;
        self.proxy(allowlist, observer).serve_sandbox(connections)
    }

    pub(super) fn environment(&self) -> Vec<(String, String)> {
        let gateway = &self.gateway;
        self.launch.env.clone().into_iter().chain(gateway.sandbox_environment()).chain(gateway.credential()).collect()
    }

    async fn start_in(&self, guest: Handle<'_>) -> Process {
        let as_root = [GUEST_PATH, "as-root"].map(String::from).into_iter().filter(|_| self.container.is_some());
        let argv = as_root.chain(self.launch.argv.clone()).collect();
        guest.spawn(Command { cwd: self.launch.cwd.clone(), argv, env: self.environment() }).await
    }

    /// It comes after the files are sent. `sandbox` is `None` at `protocol`.
    pub(super) async fn start_agent(
        &self,
        sandbox: Option<Sandbox<'_>>,
        observer: &Observer,
    ) -> Result<(Process, Surroundings)> {
        let (guest, mut around) = (sandbox.as_ref().map(|(guest, _)| *guest), Surroundings::default());
        if let Some(sandbox) = sandbox {
            around.proxies.push(self.confine(sandbox, observer).await);
        }
        let (agent, proxy) = match guest.zip(self.backend.as_ref()).filter(|_| self.plan.confines_agent()) {
            Some((_, backend)) if self.plan.is_host_loop() => {
                let (confined, agent, proxy) = self.start_confined(backend, observer).await?;
                around.confined = Some(confined);
                (agent, Some(proxy))
            }
            Some((guest, _)) => (self.start_in(guest).await, None),
            None => {
                let (host, agent, proxy) = self.start_on_host(observer).await?;
                around.host = Some(host);
                (agent, Some(proxy))
            }
        };
        around.proxies.extend(proxy);
        Ok((agent, around))
    }
}
