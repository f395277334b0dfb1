//! The globs of assertions: `*` and `?` stay within a segment, a whole `**` segment spans any number, the rest is literal.

pub fn matches(glob: &str, path: &str) -> bool {
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii() && !b"*?\\".contains(&byte));
    if is_plain(glob) && is_plain(path) {
        return glob == path;
    }
    let segments = |text: &str| {
        crate::text::nfc(text).split(['/', '\\']).map(|part| part.chars().collect()).collect::<Vec<Vec<char>>>()
    };
    let segment_matches = |want: &Vec<char>, have: &Vec<char>| {
        wildcard(want, have, |c| *c == '*', |want, have| *want == '?' || want == have)
    };
    wildcard(&segments(glob), &segments(path), |segment| *segment == ['*', '*'], segment_matches)
}

/// Anchored matching that only ever returns to the last star, so no input takes exponential time.
fn wildcard<T>(pattern: &[T], text: &[T], is_star: impl Fn(&T) -> bool, fits: impl Fn(&T, &T) -> bool) -> bool {
    let (mut at_pattern, mut at_text, mut last_star) = (0, 0, None);
    while let Some(have) = text.get(at_text) {
        match (pattern.get(at_pattern), last_star) {
            (Some(want), _) if is_star(want) => {
                at_pattern += 1;
                last_star = Some((at_pattern, at_text));
            }
            (Some(want), _) if fits(want, have) => (at_pattern, at_text) = (at_pattern + 1, at_text + 1),
            (_, Some((after_star, taken))) => {
                (at_pattern, at_text) = (after_star, taken + 1);
                last_star = Some((after_star, taken + 1));
            }
            _ => return false,
        }
    }
    pattern[at_pattern..].iter().all(is_star)
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn only_stars_and_question_marks_are_special() {
        for (glob, path, expected) in [
            ("outputs/*.md", "outputs/.a.md", true),
            ("outputs/*.md", "outputs/a/b.md", false),
            ("outputs/**/*.md", "outputs/b.md", true),
            ("**/b.md", "outputs/a/b.md", true),
            ("outputs/**", "outputs/a/b", true),
            ("out**", "outputs/a", false),
            ("r?sum?", "résumé", true),
            ("[a]{b}", "[a]{b}", true),
            ("[ab]", "a", false),
            ("outputs\\a", "outputs/a", true),
            ("bash", "Bash", false),
        ] {
            assert_eq!(matches(glob, path), expected, "{glob} on {path}");
        }
    }
}
