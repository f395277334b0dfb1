//! Installs parts into the cache. A part appears there whole, by one rename, or not at all.

use super::job::{Job, Meter};
use super::{conda, installers};
use crate::blocking;
use crate::progress::{Progress, Report};
use cowork_proto::v1::Download;
use cowork_sandbox::toolchain::Cache;
use cowork_types::error::{Context, Kind};
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Lane;
use cowork_types::toolchain::{INVENTORY, Installer, Part, unpinned};
use cowork_types::{Category, Error, Note, Result};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// As many as every run needs.
const PARTS_AT_ONCE: usize = 5;

/// What every run of a lane needs.
pub async fn fetch_core(lane: Lane, settings: &Settings, report: Report<'_>) -> Result<()> {
    let core = Vec::from_iter(INVENTORY.parts_of(lane).filter(|part| part.is_core));
    fetch(&core, settings, report).await.map(drop).map_err(|error| match (error.category, &error.kind) {
        (Category::Runtime, kind) if *kind != Kind::DiskFull => error.hint(format!(
            "Run `cowork toolchain fetch` where conda-forge, PyPI and npm, or your mirrors of them, can be reached. \
             Or pass `--toolchain host` (or set {}=host) to use this machine's programs in place of Cowork's.",
            Var::Toolchain.name()
        )),
        _ => error,
    })
}

/// For `cowork toolchain fetch`. Returns the toolchain's folder.
pub async fn fetch_ahead(
    lanes: &[Lane],
    is_core_only: bool,
    settings: &Settings,
    report: Report<'_>,
) -> Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        return Err(Error::runtime("this toolchain is for the native sandbox, which needs Linux")
            .hint("Run `cowork image build`, and use Docker."));
    }
    for lane in lanes {
        INVENTORY.is_pinned(*lane).then_some(()).ok_or_else(unpinned)?;
        fetch_core(*lane, settings, report).await?;
    }
    let rest = lanes.iter().flat_map(|lane| INVENTORY.parts_of(*lane)).filter(|part| part.is_pinned() && !is_core_only);
    fetch(&rest.collect::<Vec<_>>(), settings, report).await
}

pub async fn fetch(parts: &[&'static Part], settings: &Settings, report: Report<'_>) -> Result<PathBuf> {
    let cache = blocking(|| Cache::open(settings))?;
    let mut missing = indexmap::IndexMap::new();
    let with_needs = parts.iter().flat_map(|part| part.needs().chain([*part]));
    blocking(|| missing.extend(with_needs.filter(|part| !cache.dir.join(&part.id).is_dir()).map(|it| (&it.id, it))));
    if missing.is_empty() {
        return Ok(cache.dir);
    }
    let names = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(missing.values().map(|part| part.name())));
    report(Progress::Note(Note::Notice(format!("[toolchain] fetching Cowork's {}, once", names.join(", ")))));
    let meter = Meter::default();
    let work = Vec::from_iter(missing.values().map(|part| install(part, &cache.dir, settings, &meter, report)));
    let watch = async {
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let received_bytes = blocking(|| meter.received_bytes());
            report(Progress::Download(Download { what: "toolchain".into(), received_bytes, total_bytes: None }));
        }
    };
    tokio::select! {
        done = stream::iter(work).buffer_unordered(PARTS_AT_ONCE).try_collect::<()>() => done?,
        never = watch => never,
    }
    Ok(cache.dir)
}

async fn install(
    part: &'static Part,
    dir: &Path,
    settings: &Settings,
    meter: &Meter,
    report: Report<'_>,
) -> Result<()> {
    let (target, work) = (dir.join(&part.id), dir.join("partial").join(&part.id));
    for needed in part.needs() {
        Box::pin(install(needed, dir, settings, meter, &|_| ())).await?;
    }
    let Some(_lock) = lock(&work, &target, report).await? else { return Ok(()) };
    // Only the lock's holder works here, so what is there was left by a download that died. Its pip may still be
    // writing, which is why each download has a folder of its own.
    let make_scratch = || {
        let _ = fs::remove_dir_all(&work);
        fs::create_dir_all(&work).and_then(|()| tempfile::tempdir_in(&work))
    };
    let scratch = blocking(make_scratch).cannot_path("write in", &work)?;
    let job = Job { part, dir, scratch: scratch.path(), settings, meter };
    let installed = match part.installer {
        Installer::Conda => conda::install(&job).and_then(|()| installers::set_up(&job)).await,
        Installer::Pip => installers::pip(&job).await,
        Installer::Npm => installers::npm(&job).await,
    };
    let tree = job.tree();
    let placed = tokio::task::spawn_blocking(move || {
        let _scratch = scratch;
        installed?;
        open_to_all(&tree).and_then(|()| fs::rename(&tree, &target)).cannot_path("write", &target)
    });
    let placed = placed.await.cannot("finish the install").flatten();
    placed.map_err(|error| Error { message: format!("cannot fetch the toolchain's {}: {error}", part.name()), ..error })
}

/// Whatever the umask is. Under a root caller, the sandbox is another user.
fn open_to_all(tree: &Path) -> std::io::Result<()> {
    for entry in walkdir::WalkDir::new(tree) {
        let (file, entry) = entry.and_then(|entry| Ok((entry.metadata()?, entry)))?;
        let wanted = if file.is_dir() || file.permissions().mode() & 0o100 != 0 { 0o755 } else { 0o644 };
        if !file.is_symlink() && file.permissions().mode() & 0o7777 != wanted {
            fs::set_permissions(entry.path(), PermissionsExt::from_mode(wanted))?;
        }
    }
    Ok(())
}

/// `None` if the part is there by now. It is a file lock, since several daemons can share one cache.
async fn lock(work: &Path, target: &Path, report: Report<'_>) -> Result<Option<File>> {
    let path = work.with_extension("lock");
    let create = || fs::create_dir_all(work.parent().unwrap_or(work)).and_then(|()| File::create(&path));
    let file = blocking(create).cannot_path("write", &path)?;
    let name = target.file_name().unwrap_or_default().display();
    let mut notice = Some(Note::Notice(format!("[toolchain] another run is fetching {name}; waiting for it")));
    loop {
        match file.try_lock() {
            Ok(()) => return Ok((!blocking(|| target.is_dir())).then_some(file)),
            Err(TryLockError::Error(error)) => return Err(error).cannot_path("lock", &path),
            Err(TryLockError::WouldBlock) => notice.take().map(Progress::Note).into_iter().for_each(report),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
