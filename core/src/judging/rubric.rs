//! `semantic_matches`: what the judge is shown, and what its reply means.

use super::{Armour, defuse, marked, only_reading};
use crate::evidence::Evidence;
use crate::evidence::authored::{self, Roots};
use crate::input::shapes::{Glob, Text, Valid};
use crate::json::Fields;
use crate::scrub::Scrubber;
use crate::text::{cut, listing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::num::NonZeroU64;

pub const DEFAULT_TOTAL_BYTES: u64 = 65_536;
const FILE_BYTES: usize = 16_384;
const MAX_READ_BYTES: u64 = 16 << 20;
const DOCUMENT_CHARS: usize = 262_144;

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rubric {
    rubric: Valid<Vec<Text>>,
    min_pass: Option<MinPass>,
    pub judge_model: Option<String>,
    include_subagent_text: Option<bool>,
    evidence_files: Option<Valid<Vec<Glob>>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected `all` or a whole number, 1 or more")]
enum MinPass {
    All(All),
    Count(NonZeroU64),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum All {
    All,
}

/// What came of one rubric. It is stored with the assertion's result.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grade {
    pub semantic_claims: Option<Vec<Claim>>,
    pub judge_model: Option<String>,
    /// The judge replied twice, and neither reply could be read.
    pub judge_invalid: Option<bool>,
    pub semantic_evidence: Option<Showing>,
    /// Why the judge could not be asked.
    #[serde(skip)]
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub index: usize,
    pub claim: String,
    pub pass: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Showing {
    /// `graded`, or why the judge was not asked.
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

impl Showing {
    fn of<'a>(reason: &str, files: impl IntoIterator<Item = &'a Captured>) -> Self {
        Self { reason: reason.into(), paths: files.into_iter().map(|file| file.path.clone()).collect() }
    }

    pub fn explain(&self) -> String {
        let advice = match self.reason.as_str() {
            "no_pre_run_manifest" => return "it is not known which files the run wrote".into(),
            "transcript_too_long" => return "what the agent said does not fit in what a judge reads".into(),
            "scope_matched_nothing" => "`evidence_files` matches none of the files written",
            "authored_evidence_truncated" => {
                "these files do not fit in what a judge reads; name fewer in `evidence_files`"
            }
            _ => {
                "these files cannot be shown whole; narrow `evidence_files`, or raise COWORK_HARNESS_AUTHORED_TOTAL_BYTES"
            }
        };
        format!("{advice}: {}", listing(&self.paths))
    }
}

pub struct Captured {
    path: String,
    is_delivered: bool,
    /// Scrubbed, or why it cannot be shown whole.
    text: Result<String, Loss>,
}

#[derive(PartialEq)]
enum Loss {
    Omitted,
    Cut,
}

/// Reads the authored files once for all rubrics, within one budget. Those that a rubric names go first.
pub fn capture(
    rubrics: &[&Rubric],
    evidence: &Evidence,
    roots: Roots,
    total_bytes: u64,
    scrubber: &Scrubber,
) -> Option<Vec<Captured>> {
    let is_named = |path: &str| rubrics.iter().any(|rubric| rubric.evidence_files.is_some() && rubric.covers(path));
    let (mut files, mut left) = (authored::list(evidence)?, total_bytes as usize);
    files.sort_by_cached_key(|file| !is_named(file.path));
    let read = |file: &authored::Authored| {
        let bytes = file.read(roots, if left == 0 { 0 } else { MAX_READ_BYTES }).map_err(|_| Loss::Omitted);
        let text = bytes.map(|bytes| scrubber.text(&String::from_utf8_lossy(&bytes)).into_owned()).and_then(|text| {
            let room = if is_named(file.path) { left } else { left.min(FILE_BYTES) };
            left -= text.len().min(room);
            if text.len() <= room { Ok(text) } else { Err(Loss::Cut) }
        });
        Captured { path: file.path.into(), is_delivered: file.is_delivered, text }
    };
    Some(files.iter().map(read).collect())
}

impl Rubric {
    fn covers(&self, path: &str) -> bool {
        self.evidence_files.as_ref().is_none_or(|globs| globs.iter().any(|glob| glob.matches(path)))
    }

    pub fn needed(&self) -> usize {
        if let Some(MinPass::Count(count)) = self.min_pass { count.get() as usize } else { self.rubric.len() }
    }

    fn shown<'a>(&self, files: Option<&'a [Captured]>) -> Result<Vec<&'a Captured>, Showing> {
        let files = files.ok_or(Showing::of("no_pre_run_manifest", []))?;
        let (shown, is_scoped) =
            (Vec::from_iter(files.iter().filter(|file| self.covers(&file.path))), self.evidence_files.is_some());
        let lost: Vec<_> = shown.iter().copied().filter(|file| file.text.is_err()).collect();
        Err(match lost.iter().any(|file| file.text == Err(Loss::Omitted)) {
            _ if is_scoped && shown.is_empty() => Showing::of("scope_matched_nothing", files),
            _ if lost.is_empty() => return Ok(shown),
            _ if !is_scoped => Showing::of("evidence_incomplete", lost),
            true => Showing::of("in_scope_omitted", lost),
            false => Showing::of("in_scope_truncated", lost),
        })
    }

    /// An error means that no grade could be trusted, so none is paid for.
    pub fn prompt(
        &self,
        evidence: &Evidence,
        files: Option<&[Captured]>,
        scrubber: &Scrubber,
    ) -> Result<(String, Showing), Showing> {
        let (armour, shown) = (Armour::fresh(), self.shown(files)?);
        let shown_as = |text: &str| defuse(&scrubber.text(text));
        let answer = shown_as(evidence.final_message.as_deref().unwrap_or_default());
        // The next section has all of it.
        let mut document = armour.section("The final answer", &marked(cut(&answer, 32_768), &answer));
        document +=
            &armour.section("All that the agent said", &shown_as(evidence.transcript.as_deref().unwrap_or_default()));
        for subagent in evidence.subagents.iter().flatten().filter(|_| self.include_subagent_text == Some(true)) {
            let said =
                subagent.reasoning.iter().flatten().filter(|turn| turn.kind == "text").map(|turn| turn.text.as_str());
            document += &armour.section("What a sub-agent said", &shown_as(&Vec::from_iter(said).join("\n")));
        }
        let is_too_long = |document: &str| cut(document, DOCUMENT_CHARS).len() < document.len();
        if is_too_long(&document) {
            return Err(Showing::of("transcript_too_long", []));
        }
        for file in &shown {
            let title =
                if file.is_delivered { "A file that it wrote" } else { "A scratch file, which the user never gets" };
            document += &armour.section(
                title,
                &defuse(&format!(
                    "path: {}\n\n{}",
                    scrubber.text(&file.path),
                    file.text.as_deref().unwrap_or_default()
                )),
            );
        }
        if is_too_long(&document) {
            return Err(Showing::of("authored_evidence_truncated", shown));
        }
        let claims: String = self
            .rubric
            .iter()
            .enumerate()
            .map(|(index, claim)| format!("{index}. {}\n", scrubber.text(claim)))
            .collect();
        let prompt = format!(
            "{}You are grading what an AI agent produced. {}\n\n{document}{}{claims}\n{}Take each claim literally and on its own. It passes only \
             if the evidence shows it to be true; when the evidence is silent or unclear, it fails. Reply with one JSON object and nothing \
             else, with each index exactly once: {{\"results\":[{{\"index\":0,\"pass\":<true or false>}}, …]}}\n",
            armour.heading("Your task"),
            armour.explanation(),
            armour.heading("The claims"),
            armour.heading("Your reply"),
        );
        Ok((prompt, Showing::of("graded", shown)))
    }

    pub fn read_reply(&self, reply: &str) -> Option<Vec<Claim>> {
        let claims = only_reading(reply, |object| {
            let results = Some(object.list("results")).filter(|results| results.len() == self.rubric.len())?;
            let claim = |(index, claim): (usize, &Text)| {
                Some(Claim {
                    index,
                    claim: claim.to_string(),
                    pass: results.iter().find(|result| result["index"] == index)?["pass"].as_bool()?,
                })
            };
            self.rubric.iter().enumerate().map(claim).collect()
        });
        claims.ok()
    }
}
