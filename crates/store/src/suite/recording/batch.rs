//! What one job is to record.

use crate::cassette::reassert::Choice;
use crate::cassette::staleness::Checker;
use crate::cassette::{Cassette, destination, drift};
use crate::suite;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::targets;
use cowork_types::job::RecordOptions;
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Member {
    pub file: ScenarioFile,
    /// The scenario's text, when it came out of the cassette.
    pub embedded: Option<String>,
    /// From the caller's directory.
    pub out: PathBuf,
    /// The run to make the cassette of, if it has been made already.
    pub kept: Option<PathBuf>,
}

#[derive(Default)]
pub struct Batch {
    pub members: Vec<Member>,
    /// Files that are no scenario, or are another scenario's input.
    pub skipped: Vec<PathBuf>,
    pub broken: Vec<(PathBuf, Error)>,
}

impl Batch {
    pub fn add_scenarios(
        &mut self,
        target: &Path,
        options: &RecordOptions,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<()> {
        let path = settings.cwd.join(target);
        let found = targets::scenarios(&path, settings)?;
        notes.extend(found.notes());
        self.skipped.extend(found.sessions.iter().chain(&found.staged).map(|file| settings.shown(file)));
        if found.scenarios.is_empty() {
            return Err(suite::no_scenario(target));
        }
        for (place, loaded) in found.scenarios {
            match loaded {
                Ok(file) => self.members.extend(file.on_lanes(&options.lanes).into_iter().map(|file| {
                    let out = options.out.clone().unwrap_or_else(|| destination::default_path(&file));
                    Member { file, embedded: None, out, kept: None }
                })),
                Err(error) if path.is_dir() => self.broken.push((settings.shown(&place), error)),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn add_stale(
        &mut self,
        target: &Path,
        from_embedded: bool,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<()> {
        let mut checker = Checker::new(settings, None);
        for path in suite::cassettes(target, None, false, settings, notes)? {
            let member = Cassette::load(&settings.cwd.join(&path)).and_then(|cassette| {
                let mut stale = checker.findings(&cassette);
                let source = Choice::Recorded.source(&cassette, settings, notes)?;
                stale.extend(checker.scenario_findings(&cassette, source.as_ref(), false));
                let Some(first) = stale.first() else { return Ok(None) };
                notes.push(Note::Notice(format!("{} is stale: {}", path.display(), first.message)));
                replacement(&cassette, source, from_embedded).map(|member| Some(Member { out: path.clone(), ..member }))
            });
            match member {
                Ok(member) => self.members.extend(member),
                Err(error) => self.broken.push((path, error)),
            }
        }
        notes.append(&mut checker.notes);
        Ok(())
    }

    /// The members whose cassette would replace an earlier member's. Case is ignored, as some file systems ignore it.
    pub fn duplicates(&self) -> impl Iterator<Item = (&Path, Error)> {
        let mut taken = HashMap::new();
        self.members.iter().filter_map(move |member| {
            let file = member.file.document.file.as_path();
            let other = taken.insert(member.out.to_string_lossy().to_lowercase(), file)?;
            let clash = format!(
                "{} and {} would both be recorded to {}",
                other.display(),
                file.display(),
                member.out.display()
            );
            Some((file, Error::usage(clash).hint("Give each a `name:` of its own.")))
        })
    }
}

fn replacement(cassette: &Cassette, source: Option<ScenarioFile>, from_embedded: bool) -> Result<Member> {
    let (out, refuse) = (cassette.file.clone(), |why: &str| {
        Error::usage(format!("{} is not recorded again: {why}", cassette.file.display()))
    });
    if let Some(why) = cassette.too_new_message() {
        return Err(refuse(&why));
    }
    // A recorded source that does not load says why. A namesake with another prompt is not this cassette's scenario.
    let recorded = drift::source(cassette).filter(|source| !source.is_found_by_name);
    match source.map(Ok).or_else(|| recorded.map(|source| drift::load(cassette, &source.file))) {
        Some(file) => {
            let file = file?;
            Ok(Member { file: file.clone().on_lane(file.scenario.lane()), embedded: None, out, kept: None })
        }
        None if from_embedded => {
            let mut scenario = cassette.data.scenario.clone();
            cassette.data.inline_session.iter().for_each(|session| scenario["session"] = session.clone());
            let text = format!("{scenario:#}");
            Ok(Member {
                file: ScenarioFile::load_in(Path::new(""), &out, Some(&text))?,
                embedded: Some(text),
                out,
                kept: None,
            })
        }
        None => Err(refuse("its source scenario cannot be found")
            .hint("Pass --from-embedded to use the copy that is frozen in it.")),
    }
}
