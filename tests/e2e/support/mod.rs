mod background;
mod browser;
pub mod cluster;
pub mod desktop;
mod machine;
mod outcome;
mod project;
mod registry;
pub mod server;
mod tmux;
pub mod toolchain;
mod transcript;

pub use background::Background;
pub use browser::browse;
pub use machine::{Backend, OLD_BASELINE, base_image, containers_of, docker, processes_naming};
pub use outcome::Outcome;
pub use project::Project;
pub use registry::{Test, trials};
pub use tmux::Tmux;
pub use transcript::Transcript;

use std::time::{Duration, Instant};

/// Where `record test.yaml` writes.
pub const TEST_CASSETTE: &str = "cassettes/test.cassette.json";

/// Whether each test runs on every back end that it suits, and the stress tests at their full length.
pub fn is_thorough() -> bool {
    std::env::var("COWORK_TEST_THOROUGH").is_ok_and(|value| value == "1")
}

pub fn repository() -> &'static std::path::Path {
    env!("CARGO_MANIFEST_DIR").as_ref()
}

/// Waits for something that is bound to happen. The limit only keeps a broken build from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        // A look often starts a program, which takes the processor from what is awaited.
        std::thread::sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// The values of some keys, to compare at once.
pub fn pick(object: &serde_json::Value, keys: &[&str]) -> serde_json::Value {
    keys.iter().map(|key| object[key].clone()).collect()
}

pub fn signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}
