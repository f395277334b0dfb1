use std::process::ExitCode;

/// Started under the name `coworkd`, this program is the daemon. That is how the client starts one:
/// it works under `cargo run`, which builds a single binary, and the two can never be of different builds.
fn main() -> ExitCode {
    match std::env::args_os().next() {
        Some(name) if name == "coworkd" => cowork_daemon::main(env!("COWORK_BUILD")),
        Some(name) if name == cowork_daemon::REAPER_NAME => cowork_daemon::reaper_main(),
        Some(name) if name == cowork_documents::READER_NAME => cowork_documents::reader_main(),
        _ => cowork_cli::main(env!("COWORK_BUILD"), cowork_daemon::local_image),
    }
}
