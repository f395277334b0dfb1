//! Finds the engine's socket as the `docker` command does: `DOCKER_HOST`, then the context, then the usual places.

use cowork_types::json::{self, Fields};
use cowork_types::settings::{Settings, Var};
use cowork_types::text::sha256_hex;
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";

/// Docker Desktop and Colima each make a context of their own the current one.
fn context_endpoint(settings: &Settings) -> Result<Option<String>> {
    let Ok(folder) = settings.path(settings.get(Var::DockerConfig).unwrap_or("~/.docker"), &settings.cwd) else {
        return Ok(None);
    };
    let read = |file: &str| {
        let text = std::fs::read_to_string(folder.join(file)).unwrap_or_default();
        json::parse::<serde_json::Value>(text.trim_start_matches('\u{feff}')).unwrap_or_default()
    };
    let name =
        settings.get(Var::DockerContext).map(str::to_owned).or_else(|| read("config.json").string("currentContext"));
    let Some(name) = name.filter(|name| !["", "default"].contains(&name.as_str())) else { return Ok(None) };
    let host = read(&format!("contexts/meta/{}/meta.json", sha256_hex(&name)))["Endpoints"]["docker"].string("Host");
    host.map(Some).ok_or_else(|| {
        Error::runtime(format!("the Docker context {name} is not in {}", folder.display()))
            .hint("Run `docker context use default`, or set DOCKER_HOST.")
    })
}

pub fn socket(settings: &Settings) -> Result<PathBuf> {
    let under = |var, rest: &str| settings.get(var).map(|folder| Path::new(folder).join(rest));
    let podman =
        [under(Var::RuntimeDir, "podman/podman.sock"), under(Var::TempDir, "podman/podman-machine-default-api.sock")];
    if settings.is(Var::ContainerRuntime, "podman") && settings.get(Var::DockerHost).is_none() {
        return Ok(podman
            .into_iter()
            .flatten()
            .find(|socket| socket.exists())
            .unwrap_or("/run/podman/podman.sock".into()));
    }
    let named =
        settings.get(Var::DockerHost).map_or_else(|| context_endpoint(settings), |host| Ok(Some(host.into())))?;
    let Some(host) = named else {
        let docker = [
            under(Var::Home, ".docker/run/docker.sock"),
            under(Var::RuntimeDir, "docker.sock"),
            Some(SYSTEM_SOCKET.into()),
        ];
        return Ok(docker
            .into_iter()
            .chain(podman)
            .flatten()
            .find(|socket| socket.exists())
            .unwrap_or(SYSTEM_SOCKET.into()));
    };
    host.strip_prefix("unix://").map(PathBuf::from).ok_or_else(|| {
        Error::runtime(format!("the Docker engine is at {host}, and the sandbox needs one on this machine"))
            .hint("Set DOCKER_HOST to a unix:// socket.")
    })
}
