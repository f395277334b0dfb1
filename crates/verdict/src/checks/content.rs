//! Reads the files that a check names as text or as documents, and `artifact_text`.

use super::files::{self, is_read_only};
use super::paths::{file_miss, tree};
use super::{Finding, Matcher, Miss, Subject, Want, holds, with_text, within};
use cowork_types::assertions::arguments::TextMatchers;
use cowork_types::document::{self, Document, Unreadable};
use cowork_types::input::shapes::Text;
use cowork_types::text::{excerpt, listing, nfc};

const MAX_TEXT_BYTES: u64 = 10 << 20;

fn refuse_input(path: &str, run: &Subject) -> Result<(), Miss> {
    let why = || Miss::Unavailable(format!("{path} is in a read-only folder, so the run did not write it"));
    if is_read_only(path, run) { Err(why()) } else { Ok(()) }
}

pub(super) fn text_of(path: &str, run: &Subject) -> Result<String, Miss> {
    let bytes = tree(run)?.read(path, MAX_TEXT_BYTES).map_err(|error| file_miss(path, error, run))?;
    refuse_input(path, run)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') || text.starts_with("%PDF-") {
        return Err(Miss::Unavailable(format!("{path} is not text in UTF-8, or in UTF-16 with a byte-order mark")));
    }
    Ok(text.into())
}

/// `None` for a file whose name is that of no document.
pub(super) fn with_document(path: &str, run: &Subject, check: impl FnOnce(&Document) -> Finding) -> Option<Finding> {
    let read = || tree(run)?.document(path).map_err(|error| file_miss(path, error, run));
    let reading = read().transpose()?.and_then(|reading| refuse_input(path, run).map(|()| reading));
    Some(reading.and_then(|reading| match &*reading {
        Ok(document) => check(document),
        Err(why @ Unreadable::Corrupt(_)) => Err(Miss::Failed(format!("{path} {why}"))),
        Err(why) => Err(Miss::Unavailable(format!("{path} {why}"))),
    }))
}

/// Holds `check` to each of the files.
pub(super) fn each(paths: &[String], check: impl Fn(&str) -> Finding) -> Finding {
    let findings = paths.iter().map(|path| check(path)).collect::<Result<Vec<_>, _>>()?;
    Ok(if let [only] = findings.as_slice() { only.clone() } else { listing(findings) })
}

/// A page breaks its lines where it likes, so any run of white space stands for any other.
fn flowing(text: &str) -> String {
    Vec::from_iter(nfc(text).split_whitespace()).join(" ")
}

/// It is looked for in a text that is [`flowing`].
struct Phrase<'a>(&'a Text);

impl std::fmt::Display for Phrase<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl Matcher for Phrase<'_> {
    fn is_in(&self, text: &str) -> Result<bool, Miss> {
        Ok(text.contains(&flowing(self.0)))
    }
}

fn in_text(wanted: &TextMatchers, path: &str, text: &str, document: Option<&Document>) -> Finding {
    let has_phrases = wanted.contains.is_some() || wanted.not_contains.is_some();
    let flowing = document.filter(|_| has_phrases).map(|_| flowing(text));
    let search = |want, matcher: &dyn Matcher, text: &str| {
        let finding = within(want, matcher, [(text, false)], path);
        let is_found = finding.is_ok() == (want == Want::Some);
        match document.filter(|_| !is_found).and_then(Document::doubt) {
            Some(why) if !matches!(finding, Err(Miss::Unavailable(_))) => {
                Err(Miss::Unavailable(format!("`{matcher}` is not in what could be read of {path}, and {why}")))
            }
            _ => finding,
        }
    };
    // A connected folder may hold what git ignores, and that stays out of results.
    let shown = |finding, want, matcher: &dyn Matcher| match path.starts_with("outputs/") {
        true => with_text(finding, want, matcher, || text.into()),
        false => finding,
    };
    let mut findings = Vec::new();
    for (want, phrases, regex) in
        [(Want::Some, &wanted.contains, &wanted.matches), (Want::None, &wanted.not_contains, &wanted.not_matches)]
    {
        for phrase in phrases.iter().flat_map(|phrases| phrases.iter()) {
            let finding = match &flowing {
                Some(flowing) if want == Want::Some => {
                    with_nearest(search(want, &Phrase(phrase), flowing), phrase, &[text])
                }
                Some(flowing) => search(want, &Phrase(phrase), flowing),
                None => search(want, phrase, text),
            };
            findings.push(shown(finding, want, phrase)?);
        }
        findings.extend(regex.as_ref().map(|regex| shown(search(want, &**regex, text), want, &**regex)).transpose()?);
    }
    holds(!findings.is_empty(), "no matcher is given, so it checks nothing".into()).map(|_| findings.join(", "))
}

pub(super) fn text(wanted: &TextMatchers, run: &Subject) -> Finding {
    files::sees_delivery(run)?;
    each(&files::deliverables(&wanted.artifact, wanted.authored, run)?, |path| {
        let of_document = || with_document(path, run, |it| in_text(wanted, path, &it.text(), Some(it)));
        let of_document = (!document::is_csv(path)).then(of_document).flatten();
        of_document.unwrap_or_else(|| in_text(wanted, path, &text_of(path, run)?, None))
    })
}

/// Adds the passage that starts most like the missing text, for texts that the user cannot simply open.
pub(super) fn with_nearest(finding: Finding, wanted: &str, texts: &[&str]) -> Finding {
    const MAX_WORDS: usize = 20;
    let Err(Miss::Failed(why)) = finding else { return finding };
    let starts = Vec::from_iter(wanted.match_indices(' ').take(MAX_WORDS).map(|(end, _)| &wanted[..end]));
    let passage = |start: &&str| texts.iter().find_map(|text| Some(&text[text.find(start)?..]));
    let nearest = starts.iter().rev().filter(|start| start.len() > 3).find_map(passage);
    let line = |passage: &str| excerpt(passage.lines().next().unwrap_or_default(), wanted.chars().count() + 20);
    Err(Miss::Failed(nearest.map_or(why.clone(), |passage| format!("{why}; the nearest is `{}`", line(passage)))))
}
