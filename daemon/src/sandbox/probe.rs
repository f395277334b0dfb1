//! Asks a sandbox which of Cowork's tool families it lacks, and remembers the answer for its toolchain.

use crate::lock;
use cowork_guest::frame::Command;
use cowork_sandbox::{Backend, Handle};
use cowork_types::evidence::observation::Probe;
use cowork_verdict::fold::capabilities::probe_script;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;

/// An image never changes, but the user can install a program on the host at any time.
const HOST_ANSWER_LIFE: Duration = Duration::from_secs(60);
const PROBE_LIMIT: Duration = Duration::from_secs(60);

/// By the image's id, or else the kind of back end.
#[derive(Default)]
pub struct ProbeCache(Mutex<HashMap<String, (Instant, Probe)>>);

impl ProbeCache {
    pub async fn probe(&self, backend: &dyn Backend, guest: Handle<'_>) -> Probe {
        let image_id = backend.facts().image.and_then(|image| image.config_id);
        let key = image_id.clone().unwrap_or_else(|| backend.kind());
        let known = lock(&self.0).get(&key).cloned();
        if let Some((_, probe)) = known.filter(|(asked, _)| image_id.is_some() || asked.elapsed() < HOST_ANSWER_LIFE) {
            return probe;
        }
        let argv = vec!["/bin/sh".into(), "-c".into(), probe_script()];
        let process = guest.spawn(Command { cwd: "/".into(), argv, env: vec![("HOME".into(), "/tmp".into())] }).await;
        let mut output = String::new();
        let _ = tokio::time::timeout(PROBE_LIMIT, process.stdio.take(4096).read_to_string(&mut output)).await;
        let probe = cowork_verdict::fold::capabilities::read_probe(&output);
        if probe != Probe::Inconclusive {
            lock(&self.0).insert(key, (Instant::now(), probe.clone()));
        }
        probe
    }
}
