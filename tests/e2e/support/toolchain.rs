//! Cowork's toolchain for the tests: fetched once, shared by a link, and copied for a test that changes it.

use super::Project;
use super::machine::downloader;
use super::server::{Server, respond};
use std::os::unix::fs::{lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

/// Where the pins are complete.
pub const HAS_PINS: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

const CORE: [&str; 7] = [
    "local/python",
    "local/libraries",
    "remote/python",
    "remote/libraries",
    "shared/base",
    "shared/fonts",
    "shared/node-packages",
];

pub fn obstacle() -> Option<&'static str> {
    (!HAS_PINS).then_some("the toolchain is pinned for Linux on x86-64")
}

/// What every run needs, of both lanes. Downloaded by the product, into a cache that outlives the test run.
pub static TOOLCHAIN: LazyLock<PathBuf> = LazyLock::new(|| {
    let project = downloader("");
    project.cowork(&["toolchain", "prune", "--old"]);
    project.cowork(&["toolchain", "fetch", "--core"]).exits(0).stdout.trim().into()
});

/// A loopback mirror of conda-forge. It keeps the files beside the toolchain, and gets each once.
pub fn mirror(before_answer: impl Fn() + Send + Sync + 'static) -> Server {
    static ONE_DOWNLOAD: Mutex<()> = Mutex::new(());
    Server::start(move |seen, out| {
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mirror").join(seen.url.trim_start_matches('/'));
        let download = ONE_DOWNLOAD.lock().unwrap();
        if !file.exists() {
            let usual =
                || rattler_conda_types::ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias.into();
            let source: String = std::env::var("CONDA_CHANNEL_ALIAS").unwrap_or_else(|_| usual());
            let (url, draft) = (format!("{}{}", source.trim_end_matches('/'), seen.url), file.with_extension("draft"));
            assert!(
                Command::new("curl")
                    .args(["-fsSL", "--create-dirs", &url, "-o"])
                    .arg(&draft)
                    .status()
                    .unwrap()
                    .success()
            );
            std::fs::rename(draft, &file).unwrap();
        }
        drop(download);
        before_answer();
        respond(out, 200, "", std::fs::read(file).unwrap());
    })
}

impl Project {
    fn cache(&self) -> PathBuf {
        self.env.get("XDG_CACHE_HOME").map_or(self.home().join(".cache"), PathBuf::from).join("cowork")
    }

    /// Before each command, since a test may move or empty its home.
    pub(super) fn link_toolchain(&self) {
        let (Some(toolchain), cache) = (&self.toolchain, self.cache()) else { return };
        if std::fs::create_dir_all(&cache).and_then(|()| symlink(toolchain, cache.join("toolchain"))).is_ok() {
            cache.ancestors().take(2).for_each(|dir| lchown(dir, self.user.map(|(uid, _)| uid), None).unwrap());
        }
    }

    /// Gives the project a toolchain of its own, with what every run needs but for `left_out`. Returns its folder.
    pub fn copy_toolchain(&mut self, left_out: &[&str]) -> PathBuf {
        let own = self.root.path().join("toolchain");
        let dir = own.join(TOOLCHAIN.file_name().unwrap());
        for part in CORE.iter().filter(|part| !left_out.contains(part)) {
            let to = dir.join(part);
            std::fs::create_dir_all(to.parent().unwrap()).unwrap();
            let copy = |how| Command::new("cp").args([how, "-T"]).arg(TOOLCHAIN.join(part)).arg(&to).output().unwrap();
            assert!(copy("-al").status.success() || copy("-a").status.success());
        }
        for folder in [&own, &dir, &dir.join("local"), &dir.join("remote"), &dir.join("shared")] {
            lchown(folder, self.user.map(|(uid, _)| uid), None).unwrap();
        }
        let _ = std::fs::remove_file(self.cache().join("toolchain"));
        self.toolchain = Some(own);
        dir
    }
}
