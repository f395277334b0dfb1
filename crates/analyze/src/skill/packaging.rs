//! What keeps a skill from being installed, offered or staged whole.

use super::Skill;
use crate::Finding;
use crate::Severity::*;
use crate::files::{self, beneath};
use crate::finding::{Findings, NOWHERE, on_line};
use cowork_plan::catalog::offered_skills;
use cowork_plan::source_tree;
use cowork_plan::yaml::frontmatter;
use cowork_types::json::Fields;
use cowork_types::paths::normalize;
use cowork_types::pattern;
use cowork_types::rubric::CORPUS_CEILING;
use cowork_types::settings::Settings;
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const MAX_DESCRIPTION: usize = 1024;

/// `document` is `None` if the file holds no JSON.
pub fn manifest(document: Option<Value>, found: &mut Findings) {
    let has_url = |text: &str| pattern!(r"(?i)https?://").is_match(text);
    match document {
        None => {
            let message = "it is not valid JSON, so the agent does not load the plugin";
            found.add(Error, "manifest-invalid", NOWHERE, message, "Mend the JSON.")
        }
        Some(manifest) if manifest.text("description").is_some_and(has_url) => {
            let message = "users report that Cowork refuses a URL in the description";
            found.add(Warn, "manifest-description-url", NOWHERE, message, "Move it to `homepage`.")
        }
        Some(_) => {}
    }
}

pub fn plugin(root: &Path, all: &mut Vec<Finding>) {
    let offered = offered_skills(root);
    for file in beneath(root).filter(|file| file.ends_with("SKILL.md")) {
        let dir = file.strip_prefix(root).ok().and_then(Path::parent).unwrap_or(root);
        // Inside a skill it is that skill's own material, and elsewhere it may be a sample or another plugin's.
        let is_meant = dir.starts_with("skills") || dir.components().count() <= 1 || offered.is_empty();
        let is_anothers =
            dir.ancestors().any(|dir| dir.file_name().is_some() && files::manifest(&root.join(dir)).is_some());
        if is_meant && !is_anothers && !offered.iter().any(|skill| dir.starts_with(skill)) {
            let fix = "Move it to skills/<name>/SKILL.md, or list its folder under `skills` in plugin.json.";
            Findings { file: &normalize(&file), all }.add(
                Warn,
                "skill-not-offered",
                NOWHERE,
                "the agent does not look for a skill here",
                fix,
            );
        }
    }
}

pub fn skill(skill: &Skill, settings: &Settings, found: &mut Findings) {
    description(skill, found);
    scripts(skill, settings, found);
    let agent = skill.dir.join(format!("../../agents/{}.md", files::name(&skill.dir)));
    let files =
        beneath(&skill.dir.join("references")).chain((files::name(&skill.dir.join("..")) == "skills").then_some(agent));
    let bytes =
        skill.text.len() + files.filter_map(|file| file.metadata().ok()).map(|file| file.len() as usize).sum::<usize>();
    let (severity, rule) = match bytes {
        _ if bytes > CORPUS_CEILING => (Warn, "skill-corpus-over-evidence-ceiling"),
        _ if bytes * 5 >= CORPUS_CEILING * 4 => (Info, "skill-corpus-near-evidence-ceiling"),
        _ => return,
    };
    let message = format!("its text comes to {bytes} bytes, and `cowork critique` reads {CORPUS_CEILING}");
    Findings { file: found.file.parent().unwrap_or(&skill.dir), all: found.all }.add(
        severity,
        rule,
        NOWHERE,
        message,
        "Move data out of references/.",
    );
}

fn description(skill: &Skill, found: &mut Findings) {
    let fields = match frontmatter(skill.text) {
        Some(Ok(fields)) => fields,
        Some(Err(error)) => {
            let message = format!("the frontmatter does not parse, at line {}", error.message.trim_start_matches(':'));
            return found.add(
                Warn,
                "frontmatter-invalid",
                on_line(1),
                message,
                "Put a value that holds `: ` or starts with a bracket in quotes.",
            );
        }
        None => return,
    };
    let text = fields.text("description").unwrap_or_default().trim();
    let position = on_line(skill.text.lines().position(|line| line.starts_with("description")).unwrap_or_default() + 1);
    if text.contains(['<', '>']) {
        found.add(
            Warn,
            "description-angle-brackets",
            position,
            "users report that Cowork refuses `<` and `>` in a description",
            "Use words or square brackets.",
        );
    }
    if text.chars().count() > MAX_DESCRIPTION {
        let message =
            format!("the description has {} characters, and {MAX_DESCRIPTION} are allowed", text.chars().count());
        found.add(Warn, "description-too-long", position, message, "Move the details into the body.");
    }
}

fn scripts(skill: &Skill, settings: &Settings, found: &mut Findings) {
    let mention = pattern!(
        r"(?:^|[^\w./{}$-])(\$\{?CLAUDE_(?:PLUGIN_ROOT|SKILL_DIR)\}?/|\{baseDir\}/|\./)?((?:[\w.-]+/)*scripts/[\w./-]+\.(?:py|sh|[mc]?js|ts|rb))\b"
    );
    let root = skill.plugin.as_ref().unwrap_or(&skill.dir);
    let bases: Vec<PathBuf> =
        [skill.dir.clone(), root.clone()].into_iter().chain(files::subfolders(&root.join("skills"))).collect();
    let (tracked, mut seen) =
        (std::cell::LazyCell::new(|| source_tree::git_files(root, settings).ok().flatten()), BTreeSet::new());
    for (number, named) in (1..)
        .zip(skill.text.lines())
        .flat_map(|(number, line)| mention.captures_iter(line).map(move |named| (number, named)))
    {
        let path = named[2].to_owned();
        // A bare path may as well be one of the user's project.
        let is_own = named.get(1).is_some_and(|base| base.as_str() != "./")
            || path.starts_with("scripts/") && skill.dir.join("scripts").is_dir();
        let within =
            |file: PathBuf| Some(file.canonicalize().ok()?.strip_prefix(root.canonicalize().ok()?).ok()?.to_owned());
        let (rule, why, fix) =
            match bases.iter().map(|base| normalize(&base.join(&path))).find(|file| file.exists()).map(within) {
                None if is_own => {
                    ("script-missing", "is not in the skill or its plugin", "Mend the path, or add the file.")
                }
                Some(Some(file)) if tracked.as_ref().is_some_and(|git| !git.covers(&file)) => (
                    "script-untracked",
                    "is not tracked by git, so it is not staged or published",
                    "Run `git add` on it.",
                ),
                _ => continue,
            };
        if seen.insert(path.clone()) {
            found.add(Warn, rule, on_line(number), format!("{path} {why}"), fix);
        }
    }
}
