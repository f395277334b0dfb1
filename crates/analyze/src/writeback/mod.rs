//! Finds pages that send what the user enters to their own origin. In Cowork nothing is there, so it is lost.

mod calls;
mod html;
mod script;
pub mod twin;

use crate::files::has_extension;
use cowork_types::pattern;
use cowork_types::text::excerpt;
use cowork_types::views::analysis::PathFinding;
use html::Page;
use std::path::Path;

pub const MAX_BYTES: usize = 3_000_000;
const LOST: &str = "artifact-write-back-lost";

/// The stage at which the analysis failed, and why.
pub type AnalysisError = (&'static str, String);

/// A write to the page's own origin.
struct Write {
    /// In bytes.
    offset: usize,
    url: String,
    is_lost: bool,
    why: &'static str,
}

pub fn is_source(path: &str) -> bool {
    has_extension(Path::new(path), &["html", "htm", "js", "mjs", "py"]) && !path.ends_with(".min.js")
}

pub fn is_html(path: &str) -> bool {
    has_extension(Path::new(path), &["html", "htm"])
}

fn is_local(address: &str) -> bool {
    let origin = url::Url::parse("http://localhost/").and_then(|base| base.join(address));
    origin.is_ok_and(|url| match url.host().filter(|_| url.scheme().starts_with("http")) {
        Some(url::Host::Domain(name)) => name == "localhost",
        Some(url::Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
        Some(url::Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    })
}

fn hints_at_a_write(code: &str) -> bool {
    pattern!(r"fetch\(|XMLHttpRequest|sendBeacon\(|axios|\.(open|post|put|patch)\(").is_match(code)
}

fn is_candidate(path: &str, text: &str) -> bool {
    pattern!(r#"fetch\s*\(|XMLHttpRequest|sendBeacon\s*\(|axios|(\$|jQuery)\.(post|put|patch|delete|ajax)|(?i)method\s*=\s*\\?["']?post"#).is_match(text)
        && (is_html(path) || pattern!(r"(?i)<script|document\.\w|innerHTML|<html|<!doctype").is_match(text))
}

fn writes(path: &str, text: &str) -> Result<Vec<Write>, AnalysisError> {
    let page = Page::parse(text);
    let (mut writes, is_python) = (page.posted_forms(text), has_extension(Path::new(path), &["py"]));
    if !is_html(path) && !is_python {
        // Its strings may hold pages too, so those are looked at when it does not parse whole.
        match script::parse(text, calls::writes) {
            Err(("parse", _)) if !page.scripts.is_empty() => {}
            whole => writes.extend(whole?),
        }
    } else if is_python && page.scripts.is_empty() && writes.is_empty() {
        return Err(("extract", "it builds a page, and holds no <script> block that can be read".into()));
    }
    let (mut has_parsed, mut unparsed) = (false, None);
    for block in &page.scripts {
        match script::parse(&text[block.clone()], calls::writes) {
            Ok(found) => {
                has_parsed = true;
                writes.extend(found.into_iter().map(|write| Write { offset: block.start + write.offset, ..write }));
            }
            Err(("parse", why)) if !hints_at_a_write(&text[block.clone()]) => unparsed = Some(why),
            Err(stuck) => return Err(stuck),
        }
    }
    let hints = |text| pattern!(r"fetch\(|XMLHttpRequest|sendBeacon\(|axios\.").find_iter(text).count();
    let has_hint_outside = hints(text) > page.scripts.iter().map(|block| hints(&text[block.clone()])).sum::<usize>();
    match unparsed {
        Some(why) if has_hint_outside || !has_parsed && writes.is_empty() => Err(("extract", why)),
        _ => Ok(writes),
    }
}

pub fn examine(path: &str, text: &str) -> Result<Vec<PathFinding>, AnalysisError> {
    if !is_candidate(path, text) {
        return Ok(Vec::new());
    } else if text.len() > MAX_BYTES {
        return Err(("size", format!("it is larger than the limit of {MAX_BYTES} bytes")));
    }
    let breaks: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
    let finding = |write: Write| {
        let (rule, severity, fate) = if write.is_lost {
            (LOST, "error", "is lost")
        } else {
            ("artifact-write-back-suspect", "advisory", "would fail")
        };
        let (line, path) = (breaks.partition_point(|at| *at < write.offset) + 1, excerpt(&write.url, 120));
        PathFinding {
            line,
            rule,
            severity,
            message: format!("in Cowork a write to the page's own origin {fate}: {}", write.why),
            path,
        }
    };
    let findings: std::collections::BTreeSet<_> = writes(path, text)?.into_iter().map(finding).collect();
    Ok(findings.into_iter().collect())
}

/// For `no_lost_write_back`.
pub const ANALYSER: cowork_types::files::Analyser = cowork_types::files::Analyser {
    reads: is_source,
    lost_lines: |path, text| {
        let findings = examine(path, text).map_err(|(_, why)| why)?;
        Ok(findings.iter().filter(|finding| finding.rule == LOST).map(|finding| finding.line).collect())
    },
};

#[cfg(test)]
mod tests;
