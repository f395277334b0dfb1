//! Which hosts a run may reach.

use serde::Serialize;

#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Allowlist(Vec<String>);

/// Proof that the allow-list was asked. Only [`Allowlist::permit`] makes one, and nothing is dialled without one.
#[derive(Debug)]
pub struct Permit {
    host: String,
}

impl Permit {
    pub fn host(&self) -> &str {
        &self.host
    }
}

/// Lower case, with no trailing dot and no IPv6 brackets.
pub fn canonical_host(host: &str) -> String {
    host.trim_start_matches('[').trim_end_matches(']').trim_end_matches('.').to_lowercase()
}

pub fn is_subdomain(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.len() > 1 && rest.ends_with('.'))
}

/// Why `entry` cannot be on an allow-list, if it cannot.
pub fn entry_problem(entry: &str) -> Option<String> {
    let name = entry.strip_prefix("*.").unwrap_or(entry);
    let is_bad = name.is_empty() || name.contains(|c: char| c.is_whitespace() || "/:*".contains(c));
    (is_bad && entry != "*").then(|| {
        format!("{entry:?} is not a host: write `example.com`, `*.example.com` or `*`, with no scheme, port or path")
    })
}

impl Allowlist {
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a str>) -> Self {
        // Clients send names in other scripts as Punycode.
        let as_sent = |entry: &str| match url::Host::parse(entry) {
            Ok(host) if !entry.is_ascii() => canonical_host(&host.to_string()),
            _ => canonical_host(entry),
        };
        Self(entries.into_iter().map(as_sent).collect())
    }

    pub fn entries(&self) -> &[String] {
        &self.0
    }

    pub fn permit(&self, host: &str) -> Option<Permit> {
        let host = canonical_host(host);
        let allows = |entry: &String| match entry.strip_prefix("*.") {
            Some(domain) => is_subdomain(&host, domain),
            None => entry == "*" || *entry == host,
        };
        self.0.iter().any(allows).then_some(Permit { host })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_cover_subdomains_only() {
        let list = Allowlist::new(["*.a.test", "B.test.", "bücher.test"]);
        for host in ["x.a.test", "x.y.A.test.", "b.test", "xn--bcher-kva.test"] {
            assert!(list.permit(host).is_some(), "{host}");
        }
        for host in ["a.test", "xa.test", ".a.test", "x.b.test", "b.test.evil.test", ""] {
            assert!(list.permit(host).is_none(), "{host}");
        }
        assert_eq!(Allowlist::new(["*"]).permit("[::1]").unwrap().host(), "::1");
    }

    #[test]
    fn urls_are_not_entries() {
        for entry in ["", "https://a.test", "a.test:443", "a.test/x", "a b", "*.", "a.*.test"] {
            assert!(entry_problem(entry).is_some(), "{entry}");
        }
        assert_eq!(entry_problem("*"), None);
    }
}
