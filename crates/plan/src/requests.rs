//! A folder that the agent asks for during a run, with `request_cowork_directory`.

use crate::Plan;
use crate::fs::real_path;
use crate::mounts::resolver::Resolver;
use crate::mounts::{Mount, MountKind, contents, names};
use crate::source_tree::Kind;
use cowork_types::file_names::RESERVED;
use cowork_types::paths::normalize;
use cowork_types::session::Mode;
use cowork_types::settings::Settings;
use cowork_types::tier::ModelSource;
use cowork_types::{Error, Note, Result};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 2 << 30;

/// Below the user's home. Cowork connects no folder that is one of these, lies in one or holds one.
#[rustfmt::skip]
const PROTECTED: [&str; 16] = [
    ".ssh", ".aws", ".gnupg", ".kube", ".docker", ".claude", ".config/gcloud", ".config/gh", ".config/powershell",
    ".config/cowork", ".local/state/cowork", "Library/Keychains", "Library/LaunchAgents", "Library/LaunchDaemons",
    "Library/Application Support", "Library/Cookies",
];

const SYSTEM: [&str; 5] = ["/dev", "/etc", "/proc", "/run", "/sys"];

/// The absolute path that the model means. `None` for a relative one, which means nothing on the user's computer.
pub fn host_path(written: &str, settings: &Settings) -> Option<PathBuf> {
    let written = Some(written.trim()).filter(|path| path.starts_with(['/', '~']))?;
    settings.path(written, &settings.cwd).ok().map(|path| normalize(&path))
}

/// In any letter case, since a Mac's disk minds none.
pub fn is_protected(path: &Path, settings: &Settings) -> bool {
    let forms = |path: &Path| {
        [path.to_owned(), real_path(path).unwrap_or(path.into())]
            .map(|it| PathBuf::from(it.to_string_lossy().to_lowercase()))
    };
    let in_home = settings.home().into_iter().flat_map(|home| PROTECTED.map(|name| home.join(name)));
    let (asked, mut places) = (forms(path), in_home.chain(SYSTEM.map(PathBuf::from)).flat_map(|place| forms(&place)));
    places.any(|place| asked.iter().any(|path| path.starts_with(&place) || place.starts_with(path)))
}

fn with_tilde(path: &Path, settings: &Settings) -> Option<PathBuf> {
    Some(Path::new("~").join(path.strip_prefix(settings.home().ok()?).ok()?))
}

pub struct Requested {
    pub mount: Mount,
    /// What git ignores in it, by its path under `mnt`.
    pub git_ignored: Vec<String>,
    pub notes: Vec<Note>,
}

impl Plan {
    /// The folder that an approval stands for, where `given` are those that earlier ones did. A model's own choice of a
    /// folder on this machine holds only if the user `has_seen` it, has named it, or keeps the tests there.
    pub fn folder_for(
        &self,
        asked: Option<&Path>,
        given: &[&Path],
        has_seen: bool,
        settings: &Settings,
    ) -> Result<PathBuf> {
        let by_name =
            self.requestable.iter().find(|folder| asked.is_some_and(|it| it.file_name() == folder.file_name()));
        let next = || self.requestable.iter().find(|folder| !given.contains(&folder.as_path()));
        let is_vouched_for = |path: &&Path| {
            let is_named = [Some(path.to_path_buf()), with_tilde(path, settings)]
                .iter()
                .flatten()
                .any(|spelling| self.scenario.prompt.contains(&*spelling.to_string_lossy()));
            let is_in_project = real_path(path).is_ok_and(|real| real.starts_with(&settings.cwd))
                && settings.home().is_ok_and(|home| !home.starts_with(&settings.cwd));
            has_seen || is_named || is_in_project || self.model_source() == ModelSource::Script
        };
        let own = asked.filter(|_| self.requestable.is_empty()).filter(is_vouched_for);
        by_name.or_else(next).map(PathBuf::as_path).or(own).map(Into::into).ok_or_else(|| {
            let wish = asked.map_or("the user to pick a folder".into(), |path| format!("for {}", path.display()));
            Error::unanswered(format!("the agent asked {wish}, and the session has no folder to give it"))
                .hint("List a folder of test files under `folders_on_request` in the session, or deny the request.")
        })
    }

    /// `source` is a real path. The mount takes the name of `asked`, or of `source`, if that `is_free` under `mnt`.
    pub fn requested_folder(
        &self,
        source: &Path,
        asked: Option<&Path>,
        is_free: impl Fn(&str) -> bool,
        settings: &Settings,
    ) -> Result<Requested> {
        let parts = Vec::from_iter(asked.unwrap_or(source).iter().skip(1).map(|part| part.to_string_lossy()));
        let mut candidates = (0..parts.len()).rev().map(|first| parts[first..].join("--"));
        let at = candidates.find(|name| !RESERVED.contains(&name.as_str()) && is_free(name));
        let at = names::segment(&at.ok_or_else(|| Error::usage("every name for its mount is taken"))?)?;
        let mut resolver = Resolver {
            settings,
            base: settings.cwd.clone(),
            withheld: self.withheld.clone(),
            hidden: Vec::new(),
            notes: Vec::new(),
        };
        let mut mount = Mount {
            kind: MountKind::Folder,
            source: source.into(),
            at,
            mode: Mode::Rw,
            is_live: false,
            entries: Vec::new(),
        };
        mount.entries = contents::of(&mount, &mut resolver)?;
        contents::settle_links(&mut mount, self.confines_agent(), &mut resolver);
        let files = mount.entries.iter().filter(|entry| entry.kind == Kind::File);
        let bytes: u64 =
            files.filter_map(|entry| source.join(&entry.path).metadata().ok()).map(|file| file.len()).sum();
        if bytes > MAX_BYTES {
            return Err(Error::usage(format!("it holds more than the limit of {} GiB", MAX_BYTES >> 30)));
        }
        let git_ignored = contents::git_ignored(std::slice::from_ref(&mount), &mut resolver)?;
        Ok(Requested { mount, git_ignored, notes: resolver.notes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_or_around_a_protected_place_is_refused() {
        let settings =
            crate::environment::read_settings("/work".into(), [("HOME".to_owned(), "/users/ada".to_owned())]);
        let is_refused = |written: &str| is_protected(&host_path(written, &settings).unwrap(), &settings);
        for written in ["~", "/", "/users", " ~/.ssh", "~/.SSH/keys", "~/.config", "/users/ada/a/../.aws", "/proc/1"] {
            assert!(is_refused(written), "{written}");
        }
        for written in ["~/Documents", "~/.sshx", "~/.config/app", "/users/adam"] {
            assert!(!is_refused(written), "{written}");
        }
    }
}
