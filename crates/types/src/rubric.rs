//! What `semantic_matches` asks a judge, and what came of it.

use crate::focus::Focus;
use crate::input::shapes::{Glob, Text, Valid};
use crate::text::listing;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::num::{NonZeroU8, NonZeroU64};

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rubric {
    pub rubric: Valid<Vec<Text>>,
    min_pass: Option<MinPass>,
    pub judge_model: Option<String>,
    pub include_subagent_text: Option<bool>,
    pub evidence_files: Option<Valid<Vec<Glob>>>,
    /// The judge is shown this in place of the agent's words and files.
    pub focus: Option<Focus>,
    /// A transcript. A claim then holds if the run meets it at least as well as that did.
    pub reference: Option<Text>,
    /// The judge is asked up to this often, and the majority decides each claim. The default is 1.
    pub votes: Option<NonZeroU8>,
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
    pub semantic_evidence: Option<GradedEvidence>,
    /// Why the judge could not be asked.
    #[serde(skip)]
    pub error: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub index: usize,
    pub claim: String,
    pub pass: bool,
    /// In the judge's words.
    pub reason: Option<String>,
    /// Only a rubric with `votes` has them.
    pub votes: Option<Vec<bool>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GradedEvidence {
    /// `graded`, or why the judge was not asked.
    pub reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

impl GradedEvidence {
    pub fn explain(&self) -> String {
        let advice = match self.reason.as_str() {
            "no_pre_run_manifest" => return "it is not known which files the run wrote".into(),
            "focus_unreadable" => "what it is to look at cannot be shown",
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

impl Rubric {
    pub fn covers(&self, path: &str) -> bool {
        self.evidence_files.as_ref().is_none_or(|globs| globs.iter().any(|glob| glob.matches(path)))
    }

    pub fn needed(&self) -> usize {
        if let Some(MinPass::Count(count)) = self.min_pass { count.get() as usize } else { self.rubric.len() }
    }
}

/// How much of a skill's text the evaluator of a critique reads.
pub const CORPUS_CEILING: usize = 512 << 10;
