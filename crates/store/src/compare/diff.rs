//! A diff that is short enough to read, however long the texts.

use similar::{Algorithm, ChangeTag};

const CONTEXT: usize = 2;
const MAX_COMPARED: usize = 500;
const MAX_SHOWN: usize = 40;
const WIDTH: usize = 200;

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

    use crate::compare::diff::render;
    #[test]
    fn a_change_at_the_end_of_a_long_line_is_shown() {
        let [old, new] = ["1", "2"].map(|end| "é".repeat(50_000) + end);
        let diff = render(&[&old], &[&new]);
        assert!(diff.ends_with("\n-1\n+2") && diff.len() < 500, "{diff}");
    }
}
