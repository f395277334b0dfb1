//! `--arm`: a copy of each version of the plugin, taken once, so that an edit during the eval changes nothing.

use super::digest;
use super::discover::Found;
use cowork_plan::mounts::staged::MANIFEST;
use cowork_plan::source_tree::{self, Kind};
use cowork_plan::withheld::Withheld;
use cowork_types::error::Context;
use cowork_types::eval::Arm;
use cowork_types::eval::options::Options;
use cowork_types::paths::name;
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result, pattern};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

/// Beside an arm's copy. It holds the path of the folder for which that stands.
pub const ORIGIN: &str = ".origin";

pub fn parse(written: &[String]) -> Result<Vec<Arm>> {
    let [first, second] = written else {
        return Err(Error::usage(format!("a comparison takes --arm twice, and it is given {} time(s)", written.len())));
    };
    let arms = [(first, "A"), (second, "B")].map(|(text, usual)| {
        let named = pattern!(r"(?s)^(\w[\w.-]{0,39})=(.+)$").captures(text).map(|found| found.extract().1);
        let [name, source] = named.unwrap_or([usual, text]);
        Arm { name: name.into(), source: Some(source.into()), digest: None }
    });
    match arms[0].name.eq_ignore_ascii_case(&arms[1].name) {
        true => Err(Error::usage(format!("both arms are called {}", arms[0].name))),
        false => Ok(arms.into()),
    }
}

/// Where an arm's copy of `root` lies. It keeps that folder's name, since a mount is named after it.
pub fn place(arms_dir: &Path, arm: &Arm, root: &Path) -> PathBuf {
    arms_dir.join(&arm.name).join(&*name(root))
}

pub struct Copier<'a> {
    pub root: &'a Path,
    /// The one skill that all cases are about, for an arm that is a skill and not the whole plugin.
    pub skill: Option<&'a Path>,
    /// What holds the cases in `root`, and elsewhere.
    pub private: &'a [PathBuf],
    pub options: &'a Options,
    pub settings: &'a Settings,
}

