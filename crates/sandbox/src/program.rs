//! The guest's program, and the other small files that sandboxes get from the cache.

use crate::blocking;
use crate::spec::Bind;
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

/// The guest's, as images and nodes name it.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
pub const GUEST_PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));
pub static GUEST_NAME: LazyLock<String> = LazyLock::new(|| cached_name("guest", GUEST_PROGRAM));

/// An empty file, to be mounted over one that must not be read.
pub fn cover(at: &Path, settings: &Settings) -> Result<Bind> {
    let source = cached_file(&settings.cache_dir()?.join("sandbox"), "empty", b"")?;
    Ok(Bind { source, at: at.to_string_lossy().into(), is_writable: false })
}

/// Another thread's fork can briefly hold a program's file open for writing, just after it was unpacked.
pub fn spawn_fresh(command: &mut tokio::process::Command) -> std::io::Result<tokio::process::Child> {
    blocking(|| {
        for _ in 0..50 {
            match command.spawn() {
                Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                started => return started,
            }
        }
        command.spawn()
    })
}

pub fn guest_program(settings: &Settings) -> Result<PathBuf> {
    cached_file(&settings.cache_dir()?.join("sandbox"), &GUEST_NAME, GUEST_PROGRAM)
}

/// A cached file is named for its content, so that runs and versions can share a folder.
pub fn cached_name(stem: &str, content: &[u8]) -> String {
    format!("{stem}-{:.16}", cowork_types::text::sha256_hex(content))
}

pub fn cached_file(dir: &Path, name: &str, content: &[u8]) -> Result<PathBuf> {
    let path = dir.join(name);
    let write = || {
        std::fs::create_dir_all(dir)?;
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(PermissionsExt::from_mode(0o755))?;
        // Closed before it gets its name: a file that is open for writing cannot be executed.
        let named = draft.into_temp_path().persist_noclobber(&path).map_err(|error| error.error);
        named.or_else(|error| if path.is_file() { Ok(()) } else { Err(error) })
    };
    blocking(|| if path.is_file() { Ok(()) } else { write() }).cannot_path("write", &path)?;
    Ok(path)
}
