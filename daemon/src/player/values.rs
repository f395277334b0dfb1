//! Fills in what differs from run to run: a script's placeholders, or a recording's ids and paths.

use cowork_plan::launch::places::Places;
use cowork_store::rerun::rewrite::Rewriter;
use cowork_types::pattern;

pub(super) enum Values {
    Placeholders(Places),
    Recording(Box<Rewriter>),
}

impl Values {
    pub fn fill(&self, text: &mut String, skill_dir: Option<&str>, is_shell: bool) -> Result<(), &'static str> {
        *text = match self {
            Self::Placeholders(places) => fill_placeholders(text, places, skill_dir, is_shell)?,
            Self::Recording(rewriter) => rewriter.apply(text),
        };
        Ok(())
    }
}

/// A placeholder stands for the path that this tool can use. `is_shell` is for a shell that lies apart from the agent.
pub fn fill_placeholders(
    text: &str,
    places: &Places,
    skill_dir: Option<&str>,
    is_shell: bool,
) -> Result<String, &'static str> {
    let (mut lacks_skill, mnt) = (false, if is_shell { &places.shell_mnt } else { &places.mnt });
    let placeholder = pattern!(r"\{\{\s*(\w+)\s*\}\}(/[^\n{]*)?");
    let filled = placeholder.replace_all(text, |found: &regex::Captures| {
        let rest = found.get(2).map_or("", |rest| rest.as_str());
        let value = match &found[1] {
            // A connected folder can lie elsewhere, and on the cloud lane so can each upload.
            "mnt" if !is_shell && !rest.is_empty() => return places.of_leading(&rest[1..]),
            name @ ("outputs" | "uploads") if !is_shell => return places.of_leading(&format!("{name}{rest}")),
            "root" => places.root.clone(),
            "mnt" => mnt.clone(),
            name @ ("outputs" | "uploads") => format!("{mnt}/{name}"),
            "skill_dir" => {
                lacks_skill |= skill_dir.is_none();
                let dir = skill_dir.unwrap_or_default();
                if is_shell { places.for_shell(dir) } else { dir.to_owned() }
            }
            _ => return found[0].to_owned(),
        };
        value + rest
    });

    match lacks_skill {
        true => Err("this turn uses {{skill_dir}}, and no skill has loaded; `run --dry-run` lists the skills on offer"),
        false => Ok(filled.into_owned()),
    }
}
