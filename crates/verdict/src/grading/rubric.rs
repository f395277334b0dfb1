//! `semantic_matches`: what the judge is shown, and what its reply means.

use super::{PromptFence, defuse, marked, only_reading};
use crate::authored::{self, Roots};
use cowork_types::evidence::Evidence;
use cowork_types::input::shapes::Text;
use cowork_types::json::Fields;
use cowork_types::rubric::{Claim, GradedEvidence, Rubric};
use cowork_types::scrub::Scrubber;
use cowork_types::text::cut;

pub const DEFAULT_TOTAL_BYTES: u64 = 65_536;
const FILE_BYTES: usize = 16_384;
const MAX_READ_BYTES: u64 = 16 << 20;
const DOCUMENT_CHARS: usize = 262_144;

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
        let text = file.text(roots, if left == 0 { 0 } else { MAX_READ_BYTES }).map_err(|_| Loss::Omitted);
        let text = text.map(|text| scrubber.text(&text).into_owned()).and_then(|text| {
            let room = if is_named(file.path) { left } else { left.min(FILE_BYTES) };
            left -= text.len().min(room);
            if text.len() <= room { Ok(text) } else { Err(Loss::Cut) }
        });
        Captured { path: file.path.into(), is_delivered: file.is_delivered, text }
    };
    Some(files.iter().map(read).collect())
}

fn shown<'a>(rubric: &Rubric, files: Option<&'a [Captured]>) -> Result<Vec<&'a Captured>, GradedEvidence> {
    let files = files.ok_or(showing("no_pre_run_manifest", []))?;
    let (shown, is_scoped) =
        (Vec::from_iter(files.iter().filter(|file| rubric.covers(&file.path))), rubric.evidence_files.is_some());
    let lost: Vec<_> = shown.iter().copied().filter(|file| file.text.is_err()).collect();
    Err(match lost.iter().any(|file| file.text == Err(Loss::Omitted)) {
        _ if is_scoped && shown.is_empty() => showing("scope_matched_nothing", files),
        _ if lost.is_empty() => return Ok(shown),
        _ if !is_scoped => showing("evidence_incomplete", lost),
        true => showing("in_scope_omitted", lost),
        false => showing("in_scope_truncated", lost),
    })
}

/// An error means that no grade could be trusted, so none is paid for.
pub fn prompt(
    rubric: &Rubric,
    evidence: &Evidence,
    files: Option<&[Captured]>,
    scrubber: &Scrubber,
) -> Result<(String, GradedEvidence), GradedEvidence> {
    let (fence, shown) = (PromptFence::fresh(), shown(rubric, files)?);
    let shown_as = |text: &str| defuse(&scrubber.text(text));
    let answer = shown_as(evidence.final_message.as_deref().unwrap_or_default());
    // The next section has all of it.
    let mut document = fence.section("The final answer", &marked(cut(&answer, 32_768), &answer));
    document += &fence.section(
        "All that the agent said",
        &shown_as(evidence.transcript.get().map(String::as_str).unwrap_or_default()),
    );
    for subagent in evidence.subagents.seen().iter().filter(|_| rubric.include_subagent_text == Some(true)) {
        let said =
            subagent.reasoning.iter().flatten().filter(|turn| turn.kind == "text").map(|turn| turn.text.as_str());
        document += &fence.section("What a sub-agent said", &shown_as(&Vec::from_iter(said).join("\n")));
    }
    let is_too_long = |document: &str| cut(document, DOCUMENT_CHARS).len() < document.len();
    if is_too_long(&document) {
        return Err(showing("transcript_too_long", []));
    }
    for file in &shown {
        let title =
            if file.is_delivered { "A file that it wrote" } else { "A scratch file, which the user never gets" };
        document += &fence.section(
            title,
            &defuse(&format!("path: {}\n\n{}", scrubber.text(&file.path), file.text.as_deref().unwrap_or_default())),
        );
    }
    if is_too_long(&document) {
        return Err(showing("authored_evidence_truncated", shown));
    }
    let claims: String =
        rubric.rubric.iter().enumerate().map(|(index, claim)| format!("{index}. {}\n", scrubber.text(claim))).collect();
    let prompt = format!(
        "{}You are grading what an AI agent produced. {}\n\n{document}{}{claims}\n{}Take each claim literally and on its own. It passes only \
         if the evidence shows it to be true; when the evidence is silent or unclear, it fails. Reply with one JSON object and nothing \
         else, with each index exactly once: {{\"results\":[{{\"index\":0,\"pass\":<true or false>}}, …]}}\n",
        fence.heading("Your task"),
        fence.explanation(),
        fence.heading("The claims"),
        fence.heading("Your reply"),
    );
    Ok((prompt, showing("graded", shown)))
}

pub fn read_reply(rubric: &Rubric, reply: &str) -> Option<Vec<Claim>> {
    let claims = only_reading(reply, |object| {
        let results = Some(object.list("results")).filter(|results| results.len() == rubric.rubric.len())?;
        let claim = |(index, claim): (usize, &Text)| {
            Some(Claim {
                index,
                claim: claim.to_string(),
                pass: results.iter().find(|result| result["index"] == index)?["pass"].as_bool()?,
            })
        };
        rubric.rubric.iter().enumerate().map(claim).collect()
    });
    claims.ok()
}

fn showing<'a>(reason: &str, files: impl IntoIterator<Item = &'a Captured>) -> GradedEvidence {
    GradedEvidence { reason: reason.into(), paths: files.into_iter().map(|file| file.path.clone()).collect() }
}
