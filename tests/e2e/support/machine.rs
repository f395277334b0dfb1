//! What the tests need from this machine, set up once: the agent, and an image for the Docker back end.

use super::Project;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Native,
    Docker,
    /// The native back end, with the session's files sent over the guest's pipe.
    Pipe,
    Kubernetes,
}

impl Backend {
    /// As the product calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native | Self::Pipe => "native",
            Self::Docker => "docker",
            Self::Kubernetes => "kubernetes",
        }
    }

    /// As the names of tests end.
    pub fn variant(self) -> &'static str {
        if self == Self::Pipe { "pipe" } else { self.name() }
    }

    pub fn obstacle(self) -> Option<&'static str> {
        match self {
            Self::Native | Self::Pipe => (!cfg!(target_os = "linux")).then_some("the native sandbox needs Linux"),
            Self::Docker => docker(&["info"]).is_none().then_some("no Docker engine answers"),
            Self::Kubernetes => super::cluster::obstacle(),
        }
    }
}

pub fn docker(args: &[&str]) -> Option<String> {
    let output = Command::new("docker").args(args).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub fn containers_of(run_id: &str) -> String {
    docker(&["ps", "--all", "--quiet", "--filter", &format!("name=cowork-{run_id}-")]).unwrap()
}

/// The pids whose command line or environment holds `text`.
pub fn processes_naming(text: &str) -> Vec<u32> {
    let names_it = |pid: &u32| {
        let read = |name| std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        String::from_utf8_lossy(&[read("cmdline"), read("environ")].concat()).contains(text)
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(names_it).collect()
}

/// Downloaded by the product, with the developer's npm settings, into a cache that outlives the test run.
pub static AGENT: LazyLock<PathBuf> = LazyLock::new(|| fetch_agent("latest", ""));

/// The last release on which deletes in `outputs` were refused, and the agent started there.
pub const OLD_BASELINE: &str = "desktop-1.46388.4";
pub static OLD_AGENT: LazyLock<PathBuf> = LazyLock::new(|| fetch_agent(OLD_BASELINE, "/old"));

/// A project with the developer's mirrors, whose cache is this folder under `target/tmp`.
pub fn downloader(cache: &str) -> Project {
    let mut project = Project::new(None);
    let is_for_download = |name: &str| {
        let is_mirror = ["NPM_", "PIP_", "CONDA"].iter().any(|prefix| name.starts_with(prefix));
        is_mirror || name.ends_with("_PROXY") || name.contains("CERT")
    };
    let home = std::env::var("HOME").unwrap_or_default();
    project.env.remove("CONDA_CHANNEL_ALIAS");
    project.set("CONDARC", &format!("{home}/.condarc"));
    project.set("PIP_CONFIG_FILE", &format!("{home}/.config/pip/pip.conf"));
    for (name, value) in std::env::vars().filter(|(name, _)| is_for_download(&name.to_uppercase())) {
        project.set(&name, &value);
    }
    project.set("npm_config_userconfig", &format!("{home}/.npmrc"));
    project.set("XDG_CACHE_HOME", &format!("{}{cache}", env!("CARGO_TARGET_TMPDIR")));
    project
}

fn fetch_agent(baseline: &str, cache: &str) -> PathBuf {
    let mut project = downloader(cache);
    if let (Ok(agent), "latest") = (std::env::var("COWORK_AGENT_BINARY"), baseline) {
        project.set("COWORK_AGENT_BINARY", &agent);
    }
    Path::new(project.cowork(&["agent", "fetch", baseline]).exits(0).stdout.trim()).to_owned()
}

pub static DOCKER_HOST: LazyLock<String> = LazyLock::new(|| {
    docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).expect("no Docker client")
});

/// It has Python and curl.
pub fn base_image() -> String {
    std::env::var("COWORK_TEST_BASE_IMAGE").unwrap_or("python:3.12-bookworm".into())
}

/// Built by the product.
pub static IMAGE: LazyLock<&str> = LazyLock::new(|| {
    let mut project = Project::new(None);
    project.set("DOCKER_HOST", &DOCKER_HOST);
    project.cowork(&["image", "build", "--bare", "--base-image", &base_image(), "--tag", "cowork-test"]).exits(0);
    "cowork-test"
});
