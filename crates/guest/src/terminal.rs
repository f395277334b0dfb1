//! Runs a program on a terminal of its own, whose other side is this process's stdin and stdout.

use crate::streams::background;
use crate::sys;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Error, Read, Result, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

/// A sandbox has its own set of terminals, and this is made before anything else runs.
const FIRST_TERMINAL: &str = "/dev/pts/0";
const O_NOCTTY: i32 = 0o400;

fn open(path: &str) -> Result<File> {
    File::options().read(true).write(true).custom_flags(O_NOCTTY).open(path)
}

pub fn resize(rows: &OsString, columns: &OsString) -> Result<()> {
    let number = |text: &OsString| text.to_string_lossy().parse().map_err(Error::other);
    sys::set_terminal_size(&open(FIRST_TERMINAL)?, number(rows)?, number(columns)?)
}

pub fn run(rows: &OsString, columns: &OsString, program: &OsString, args: &[OsString]) -> Result<u8> {
    let mut master = open("/dev/ptmx")?;
    sys::unlock_terminal(&master)?;
    let terminal = open(FIRST_TERMINAL)?;
    resize(rows, columns)?;
    let mut command = Command::new(program);
    command.args(args).stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
    let mut child = sys::spawn_on_terminal(command)?;
    let (mut keys, mut screen) = (master.try_clone()?, File::from(std::io::stdout().as_fd().try_clone_to_owned()?));
    background(move || drop(std::io::copy(&mut std::io::stdin(), &mut keys)));
    let mut buffer = [0; 8192];
    // Reading fails once every process has closed the terminal.
    while let Ok(count @ 1..) = master.read(&mut buffer) {
        screen.write_all(&buffer[..count])?;
    }
    Ok(child.wait()?.code().map_or(1, |code| code as u8))
}
