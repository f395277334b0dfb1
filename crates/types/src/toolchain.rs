//! Cowork's programs and libraries, in the parts that `images/lock.py` makes of `images/packages.txt`.

use crate::settings::{Settings, Var};
use crate::text::sha256_hex;
use crate::tier::Lane;
use crate::{Error, Result};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

const PARTS: &str = include_str!("../../../images/parts.json");
/// The programs that every Ubuntu has, parted by white space.
pub const UTILITIES: &str = include_str!("../../../images/utilities.txt");
/// Raise it when the same pins are to be installed in another way.
const RECIPE: u32 = 1;
/// As conda names it.
pub const PLATFORM: &str = if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux-64" };
/// The scope of the parts that both lanes have.
pub const SHARED: &str = "shared";
/// A sandbox that requests `http://<this host>/<a part's id>/<what needs it>` through its proxy gets that part.
pub const SUPPLY_HOST: &str = "toolchain.cowork.invalid";
/// Where a sandbox finds the modules that stand in for those of the rare parts.
pub const STUB_MODULES: &str = "/.cowork/stubs";

pub static INVENTORY: LazyLock<Inventory> =
    LazyLock::new(|| serde_json::from_str(PARTS).expect("the built-in list of parts is well formed"));

#[derive(Deserialize)]
pub struct Inventory {
    local: LaneFacts,
    remote: LaneFacts,
    pub parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaneFacts {
    /// Such as `3.10.12`.
    pub python: String,
    /// Cowork has these, and no part does.
    other_programs: Vec<String>,
    other_modules: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Installer {
    #[default]
    Conda,
    Pip,
    Npm,
}

/// What is fetched as a whole, into one folder.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Part {
    /// `<scope>/<name>`, where the scope is a lane or [`SHARED`].
    pub id: String,
    /// Every run needs it. The others are fetched when a run first uses them.
    pub is_core: bool,
    pub installer: Installer,
    pub programs: Vec<String>,
    /// Python's, at the top level.
    pub modules: Vec<String>,
    /// Versions by name, of pip's or npm's packages.
    pub libraries: BTreeMap<String, String>,
    /// Globs of the files to leave out, and of the exceptions.
    pub omit: Vec<String>,
    pub keep: Vec<String>,
    needs: Vec<String>,
    platforms: Vec<String>,
}

/// The folder that holds a lane's own parts.
pub fn scope(lane: Lane) -> &'static str {
    if lane == Lane::Remote { "remote" } else { "local" }
}

/// Where a sandbox finds the parts of a scope.
pub fn mount_point(scope: &str) -> &'static str {
    if scope == SHARED { "/.cowork/tools" } else { "/.cowork/lane" }
}

impl Part {
    pub fn scope(&self) -> &str {
        self.id.split('/').next().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.id.rsplit('/').next().unwrap_or_default()
    }

    /// Its folder in a sandbox.
    pub fn prefix(&self) -> String {
        format!("{}/{}", mount_point(self.scope()), self.name())
    }

    pub fn is_pinned(&self) -> bool {
        self.platforms.iter().any(|platform| platform == PLATFORM)
    }

    /// Those of its own lane, and the shared ones.
    pub fn neighbours(&self) -> impl Iterator<Item = &'static Part> {
        INVENTORY.parts.iter().filter(|other| [SHARED, self.scope()].contains(&other.scope()))
    }

    /// The first is the one whose installer installs it.
    pub fn needs(&self) -> impl Iterator<Item = &'static Part> {
        self.needs.iter().filter_map(|name| self.neighbours().find(|other| other.name() == name))
    }
}

impl LaneFacts {
    /// Such as `3.10`.
    pub fn python_series(&self) -> &str {
        self.python.rsplit_once('.').map_or(&self.python, |(series, _)| series)
    }
}

impl Inventory {
    pub fn lane(&self, lane: Lane) -> &LaneFacts {
        if lane == Lane::Remote { &self.remote } else { &self.local }
    }

