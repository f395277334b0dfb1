//! Where a run's files are. At `hostloop` the shell and the file tools see the same file under two paths.

use super::options::LaunchContext;
use crate::Plan;
use crate::mounts::MountKind;
use cowork_types::file_names;
use cowork_types::tier::Tier;
use std::path::Path;

pub(super) const OWN_SKILLS: &str = ".claude/skills";

#[derive(Debug, Clone, Default)]
pub struct Places {
    /// The shell's scratchpad.
    pub root: String,
    /// The folder that holds `outputs`, as the shell sees it. On the cloud lane that shell is the device's.
    pub shell_mnt: String,
    /// The same folder, as the agent and its file tools see it.
    pub mnt: String,
    /// The agent's config dir.
    pub config: String,
    /// What the agent finds elsewhere than under its `mnt`: a path under the shell's, and the agent's own.
    pub elsewhere: Vec<(String, String)>,
    /// Where the host loop's agent starts, unless that is `outputs`.
    pub empty_folder: Option<String>,
}

impl Places {
    pub fn in_sandbox(root: &str) -> Self {
        let mnt = format!("{root}/mnt");
        Self { root: root.into(), shell_mnt: mnt.clone(), config: format!("{mnt}/.claude"), mnt, ..Self::default() }
    }

    pub(super) fn new(plan: &Plan, launch_context: &LaunchContext) -> Self {
        if let Some(cloud) = &plan.cloud {
            return plan.cloud_places(cloud);
        }
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let (sandboxed, run_dir) =
            (Self::in_sandbox(&format!("/sessions/{}", launch_context.session_id)), &launch_context.run_dir);
        let config = text(&plan.config_dir.clone().unwrap_or(run_dir.join("claude-config")));
        let mut elsewhere = vec![(OWN_SKILLS.into(), format!("{config}/skills"))];
        match plan.tier {
            Tier::Protocol => {
                let work = text(&run_dir.join("work"));
                Self { root: work.clone(), shell_mnt: work.clone(), mnt: work, config, elsewhere, empty_folder: None }
            }
            Tier::Hostloop => {
                let folders = plan.mounts.iter().filter(|mount| mount.kind == MountKind::Folder);
                elsewhere.extend(folders.map(|mount| (mount.at.clone(), text(&mount.source))));
                let empty_folder = plan.empty_folder(run_dir);
                Self { mnt: text(&run_dir.join(file_names::MNT)), config, elsewhere, empty_folder, ..sandboxed }
            }
            _ => sandboxed,
        }
    }

    /// The agent's path for one that is relative to `mnt`.
    pub fn of(&self, at: &str) -> String {
        let moved = |(mount, path): &(String, String)| {
            at.strip_prefix(mount)
                .filter(|rest| rest.is_empty() || rest.starts_with('/'))
                .map(|rest| format!("{path}{rest}"))
        };
        self.elsewhere.iter().find_map(moved).unwrap_or_else(|| format!("{}/{at}", self.mnt))
    }

    /// The same for a path that more text may follow, as in a command.
    pub fn of_leading(&self, text: &str) -> String {
        let is_whole = |rest: &&str| !rest.starts_with(|next: char| next.is_alphanumeric() || "._-".contains(next));
        let moved =
            self.elsewhere.iter().filter_map(|(at, path)| Some((path, text.strip_prefix(at).filter(is_whole)?)));
        let longest = moved.min_by_key(|(_, rest)| rest.len());
        longest.map_or_else(|| format!("{}/{text}", self.mnt), |(path, rest)| format!("{path}{rest}"))
    }

    pub fn own_skills(&self) -> String {
        self.of(OWN_SKILLS)
    }

    /// The shell's path for one of the agent's.
    pub fn for_shell(&self, path: &str) -> String {
        let roots = self.elsewhere.iter().map(|(at, root)| (format!("{}/{at}", self.shell_mnt), root));
        let mut roots = std::iter::once((self.shell_mnt.clone(), &self.mnt)).chain(roots);
        let seen = roots.find_map(|(seen, root)| Some(format!("{seen}{}", path.strip_prefix(root.as_str())?)));
        seen.filter(|_| self.mnt != self.shell_mnt).unwrap_or(path.into())
    }

    /// Turns the shell's paths in a text into ones that the user can open.
    pub fn for_display(&self, text: &str) -> String {
        let lead = format!("{}/", self.shell_mnt);
        let mut parts = text.split(&lead);
        parts.next().unwrap_or_default().to_owned() + &parts.map(|rest| self.of(rest)).collect::<String>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_translate_both_ways() {
        let elsewhere =
            vec![("notes".into(), "/Users/me/notes".into()), (OWN_SKILLS.into(), "/run/config/skills".into())];
        let places = Places { mnt: "/run/mnt".into(), elsewhere, ..Places::in_sandbox("/sessions/s") };
        assert_eq!(
            places.for_display("/sessions/s/mnt/notes/a, /sessions/s/mnt/notes2/b and /sessions/s/c"),
            "/Users/me/notes/a, /run/mnt/notes2/b and /sessions/s/c"
        );
        assert_eq!(places.for_shell("/run/config/skills/pdf"), "/sessions/s/mnt/.claude/skills/pdf");
        assert_eq!(places.for_shell("/run/mnt/.remote-plugins/p"), "/sessions/s/mnt/.remote-plugins/p");
    }
}
