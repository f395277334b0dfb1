//! Where a baseline's release candidate may be downloaded from.

use cowork_plan::agent_binary::RELEASE_SITE;
use cowork_types::settings::Var;
use cowork_types::text::excerpt;
use cowork_types::{Error, Result, pattern};

/// A baseline may be anybody's file, and what it names is run as a program. So `url` counts only on Anthropic's site, on
/// this machine, or as the caller's own mirror. It gets no password: only the mirror's own address may hold one.
pub fn site(url: &str, mirror: Option<&str>) -> Result<String> {
    let mirror = mirror.map(|mirror| mirror.trim_end_matches('/'));
    let under = |site: &str| url.strip_prefix(site).filter(|rest| pattern!(r"^(/rc/[0-9A-Za-z]+)?$").is_match(rest));
    let is_local = pattern!(r"^https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/|$)").is_match(url);
    match (under(RELEASE_SITE).or(mirror.and_then(under)), mirror) {
        (Some(path), _) => Ok(format!("{}{path}", mirror.unwrap_or(RELEASE_SITE))),
        (None, None) if is_local => Ok(url.to_owned()),
        (None, _) => Err(Error::runtime(format!(
            "the baseline's releaseBaseUrl, {}, is not Anthropic's release site, and {} does not name it",
            excerpt(url, 200),
            Var::AgentReleaseUrl.name()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_baseline_cannot_lead_to_a_strangers_host_or_elsewhere_on_the_mirror() {
        let (official, mirror) = (format!("{RELEASE_SITE}/rc/aa8f"), Some("https://me:secret@mirror.test/claude/"));
        assert_eq!(site(&official, None).unwrap(), official);
        assert_eq!(site(&official, mirror).unwrap(), "https://me:secret@mirror.test/claude/rc/aa8f");
        assert_eq!(site("https://own.test/x", Some("https://own.test/x/")).unwrap(), "https://own.test/x");
        for url in [
            "https://other.test/rc/aa8f",
            "http://localhost.other.test/",
            "http://127.0.0.1:1@other.test/",
            "http://downloads.claude.ai/claude-code-releases/rc/aa8f",
            "https://downloads.claude.ai/claude-code-releases/rc/../../private",
            "file:///bin",
        ] {
            assert!(site(url, None).is_err() && site(url, mirror).is_err(), "{url}");
        }
    }
}
