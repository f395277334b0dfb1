//! Takes single files out of a live sandbox and puts them in, through the guest. It needs no shared disk, and a link leads
//! nowhere but into that sandbox.

use crate::blocking;
use cowork_guest::GUEST_PATH;
use cowork_guest::frame::{Command, Exit};
use cowork_sandbox::{Handle, Process};
use cowork_types::text::excerpt;
use std::path::Path;
use std::time::Duration;
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_LISTING_BYTES: u64 = 16 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(600);

/// Each error is for the model.
#[derive(Clone, Copy)]
pub struct SandboxFiles<'a> {
    pub guest: Handle<'a>,
    /// Its user is root, and so opens any file of the session.
    pub is_root: bool,
}

impl SandboxFiles<'_> {
    async fn run(
        self,
        arguments: [&str; 2],
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        max_bytes: u64,
    ) -> Result<(), String> {
        let start: &[&str] = if self.is_root { &[GUEST_PATH, "as-root", GUEST_PATH] } else { &[GUEST_PATH] };
        let argv = start.iter().chain(&arguments).map(ToString::to_string).collect();
        let Process { stream, mut stdio, stderr, exit } =
            self.guest.spawn(Command { cwd: "/".into(), argv, env: Vec::new() }).await;
        let exchange = async {
            // A process that has failed takes no input, and its exit says why.
            let _ = tokio::io::copy(&mut input, &mut stdio).await;
            let _ = stdio.shutdown().await;
            let copied = tokio::io::copy(&mut stdio.take(max_bytes + 1), &mut output).await;
            match output.flush().await.and(copied) {
                Ok(bytes) if bytes > max_bytes => return Err(format!("it is larger than {} MiB", max_bytes >> 20)),
                Ok(_) => {}
                Err(error) => return Err(format!("it cannot be stored: {}", error.kind())),
            }
            let mut said = String::new();
            let _ = stderr.take(1000).read_to_string(&mut said).await;
            match exit.await {
                Ok(Exit::Code(0)) => Ok(()),
                _ if said.trim().is_empty() => Err("its sandbox has died".into()),
                _ => Err(excerpt(&said, 300)),
            }
        };
        let outcome = tokio::time::timeout(TIME_LIMIT, exchange).await.unwrap_or(Err("it took too long".into()));
        if outcome.is_err() {
            self.guest.kill(stream).await;
        }
        outcome
    }

    /// The copy lies in the folder `spool`.
    pub async fn fetch(self, path: &str, spool: &Path) -> Result<NamedTempFile, String> {
        let open = || NamedTempFile::new_in(spool).and_then(|copy| Ok((copy.reopen()?, copy)));
        let (file, copy) = blocking(open).map_err(|error| error.kind().to_string())?;
        let file = tokio::fs::File::from_std(file);
        self.run(["read", path], tokio::io::empty(), file, MAX_FILE_BYTES).await.map(|()| copy)
    }

    pub async fn put(self, path: &str, source: &Path) -> Result<(), String> {
        let file = tokio::fs::File::open(source).await.map_err(|error| error.kind().to_string())?;
        self.run(["write", path], file, tokio::io::sink(), 0).await
    }

    /// Each entry's path, and its size unless it is a folder.
    pub async fn list(self, path: &str, is_recursive: bool) -> Result<Vec<(String, Option<u64>)>, String> {
        let (mode, mut listing) = (if is_recursive { "list-all" } else { "list" }, Vec::new());
        self.run([mode, path], tokio::io::empty(), &mut listing, MAX_LISTING_BYTES).await?;
        let entry = |line: &str| line.split_once('\t').map(|(size, name)| (name.to_owned(), size.parse().ok()));
        Ok(String::from_utf8_lossy(&listing).split('\0').filter_map(entry).collect())
    }
}
