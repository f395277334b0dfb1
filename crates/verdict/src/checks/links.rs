//! `computer://` links, by which the agent hands a file to the user.

use super::{Finding, Subject, holds, need, paths};
use cowork_types::pattern;

pub const SCHEME: &str = "computer://";

/// The decoded path of each link in `text`.
pub fn find(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(SCHEME) {
        let end = match before {
            _ if before.ends_with('`') => after.find('`'),
            _ if before.ends_with("](") => end_of_link(after, |c| c == '\n'),
            _ => end_of_link(after, |c| c.is_whitespace() || "\"`]\\".contains(c)),
        };
        let (link, tail) = after.split_at(end.unwrap_or(after.len()));
        paths.extend(
            (!link.is_empty()).then(|| percent_encoding::percent_decode_str(link).decode_utf8_lossy().into_owned()),
        );
        rest = tail;
    }
    paths
}

/// The first unbalanced `)`, or the first stop outside parentheses.
fn end_of_link(text: &str, is_stop: fn(char) -> bool) -> Option<usize> {
    let mut depth = 0;
    text.find(|c| {
        depth += i64::from(c == '(') - i64::from(c == ')');
        depth < 0 || (depth == 0 && is_stop(c))
    })
}

pub(super) fn resolve(needs_one: bool, run: &Subject) -> Finding {
    let links = find(need(run.evidence.transcript.get().map(String::as_str), "its transcript")?);
    let tree = paths::tree(run)?;
    if run.evidence.cloud.is_some() {
        return holds(!needs_one && links.is_empty(), "on the cloud lane a computer:// link is plain text".into());
    }
    for link in &links {
        let looked = match pattern!("(?s)^/sessions/[^/]+/mnt/(.*)").captures(link) {
            Some(found) => tree.look(&paths::clean(&found[1])?),
            None => tree.look_on_host(link),
        };
        looked.map_err(|error| paths::file_miss(link, error, run))?;
    }
    holds(!needs_one || !links.is_empty(), format!("links that resolve: {}", links.len()))
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_link_ends_as_its_markup_says() {
        let text = "[a](computer:///m/a (1).md) `computer:///m/b c` (computer:///m/c%20d) computer:///m/e(f g).md. end";
        assert_eq!(find(text), ["/m/a (1).md", "/m/b c", "/m/c d", "/m/e(f g).md."]);
    }
}
