//! The user's computer, as a run on the cloud lane has it: one sandbox for the device tools, and one for plugins' servers.

use super::Container;
use crate::blocking;
use crate::egress::Serving;
use crate::mcp::Relay;
use crate::observer::Observer;
use crate::run::{Run, pod, stage};
use cowork_plan::cloud::bridge::Bridged;
use cowork_plan::resolve::allowlist;
use cowork_sandbox::files::Fetched;
use cowork_sandbox::{Backend, Bind, Guest, Handle, SessionFiles, Spec};
use cowork_types::Result;
use cowork_types::cloud::{DEVICE_HOME, DEVICE_ROOT};
use cowork_types::evidence::ending::Interruption;
use cowork_types::session::{Egress, Mode, Session};
use std::sync::Arc;

#[derive(Default)]
pub struct Computer {
    /// It has the connected folders, and a local session's programs.
    device: Option<(Guest, Box<dyn SessionFiles>)>,
    /// It has this machine's programs, as the host loop's agent does.
    servers: Option<Guest>,
    pub relays: Vec<Relay>,
    proxies: Vec<Serving>,
}

impl Computer {
    pub fn device(&self) -> Option<(Handle<'_>, &dyn SessionFiles)> {
        self.device.as_ref().map(|(guest, files)| (guest.handle(), &**files))
    }

    pub fn sandboxes(&self) -> Vec<Handle<'_>> {
        self.device.iter().map(|(guest, _)| guest).chain(&self.servers).map(Guest::handle).collect()
    }
}

fn plugin_root(at: &str) -> String {
    format!("/plugins/{at}")
}

impl Run<'_> {
    /// On the local lane it is empty.
    pub(in crate::run) async fn start_computer(&self, observer: &Observer) -> Result<Computer> {
        let mut computer = Computer::default();
        let Some((container, backend)) = self.container.as_ref().zip(self.backend.as_ref()) else {
            return Ok(computer);
        };
        if let Some(backend) = &container.device_backend {
            self.start_device(backend, observer, &mut computer).await?;
        }
        let servers = self.plan.bridged_servers(|at| {
            let own = [("CLAUDE_PLUGIN_ROOT", &*plugin_root(at)), ("CLAUDE_PLUGIN_DATA", "/tmp"), ("HOME", "/tmp")]
                .map(|(name, value)| (name.to_owned(), value.to_owned()));
            self.gateway.sandbox_environment().into_iter().chain(own).collect()
        });
        if servers.iter().any(|server| server.start.is_ok()) {
            let spec = || Ok(self.servers_spec(container));
            let (guest, connections) = self.lease_for_host_programs(pod::SERVERS, backend, spec).await?;
            guest.handle().trust(&self.daemon.authority.certificate_pem).await;
            computer.proxies.push(self.proxy(self.plan.allowlist.clone(), observer).serve_host_loop_agent(connections));
            computer.servers = Some(guest);
        }
        let start = |server: Bridged| Relay::start(server, computer.servers.as_ref().map(Guest::handle));
        let relays = futures_util::future::join_all(servers.into_iter().map(start)).await;
        Ok(Computer { relays, ..computer })
    }

    async fn start_device(
        &self,
        backend: &Arc<dyn Backend>,
        observer: &Observer,
        computer: &mut Computer,
    ) -> Result<()> {
        let companion = self.take_companion(pod::DEVICE);
        let files = blocking(|| {
            if companion.is_some() { Box::new(self.device_files()) } else { backend.session_files(self.dir.session()) }
        });
        let spec = Spec { programs: Vec::new(), ..blocking(|| stage::mount(self, &*files, DEVICE_HOME))? };
        let (guest, connections) = match companion {
            Some(lease) => lease,
            None => backend.lease(&spec, &*self.daemon.journal).await?,
        };
        self.guard_folders(guest.handle()).await;
        let egress = Egress { unrestricted: true, ..self.plan.session.egress.clone() };
        let open = allowlist(&Session { egress, ..Session::default() }, &self.plan.baseline);
        computer.proxies.push(self.open_network((guest.handle(), connections), open, observer).await);
        files.send(guest.handle()).await?;
        computer.device = Some((guest, files));
        Ok(())
    }

    pub(in crate::run) fn servers_spec(&self, container: &Container) -> Spec {
        let plugins = self.plan.mounts.iter().filter(|mount| mount.kind.is_plugin()).map(|plugin| Bind {
            source: container.path(&self.launch.places.of(&plugin.at)),
            at: plugin_root(&plugin.at),
            is_writable: false,
        });
        let folders = self.plan.connected().map(|folder| Bind {
            source: self.work_root.join(&folder.at),
            at: format!("{DEVICE_ROOT}/{}", folder.at),
            is_writable: folder.mode != Mode::R,
        });
        Spec { programs: Vec::new(), binds: plugins.chain(folders).collect(), ..self.sandbox_spec() }
    }

    /// Brings the connected folders up to date. Returns the limit on writes, if only this shows that the run has passed it.
    pub(in crate::run) async fn stop_computer(&self, computer: Computer) -> Result<Option<Interruption>> {
        let Computer { device, servers, proxies, .. } = computer;
        drop(proxies);
        if let Some(guest) = servers {
            guest.close().await;
        }
        let Some((guest, files)) = device else { return Ok(None) };
        let fetched = files.fetch(self.limits.bytes_to_keep()).await;
        guest.close().await;
        Ok(match fetched? {
            Fetched::Copy { left_out } if !left_out.is_empty() => self.limits.settle_writes(left_out),
            _ => None,
        })
    }
}
