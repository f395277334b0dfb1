//! The files that `analyze-skill`'s arguments stand for.

use crate::files::{self, beneath, has_extension};
use crate::writeback::is_source;
use cowork_types::paths::normalize;
use cowork_types::{Error, Result};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Targets {
    pub markdown: BTreeSet<PathBuf>,
    pub sources: BTreeSet<PathBuf>,
    /// Skills beside the one that was named, and folders with no SKILL.md.
    pub passed_over: BTreeSet<PathBuf>,
    pub typescript: BTreeSet<PathBuf>,
}

/// `dir/<pattern>` or `dir/**/<pattern>`.
fn expand(glob: &Path) -> Result<Vec<PathBuf>> {
    let (pattern, dir) = (glob.file_name().unwrap_or_default().to_string_lossy(), glob.parent().unwrap_or(glob));
    let (dir, is_deep) = if dir.ends_with("**") { (dir.with_file_name("."), true) } else { (dir.join("."), false) };
    let unfit = || {
        Error::usage(format!("{} is no glob that can be expanded", glob.display()))
            .hint("Write dir/*.md or dir/**/*.md.")
    };
    let shape =
        regex::Regex::new(&format!("(?i)^{}$", regex::escape(&pattern).replace(r"\*", ".*"))).map_err(|_| unfit())?;
    if dir.to_string_lossy().contains('*') {
        return Err(unfit());
    }
    let fits = |file: &PathBuf| {
        (is_deep || file.parent() == Some(&dir))
            && shape.is_match(&file.file_name().unwrap_or_default().to_string_lossy())
    };
    Ok(beneath(&dir).filter(fits).collect())
}

fn markdown_in(dir: PathBuf) -> impl Iterator<Item = PathBuf> {
    beneath(&dir).filter(|file| has_extension(file, &["md"]) || file.is_dir())
}

impl Targets {
    pub fn of(arguments: &[PathBuf]) -> Result<Self> {
        let mut targets = Self::default();
        for argument in arguments {
            let is_glob = !argument.exists() && argument.to_string_lossy().contains('*');
            let files = match argument {
                _ if is_glob => expand(argument)?,
                _ if argument.is_file() => vec![argument.clone()],
                _ if argument.is_dir() => targets.within(argument),
                _ => Vec::new(),
            };
            if files.is_empty() && !is_glob {
                return Err(Error::usage(format!("there is nothing to analyse at {}", argument.display()))
                    .hint("Name a SKILL.md, or a skill's or plugin's folder."));
            }
            for file in files.iter().map(|file| normalize(file)) {
                let kind = match is_source(&file.to_string_lossy()) {
                    true => &mut targets.sources,
                    false if has_extension(&file, &["ts", "tsx", "jsx"]) => &mut targets.typescript,
                    false => &mut targets.markdown,
                };
                kind.insert(file);
            }
        }
        targets.passed_over.retain(|dir| !targets.markdown.contains(&normalize(&dir.join("SKILL.md"))));
        match targets.markdown.len() + targets.sources.len() {
            0 => Err(Error::usage("no file that can be analysed was named")
                .hint("Markdown, HTML, JavaScript and Python can be.")),
            _ => Ok(targets),
        }
    }

    fn within(&mut self, dir: &Path) -> Vec<PathBuf> {
        let is_skill = |dir: &Path| dir.join("SKILL.md").is_file();
        let is_root = files::manifest(dir).is_some() || dir.join("skills").is_dir();
        let is_market = dir.join(".claude-plugin/marketplace.json").is_file();
        // A marketplace, or any folder that holds plugins or skills.
        let is_package = |inner: &PathBuf| {
            !crate::files::name(inner).starts_with('.') && !inner.ends_with("node_modules") && !inner.is_symlink()
        };
        let below = files::subfolders(dir)
            .into_iter()
            .filter(|inner| is_package(inner) && (is_market || !is_root && !is_skill(dir)));
        let below =
            below.filter(|inner| !is_root || !["skills", "commands", "agents"].iter().any(|own| inner.ends_with(own)));
        let below = Vec::from_iter(Vec::from_iter(below).iter().flat_map(|inner| self.within(inner)));
        let plugin =
            if is_root { Some(dir.to_owned()) } else { files::enclosing_plugin(dir).filter(|_| is_skill(dir)) };
        let siblings = plugin.iter().flat_map(|plugin| files::subfolders(&plugin.join("skills")));
        let (mut skills, others): (Vec<_>, Vec<_>) = siblings.partition(|sibling| is_root && is_skill(sibling));
        self.passed_over
            .extend(others.into_iter().filter(|other| other.canonicalize().ok() != dir.canonicalize().ok()));
        skills.extend(is_skill(dir).then(|| dir.to_owned()));
        let bodies =
            skills.iter().flat_map(|skill| markdown_in(skill.join("references")).chain([skill.join("SKILL.md")]));
        let shared = plugin
            .iter()
            .flat_map(|plugin| ["agents", "references", "commands"].map(|name| plugin.join(name)))
            .flat_map(markdown_in);
        let homes = if is_root && !is_skill(dir) { skills.clone() } else { vec![dir.to_owned()] };
        let is_built = |file: &Path| file.strip_prefix(dir).is_ok_and(|inner| inner.iter().any(|name| name == "dist"));
        let sources = homes
            .iter()
            .flat_map(|home| beneath(home))
            .filter(|file| is_source(&file.to_string_lossy()) && !is_built(file));
        bodies.chain(shared).chain(sources).chain(below).collect()
    }
}
