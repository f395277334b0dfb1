//! Splits Markdown into prose and code, keeping every line's number.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub enum Kind {
    Prose,
    /// With its tag, in lower case.
    Fence(String),
    Indented,
}

pub struct Block<'a> {
    pub kind: Kind,
    /// Numbered from 1. A fence's own two lines are left out.
    pub lines: Vec<(usize, &'a str)>,
}

impl Block<'_> {
    pub fn is_tagged(&self, tags: &[&str]) -> bool {
        matches!(&self.kind, Kind::Fence(tag) if tags.contains(&tag.as_str()))
    }
}

pub fn blocks(text: &str) -> Vec<Block<'_>> {
    let (lines, breaks) = (Vec::from_iter((1..).zip(text.lines())), Vec::from_iter(text.match_indices('\n')));
    let line_of = |offset: usize| breaks.partition_point(|(at, _)| *at < offset);
    let block = |kind, range: Range<usize>| Block { kind, lines: lines.get(range).unwrap_or_default().into() };
    // Skills wrap fences in tags such as `<example>`, which CommonMark would take for HTML up to the next blank line.
    let without_html = text.replace('<', "(");
    let (mut blocks, mut prose_start, mut code) = (Vec::new(), 0, None);
    for (event, span) in Parser::new(&without_html).into_offset_iter() {
        let (start, end) = (line_of(span.start), line_of(span.end.saturating_sub(1)) + 1);
        match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                blocks.push(block(Kind::Prose, prose_start..start));
                code = Some(match kind {
                    CodeBlockKind::Fenced(info) => {
                        let tag = info.split_whitespace().next().unwrap_or_default();
                        (Kind::Fence(tag.to_lowercase()), start + 1..start + 1)
                    }
                    CodeBlockKind::Indented => (Kind::Indented, start..start),
                });
            }
            Event::Text(_) => code.iter_mut().for_each(|(_, content)| content.end = end),
            Event::End(TagEnd::CodeBlock) => {
                blocks.extend(code.take().map(|(kind, content)| block(kind, content)));
                prose_start = end;
            }
            _ => {}
        }
    }
    blocks.push(block(Kind::Prose, prose_start..lines.len()));
    blocks.retain(|block| !block.lines.is_empty());
    blocks
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block as its kind or tag, and the numbers of its lines.
    #[track_caller]
    fn check(text: &str, expected: &[(&str, &[usize])]) {
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let found = Vec::from_iter(blocks(&text).into_iter().map(|block| {
                let name = if let Kind::Fence(tag) = block.kind { tag } else { format!("{:?}", block.kind) };
                (name, Vec::from_iter(block.lines.iter().map(|(number, _)| *number)))
            }));
            let expected = Vec::from_iter(expected.iter().map(|(name, lines)| (name.to_string(), lines.to_vec())));
            assert_eq!(found, expected, "{text:?}");
        }
    }

    #[test]
    fn a_fence_keeps_its_inner_lines() {
        check("é\n```Bash x=1\na\n\n```\nb", &[("Prose", &[1]), ("bash", &[3, 4]), ("Prose", &[6])]);
        check("````md\n```sh\na\n```\n````", &[("md", &[2, 3, 4])]);
        check("~~~sh\nnever closed", &[("sh", &[2])]);
        check("```\n```", &[]);
    }

    #[test]
    fn a_fence_is_found_inside_a_list_a_quote_and_a_tag() {
        check("- ```sh\n  a\n  ```\nb", &[("sh", &[2]), ("Prose", &[4])]);
        check("> ```sh\n> a\n\nb", &[("sh", &[2]), ("Prose", &[3, 4])]);
        check("<example>\n```sh\na\n```\n</example>", &[("Prose", &[1]), ("sh", &[3]), ("Prose", &[5])]);
    }

    #[test]
    fn a_nested_list_is_no_indented_code() {
        check("- a\n    - b", &[("Prose", &[1, 2])]);
        check("a\n\n    b\nc", &[("Prose", &[1, 2]), ("Indented", &[3]), ("Prose", &[4])]);
    }
}
