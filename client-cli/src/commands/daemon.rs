//! `cowork daemon`

use crate::Context;
use crate::connection::{address, block_on, connect, find, refused, unreachable};
use crate::output::Exit;
use cowork_plan::service::{Daemon, Service};
use cowork_report::views::daemon as render;
use cowork_sdk::{Client, v1};
use cowork_store::log_tail;
use cowork_types::error::Context as _;
use cowork_types::views::daemon::{DaemonStatus, Stopped};
use cowork_types::{Note, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start it, unless it is running. Any command that needs it does this too
    Start,
    /// Stop it, unless it has work in hand
    Stop {
        /// Cancel that work
        #[arg(long)]
        force: bool,
    },
    /// Show its queue and its pool of warm sandboxes. Exits 1 if it is not running
    Status,
    /// Print the end of its log
    Logs {
        #[arg(long, value_name = "N", default_value_t = 200)]
        lines: usize,
    },
    /// Have systemd or launchd start it for you
    Install {
        /// Only write the service's files
        #[arg(long)]
        no_start: bool,
    },
    /// Undo that
    Uninstall,
}

pub fn run(context: &Context, command: Command) -> Result<Exit> {
    let output = &context.output;
    match command {
        Command::Start => status(context, Some(block_on(connect(context))?)),
        Command::Status => status(context, block_on(find(context))?),
        Command::Stop { force } => Ok(output.print_view(true, &block_on(shut_down(context, force))?, render::stopped)),
        Command::Install { no_start } => {
            let service = service(context)?;
            if !no_start {
                block_on(shut_down(context, false))?;
            }
            Ok(output.say_view(true, &service.install(!no_start)?, |files| render::service_files("wrote", files)))
        }
        Command::Uninstall => {
            let service = service(context)?;
            if service.is_installed() {
                block_on(shut_down(context, false))?;
            }
            let removed = output.with_notes(|notes| service.uninstall(notes))?;
            Ok(output.say_view(true, &removed, |files| render::service_files("removed", files)))
        }
        Command::Logs { lines } => {
            let tail = output.with_notes(|notes| log_tail::read(&address(context)?.log(), lines, notes))?;
            Ok(output.print_view(true, &tail, render::log))
        }
    }
}

fn service(context: &Context) -> Result<Service> {
    let (address, program) = (address(context)?, &std::env::current_exe().cannot("find this program")?);
    let uid = rustix::process::getuid().as_raw();
    Service::new(&Daemon { program, state_dir: &address.state_dir, socket: &address.socket, uid }, &context.settings)
}

fn status(context: &Context, client: Option<Client>) -> Result<Exit> {
    let (output, address) = (&context.output, address(context)?);
    if client.as_ref().is_some_and(|client| client.status.version != context.build) {
        output.note(&Note::Notice(format!("this client is {}, so its next run replaces the daemon", context.build)));
    }
    let status = client.map_or_else(DaemonStatus::default, |client| client.status.into_view(&address));
    Ok(output.print_view(status.running, &status, render::status))
}

async fn shut_down(context: &Context, force: bool) -> Result<Stopped> {
    let Some(client) = find(context).await? else { return Ok(Stopped { stopped: false, pid: None }) };
    client.daemon().shutdown(v1::ShutdownRequest { force }).await.map_err(refused)?;
    let stopped = Stopped { stopped: true, pid: Some(client.status.pid) };
    drop(client);
    cowork_sdk::stopped(&address(context)?).await.map_err(unreachable).map(|()| stopped)
}
