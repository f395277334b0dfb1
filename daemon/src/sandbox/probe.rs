//! Asks a sandbox which of Cowork's tool families it lacks, and remembers the answer for its toolchain.

use super::Handle;
use crate::lock;
use cowork_core::evidence::capabilities::{Probe, probe_script};
use cowork_guest::frame::Command;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;

/// An image never changes, but the user can install a program on the host at any time.
const HOST_ANSWER_LIFE: Duration = Duration::from_secs(60);
const PROBE_LIMIT: Duration = Duration::from_secs(60);

/// By image id; `None` is the host.
#[derive(Default)]
pub struct ProbeCache(Mutex<HashMap<Option<String>, (Instant, Probe)>>);

impl ProbeCache {
    pub async fn probe(&self, image_id: Option<String>, guest: Handle<'_>) -> Probe {
        let known = lock(&self.0).get(&image_id).cloned();
        if let Some((_, probe)) = known.filter(|(asked, _)| image_id.is_some() || asked.elapsed() < HOST_ANSWER_LIFE) {
            return probe;
        }
        let argv = vec!["/bin/sh".into(), "-c".into(), probe_script()];
        let process = guest.spawn(Command { cwd: "/".into(), argv, env: vec![("HOME".into(), "/tmp".into())] }).await;
        let mut output = String::new();
        let _ = tokio::time::timeout(PROBE_LIMIT, process.stdio.take(4096).read_to_string(&mut output)).await;
        let probe = Probe::from_output(&output);
        if probe != Probe::Inconclusive {
            lock(&self.0).insert(image_id, (Instant::now(), probe.clone()));
        }
        probe
    }
}
