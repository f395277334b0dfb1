//! Asks a sandbox what it lacks of Cowork's programs and libraries, and remembers the answer for its toolchain.

use crate::lock;
use cowork_guest::frame::Command;
use cowork_sandbox::{Backend, Handle};
use cowork_types::evidence::observation::Probe;
use cowork_types::tier::Lane;
use cowork_verdict::fold::capabilities::{probe_script, read_probe};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;

/// An image or our own toolchain never changes, but the user can install a program on the host at any time.
const HOST_ANSWER_LIFE: Duration = Duration::from_secs(60);
const PROBE_LIMIT: Duration = Duration::from_secs(60);

/// What is missing, and the version of Python.
type Answer = (Probe, Option<String>);

/// By the lane, and the image's id or else the kind of back end.
#[derive(Default)]
pub struct ProbeCache(Mutex<HashMap<String, (Instant, Answer)>>);

impl ProbeCache {
    pub async fn probe(&self, backend: &dyn Backend, lane: Lane, guest: Handle<'_>) -> Answer {
        let facts = backend.facts();
        let image_id = facts.image.and_then(|image| image.config_id.or(image.registry_digest));
        let is_fixed = image_id.is_some() || facts.toolchain == "cowork";
        let key = format!("{lane:?} {}", image_id.unwrap_or_else(|| backend.kind()));
        let known = lock(&self.0).get(&key).cloned();
        if let Some((_, answer)) = known.filter(|(asked, _)| is_fixed || asked.elapsed() < HOST_ANSWER_LIFE) {
            return answer;
        }
        let argv = vec!["/bin/sh".into(), "-c".into(), probe_script(lane)];
        let process = guest.spawn(Command { cwd: "/".into(), argv, env: vec![("HOME".into(), "/tmp".into())] }).await;
        let mut output = String::new();
        let _ = tokio::time::timeout(PROBE_LIMIT, process.stdio.take(64 << 10).read_to_string(&mut output)).await;
        let answer = read_probe(&output);
        if answer.0 != Probe::Inconclusive {
            lock(&self.0).insert(key, (Instant::now(), answer.clone()));
        }
        answer
    }
}