impl Copier<'_> {
    /// Returns the copy's digest.
    pub fn copy(&self, arm: &Arm, arms_dir: &Path, notes: &mut Vec<Note>) -> Result<String> {
        let (source, target) = (arm.source.as_deref().unwrap_or_default(), place(arms_dir, arm, self.root));
        let mut stage = || {
            let given = arms_dir.join(&arm.name).join(".given");
            match source.strip_prefix("git:") {
                Some(spec) => self.extract(spec, &given)?,
                None => self.copy_folder(&self.settings.path(source, &self.settings.cwd)?, &given, notes)?,
            }
            let is_a_skill = given.join("SKILL.md").is_file() && !given.join(MANIFEST).exists();
            let part = self
                .skill
                .filter(|skill| is_a_skill && *skill != self.root)
                .and_then(|it| it.strip_prefix(self.root).ok());
            if let Some(part) = part {
                self.copy_folder(self.root, &target, notes)?;
                fs::remove_dir_all(target.join(part)).cannot_path("replace", &target.join(part))?;
            } else if is_a_skill != (self.root.join("SKILL.md").is_file() && !self.root.join(MANIFEST).exists()) {
                return Err(Error::usage(format!(
                    "one of it and {} is a skill, and the other is not",
                    self.root.display()
                )));
            }
            fs::rename(&given, part.map_or(target.clone(), |part| target.join(part))).cannot_path("write", &target)?;
            fs::write(target.with_file_name(ORIGIN), self.root.as_os_str().as_bytes()).cannot_path("write", &target)?;
            self.remove_tests(&target)?;
            digest::of_path(&target)
        };
        stage().map_err(|error| Error {
            hint: error.hint,
            ..Error::boundary(format!("the arm {} ({source}): {}", arm.name, error.message))
        })
    }

    fn remove_tests(&self, copy: &Path) -> Result<()> {
        let copy = copy.canonicalize().cannot_path("open", copy)?;
        let alike = self.private.iter().filter_map(|path| Some(copy.join(path.strip_prefix(self.root).ok()?)));
        for path in alike.chain(Found::at(&copy, self.options.eval_dir.as_deref()).private) {
            // A link on the way could lead to the user's own files.
            if path != copy && path.canonicalize().is_ok_and(|real| real == path) {
                if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }
                    .cannot_path("remove", &path)?;
            }
        }
        Ok(())
    }

    fn copy_folder(&self, source: &Path, target: &Path, notes: &mut Vec<Note>) -> Result<()> {
        let source = source
            .canonicalize()
            .ok()
            .filter(|real| real.is_dir())
            .ok_or_else(|| Error::usage("there is no such folder"))?;
        let (git, withheld) = (source_tree::git_files(&source, self.settings)?, Withheld::of(self.settings));
        if git.as_ref().is_some_and(|git| git.is_empty()) {
            return Err(
                Error::usage("git tracks none of its files").hint("`git add` them, or pass --include-untracked.")
            );
        }
        let untracked = git.as_ref().map_or(0, |git| git.count_untracked(&source, self.private));
        notes.extend((untracked > 0).then(|| {
            Note::Warning(format!(
                "{untracked} untracked file(s) of {} are left out; --include-untracked takes them",
                source.display()
            ))
        }));
        let is_kept = |path: &Path| {
            let whole = source.join(path);
            git.as_ref().is_none_or(|git| git.covers(path))
                && !path.ends_with(".git")
                && !withheld.covers(&whole)
                && !self.private.contains(&whole)
        };
        fs::create_dir_all(target).cannot_path("create", target)?;
        source_tree::list(&source, |path, _| is_kept(path))?.iter().try_for_each(|entry| {
            let (from, to) = (source.join(&entry.path), target.join(&entry.path));
            let copied = match &entry.kind {
                Kind::Dir => fs::create_dir(to),
                Kind::File => fs::copy(&from, to).map(drop),
                Kind::Link(text) => symlink(text, to),
            };
            copied.cannot_path("copy", &from)
        })
    }

    /// `spec` is `REF:PATH`, with the path from the repository's root. `git archive` would drop what is marked `export-ignore`.
    fn extract(&self, spec: &str, target: &Path) -> Result<()> {
        let (reference, path) = spec.split_once(':').ok_or_else(|| Error::usage("it must be git:REF:PATH"))?;
        let git = |args: &[&str]| {
            let output = source_tree::git(&self.settings.cwd, args, self.settings).cannot("run git")?;
            let why = || Error::usage(String::from_utf8_lossy(&output.stderr).trim());
            if output.status.success() { Ok(output.stdout.clone()) } else { Err(why()) }
        };
        let tree = format!(
            "{reference}:{}",
            path.trim_start_matches("./").trim_end_matches('/').trim_start_matches(|_| path == ".")
        );
        let listing = git(&["ls-tree", "-r", "-z", "--full-tree", "--end-of-options", &tree])?;
        let mut links = Vec::new();
        for line in listing.split(|byte| *byte == 0) {
            let Some(tab) = line.iter().position(|byte| *byte == b'\t') else { continue };
            let (facts, path) = (String::from_utf8_lossy(&line[..tab]), Path::new(OsStr::from_bytes(&line[tab + 1..])));
            let [mode, "blob", object] = Vec::from_iter(facts.split(' '))[..] else {
                return Err(Error::usage(format!("{} is a submodule", path.display()))
                    .hint("Check that commit out, and name the folder."));
            };
            if !path.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(Error::usage(format!("it holds the path {}", path.display())));
            }
            let (content, file) = (git(&["cat-file", "blob", object])?, target.join(path));
            fs::create_dir_all(file.with_file_name("")).cannot_path("write", &file)?;
            if mode == "120000" {
                links.push((content, file));
                continue;
            }
            let permissions = fs::Permissions::from_mode(if mode == "100755" { 0o755 } else { 0o644 });
            fs::write(&file, content)
                .and_then(|()| fs::set_permissions(&file, permissions))
                .cannot_path("write", &file)?;
        }
        // They come last, so that no file is written through one.
        links.iter().try_for_each(|(text, file)| symlink(OsStr::from_bytes(text), file).cannot_path("write", file))
    }
}
