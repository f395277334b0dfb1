//! `doctor`: looks for what a tier needs in the way that a run would, and downloads nothing.

use super::findings::{delete_rule, finding, skipped};
use crate::blocking;
use crate::sandbox::Sandboxes;
use cowork_plan::agent_binary::{Location, locate, locate_for_host};
use cowork_proto::v1;
use cowork_sandbox::{Backend, Spec, docker, lima};
use cowork_types::baseline::Baseline;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::{Lane, Tier};
use cowork_types::toolchain::{Choice, INVENTORY, scope, unpinned};
use cowork_types::{Error, Result};
use std::sync::Arc;

const ENGINE: &str = "Docker engine";
const MACHINE: &str = "Virtual machine";
const TOOLCHAIN: &str = "Toolchain";
const IMAGE: &str = "Agent image";

fn agent(id: &str, title: &str, location: Result<Location>) -> v1::Diagnosis {
    match location {
        Ok(Location::Chosen(path) | Location::Staged(path) | Location::Cached(path)) => {
            finding(id, title, true, Ok(path.display().to_string()))
        }
        Ok(Location::Absent { .. }) => {
            let absent = Error::runtime("it is not here yet, so the first run downloads it");
            finding(id, title, false, Err(absent.hint("Run `cowork agent fetch`.")))
        }
        Err(error) => finding(id, title, true, Err(error)),
    }
}

/// The outer error is the sandbox's, and the inner one that of its rule for deletes.
async fn try_sandbox(
    sandboxes: Sandboxes<'_>,
    backend: Result<Arc<dyn Backend>>,
    settings: &Settings,
) -> Result<(String, Result<String>)> {
    let backend = backend?;
    let spec = Spec::new("doctor", settings.is_locked_down());
    let (guest, _) = backend.lease(&spec, sandboxes.journal).await?;
    let rule = delete_rule(guest.handle()).await;
    guest.close().await;
    Ok((format!("{} starts", backend.facts().backend), rule?))
}

/// Of the native sandbox.
fn toolchain(settings: &Settings) -> v1::Diagnosis {
    let describe = |lane| {
        let unfetched = cowork_store::toolchain::unfetched(lane, settings)?;
        let state = match unfetched.len() {
            _ if unfetched.iter().any(|part| part.is_core) => None,
            0 => Some("all of it is here".into()),
            count => Some(format!("{count} rare part(s) come when a run uses them")),
        };
        let name = format!("{} lane, Python {}", scope(lane), INVENTORY.lane(lane).python);
        Ok((state.is_some(), format!("{name}: {}", state.unwrap_or("the first run downloads it".into()))))
    };
    let state = match Choice::of(Lane::Local, settings) {
        Err(error) => return finding("toolchain", TOOLCHAIN, true, Err(error)),
        Ok(Choice::Unpinned) => Err(unpinned()),
        Ok(Choice::Host) => Err(Error::runtime("runs get this machine's programs, and not Cowork's")
            .hint(format!("Run `unset {}`.", Var::Toolchain.name()))),
        Ok(Choice::Cowork) => describe(Lane::Local).and_then(|(has_local, local)| {
            let (has_remote, remote): (bool, String) = describe(Lane::Remote)?;
            let office = match cowork_sandbox::toolchain::find_office(settings) {
                Some(home) => format!("LibreOffice from {}", home.display()),
                None => "no LibreOffice, which comes from this machine if it is installed".into(),
            };
            let detail = format!("{local}; {remote}; {office}");
            if has_local || has_remote {
                Ok(detail)
            } else {
                Err(Error::runtime(detail).hint("Run `cowork toolchain fetch`."))
            }
        }),
    };
    finding("toolchain", TOOLCHAIN, false, state)
}

fn without_docker(why: &str) -> [v1::Diagnosis; 2] {
    [skipped("runtime", ENGINE, why), skipped("image", IMAGE, why)]
}

/// Also says whether the machine runs. It is not started here, since that takes minutes.
async fn virtual_machine(baseline: &Baseline, settings: &Settings) -> (Vec<v1::Diagnosis>, bool) {
    let asked = async {
        let vm = crate::sandbox::virtual_machine(baseline, settings)?;
        Ok((vm.lima_version().await?, vm.status().await?, vm.name))
    };
    let (version, status, name) = match asked.await {
        Ok(found) => found,
        Err(error) => {
            return (
                vec![
                    finding("lima", "Lima", true, Err(error)),
                    skipped("vm-instance", MACHINE, "there is no Lima to ask"),
                ],
                false,
            );
        }
    };
    let state = match status.as_str() {
        lima::RUNNING | "Stopped" => Ok(format!("{name} is {status}")),
        lima::ABSENT => {
            Err(Error::runtime("the first run makes it, which takes minutes").hint("Run `cowork vm init`."))
        }
        _ => Err(Error::runtime(format!("{name} is {status}")).hint("Run `cowork vm delete`, then `cowork vm init`.")),
    };
    (
        vec![finding("lima", "Lima", true, Ok(version)), finding("vm-instance", MACHINE, false, state)],
        status == lima::RUNNING,
    )
}

