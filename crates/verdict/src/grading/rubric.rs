//! `semantic_matches`: what the judge is shown, and what its reply means.

use super::{PromptFence, cut_mark, defuse, marked, only_reading};
use crate::authored::{self, Roots};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::material::Material;
use cowork_types::focus::{Focus, RunText};
use cowork_types::input::shapes::TextOr;
use cowork_types::json::Fields;
use cowork_types::rubric::{Claim, GradedEvidence, Rubric};
use cowork_types::scrub::Scrubber;
use cowork_types::text::{cut, excerpt};

pub const DEFAULT_TOTAL_BYTES: u64 = 65_536;
const FILE_BYTES: usize = 16_384;
const MAX_READ_BYTES: u64 = 16 << 20;
const REASON_CHARS: usize = 600;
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
    Ok((ask(rubric, &fence, &document, scrubber), showing("graded", shown)))
}

/// For a rubric with a `focus`. A text that is too long loses its middle, and the judge is told so.
pub fn focused_prompt(
    rubric: &Rubric,
    focus: &Focus,
    evidence: &Evidence,
    scrubber: &Scrubber,
) -> Result<(String, GradedEvidence), GradedEvidence> {
    let fence = PromptFence::fresh();
    let text = match evidence.material(focus) {
        Some(Material::Text(text)) => text,
        Some(Material::Image { .. }) => "It is the picture that comes with this message.",
        Some(Material::Missing(why) | Material::Unknown(why)) => {
            return Err(GradedEvidence { reason: "focus_unreadable".into(), paths: vec![why.clone()] });
        }
        None => return Err(GradedEvidence { reason: "focus_unreadable".into(), paths: vec![focus.to_string()] }),
    };
    let title = match focus {
        TextOr::Short(RunText::LastMessage) => "The agent's final answer",
        TextOr::Short(RunText::Trace) => "The agent's messages",
        TextOr::Short(RunText::Files) => "The paths of the files that the agent created",
        TextOr::Short(RunText::MockCalls) => "The agent's calls of its connectors",
        TextOr::Short(RunText::Run) => "What the agent was asked, did and wrote",
        TextOr::Long(_) => "A file that the agent left",
    };
    let document = fence.section(title, &without_middle(&defuse(&scrubber.text(text)), DOCUMENT_CHARS));
    Ok((ask(rubric, &fence, &document, scrubber), showing("graded", [])))
}

fn without_middle(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(max_bytes / 2), text.ceil_char_boundary(text.len() - max_bytes / 2));
    [&text[..head], &cut_mark(tail - head), &text[tail..]].concat()
}

fn ask(rubric: &Rubric, fence: &PromptFence, document: &str, scrubber: &Scrubber) -> String {
    let claims: String =
        rubric.rubric.iter().enumerate().map(|(index, claim)| format!("{index}. {}\n", scrubber.text(claim))).collect();
    let (reference, rule) = match &rubric.reference {
        Some(text) => (
            fence.section("A reference run", &without_middle(&defuse(&scrubber.text(text)), DOCUMENT_CHARS / 2)),
            "A claim passes only if the agent meets it at least as well as the reference run does.",
        ),
        None => (
            String::new(),
            "Take each claim literally and on its own. It passes only if the evidence shows it to be true or, where it \
             spells out when to pass and when to fail, if the evidence meets those terms.",
        ),
    };
    format!(
        "{}You are grading what an AI agent produced. {}\n\n{document}{reference}{}{claims}\n{}{rule} When the evidence is silent \
         or unclear, or the claim depends on text that was cut, it fails. Reply with one JSON object and nothing else, with each \
         index exactly once: {{\"results\":[{{\"index\":0,\"reason\":\"<one sentence>\",\"pass\":<true or false>}}, …]}}\n",
        fence.heading("Your task"),
        fence.explanation(),
        fence.heading("The claims"),
        fence.heading("Your reply"),
    )
}

pub fn read_reply(rubric: &Rubric, reply: &str) -> Option<Vec<Claim>> {
    let claim = |index: usize, pass, reason: Option<&str>| Claim {
        index,
        claim: rubric.rubric[index].to_string(),
        pass,
        reason: reason.map(|text| excerpt(text, REASON_CHARS)),
        votes: None,
    };
    // Criteria that are written for `claude plugin eval` often ask for just one of these words.
    if let (1, word @ ("PASS" | "FAIL")) = (rubric.rubric.len(), reply.trim().trim_end_matches('.')) {
        return Some(vec![claim(0, word == "PASS", None)]);
    }
    let claims = only_reading(reply, |object| {
        let results = Some(object.list("results")).filter(|results| results.len() == rubric.rubric.len())?;
        let read = |index| {
            let result = results.iter().find(|result| result["index"] == index)?;
            Some(claim(index, result["pass"].as_bool()?, result.text("reason")))
        };
        (0..results.len()).map(read).collect()
    });
    claims.ok()
}

/// The majority's grade of each claim, or `None` while one of the `votes` still to come could turn it. A tie fails.
pub fn majority(ballots: &[Vec<Claim>], votes: usize) -> Option<Vec<Claim>> {
    let decide = |index: usize| {
        let cast = Vec::from_iter(ballots.iter().map(|claims| claims[index].pass));
        let ayes = cast.iter().filter(|pass| **pass).count();
        let pass = (ayes * 2 > votes).then_some(true).or(((cast.len() - ayes) * 2 >= votes).then_some(false))?;
        let agreeing = ballots.iter().map(|claims| &claims[index]).find(|claim| claim.pass == pass)?;
        Some(Claim { votes: (votes > 1).then_some(cast), ..agreeing.clone() })
    };
    (0..ballots.first()?.len()).map(decide).collect()
}

fn showing<'a>(reason: &str, files: impl IntoIterator<Item = &'a Captured>) -> GradedEvidence {
    GradedEvidence { reason: reason.into(), paths: files.into_iter().map(|file| file.path.clone()).collect() }
}
