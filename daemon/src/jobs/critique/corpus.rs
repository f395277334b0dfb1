//! The text that a skill's author wrote, as far as a run is given it.

use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_plan::source_tree::{self, Kind};
use cowork_store::run_dir::layout::folders;
use cowork_types::paths::name;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::{Error, Result};
use std::path::{Path, PathBuf};

pub struct Corpus {
    /// `None` when the folder is itself the skill.
    pub skill: Option<String>,
    /// Of SKILL.md: `readable`, `missing`, `unreadable` or `untracked`.
    pub status: &'static str,
    /// SKILL.md and the skill's agent, by path.
    pub main: Vec<(String, String)>,
    /// One that is no text has only its name.
    pub references: Vec<(String, Option<String>)>,
    /// What git does not track, so that the run never saw it.
    pub excluded: Vec<String>,
}

fn choose(folder: &Path, wanted: Option<&str>) -> Result<Option<String>> {
    let skills = folders(&folder.join("skills")).into_iter().filter(|dir| dir.join("SKILL.md").exists());
    let skills: Vec<_> = skills.map(|dir| name(&dir).into_owned()).collect();
    let refuse = |why: String| Err(Error::usage(why).hint(format!("Pass --skill with one of: {}.", listing(&skills))));
    match (wanted, skills.as_slice()) {
        _ if !folder.is_dir() => Err(Error::usage(format!("{} is not a folder", folder.display()))),
        (Some(wanted), _) if skills.iter().any(|skill| skill == wanted) => Ok(Some(wanted.into())),
        (Some(wanted), _) => refuse(format!("{} has no skills/{wanted}/SKILL.md", folder.display())),
        (None, [_, ..]) if folder.join("SKILL.md").exists() => Ok(None),
        (None, [_, _, ..]) => refuse(format!("{} has several skills", folder.display())),
        (None, skills) => Ok(skills.first().cloned()),
    }
}

impl Corpus {
    pub fn read(folder: &Path, wanted: Option<&str>, settings: &Settings) -> Result<Self> {
        let (skill, git) = (choose(folder, wanted)?, source_tree::git_files(folder, settings)?);
        let dir = skill.as_ref().map_or(PathBuf::new(), |skill| Path::new("skills").join(skill));
        let mut excluded = Vec::new();
        let mut read = |path: &Path| match folder.join(path) {
            file if !file.exists() => Err("missing"),
            _ if git.as_ref().is_some_and(|git| !git.covers(path)) => {
                excluded.push(path.to_string_lossy().into_owned());
                Err("untracked")
            }
            file => read_text(&file, "the file", MAX_CONFIG_BYTES).map_err(|_| "unreadable"),
        };
        let (body, agent) =
            (dir.join("SKILL.md"), skill.as_ref().map(|skill| PathBuf::from(format!("agents/{skill}.md"))));
        let main: Vec<_> =
            [body].into_iter().chain(agent).map(|path| (path.to_string_lossy().into_owned(), read(&path))).collect();
        let references_dir = folder.join(&dir).join("references");
        let entries = if references_dir.is_dir() && !references_dir.is_symlink() {
            source_tree::list(&references_dir, |_, _| true)?
        } else {
            Vec::new()
        };
        let real_references = references_dir.canonicalize().ok();
        let stays = |path: &Path| {
            let file = references_dir.join(path).canonicalize().ok();
            file.zip(real_references.as_ref())
                .is_some_and(|(file, references_dir)| file.starts_with(references_dir) && file.is_file())
        };
        let references =
            entries.iter().filter(|entry| entry.kind != Kind::Dir && stays(&entry.path)).filter_map(|entry| {
                let path = Path::new("references").join(&entry.path);
                Some(read(&dir.join(&path)))
                    .filter(|text| *text != Err("untracked"))
                    .map(|text| (path.to_string_lossy().into_owned(), text.ok()))
            });
        Ok(Self {
            references: references.collect(),
            status: main[0].1.as_ref().err().copied().unwrap_or("readable"),
            main: main.into_iter().filter_map(|(path, text)| Some((path, text.ok()?))).collect(),
            skill,
            excluded,
        })
    }
}
