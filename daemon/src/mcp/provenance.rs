//! The URLs that the user or a tool has put before the model. Those may be fetched without asking.

use cowork_types::pattern;
use cowork_types::text::cut;
use std::collections::HashSet;
use url::Url;

const SCANNED_CHARS: usize = 200_000;
const MAX_REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct Provenance(HashSet<String>);

/// Without its fragment, and without one trailing slash.
pub fn normal_form(url: &Url) -> String {
    let mut url = url.clone();
    url.set_fragment(None);
    if let Some(path) = url.path().strip_suffix('/').filter(|path| !path.is_empty()).map(str::to_owned) {
        url.set_path(&path);
    }
    url.into()
}

impl Provenance {
    pub fn learn(&mut self, text: &str) {
        let candidates = pattern!(
            r#"(?i)(https?://[^\s<>"'`]+)|(?:^|[^\w@.])((?:[a-z0-9][a-z0-9-]*\.)+[a-z]{2,}(?-u:\b)(?:/[^\s<>"'`]*)?)"#
        );
        for found in
            candidates.captures_iter(cut(text, SCANNED_CHARS)).take(MAX_REMEMBERED.saturating_sub(self.0.len()))
        {
            let (_, [candidate]) = found.extract();
            let scheme = if found.get(1).is_some() { "" } else { "https://" };
            self.0.extend(
                Url::parse(&format!("{scheme}{}", without_punctuation(candidate))).ok().as_ref().map(normal_form),
            );
        }
    }

    pub fn add(&mut self, url: &Url) {
        self.0.insert(normal_form(url));
    }

    pub fn knows(&self, url: &Url) -> bool {
        self.0.contains(&normal_form(url))
    }
}

/// Trims what belongs to the sentence around a URL.
fn without_punctuation(candidate: &str) -> &str {
    let surplus = |open, close| candidate.matches(close).count().saturating_sub(candidate.matches(open).count());
    let mut unbalanced = [(')', surplus('(', ')')), (']', surplus('[', ']')), ('}', surplus('{', '}'))];
    candidate.trim_end_matches(|c| match unbalanced.iter_mut().find(|(close, count)| *close == c && *count > 0) {
        Some((_, count)) => {
            *count -= 1;
            true
        }
        None => ".,;:!?".contains(c),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_learnt_whole_from_prose() {
        let mut seen = Provenance::default();
        seen.learn("See [this](https://a.test/x_(1)/#top), www.b.test/docs. Or c.test! Mail me@d.test");
        let knows = |url: &str| seen.knows(&url.parse().unwrap());
        assert!(knows("https://A.test/x_(1)") && knows("https://www.b.test/docs/") && knows("https://c.test"));
        assert!(!knows("https://a.test/x_(1)?leak=1") && !knows("https://a.test/") && !knows("https://d.test"));
    }
}
