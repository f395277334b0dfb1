//! The additions that Cowork makes to the agent's system prompts, in our own words.

use super::{MountKind, Occasion, Places, Plan};
use crate::scenario::Tier;

pub const MAIN: &str = include_str!("../../../baselines/prompts/main.md");
pub const SUBAGENT: &str = include_str!("../../../baselines/prompts/subagent.md");
pub(super) const HOST_SHELL: &str = include_str!("../../../baselines/prompts/host-shell.md");
pub(super) const HOST_SUBAGENT: &str = include_str!("../../../baselines/prompts/host-subagent.md");

fn path_pairs(plan: &Plan, places: &Places) -> String {
    let pair = |at: &str, remark: &str| format!("- {} -> {}/{at}{remark}", places.of(at), places.shell_mnt);
    let own = [pair("outputs", " (where the file tools start)"), pair("uploads", " (read-only)")];
    let others = plan
        .mounts
        .iter()
        .filter(|mount| mount.kind != MountKind::Upload)
        .map(|mount| pair(&mount.at, if mount.mode == crate::session::Mode::R { " (read-only)" } else { "" }));
    let none = plan.connected().next().is_none();
    let request = none.then(|| "\nNo folder is connected. If you need one, ask the user to select it.".into());
    own.into_iter().chain(others).chain(request).collect::<Vec<_>>().join("\n")
}

/// One pass, so that a value which looks like a placeholder stays as it is.
pub(super) fn render(template: &str, plan: &Plan, occasion: &Occasion, places: &Places) -> String {
    let folder = plan.mounts.iter().find(|mount| mount.kind == MountKind::Folder);
    let fill = |found: &regex::Captures| match &found[1] {
        "cwd" if plan.tier == Tier::Hostloop => places.of("outputs"),
        "cwd" | "root" => places.root.clone(),
        "mnt" => places.shell_mnt.clone(),
        "workspace" => places.of(folder.map_or("outputs", |mount| &mount.at)),
        "uploads" => places.of("uploads"),
        "skills" => places.own_skills(),
        "paths" => path_pairs(plan, places),
        "now" => occasion.now.strftime("%Y-%m-%d %H:%M").to_string(),
        "time_zone" => occasion.time_zone.clone(),
        "model" => plan.model.clone().unwrap_or("Claude".into()),
        "user" => crate::text::excerpt(plan.session.account_name.as_deref().unwrap_or("User"), 200),
        "has_folder" => (if folder.is_some() { "yes" } else { "no" }).to_owned(),
        _ => found[0].to_owned(),
    };
    crate::pattern!(r"\{\{(\w+)\}\}").replace_all(template.trim_end(), fill).into_owned()
}
