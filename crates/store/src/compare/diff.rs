//! A diff that is short enough to read, however long the texts.

use cowork_types::result::rerun::Texts;
use similar::{Algorithm, ChangeTag};

const CONTEXT: usize = 2;
const MAX_COMPARED: usize = 500;
const MAX_SHOWN: usize = 40;
const WIDTH: usize = 200;

/// Of each text that is kept for a diff editor, and how much of that comes before the first difference.
const MAX_KEPT_BYTES: usize = 32 << 10;
const LEAD_BYTES: usize = 2 << 10;

#[derive(Debug, PartialEq)]
pub struct Diff {
    pub short: String,
    /// `None` where the difference is only told in words.
    pub texts: Option<Texts>,
}

impl Diff {
    pub fn of(old: &[&str], new: &[&str]) -> Self {
        let texts = [old, new].map(|lines| lines.join("\n"));
        let same = texts[0].bytes().zip(texts[1].bytes()).take_while(|(a, b)| a == b).count();
        let is_long = texts.iter().any(|text| text.len() > MAX_KEPT_BYTES);
        let [recorded, current] = texts.map(|text| {
            let start = text.floor_char_boundary(if is_long { same.saturating_sub(LEAD_BYTES) } else { 0 });
            let end = text.floor_char_boundary(start + MAX_KEPT_BYTES);
            let mark = |is_cut| if is_cut { "…" } else { "" };
            format!("{}{}{}", mark(start > 0), &text[start..end], mark(end < text.len()))
        });
        Self { short: render(old, new), texts: Some(Texts { recorded, current }) }
    }

    pub fn in_words(short: String) -> Self {
        Self { short, texts: None }
    }

    #[must_use]
    pub fn under(self, heading: &str) -> Self {
        Self { short: format!("{heading}\n{}", self.short), ..self }
    }
}

/// A long line counts as several, so that a change at its end is shown.
fn pieces<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    for mut rest in lines.iter().copied() {
        while rest.len() > WIDTH {
            let (head, tail) = rest.split_at(rest.floor_char_boundary(WIDTH));
            pieces.push(head);
            rest = tail;
        }
        pieces.push(rest);
    }
    pieces
}

/// Each line starts with `-` (recorded), `+` (new) or a space, and `…` stands for those left out.
pub fn render(old: &[&str], new: &[&str]) -> String {
    let (old, new) = (pieces(old), pieces(new));
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count().saturating_sub(CONTEXT);
    let is_cut = old.len().max(new.len()) > start + MAX_COMPARED;
    let [old, new] = [&old, &new].map(|lines| &lines[start..lines.len().min(start + MAX_COMPARED)]);
    let mut shown = Vec::new();
    for group in similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, old, new), CONTEXT) {
        shown.extend((!shown.is_empty() || start > 0).then(|| "…".to_owned()));
        shown.extend(group.iter().flat_map(|op| op.iter_changes(old, new)).map(|change| {
            let mark = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            format!("{mark}{}", change.value())
        }));
    }
    // The end is kept too: it holds the new lines of a long replacement, and a traceback's cause.
    if shown.len() > MAX_SHOWN {
        shown.splice(MAX_SHOWN / 2..shown.len() - MAX_SHOWN / 2, ["…".to_owned()]);
    }
    shown.extend(is_cut.then(|| "…".to_owned()));
    shown.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_are_kept_from_near_their_first_difference() {
        let [old, new] = ["1", "2"].map(|middle| ["é".repeat(50_000), "é".repeat(50_000)].join(middle));
        let Texts { recorded, current } = Diff::of(&[&old], &[&new]).texts.unwrap();
        assert!(recorded.starts_with("…é") && recorded.ends_with("é…") && recorded.len() < MAX_KEPT_BYTES + 7);
        assert!(recorded != current && recorded.replace('1', "2") == current);
    }

    #[test]
    fn a_change_at_the_end_of_a_long_line_is_shown() {
        let [old, new] = ["1", "2"].map(|end| "é".repeat(50_000) + end);
        let diff = render(&[&old], &[&new]);
        assert!(diff.ends_with("\n-1\n+2") && diff.len() < 500, "{diff}");
    }
}
