//! The patterns that leave files out of the skill hash. They look like gitignore's, and are simpler.

use crate::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::Result;
use cowork_types::error::Context;
use regex::Regex;
use std::path::Path;

pub const IGNORE_FILE: &str = ".cowork-hashignore";

pub struct Ignore(Vec<Regex>);

impl Ignore {
    pub fn read(root: &Path, from_session: &[String]) -> Result<Self> {
        let file = root.join(IGNORE_FILE);
        let own = if file.exists() { read_text(&file, "the ignore file", MAX_CONFIG_BYTES)? } else { String::new() };
        let patterns = own.lines().chain(from_session.iter().map(String::as_str)).filter_map(translate);
        patterns.map(|pattern| Regex::new(&pattern)).collect::<Result<_, _>>().map(Self).cannot("use an ignore pattern")
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(path))
    }
}

fn translate(line: &str) -> Option<String> {
    let pattern =
        Some(line.trim().trim_end_matches('/')).filter(|pattern| !pattern.is_empty() && !pattern.starts_with('#'))?;
    let (start, body) = match pattern.strip_prefix("**/").or(pattern.strip_prefix("/**/")) {
        Some(rest) => ("(?:^|/)", rest),
        None if pattern.contains('/') => ("^", pattern.trim_start_matches('/')),
        None => ("(?:^|/)", pattern),
    };
    let within_segment = |part: &str| part.split('*').map(regex::escape).collect::<Vec<_>>().join("[^/]*");
    Some(format!("{start}{}(?:/|$)", body.split("**").map(within_segment).collect::<Vec<_>>().join(".*")))
}

#[cfg(test)]
mod tests {

    use crate::fingerprint::ignore::Ignore;
    #[test]
    fn patterns_cover_whole_segments_and_all_beneath() {
        for (pattern, path, expected) in [
            ("tests/", "a/tests/x", true),
            ("tests", "a/tests2", false),
            ("/tests", "a/tests", false),
            ("a/*.md", "x/a/b.md", false),
            ("**/a/*.md", "x/a/b.md", true),
            ("a/**/b", "a/b", false),
            ("docs/**", "docs", false),
            ("docs/**", "docs/a/b", true),
            ("a?", "ab", false),
            ("# a", "# a", false),
        ] {
            let ignore = Ignore::read("/nowhere".as_ref(), &[pattern.into()]).unwrap();
            assert_eq!(ignore.matches(path), expected, "{pattern} on {path}");
        }
    }
}
