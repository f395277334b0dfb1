//! What has changed since a recording, split by whether a rerun can vouch for it.

use super::recorded_turns::RecordedTurns;
use crate::cassette::{Cassette, VERSION};
use cowork_plan::fingerprint::changed::changed_files;
use cowork_plan::fingerprint::files::FileSet;
use cowork_plan::fingerprint::sources::Sources;
use cowork_types::json::{Fields, KeyOrder};
use cowork_types::result::rerun::Changes;
use cowork_types::settings::Settings;
use cowork_types::{Note, Result, pattern};

fn is_for_the_model(path: &str, recorded_turns: &RecordedTurns) -> bool {
    let is_prose = pattern!(r"(?i)\.(md|mdx|markdown)$").is_match(path)
        && !pattern!(r"(?i)(^|/)(readme|changelog|licen[cs]e|contributing)[^/]*$").is_match(path);
    let shapes_the_offer =
        pattern!(r"(^|/)((references?|agents|commands|output-styles)/|(plugin|marketplace|\.mcp)\.json$)");
    let tail = format!("/{path}");
    let was_read = || {
        recorded_turns
            .steps
            .values()
            .any(|step| step.tool == "Read" && step.input.text("file_path").is_some_and(|read| read.ends_with(&tail)))
    };
    is_prose || shapes_the_offer.is_match(path) || was_read()
}

pub fn since(
    cassette: &Cassette,
    recorded_turns: &RecordedTurns,
    sources: &Sources,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Changes> {
    let unknown = |why: &str| Ok(Changes { unknown: Some(why.into()), ..Changes::default() });
    let recorded = cassette.data.fingerprint.as_ref();
    let Some((hash, recorded)) = recorded.and_then(|print| Some((print.skill_hash.as_ref()?, print))) else {
        return if sources.declared.is_empty() {
            Ok(Changes::default())
        } else {
            unknown("the recording has no digest of the skills")
        };
    };
    let Some(files) = FileSet::read(sources, &cassette.strings("skills"), settings, notes)? else {
        return unknown("some of the skills' files cannot be read");
    };
    let order = if cassette.data.cassette_version < VERSION { KeyOrder::Source } else { KeyOrder::Sorted };
    if files.hash(order) == *hash {
        let covered = recorded.lost_executables(&files.signatures(order), Some(&files.executables()));
        return Ok(Changes { covered, ..Changes::default() });
    }
    let Some(then) = &recorded.file_sigs else {
        return unknown("the skills have changed, and the recording does not list their files");
    };
    let changed = changed_files(then, &files.signatures(order), &sources.roots());
    let (model_facing, covered) = changed.into_iter().partition(|path| is_for_the_model(path, recorded_turns));
    Ok(Changes { covered, model_facing, ..Changes::default() })
}
