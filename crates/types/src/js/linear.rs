//! Runs an ECMAScript pattern in time proportional to the text, unless it looks around or refers back.

use regex::{Regex, RegexBuilder};
use std::iter::Peekable;
use std::str::Chars;

const SPACE: &str = r"\t-\r \xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}";

enum Atom {
    Char(char),
    /// As the `regex` crate spells it, inside a class or outside.
    Set(String),
}

/// Ignores case. `None` for whatever the two dialects may read differently.
pub fn compile(source: &str) -> Option<Regex> {
    let (mut rest, mut spelled) = (source.chars().peekable(), String::new());
    while let Some(next) = rest.next() {
        match next {
            '\\' => match rest.next_if(|escaped| "bB".contains(*escaped)) {
                Some(edge) => spelled += &format!(r"(?-u:\{edge})"),
                None => spelled += &escape(&mut rest)?.spelled(),
            },
            '[' => spelled += &class(&mut rest)?,
            '.' => spelled += r"[^\n\r\x{2028}\x{2029}]",
            '(' if rest.next_if_eq(&'?').is_some() => {
                match rest.next()? {
                    ':' => {}
                    '<' if rest.peek()?.is_alphabetic() => drop(rest.find(|next| *next == '>')),
                    _ => return None,
                }
                spelled += "(?:";
            }
            '{' => {
                let ahead: String = rest.clone().take(24).collect();
                match crate::pattern!(r"^[0-9]+(,[0-9]*)?\}").find(&ahead) {
                    Some(count) => spelled.extend(['{'].into_iter().chain(rest.by_ref().take(count.len()))),
                    None => spelled += r"\{",
                }
            }
            '(' | ')' | '|' | '*' | '+' | '?' | '^' | '$' => spelled.push(next),
            literal => spelled += &Atom::Char(literal).spelled(),
        }
    }
    RegexBuilder::new(&spelled).case_insensitive(true).build().ok()
}

impl Atom {
    fn spelled(self) -> String {
        match self {
            Self::Char(literal) => format!(r"\x{{{:x}}}", u32::from(literal)),
            Self::Set(set) => set,
        }
    }
}

/// What follows a backslash.
fn escape(rest: &mut Peekable<Chars>) -> Option<Atom> {
    let set = |letter: char, members: &str| {
        Some(Atom::Set(format!("[{}{members}]", if letter.is_uppercase() { "^" } else { "" })))
    };
    match rest.next()? {
        letter @ ('d' | 'D') => set(letter, "0-9"),
        letter @ ('w' | 'W') => set(letter, "0-9A-Za-z_"),
        letter @ ('s' | 'S') => set(letter, SPACE),
        letter @ ('p' | 'P') if rest.peek() == Some(&'{') => {
            Some(Atom::Set(format!(r"\{letter}{}}}", String::from_iter(rest.take_while(|next| *next != '}')))))
        }
        letter @ ('x' | 'u') => {
            let digits: String = rest.take(if letter == 'x' { 2 } else { 4 }).collect();
            let is_whole = digits.len() == if letter == 'x' { 2 } else { 4 } && !digits.starts_with('+');
            char::from_u32(u32::from_str_radix(&digits, 16).ok().filter(|_| is_whole)?).map(Atom::Char)
        }
        letter if letter.is_ascii_alphanumeric() => {
            "tnvfr".find(letter).map(|index| Atom::Char(char::from(b'\t' + index as u8)))
        }
        literal => Some(Atom::Char(literal)),
    }
}

/// What follows an opening bracket.
fn class(rest: &mut Peekable<Chars>) -> Option<String> {
    let atom = |rest: &mut Peekable<Chars>| match rest.next()? {
        '\\' => escape(rest),
        literal => Some(Atom::Char(literal)),
    };
    let (is_negated, mut members) = (rest.next_if_eq(&'^').is_some(), String::new());
    while rest.next_if_eq(&']').is_none() {
        let first = atom(rest)?;
        if rest.peek() != Some(&'-') || rest.clone().nth(1)? == ']' {
            members += &first.spelled();
            continue;
        }
        rest.next();
        let last = atom(rest)?;
        let dash = if matches!((&first, &last), (Atom::Char(_), Atom::Char(_))) { "-" } else { r"\-" };
        members += &format!("{}{dash}{}", first.spelled(), last.spelled());
    }
    match (is_negated, members.is_empty()) {
        (true, true) => Some("(?s:.)".into()),
        (false, true) => None,
        _ => Some(format!("[{}{members}]", if is_negated { "^" } else { "" })),
    }
}

#[cfg(test)]
mod tests {

    use crate::js::linear::compile;
    use crate::js::{backtrack, check_regex};

    #[test]
    fn it_agrees_with_the_javascript_engine() {
        let pieces = [
            "a", "B", "é", "-", " ", ".", r"\.", r"\d", r"\W", r"\s", r"\b", r"\n", r"\x41", r"\u00c9", "*", "+", "?",
            "|", "^", "$", "{2}", "{1,}", "{", "}", "]", "[a-c]", "[^a-]", r"[\w-.]", r"[\s\S]", "[^]", "[&&~]",
            "(a|b)", "(?:1)", "(?<n>b)",
        ];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(13), 0);
        for _ in 0..600 {
            let source: String = (0..random.usize(1..6)).filter_map(|_| random.choice(pieces)).collect();
            let Some(linear) = compile(&source).filter(|_| check_regex(&source, "i").is_ok()) else { continue };
            for _ in 0..8 {
                let text: String = (0..random.usize(..7))
                    .filter_map(|_| random.choice(Vec::from_iter("abAÉ1 .-\n\r{}&".chars())))
                    .collect();
                assert_eq!(Ok(linear.is_match(&text)), backtrack(&source, &text), "/{source}/ on {text:?}");
                compared += 1;
            }
        }
        assert!(compared > 3000, "{compared}");
    }
}
