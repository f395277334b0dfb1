//! PID 1 of every sandbox, and the frames that it exchanges with the daemon.
//!
//! The build script of `cowork-sandbox` compiles this file a second time, as a static Linux program, and embeds it.
//! That is why the crate has no dependencies.

pub mod archive;
pub mod file_access;
pub mod files;
pub mod footprint;
pub mod frame;
pub mod layout;
pub mod system;
mod wire;

#[cfg(target_os = "linux")]
mod deletes;
#[cfg(target_os = "linux")]
mod enter;
#[cfg(target_os = "linux")]
mod fake_root;
#[cfg(target_os = "linux")]
mod growth;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod pod;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(target_os = "linux")]
mod serve;
#[cfg(target_os = "linux")]
mod streams;
#[cfg(target_os = "linux")]
mod supervise;
#[cfg(target_os = "linux")]
mod sys;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod volume;

/// Where every back end mounts this program.
pub const GUEST_PATH: &str = "/.cowork/guest";
/// The loopback port whose connections are relayed to the run's egress proxy.
pub const PROXY_PORT: u16 = 3128;
/// Where the listener of the probe of a cluster's isolation is. `kubernetes/policy.yaml` names it too.
pub const PROBE_PORT: u16 = 3127;
/// The gateway's certificate authority alone.
pub const CA_PATH: &str = "/tmp/.cowork/ca.pem";
/// The system's certificate authorities followed by the gateway's.
pub const CA_BUNDLE_PATH: &str = "/tmp/.cowork/ca-bundle.pem";
/// The uid and gid of `ubuntu`.
pub const SANDBOX_UID: u32 = 1000;
/// The exit code that says the kernel does not let this user make namespaces.
pub const EXIT_NO_NAMESPACES: u8 = 77;
/// The exit code that says `reach` tried, and got no connection.
pub const EXIT_UNREACHED: u8 = 78;

pub fn proxy_url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

/// `serve` speaks frames on stdio. `enter <layout>` first builds a sandbox from namespaces; `probe` only tries to.
/// `serve-volume` is `serve` for a guest whose working directory is a volume that holds the session.
/// `demote` first gives up being root. Inside a sandbox, `terminal <rows> <columns> <argv>` runs a program on a terminal, and `resize <rows> <columns>` resizes that.
/// `enter-with-file-access` is `enter` for a root caller whose own files the sandbox must be able to open.
/// On the host, `supervise <argv>` runs a program and then ends all that it left running.
/// `as-root <argv>` runs a program as root of a user namespace of its own. `read`, `write`, `resolve`, `list` and `list-all` take a path.
/// `pod.rs` explains the modes that start with `pod-`. `listen` and `reach <address>` probe a cluster's network.
/// `true` only exits, as an image need not have a program for that.
#[cfg(target_os = "linux")]
pub fn main() -> std::process::ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match args.split_first() {
        Some((mode, [])) if mode == "serve" => serve::serve(serve::Options::default()).map(|()| 0),
        Some((mode, [])) if mode == "serve-volume" => serve::serve_volume().map(|()| 0),
        Some((mode, [])) if mode == "pod-keep" => pod::keep().map(|()| 0),
        Some((mode, folders)) if mode == "pod-prepare" => pod::prepare(folders).map(|()| 0),
        Some((mode, [sandbox, links @ ..])) if mode == "pod-join" => pod::join(sandbox, links).map(|()| 0),
        Some((mode, [sandbox, user])) if mode == "pod-serve" => pod::serve_sandbox(sandbox, user == "root").map(|()| 0),
        Some((mode, [])) if mode == "listen" => network::listen().map(|()| 0),
        Some((mode, [address])) if mode == "reach" => network::reach(address),
        Some((mode, [path])) if mode == "resolve" => file_access::resolve(path.as_ref()).map(|()| 0),
        Some((mode, [])) if mode == "demote" => enter::demote(),
        Some((mode, [])) if mode == "true" => Ok(0),
        Some((mode, layout)) if mode == "enter" || mode == "probe" || mode == "enter-with-file-access" => {
            let has_file_access = mode == "enter-with-file-access";
            layout::Layout::from_args(layout).and_then(|layout| enter::enter(&layout, mode != "probe", has_file_access))
        }
        Some((mode, [program, args @ ..])) if mode == "as-root" => enter::as_root(program, args),
        Some((mode, [path])) if mode == "read" => file_access::read(path.as_ref()).map(|()| 0),
        Some((mode, [path])) if mode == "write" => file_access::write(path.as_ref()).map(|()| 0),
        Some((mode, [path])) if mode == "list" || mode == "list-all" => {
            file_access::list(path.as_ref(), mode != "list").map(|()| 0)
        }
        Some((mode, [program, args @ ..])) if mode == "supervise" => supervise::run(program, args),
        Some((mode, [rows, columns, program, args @ ..])) if mode == "terminal" => {
            terminal::run(rows, columns, program, args)
        }
        Some((mode, [rows, columns])) if mode == "resize" => terminal::resize(rows, columns).map(|()| 0),
        _ => Err(std::io::Error::other("this program is started by coworkd")),
    };
    match outcome {
        Ok(code) => code.into(),
        Err(error) => {
            eprintln!("{error}");
            1.into()
        }
    }
}
