//! What has changed since a recording, split by whether a rerun can vouch for it.

use super::Tape;
use crate::cassette::{Cassette, VERSION};
use crate::fingerprint::{FileSet, Sources, changed_files};
use crate::json::{Fields, KeyOrder};
use crate::settings::Settings;
use crate::text::listing;
use crate::{Note, Result, pattern};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// Scripts and data. The rerun used them as they are now.
    pub covered: Vec<String>,
    /// Text that the model reads. With it, the model might now choose differently.
    pub model_facing: Vec<String>,
    /// Why there is no telling what has changed.
    pub unknown: Option<String>,
    /// `--allow-stale` was given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_waived: bool,
}

fn is_for_the_model(path: &str, tape: &Tape) -> bool {
    let is_prose = pattern!(r"(?i)\.(md|mdx|markdown)$").is_match(path)
        && !pattern!(r"(?i)(^|/)(readme|changelog|licen[cs]e|contributing)[^/]*$").is_match(path);
    let shapes_the_offer =
        pattern!(r"(^|/)((references?|agents|commands|output-styles)/|(plugin|marketplace|\.mcp)\.json$)");
    let tail = format!("/{path}");
    let was_read = || {
        tape.steps
            .values()
            .any(|step| step.tool == "Read" && step.input.text("file_path").is_some_and(|read| read.ends_with(&tail)))
    };
    is_prose || shapes_the_offer.is_match(path) || was_read()
}

impl Changes {
    pub fn since(
        cassette: &Cassette,
        tape: &Tape,
        sources: &Sources,
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let unknown = |why: &str| Ok(Self { unknown: Some(why.into()), ..Self::default() });
        let recorded = cassette.recording.fingerprint.as_ref();
        let Some((hash, recorded)) = recorded.and_then(|print| Some((print.skill_hash.as_ref()?, print))) else {
            return if sources.declared.is_empty() {
                Ok(Self::default())
            } else {
                unknown("the recording has no digest of the skills")
            };
        };
        let Some(files) = FileSet::read(sources, &cassette.strings("skills"), settings, notes)? else {
            return unknown("some of the skills' files cannot be read");
        };
        let order = if cassette.recording.cassette_version < VERSION { KeyOrder::Source } else { KeyOrder::Sorted };
        if files.hash(order) == *hash {
            let covered = recorded.lost_executables(&files.signatures(order), Some(&files.executables()));
            return Ok(Self { covered, ..Self::default() });
        }
        let Some(then) = &recorded.file_sigs else {
            return unknown("the skills have changed, and the recording does not list their files");
        };
        let changed = changed_files(then, &files.signatures(order), &sources.roots());
        let (model_facing, covered) = changed.into_iter().partition(|path| is_for_the_model(path, tape));
        Ok(Self { covered, model_facing, ..Self::default() })
    }

    /// A prompt hook's prompt is text for a model, and it lies among the hooks that are programs.
    pub fn count_hooks_as_read(&mut self) {
        let declares_hooks = pattern!(r"(^|/)([^/]*hooks?[^/]*|hooks/.*|settings)\.json$");
        self.model_facing.extend(self.covered.extract_if(.., |path| declares_hooks.is_match(path)));
    }

    /// Why the tape may no longer be what a model would do.
    pub fn doubt(&self) -> Option<String> {
        let named = (!self.model_facing.is_empty())
            .then(|| format!("text that it reads has changed: {}", listing(&self.model_facing)));
        let way_on = if self.is_waived { "" } else { ". Record it again, or pass --allow-stale" };
        let why = named.or(self.unknown.clone())?;
        Some(format!("the recording is stale: the model might now choose differently, because {why}{way_on}"))
    }
}
