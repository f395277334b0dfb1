//! The daemon is inside `cowork`, so that it is compiled and linked once. This program becomes the `cowork` beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let own = std::env::current_exe().and_then(|path| path.canonicalize());
    let why = match own.map(|path| path.with_file_name("cowork")) {
        Ok(cowork) => {
            // It keeps this process's id and descriptors, by which a service manager hands over its socket.
            let error = Command::new(&cowork).arg0("coworkd").args(std::env::args_os().skip(1)).exec();
            format!("cannot start {}: {error}", cowork.display())
        }
        Err(error) => format!("cannot find its own folder: {error}"),
    };
    eprintln!("coworkd: {why}\nInstall cowork and coworkd in the same folder.");
    ExitCode::FAILURE
}
