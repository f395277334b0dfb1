//! What a plan must settle before an agent runs on the user's own machine.

use super::{Mount, MountKind, hooks};
use crate::scenario::{Scenario, Tier};
use crate::session::Mode;
use crate::settings::{Settings, Var};
use crate::text::listing;
use crate::{Error, Note, Result};

pub(super) fn require_consent(scenario: &Scenario, tier: Tier, mounts: &[Mount], notes: &mut Vec<Note>) -> Result<()> {
    let sources = |is_wanted: fn(&Mount) -> bool| {
        let found =
            Vec::from_iter(mounts.iter().filter(|mount| is_wanted(mount)).map(|mount| mount.source.to_string_lossy()));
        (!found.is_empty()).then(|| listing(found))
    };
    let writable = sources(|mount| mount.kind == MountKind::Folder && mount.mode != Mode::R);
    if let Some(folders) = writable.filter(|_| tier == Tier::Hostloop && scenario.allow_host_writes != Some(true)) {
        return Err(Error::usage(format!(
            "at `hostloop` the run would write in your own {folders}, and not in a copy"
        ))
        .hint("Set `allow_host_writes: true` (or pass --allow-host-writes), or give the folder `mode: r`."));
    }
    let Some(plugins) = tier.runs_on_host().then(|| sources(hooks::are_declared)).flatten() else { return Ok(()) };
    let fact = format!("at `{tier}` the hooks of {plugins} run on this machine, with no sandbox");
    if tier == Tier::Protocol && scenario.allow_host_hooks != Some(true) {
        return Err(
            Error::usage(fact).hint("Set `allow_host_hooks: true` (or pass --allow-host-hooks), or use `container`.")
        );
    }
    notes.push(Note::Warning(fact));
    Ok(())
}

/// Whether a live run at `protocol` takes the user's own config dir, and so their login.
pub(super) fn wants_own_config(settings: &Settings) -> Result<bool> {
    match settings.get(Var::ManagedConfig) {
        Some("1") => Ok(false),
        Some("0") => Ok(settings.get(Var::ApiKey).is_none()),
        None => Ok(settings.credential().is_none()),
        Some(other) => Err(Error::usage(format!("{} is {other:?}; it must be 0 or 1", Var::ManagedConfig.name()))),
    }
}
