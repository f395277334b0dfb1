//! Which files of its source a mount delivers.

use super::resolver::Resolver;
use super::{Mount, MountKind};
use crate::source_tree::{self, Entry};
use cowork_types::settings::Var;
use cowork_types::text::listing;
use cowork_types::{Error, Note, Result};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

fn named<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Option<String> {
    let names = Vec::from_iter(paths.into_iter().map(|path| path.to_string_lossy()));
    (!names.is_empty()).then(|| listing(names))
}

fn tell(resolver: &mut Resolver, mount: &Mount, fact: impl std::fmt::Display) {
    resolver.notes.push(Note::Notice(format!("[stage] {}: {fact}", mount.source.display())));
}

/// An upload and a live folder have no entries.
pub(crate) fn of(mount: &Mount, resolver: &mut Resolver) -> Result<Vec<Entry>> {
    let (source, withheld) = (&mount.source, &resolver.withheld);
    if withheld.is_dotenv(source) {
        return Err(Error::boundary(format!(
            "uploads: {} is a .env that cowork reads, and such a file is never staged",
            source.display()
        ))
        .hint("Upload a file of made-up values."));
    } else if withheld.runs_root.as_ref() == Some(source) {
        return Err(Error::usage(format!(
            "{} is the runs folder, so each run would copy the others",
            source.display()
        ))
        .hint("Pass --run-dir with another folder."));
    } else if mount.kind == MountKind::Upload {
        return Ok(Vec::new());
    } else if mount.is_live {
        if let Some(files) = named(&withheld.dotenv_files_in(source)?) {
            tell(resolver, mount, format_args!("the run cannot read {files}, which holds your secrets"));
        }
        return Ok(Vec::new());
    }
    let git = if mount.kind.is_connected() { None } else { tracked(mount, resolver)? };
    let omits_history = !resolver.settings.is(Var::Gitset, "0") && source_tree::may_be_in_work_tree(source);
    let left_out = RefCell::new(Vec::new());
    let entries = source_tree::list(source, |path, _| {
        if git.as_ref().is_some_and(|git| !git.covers(path)) {
            return false;
        }
        let is_withheld = resolver.withheld.covers(&source.join(path)) || (omits_history && path.ends_with(".git"));
        left_out.borrow_mut().extend(is_withheld.then(|| path.to_owned()));
        !is_withheld
    })?;
    if let Some(paths) = named(&left_out.into_inner()) {
        tell(
            resolver,
            mount,
            format_args!("left out, as your .env, the runs folder and git's history always are: {paths}"),
        );
    }
    Ok(entries)
}

/// Takes `session.hidden` out of the plugins and skills.
pub(crate) fn hide(mounts: &mut [Mount], Resolver { hidden, .. }: &Resolver) {
    for mount in
        mounts.iter_mut().filter(|it| !hidden.is_empty() && (it.kind.is_plugin() || it.kind == MountKind::Skill))
    {
        let inside = HashSet::<_>::from_iter(hidden.iter().filter_map(|path| path.strip_prefix(&mount.source).ok()));
        mount.entries.retain(|entry| !entry.path.ancestors().any(|path| inside.contains(path)));
    }
}

/// Cowork installs from a repository, so inside one a skill or plugin delivers only its tracked files.
fn tracked(mount: &Mount, resolver: &mut Resolver) -> Result<Option<source_tree::GitFiles>> {
    let Some(git) = source_tree::git_files(&mount.source, resolver.settings)? else { return Ok(None) };
    let (source, remedy) =
        (mount.source.display(), "`git add` them, or set COWORK_HARNESS_GITSET=0 to copy everything");
    if git.is_empty() {
        return Err(Error::boundary(format!(
            "{source} is in a git work tree and has no tracked file, so it would be mounted empty"
        ))
        .hint(format!("Its files are untracked or ignored: {remedy}.")));
    } else if let count @ 1.. = git.count_untracked(&mount.source, &resolver.hidden) {
        tell(resolver, mount, format_args!("{count} untracked file(s) left out; {remedy}"));
    }
    if let Some(absent) = named(&git.absent_submodules) {
        resolver.notes.push(Note::Warning(format!(
            "[stage] {source}: the submodule {absent} is not checked out, so it is empty; run `git submodule update --init`"
        )));
    }
    Ok(Some(git))
}

