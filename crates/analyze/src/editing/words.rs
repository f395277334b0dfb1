//! Finds the keys and values of YAML that is being typed, which no parser would take, and the path of each.

use cowork_types::pattern;
use std::ops::Range;

/// Deeper than any document that loads.
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step<'a> {
    Key(&'a str),
    /// The number tells a list's items apart.
    Item(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A colon follows it.
    Key,
    /// It follows a key.
    Value,
    /// It stands alone, so it may yet become a key.
    Open,
}

#[derive(Debug, Clone)]
pub struct Word<'a> {
    /// Without its quotes.
    pub text: &'a str,
    pub bytes: Range<usize>,
    pub role: Role,
    /// For a key, that of its mapping.
    pub path: Vec<Step<'a>>,
    pub is_in_brackets: bool,
}

/// A `{` or a `[` that is still open.
struct Bracket<'a> {
    /// For a list.
    item: Option<Step<'a>>,
    /// The key whose value is being read.
    key: Option<&'a str>,
}

struct Scanner<'a, F> {
    /// The keys and dashes that lead to the current line, each with its column.
    blocks: Vec<(usize, Step<'a>)>,
    brackets: Vec<Bracket<'a>>,
    /// Lines that are indented further than this go on with a scalar.
    scalar_above: Option<usize>,
    visit: F,
}

/// The length of the scalar at the start of `rest`, and whether it is a key.
fn scalar(rest: &str, is_in_brackets: bool) -> (usize, bool) {
    let quoted = pattern!(r#"^("([^"\\]|\\.)*"?|'([^']|'')*'?)"#).find(rest).map(|found| found.end());
    let end = if is_in_brackets { pattern!(r":([\s,\[\]{}]|$)|\s#|[,\[\]{}]") } else { pattern!(r":(\s|$)|\s#") };
    let length = quoted.unwrap_or_else(|| rest[..end.find(rest).map_or(rest.len(), |it| it.start())].trim_end().len());
    (length, rest[length..].trim_start().starts_with(':'))
}

impl<'a, F: FnMut(Word<'a>)> Scanner<'a, F> {
    fn path(&self) -> Vec<Step<'a>> {
        let inner = self.brackets.iter().flat_map(|it| it.item.into_iter().chain(it.key.map(Step::Key)));
        self.blocks.iter().map(|(_, step)| *step).chain(inner).collect()
    }

    /// Leaves the blocks that something at `column` is not in. A list may stand at the column of its key.
    fn leave(&mut self, column: usize, is_dash: bool) {
        let is_left = |(at, step): &mut (usize, Step)| {
            *at > column || (*at == column && !(is_dash && matches!(step, Step::Key(_))))
        };
        while self.blocks.pop_if(is_left).is_some() {}
    }

    /// `start` is where the line starts in the text.
    fn line(&mut self, start: usize, line: &'a str) {
        let mut rest = line.trim_start();
        let indent = line.len() - rest.len();
        if rest.is_empty() || self.scalar_above.is_some_and(|above| indent > above) || line.starts_with("---") {
            return;
        }
        self.scalar_above = None;
        // A bracket that was left open ends where its block does.
        if self.blocks.last().is_some_and(|(at, _)| indent <= *at) && !rest.starts_with([']', '}', '#']) {
            self.brackets.clear();
        }
        let mut follows_key = false;
        while !rest.is_empty() && !rest.starts_with('#') && self.blocks.len() + self.brackets.len() < MAX_DEPTH {
            let column = line.len() - rest.len();
            let used = match rest.as_bytes()[0] {
                b'-' if self.brackets.is_empty() && !follows_key && pattern!(r"^-(\s|$)").is_match(rest) => {
                    self.leave(column, true);
                    self.blocks.push((column, Step::Item(start + column)));
                    1
                }
                b'&' | b'!' => rest.find(char::is_whitespace).unwrap_or(rest.len()),
                mark @ (b'{' | b'[') => {
                    self.brackets
                        .push(Bracket { item: (mark == b'[').then_some(Step::Item(start + column)), key: None });
                    1
                }
                b'}' | b']' => self.brackets.pop().map_or(1, |_| 1),
                b',' if let Some(bracket) = self.brackets.last_mut() => {
                    *bracket = Bracket { item: bracket.item.map(|_| Step::Item(start + column)), key: None };
                    1
                }
                _ => self.word(rest, (start, column, column == indent), &mut follows_key),
            };
            rest = rest[rest.ceil_char_boundary(used.max(1))..].trim_start();
        }
    }

    /// Returns how much of `rest` it has read.
    fn word(
        &mut self,
        rest: &'a str,
        (start, column, is_first): (usize, usize, bool),
        follows_key: &mut bool,
    ) -> usize {
        let is_in_brackets = !self.brackets.is_empty();
        let (length, has_colon) = scalar(rest, is_in_brackets);
        let is_value = self.brackets.last().map_or(*follows_key, |bracket| bracket.key.is_some());
        let role = if is_value {
            Role::Value
        } else if has_colon {
            Role::Key
        } else {
            Role::Open
        };
        if !is_in_brackets && !is_value {
            self.leave(column, false);
        }
        let (text, bytes) = (rest[..length].trim_matches(['"', '\'']), start + column..start + column + length);
        let path = self.path();
        (self.visit)(Word { text, bytes, role, path, is_in_brackets });
        match (role, self.brackets.last_mut()) {
            (Role::Key, Some(bracket)) => bracket.key = Some(text),
            (Role::Key, None) => self.blocks.push((column, Step::Key(text))),
            (_, Some(_)) => return length,
            (_, None) => {
                // A word alone on its line is more often a key that is being typed than the start of a text.
                self.scalar_above = self.blocks.last().map(|(at, _)| *at).filter(|_| !is_first);
                return rest.len();
            }
        }
        *follows_key = true;
        rest.len() - rest[length..].trim_start().len() + 1
    }
}

pub fn each<'a>(text: &'a str, visit: impl FnMut(Word<'a>)) {
    let (mut scanner, mut start) = (Scanner { blocks: Vec::new(), brackets: Vec::new(), scalar_above: None, visit }, 0);
    for line in text.split_inclusive('\n') {
        scanner.line(start, line.trim_end_matches(['\r', '\n']));
        start += line.len();
    }
}

/// The word that covers this byte, or ends at it.
pub fn at(text: &str, offset: usize) -> Option<Word<'_>> {
    let mut found = None;
    each(text, |word| {
        if (word.bytes.start..=word.bytes.end).contains(&offset) {
            found = Some(word);
        }
    });
    found
}

/// The keys that the mapping at `path` has, other than the one at `offset`.
pub fn keys_beside<'a>(text: &'a str, path: &[Step], offset: usize) -> Vec<&'a str> {
    let mut keys = Vec::new();
    each(text, |word| {
        keys.extend((word.role == Role::Key && word.path == path && !word.bytes.contains(&offset)).then_some(word.text))
    });
    keys
}