    pub fn parts_of(&self, lane: Lane) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| [SHARED, scope(lane)].contains(&part.scope()))
    }

    /// Whether this platform has pins for all that every run needs.
    pub fn is_pinned(&self, lane: Lane) -> bool {
        self.parts_of(lane).all(|part| part.is_pinned() || !part.is_core)
    }

    pub fn programs(&self, lane: Lane) -> impl Iterator<Item = &String> {
        self.parts_of(lane).flat_map(|part| &part.programs).chain(&self.lane(lane).other_programs)
    }

    pub fn has_program(&self, lane: Lane, name: &str) -> bool {
        self.programs(lane).map(String::as_str).chain(UTILITIES.split_whitespace()).any(|program| program == name)
    }

    pub fn python_modules(&self, lane: Lane) -> impl Iterator<Item = &String> {
        self.parts_of(lane).flat_map(|part| &part.modules).chain(&self.lane(lane).other_modules)
    }

    pub fn node_packages(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().filter(|part| part.installer == Installer::Npm).flat_map(|part| part.libraries.keys())
    }
}

/// Names the pins of this build, and their folder in the cache.
pub fn id() -> &'static str {
    static ID: LazyLock<String> =
        LazyLock::new(|| format!("{PLATFORM}-{:.12}", sha256_hex(format!("{RECIPE}{PARTS}"))));
    &ID
}

/// It holds a folder for each [`id`], with a lock file beside it.
pub fn cache_dir(settings: &Settings) -> Result<PathBuf> {
    Ok(settings.cache_dir()?.join("toolchain"))
}

/// Whose programs the native sandbox is to have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Cowork,
    Host,
    /// The host's, for want of pins.
    Unpinned,
}

impl Choice {
    pub fn of(lane: Lane, settings: &Settings) -> Result<Self> {
        match (settings.get(Var::Toolchain), INVENTORY.is_pinned(lane)) {
            (Some("host"), _) => Ok(Self::Host),
            (None | Some("cowork"), true) => Ok(Self::Cowork),
            (None, false) => Ok(Self::Unpinned),
            (Some("cowork"), false) => Err(unpinned()),
            (Some(other), _) => {
                Err(Error::usage(format!("{} is {other:?}; it must be cowork or host", Var::Toolchain.name())))
            }
        }
    }
}

pub fn unpinned() -> Error {
    Error::runtime(format!("Cowork's toolchain has no pins for {PLATFORM}"))
        .hint("For Cowork's programs, run `cowork image build` and use Docker.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    const LIST: &str = include_str!("../../../images/packages.txt");
    const DIGESTS: &str = include_str!("../../../images/digests.json");

    /// The words of the sections whose title `is_wanted`, from the lines that start with `key`.
    fn words(is_wanted: impl Fn(&str) -> bool, key: &str) -> Vec<&'static str> {
        let sections = LIST.split("\n[").skip(1).filter_map(|section| section.split_once("]\n"));
        let lines = sections.filter(|(title, _)| is_wanted(title)).flat_map(|(_, body)| body.lines());
        let lines = lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.strip_prefix(key));
        lines.flat_map(str::split_whitespace).collect()
    }

    #[test]
    fn the_lock_was_made_from_todays_list() {
        let lines = Vec::from_iter(LIST.lines().filter(|line| !line.is_empty() && !line.starts_with('#')));
        let lock: Value = serde_json::from_str(PARTS).unwrap();
        assert_eq!(lock["list"], sha256_hex(lines.join("\n")), "run images/lock.py");
        assert_eq!(lock["digests"], sha256_hex(DIGESTS), "run images/lock.py");
        assert!(!PARTS.contains("://") && !DIGESTS.contains("://"), "the lock holds an address");
    }

    #[test]
    fn everything_on_the_list_has_its_place_in_the_native_sandbox() {
        let covered = words(|_| true, "for: ");
        for package in words(|title| title.ends_with(" apt"), "") {
            assert!(covered.contains(&package), "no part stands for {package}");
        }
        let absent = words(|title| title == "absent", "pip: ");
        for lane in [Lane::Local, Lane::Remote] {
            for pin in words(|title| title.ends_with(" pip") || title.ends_with(&format!(" pip {}", scope(lane))), "") {
                let (name, version) = pin.split_once("==").unwrap_or((pin, ""));
                let name = name.to_lowercase().replace(['_', '.'], "-");
                let of_pip = INVENTORY.parts_of(lane).filter(|part| part.installer == Installer::Pip);
                match of_pip.filter_map(|part| part.libraries.get(&name)).collect::<Vec<_>>()[..] {
                    [locked] => assert!(version.is_empty() || version == locked, "{pin} is locked at {locked}"),
                    ref found => assert!(found.is_empty() && absent.contains(&&*name), "{pin} is in {found:?}"),
                }
            }
        }
        assert!(INVENTORY.parts.iter().all(|part| part.needs().count() == part.needs.len()));
    }
}
