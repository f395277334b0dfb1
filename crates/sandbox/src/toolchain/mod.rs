//! Cowork's toolchain as a native sandbox sees it: the parts in the cache, and a `/usr` that leads to them.

mod host;
mod stubs;
mod tree;

pub use host::find_office;

use cowork_guest::layout::Step;
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use cowork_types::toolchain::{INVENTORY, SHARED, STUB_MODULES, cache_dir, id, mount_point, scope};
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use tree::{Entry, Tree};

pub const NODE_PREFIX: &str = "/usr/local/lib/node_modules_global";

/// The folder of this build's pins, which `prune` leaves alone while this lives.
pub struct Cache {
    pub dir: PathBuf,
    _in_use: File,
}

impl Cache {
    pub fn open(settings: &Settings) -> Result<Self> {
        let cache = cache_dir(settings)?;
        let dir = cache.join(id());
        let open = || {
            fs::create_dir_all(&cache)?;
            let in_use = File::options().create(true).append(true).open(dir.with_extension("lock"))?;
            in_use.lock_shared()?;
            for name in [SHARED, scope(Lane::Local), scope(Lane::Remote)] {
                if !dir.join(name).is_dir() {
                    fs::create_dir_all(dir.join(name))?;
                    // Under a root caller, the sandbox is another user.
                    fs::set_permissions(dir.join(name), PermissionsExt::from_mode(0o755))?;
                }
            }
            Ok::<_, std::io::Error>(in_use)
        };
        let _in_use = open().cannot_path("write in", &cache).map_err(|error| {
            error.hint("Set XDG_CACHE_HOME to a folder that you can write in, or pass `--toolchain host`.")
        })?;
        Ok(Self { dir, _in_use })
    }
}

pub struct Toolchain {
    /// The folder that is mounted at `/usr`. Its name stands for all that the sandbox has.
    pub usr: String,
    pub steps: Vec<Step>,
    _cache: Cache,
}

impl Toolchain {
    /// It fetches nothing. A part shows in the sandbox as soon as it is in the cache.
    pub fn open(lane: Lane, settings: &Settings) -> Result<Self> {
        let (cache, mut tree) = (Cache::open(settings)?, Tree::default());
        host::lend(&mut tree, settings)?;
        stubs::add(&mut tree, lane);
        // The agent is mounted there, and the folder cannot be written by then.
        tree.add("/usr/local/bin/claude", Entry::Text(String::new()));
        let (usr, mut steps) = tree.build(&cache.dir.join("usr"))?;
        let parts = |scope| Step::ReadOnly { at: mount_point(scope).into(), source: cache.dir.join(scope) };
        steps.extend([SHARED, scope(lane)].map(parts));
        steps.push(Step::Symlink { at: STUB_MODULES.into(), target: stubs::MODULES.into() });
        Ok(Self { usr: usr.to_string_lossy().into(), steps, _cache: cache })
    }

    /// As in Cowork's image. `path` is the system's own.
    pub fn environment(path: &str) -> Vec<(&'static str, String)> {
        let magick = INVENTORY.parts.iter().find(|part| part.name() == "imagemagick");
        let mut variables = vec![
            ("PATH", format!("{NODE_PREFIX}/bin:{path}")),
            ("NPM_CONFIG_PREFIX", NODE_PREFIX.into()),
            ("NODE_PATH", format!("{NODE_PREFIX}/lib/node_modules")),
            ("VM_IMAGE_BUILD", "2".into()),
        ];
        // Wand finds its library by it.
        variables.extend(magick.map(|part| ("MAGICK_HOME", part.prefix())));
        variables
    }
}
