//! The two additions that Cowork makes to the agent's system prompts, in our own words.

use super::{MountKind, Occasion, Plan};

pub const MAIN: &str = include_str!("../../../baselines/prompts/main.md");
pub const SUBAGENT: &str = include_str!("../../../baselines/prompts/subagent.md");

/// One pass, so that a value which looks like a placeholder stays as it is.
pub(super) fn render(template: &str, plan: &Plan, occasion: &Occasion, root: &str) -> String {
    let folder = plan.mounts.iter().find(|mount| mount.kind == MountKind::Folder);
    let fill = |found: &regex::Captures| match &found[1] {
        "cwd" => root.to_owned(),
        "mnt" => format!("{root}/mnt"),
        "workspace" => format!("{root}/mnt/{}", folder.map_or("outputs", |mount| &mount.at)),
        "uploads" => format!("{root}/mnt/uploads"),
        "skills" => format!("{root}/mnt/.claude/skills"),
        "now" => occasion.now.strftime("%Y-%m-%d %H:%M").to_string(),
        "time_zone" => occasion.time_zone.clone(),
        "model" => plan.model.clone().unwrap_or("Claude".into()),
        "user" => crate::text::excerpt(plan.session.account_name.as_deref().unwrap_or("User"), 200),
        "has_folder" => (if folder.is_some() { "yes" } else { "no" }).to_owned(),
        _ => found[0].to_owned(),
    };
    crate::pattern!(r"\{\{(\w+)\}\}").replace_all(template.trim_end(), fill).into_owned()
}
