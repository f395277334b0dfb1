//! Splits Markdown into prose and code, keeping every line's number.

use cowork_types::pattern;

#[derive(PartialEq, Eq)]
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
    let (mut blocks, mut open) = (Vec::<Block>::new(), None);
    for (number, line) in (1..).zip(text.lines()) {
        let fence = pattern!(r"^[\s>]*(`{3,}|~{3,})\s*([^\s`]*)[^`]*$").captures(line).map(|found| found.extract().1);
        match (open, fence) {
            (None, Some([marker, tag])) => {
                open = Some(marker);
                blocks.push(Block { kind: Kind::Fence(tag.to_lowercase()), lines: Vec::new() });
                continue;
            }
            (Some(opening), Some([marker, ""])) if marker.starts_with(opening) => {
                open = None;
                continue;
            }
            (None, None) => {
                let kind =
                    if line.starts_with("    ") || line.starts_with('\t') { Kind::Indented } else { Kind::Prose };
                if blocks.last().is_none_or(|last| last.kind != kind) {
                    blocks.push(Block { kind, lines: Vec::new() });
                }
            }
            (Some(_), _) => {}
        }
        blocks.last_mut().into_iter().for_each(|block| block.lines.push((number, line)));
    }
    blocks
}