async fn sandbox(sandboxes: Sandboxes<'_>, tier: Tier, baseline: &Baseline, settings: &Settings) -> Vec<v1::Diagnosis> {
    let mut found = Vec::new();
    if lima::serves(tier, settings) {
        let (checks, is_running) = virtual_machine(baseline, settings).await;
        found.extend(checks);
        if !is_running {
            return [found, vec![skipped("sandbox", "Sandbox", "the machine is not running")]].concat();
        }
    } else if settings.is(Var::Sandbox, "native") {
        found.extend(without_docker("the sandbox is native"));
    } else {
        let needs_docker = !cfg!(target_os = "linux")
            || settings.is(Var::Sandbox, "docker")
            || settings.get(Var::AgentImage).is_some();
        let engine = docker::check_engine(settings).await.map(|()| "it answers".into());
        let mut for_docker = settings.clone();
        for_docker.set(Var::Sandbox, "docker");
        let image = match engine {
            Ok(_) => {
                let chosen = crate::sandbox::choose_bare(tier, baseline, &for_docker).await;
                let name = chosen.map(|docker| docker.facts().image.map(|image| image.name).unwrap_or_default());
                finding("image", IMAGE, needs_docker, name)
            }
            Err(_) => skipped("image", IMAGE, "there is no engine to ask"),
        };
        found.extend([finding("runtime", ENGINE, needs_docker, engine), image]);
    }
    let backend = crate::sandbox::choose_bare(tier, baseline, settings).await;
    found.push(match backend.as_ref().map(|backend| backend.facts().backend) {
        Ok(name) if name != "native" => {
            finding("toolchain", TOOLCHAIN, false, Ok(format!("the {name} sandbox has its own")))
        }
        Ok(_) => blocking(|| toolchain(settings)),
        Err(_) => skipped("toolchain", TOOLCHAIN, "there is no sandbox"),
    });
    found.extend(match try_sandbox(sandboxes, backend, settings).await {
        Ok((started, rule)) => {
            [finding("sandbox", "Sandbox", true, Ok(started)), finding("deletes", "Deletes", false, rule)]
        }
        Err(error) => {
            [finding("sandbox", "Sandbox", true, Err(error)), skipped("deletes", "Deletes", "there is no sandbox")]
        }
    });
    found
}

pub async fn examine(sandboxes: Sandboxes<'_>, asked: Tier, settings: &Settings) -> Result<Vec<v1::Diagnosis>> {
    let baseline = blocking(|| cowork_plan::baselines::load("latest", settings))?;
    let tier = baseline.effective_tier(asked, settings);
    let versions = format!("Desktop {}, agent {}", baseline.app_version, baseline.agent_version);
    let mut found = vec![finding("baseline", "Baseline", true, Ok(versions))];
    found.push(finding("os", "System", false, Ok(format!("{} {}", std::env::consts::OS, std::env::consts::ARCH))));
    found.push(finding(
        if asked == Tier::Cowork { "cowork-loop" } else { "tier" },
        "Tier",
        true,
        Ok(format!("it runs at `{tier}`")),
    ));
    if settings.uses_pods() {
        found.extend(super::cluster::examine(sandboxes, tier, &baseline, settings).await);
    } else if tier != Tier::Protocol {
        found.extend(sandbox(sandboxes, tier, &baseline, settings).await);
    } else {
        found.extend(without_docker("this tier has no use for it"));
    }
    found.push(match tier.runs_on_host() && !settings.uses_pods() {
        true => agent("hostAgent", "Agent on this machine", blocking(|| locate_for_host(&baseline, settings, tier))),
        false => agent("agent", "Agent", blocking(|| locate(&baseline, settings))),
    });
    // Scripted runs and recordings need none.
    let token = settings.require_model_access().map(|kind| format!("{} is set", kind.name()));
    let unserved = cowork_types::settings::provider::Provider::chosen(settings)
        .and_then(|provider| provider.check_tier(tier).err());
    let absent = |error| Error { message: "none is set, and only a run on a real model needs one".into(), ..error };
    found.push(finding("token", "Credential", false, unserved.map_or(token.map_err(absent), Err)));
    Ok(found)
}
