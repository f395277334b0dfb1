//! Names this build by its sources, so that a client can tell a daemon of another build from its own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

const DAEMON_SOURCES: [&str; 14] = [
    "Cargo.lock",
    "baselines",
    "crates/analyze/src",
    "crates/guest/src",
    "crates/plan/src",
    "crates/report/src",
    "crates/sandbox/src",
    "crates/store/src",
    "crates/types/src",
    "crates/verdict/src",
    "daemon/src",
    "images",
    "proto/cowork",
    "proto/src",
];

fn digest(path: &Path, hasher: &mut DefaultHasher) -> std::io::Result<()> {
    if !path.is_dir() {
        (path, std::fs::read(path)?).hash(hasher);
        return Ok(());
    }
    let mut children = path.read_dir()?.map(|entry| entry.map(|entry| entry.path())).collect::<Result<Vec<_>, _>>()?;
    children.sort();
    children.iter().try_for_each(|child| digest(child, hasher))
}

fn main() -> std::io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for source in DAEMON_SOURCES {
        println!("cargo::rerun-if-changed={source}");
        digest(Path::new(source), &mut hasher)?;
    }
    println!("cargo::rustc-env=COWORK_BUILD={}+{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    Ok(())
}
