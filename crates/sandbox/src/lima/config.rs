//! The virtual machine's description, in Lima's format.

use crate::docker::image::FILES;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub const GUEST_ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const PROVISION: &str = include_str!("../../../../images/provision-vm.sh");

/// A host folder that the machine can see. A sandbox in it gets only its own part.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    pub location: PathBuf,
    /// Not the host's path, because Lima writes this one into cloud-init's YAML and fstab with no quoting.
    pub mount_point: PathBuf,
    #[serde(default)]
    pub writable: bool,
}

/// The first that holds a path serves it.
pub fn shares(agent: Option<&Path>, settings: &Settings) -> Result<Vec<Share>> {
    let share = |location, name: &str, writable| Share {
        location,
        mount_point: format!("/mnt/cowork/{name}").into(),
        writable,
    };
    let cache = settings.cache_dir()?;
    let mut shares = vec![share(settings.runs_root()?, "runs", true), share(cache.clone(), "cache", false)];
    if let Some(folder) = agent.and_then(Path::parent).filter(|folder| !folder.starts_with(&cache)) {
        shares.push(share(folder.into(), "agent", false));
    }
    match shares.iter().find(|share| share.location.to_str().is_none_or(|path| path.contains("{{"))) {
        Some(share) => Err(Error::usage(format!(
            "Lima cannot share {}: it reads `{{{{` as a template, and needs UTF-8",
            share.location.display()
        ))
        .hint("Use a folder with a plainer name.")),
        None => Ok(shares),
    }
}

/// Lima picks the rest: the host's architecture, `vz` on macOS and QEMU elsewhere.
pub fn describe(shares: &[Share]) -> Value {
    let file = |(name, content): &(&str, &str)| json!({"mode": "data", "path": format!("/usr/share/cowork/{name}"), "content": content});
    let provision = FILES.iter().map(file).chain([json!({"mode": "system", "script": PROVISION})]);
    json!({
        "minimumLimaVersion": "1.1.0",
        "images": [{
            "location": format!("https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-{GUEST_ARCH}.img"),
            "arch": std::env::consts::ARCH,
        }],
        "cpus": 2,
        "memory": "2GiB",
        "disk": "20GiB",
        "mounts": shares,
        "containerd": {"system": false, "user": false},
        "portForwards": [{"guestIP": "0.0.0.0", "proto": "any", "ignore": true}],
        "provision": Value::from_iter(provision),
    })
}
