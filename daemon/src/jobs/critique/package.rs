//! The evidence that the evaluator is shown: the graded turn and the skill's text, within fixed budgets.

use super::corpus::Corpus;
use cowork_store::review::{Recording, trace};
use cowork_types::json::Fields;
use cowork_types::rubric::CORPUS_CEILING;
use cowork_types::scrub::Scrubber;
use cowork_verdict::grading::{PromptFence, cut_mark, defuse, marked};
use serde_json::{Value, json};

const KIB: usize = 1024;
const SMALLEST_SHARE: usize = 2 * KIB;
const TOTAL: usize = 768 * KIB;
const TRANSCRIPT: usize = 128 * KIB;
const SKILL: &str = "The skill's own text";
const REFERENCES: &str = "The contents of its references";
const WORDS: &str = "All that the agent said";

pub struct Package {
    pub fence: PromptFence,
    pub text: String,
    /// The report's `evidenceBudget`.
    pub budget: Value,
}

fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Smallest first, each gets up to an equal share of what is left.
fn shares(sizes: &[usize]) -> Vec<usize> {
    let (mut order, mut shares, mut left) = (Vec::from_iter(0..sizes.len()), vec![0; sizes.len()], CORPUS_CEILING);
    order.sort_by_key(|file| sizes[*file]);
    for (done, file) in order.into_iter().enumerate() {
        let share = sizes[file].min(left / (sizes.len() - done));
        shares[file] = if share < sizes[file].min(SMALLEST_SHARE) { 0 } else { share };
        left -= shares[file];
    }
    shares
}

fn ends(text: &str) -> String {
    if text.len() <= TRANSCRIPT {
        return text.into();
    }
    let (start, end) =
        (head(text, TRANSCRIPT * 45 / 100), &text[text.ceil_char_boundary(text.len() - TRANSCRIPT * 55 / 100)..]);
    format!("{start}{}{end}", cut_mark(text.len() - start.len() - end.len()))
}

impl Package {
    /// `inputs` names the uploads and folders.
    pub fn new(turn: &Recording, corpus: &Corpus, inputs: &str, scrubber: &Scrubber) -> Self {
        let (result, clean) = (&turn.result, |text: &str| defuse(&scrubber.text(text)));
        let capped = |text: String, kib| {
            let text = clean(&text);
            marked(head(&text, kib * KIB), &text)
        };
        let of_subagents = |keys: &[&str]| {
            let picked = result
                .list("subagents")
                .iter()
                .map(|subagent| Value::from_iter(keys.iter().map(|key| (*key, subagent[*key].clone()))));
            Value::from_iter(picked)
        };
        let references = corpus.references.iter().filter_map(|(name, text)| Some((name, text.as_ref()?)));
        let files: Vec<_> = corpus
            .main
            .iter()
            .map(|(name, text)| (name, text))
            .chain(references)
            .map(|(name, text)| (clean(name), clean(text)))
            .collect();
        let sizes: Vec<_> = files.iter().map(|(_, text)| text.len()).collect();
        let (mut bodies, mut cuts) = (Vec::new(), Vec::new());
        for ((name, text), share) in files.iter().zip(shares(&sizes)) {
            let kept = head(text, share);
            cuts.extend((kept.len() < text.len()).then(
                || json!({"name": name, "keptBytes": kept.len(), "totalBytes": text.len(), "omitted": share == 0}),
            ));
            bodies.push(format!("file: {name}\n{}\n", marked(kept, text)));
        }
        let accessed = json!({"main agent": result["referencesAccessed"], "sub-agents": of_subagents(&["dispatchAgentType", "referencesAccessed"])});
        let mut sections = [
            ("The final answer", capped(result.string("finalMessage").unwrap_or_default(), 4)),
            (
                "How the run ended",
                capped(json!({"result": result["result"], "outcome": result["outcome"]}).to_string(), 2),
            ),
            ("Calls by tool", capped(result["toolCounts"].to_string(), 2)),
            ("Calls by skill", capped(result["skillActivity"].to_string(), 2)),
            ("Sub-agents", capped(of_subagents(&["dispatchAgentType", "description"]).to_string(), 2)),
            ("Their web searches", capped(cowork_types::json::to_value(trace::searches(turn)).to_string(), 8)),
            ("Reference files that were seen to be opened", capped(accessed.to_string(), 32)),
            (
                SKILL,
                if corpus.status == "readable" { String::new() } else { format!("SKILL.md is {}.\n", corpus.status) }
                    + &bodies[..corpus.main.len()].concat(),
            ),
            (
                "The names of its references",
                capped(corpus.references.iter().map(|(name, _)| format!("{name}\n")).collect(), 32),
            ),
            (REFERENCES, bodies[corpus.main.len()..].concat()),
            ("What the user attached", capped(inputs.into(), 1)),
            (WORDS, ends(&clean(&Vec::from_iter(turn.said()).join("\n")))),
        ];
        let (mut excess, mut trims) =
            (sections.iter().map(|(_, body)| body.len()).sum::<usize>().saturating_sub(TOTAL), Vec::new());
        for title in [REFERENCES, SKILL, WORDS] {
            let Some((_, body)) = sections.iter_mut().find(|(other, _)| *other == title && excess > 0) else {
                continue;
            };
            let kept = head(body, body.len().saturating_sub(excess));
            trims.push(json!({"section": title, "droppedBytes": body.len() - kept.len()}));
            (excess, *body) = (excess.saturating_sub(body.len() - kept.len()), marked(kept, body));
        }
        let fence = PromptFence::fresh();
        let text: String = sections.iter().map(|(title, body)| fence.section(title, body)).collect();
        let budget = json!({
            "corpusBytes": sizes.iter().sum::<usize>(), "corpusCeiling": CORPUS_CEILING, "corpusCuts": cuts, "corpusExcluded": corpus.excluded,
            "trimRecord": trims, "packageTruncated": text.contains("[cowork cut "),
        });
        Self { fence, text, budget }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_files_stay_whole_and_no_sliver_is_kept() {
        assert_eq!(shares(&[900 * KIB, 12 * KIB, 300 * KIB]), [250 * KIB, 12 * KIB, 250 * KIB]);
        let many = shares(&[100 * KIB; 300]);
        assert!(
            many.iter().all(|share| *share == 0 || *share >= SMALLEST_SHARE)
                && many.iter().sum::<usize>() == CORPUS_CEILING
        );
    }
}
