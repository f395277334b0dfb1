//! What one invocation of `record` is to record.

use super::Args;
use crate::Context;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::targets;
use cowork_store::cassette::reassert::Choice;
use cowork_store::cassette::staleness::Checker;
use cowork_store::cassette::{Cassette, destination, drift};
use cowork_types::{Error, Note, Result};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Member {
    pub file: ScenarioFile,
    /// The scenario's text, when it came out of the cassette.
    pub embedded: Option<String>,
    pub out: PathBuf,
}

#[derive(Default)]
pub struct Batch {
    pub members: Vec<Member>,
    /// Files that are no scenario, or are another scenario's input.
    pub skipped: Vec<PathBuf>,
    pub broken: Vec<(PathBuf, Error)>,
}

impl Batch {
    pub fn of_scenarios(context: &Context, args: &Args) -> Result<Self> {
        let is_folder = args.target.is_dir();
        let found = targets::scenarios(&args.target, &context.settings)?;
        context.output.notes(&found.notes());
        let mut batch = Self { skipped: [found.sessions, found.staged].concat(), ..Self::default() };
        for (path, loaded) in found.scenarios {
            match loaded {
                Ok(file) => batch.members.push(Member {
                    out: args.out.clone().unwrap_or_else(|| destination::default_path(&file)),
                    embedded: None,
                    file,
                }),
                Err(error) if is_folder => batch.broken.push((path, error)),
                Err(error) => return Err(error),
            }
        }
        if batch.members.is_empty() && batch.broken.is_empty() {
            return Err(Error::usage(format!("{} holds no scenario", args.target.display()))
                .hint("A scenario has a `prompt:`."));
        }
        Ok(batch)
    }

    pub fn of_stale(context: &Context, args: &Args) -> Result<Self> {
        let (mut batch, mut checker) = (Self::default(), Checker::new(&context.settings, None));
        for path in crate::commands::cassettes(context, &args.target, None, false)? {
            let member = Cassette::load(&path).and_then(|cassette| {
                let (mut stale, mut notes) = (checker.findings(&cassette), Vec::new());
                let source = Choice::Recorded.source(&cassette, &context.settings, &mut notes)?;
                stale.extend(checker.scenario_findings(&cassette, source.as_ref(), false));
                notes.extend(
                    stale.first().map(|first| Note::Notice(format!("{} is stale: {}", path.display(), first.message))),
                );
                context.output.notes(&notes);
                (!stale.is_empty()).then(|| replacement(&cassette, source, args.from_embedded)).transpose()
            });
            match member {
                Ok(member) => batch.members.extend(member),
                Err(error) => batch.broken.push((path, error)),
            }
        }
        context.output.notes(&checker.notes);
        Ok(batch)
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
    match source.map(Ok).or_else(|| recorded.map(|source| ScenarioFile::load(&source.file))) {
        Some(file) => Ok(Member { file: file?, embedded: None, out }),
        None if from_embedded => {
            let mut scenario = cassette.data.scenario.clone();
            cassette.data.inline_session.iter().for_each(|session| scenario["session"] = session.clone());
            let text = format!("{scenario:#}");
            Ok(Member { file: ScenarioFile::load_in(Path::new(""), &out, Some(&text))?, embedded: Some(text), out })
        }
        None => Err(refuse("its source scenario cannot be found")
            .hint("Pass --from-embedded to use the copy that is frozen in it.")),
    }
}
