//! The additions that Cowork makes to the agent's system prompts, in our own words.

use super::options::LaunchContext;
use super::places::Places;
use crate::Plan;
use crate::mounts::MountKind;
use cowork_types::tier::Tier;

pub const MAIN: &str = include_str!("../../../../baselines/prompts/main.md");
pub const SUBAGENT: &str = include_str!("../../../../baselines/prompts/subagent.md");
pub(super) const HOST_SHELL: &str = include_str!("../../../../baselines/prompts/host-shell.md");
pub(super) const HOST_SUBAGENT: &str = include_str!("../../../../baselines/prompts/host-subagent.md");
pub(super) const CLOUD: &str = include_str!("../../../../baselines/prompts/cloud.md");
pub(super) const CLOUD_SUBAGENT: &str = include_str!("../../../../baselines/prompts/cloud-subagent.md");

/// The main prompt, with the sections of the cloud's in the place of those that have the same heading.
pub(super) fn main_in_cloud() -> String {
    let sections = |prompt: &'static str| prompt.trim_start_matches("# ").split("\n# ");
    let chosen = |section: &'static str| {
        let own = sections(CLOUD).find(|own| own.lines().next() == section.lines().next());
        // What follows the last section is no part of it.
        let ending = section.find("\n<env>").filter(|_| own.is_some()).map_or("", |at| &section[at..]);
        format!("# {}{ending}", own.unwrap_or(section))
    };
    Vec::from_iter(sections(MAIN).map(chosen)).join("\n")
}

fn path_pairs(plan: &Plan, places: &Places) -> String {
    let pair = |at: &str, remark: &str| format!("- {} -> {}/{at}{remark}", places.of(at), places.shell_mnt);
    let start = if places.empty_folder.is_some() { "" } else { " (where the file tools start)" };
    let own = [pair("outputs", start), pair("uploads", " (read-only)")];
    let others =
        plan.mounts.iter().filter(|mount| mount.kind != MountKind::Upload).map(|mount| {
            pair(&mount.at, if mount.mode == cowork_types::session::Mode::R { " (read-only)" } else { "" })
        });
    let none = plan.connected().next().is_none();
    let request =
        none.then(|| "\nNo folder is connected. If you need one, ask for it with request_cowork_directory.".into());
    own.into_iter().chain(others).chain(request).collect::<Vec<_>>().join("\n")
}

/// Keeps a line that starts with `{{if name}}` or `{{unless name}}` only where that is so.
fn select_lines(template: &str, plan: &Plan, places: &Places) -> String {
    let holds = |name: &str| match name {
        "empty_folder" => places.empty_folder.is_some(),
        "fence" => plan.behaviour.fence_from_agent.is_some(),
        "scheduled" => plan.session.scheduled,
        _ => plan.servers().contains(&"cowork"),
    };
    let select = |found: &regex::Captures| {
        if holds(&found[2]) == (&found[1] == "if") { found[3].to_owned() } else { String::new() }
    };
    let conditional =
        cowork_types::pattern!(r"(?m)^\{\{(if|unless) (empty_folder|fence|scheduled|access_tools)\}\}(.*\n)");
    conditional.replace_all(template, select).into_owned()
}

/// One pass, so that a value which looks like a placeholder stays as it is.
pub(super) fn render(template: &str, plan: &Plan, launch_context: &LaunchContext, places: &Places) -> String {
    let folder = plan.mounts.iter().find(|mount| mount.kind == MountKind::Folder);
    let fill = |found: &regex::Captures| match &found[1] {
        "cwd" if plan.tier == Tier::Hostloop && places.empty_folder.is_none() => places.of("outputs"),
        "cwd" | "root" => places.root.clone(),
        "mnt" => places.shell_mnt.clone(),
        "workspace" => places.of(folder.map_or("outputs", |mount| &mount.at)),
        "outputs" => places.of("outputs"),
        "uploads" => places.of("uploads"),
        "skills" => places.own_skills(),
        "paths" => path_pairs(plan, places),
        "cloud_files" => plan.cloud_files(places),
        "now" => launch_context.now.strftime("%Y-%m-%d %H:%M").to_string(),
        "time_zone" => launch_context.time_zone.clone(),
        "model" => plan.model.clone().unwrap_or("Claude".into()),
        "user" => cowork_types::text::excerpt(plan.session.account_name.as_deref().unwrap_or("User"), 200),
        "has_folder" => (if folder.is_some() { "yes" } else { "no" }).to_owned(),
        _ => found[0].to_owned(),
    };
    cowork_types::pattern!(r"\{\{(\w+)\}\}")
        .replace_all(select_lines(template, plan, places).trim_end(), fill)
        .into_owned()
}
