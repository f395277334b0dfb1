//! The daemon's log: stderr, which may be made a file that rotates.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const MAX_BYTES: u64 = 8 << 20;
const OLDER_FILES: u32 = 2;

pub fn start() {
    // Its own complaint about a full disk would go to the same stderr, and panic.
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).init();
}

/// Points stderr at the file, after moving a full one aside. Panics then land there too.
pub fn keep_in(file: &Path) -> std::io::Result<()> {
    if file.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
        let named = |age: u32| if age == 0 { file.to_owned() } else { file.with_added_extension(age.to_string()) };
        (0..OLDER_FILES).rev().for_each(|age| drop(fs::rename(named(age), named(age + 1))));
    }
    Ok(rustix::stdio::dup2_stderr(File::options().create(true).append(true).mode(0o600).open(file)?)?)
}
