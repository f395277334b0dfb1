//! What a plan must settle before an agent runs on the user's own machine.

use crate::catalog::programs;
use crate::mounts::Mount;
use crate::withheld::Withheld;
use cowork_types::scenario::Scenario;
use cowork_types::session::Mode;
use cowork_types::settings::provider::Provider;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::listing;
use cowork_types::tier::Tier;
use cowork_types::{Error, Note, Result};
use serde_json::{Value, json};

/// The host loop's agent can be in a sandbox of this machine only on Linux, where it is the same program.
pub const CAN_CONFINE_HOST_LOOP: bool = cfg!(target_os = "linux");

/// The files that declare hooks or servers, which the agent starts by itself.
pub fn declared_programs(mounts: &[Mount]) -> Vec<String> {
    let of_mount = |mount: &Mount| {
        Vec::from_iter(programs::declared_in(mount).iter().map(|file| mount.source.join(file).display().to_string()))
    };
    mounts.iter().flat_map(of_mount).collect()
}

/// Whether the agent, and so its hooks and MCP servers, are in a sandbox. A provider's credentials stay out of every sandbox.
pub(crate) fn confines_agent(scenario: &Scenario, tier: Tier, provider: Option<Provider>, is_in_pod: bool) -> bool {
    match tier {
        Tier::Protocol => false,
        Tier::Hostloop => {
            (CAN_CONFINE_HOST_LOOP || is_in_pod) && scenario.allow_host_hooks != Some(true) && provider.is_none()
        }
        _ => true,
    }
}

pub(crate) fn require_consent(
    scenario: &Scenario,
    tier: Tier,
    (provider, is_confined): (Option<Provider>, bool),
    mounts: &[Mount],
    notes: &mut Vec<Note>,
) -> Result<()> {
    let writable = mounts.iter().filter(|mount| mount.is_live && mount.mode != Mode::R);
    let writable = Vec::from_iter(writable.map(|mount| mount.source.to_string_lossy()));
    let writable = (!writable.is_empty()).then(|| listing(writable));
    if let Some(folders) = writable.filter(|_| scenario.allow_host_writes != Some(true)) {
        return Err(Error::usage(format!(
            "at `hostloop` the run would write in your own {folders}, and not in a copy"
        ))
        .hint("Set `allow_host_writes: true` (or pass --allow-host-writes), or give the folder `mode: r`."));
    }
    let files = if is_confined { Vec::new() } else { declared_programs(mounts) };
    if files.is_empty() {
        return Ok(());
    }
    let with = provider.map(|provider| format!(" with {}", provider.switch.name())).unwrap_or_default();
    let fact =
        format!("at `{tier}`{with} the hooks and servers of {} run on this machine, with no sandbox", listing(files));
    if scenario.allow_host_hooks != Some(true) {
        return Err(
            Error::usage(fact).hint("Set `allow_host_hooks: true` (or pass --allow-host-hooks), or use `container`.")
        );
    }
    notes.push(Note::Warning(fact));
    Ok(())
}

/// Adds rules that keep the file tools from a `.env` in a live folder, which no mount covers for an agent with no sandbox.
pub(crate) fn deny_dotenv(mut settings: Value, mounts: &[Mount], withheld: &Withheld) -> Result<Value> {
    let mut rules = Vec::new();
    for folder in mounts.iter().filter(|mount| mount.is_live).map(|mount| &mount.source) {
        for file in withheld.dotenv_files_in(folder)? {
            let path = folder.join(file).display().to_string();
            let pattern = cowork_types::pattern!(r"[*?\[\]\\]").replace_all(&path, "?");
            rules.extend(["Read", "Edit"].map(|tool| format!("{tool}(/{pattern})")));
        }
    }
    if !rules.is_empty() {
        settings["permissions"] = json!({"deny": rules});
    }
    Ok(settings)
}

/// Whether a live run at `protocol` takes the user's own config dir, and so their login.
pub(crate) fn wants_own_config(settings: &Settings) -> Result<bool> {
    match settings.get(Var::ManagedConfig) {
        Some("1") => Ok(false),
        Some("0") => Ok(settings.get(Var::ApiKey).is_none()),
        None => Ok(settings.model_access().is_none()),
        Some(other) => Err(Error::usage(format!("{} is {other:?}; it must be 0 or 1", Var::ManagedConfig.name()))),
    }
}