/// Whether a sandbox would find the same in the user's own folder as in a copy, and nothing that it could write to.
pub(crate) fn needs_no_copy(mount: &Mount) -> bool {
    let Some(device) = mount.source.metadata().ok().map(|root| root.dev()) else { return false };
    let is_plain = |entry: walkdir::DirEntry| {
        let is_delivered = entry.path().strip_prefix(&mount.source).is_ok_and(|path| mount.delivers(path));
        let for_all = if entry.file_type().is_dir() { 0o555 } else { 0o444 };
        (is_delivered || entry.depth() == 0)
            && entry.metadata().is_ok_and(|found| found.dev() == device && found.mode() & for_all == for_all)
    };
    let mut entries = walkdir::WalkDir::new(&mount.source).into_iter();
    mount.is_read_only_folder() && !mount.is_live && entries.all(|entry| entry.is_ok_and(is_plain))
}

/// In a sandbox a link out of its folder leads nowhere. With none, a write through it would reach the user's own file.
pub(crate) fn settle_links(mount: &mut Mount, is_sandboxed: bool, resolver: &mut Resolver) {
    let mut leaving = Vec::new();
    if is_sandboxed {
        leaving.extend(mount.entries.iter().filter(|entry| entry.link_leaves_tree()).map(|entry| entry.path.clone()));
    } else {
        for entry in std::mem::take(&mut mount.entries) {
            let path = entry.path.clone();
            entry.kept_inside(&mount.source).map_or_else(|| leaving.push(path), |kept| mount.entries.push(kept));
        }
    }
    if let Some(links) = named(&leaving) {
        let fate = if is_sandboxed { "are copied as links" } else { "are left out" };
        tell(resolver, mount, format_args!("these links point outside the folder, and {fate}: {links}"));
    }
}

/// What git ignores in the connected folders, by its path under `mnt`. A `.git` counts, and so does a folder that git
/// cannot be asked about.
pub(crate) fn git_ignored(mounts: &[Mount], resolver: &mut Resolver) -> Result<Vec<String>> {
    let mut ignored = BTreeSet::new();
    for mount in mounts.iter().filter(|mount| mount.kind.is_connected()) {
        let is_searched = |path: &Path| {
            !path.parent().is_some_and(|parent| parent.ends_with(".git"))
                && !resolver.withheld.covers(&mount.source.join(path))
        };
        let entries = source_tree::list(&mount.source, |path, _| is_searched(path))?;
        let mut found =
            Vec::from_iter(entries.iter().map(|entry| entry.path.clone()).filter(|path| path.ends_with(".git")));
        let roots: BTreeSet<PathBuf> =
            found.iter().filter_map(|git| git.parent()).chain([Path::new("")]).map(Into::into).collect();
        for root in roots {
            let dir = mount.source.join(&root);
            match source_tree::git_ignored(&dir, resolver.settings) {
                Ok(paths) => found.extend(paths.iter().map(|path| root.join(path))),
                Err(why) => {
                    resolver.notes.push(Note::Warning(format!(
                        "cannot ask git what it ignores in {}, so no file there goes into a cassette or a report: {why}",
                        dir.display()
                    )));
                    found.push(root);
                }
            }
        }
        let is_there = |path: &&PathBuf| {
            path.as_os_str().is_empty()
                || if mount.is_live {
                    entries.binary_search_by(|entry| entry.path.cmp(path)).is_ok()
                } else {
                    mount.delivers(path)
                }
        };
        let under_mnt =
            |path| cowork_types::paths::normalize(&Path::new(&mount.at).join(path)).to_string_lossy().into_owned();
        ignored.extend(found.iter().filter(is_there).map(under_mnt));
    }
    Ok(ignored.into_iter().collect())
}
