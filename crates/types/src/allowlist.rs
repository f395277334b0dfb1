//! Which hosts a run may reach.

use serde::Serialize;
use std::net::{IpAddr, Ipv4Addr};

#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Allowlist {
    entries: Vec<String>,
    /// The hosts and addresses that the session names one by one. Only those may be local.
    #[serde(skip)]
    named: Vec<String>,
    #[serde(skip)]
    has_no_rules: bool,
}

/// Proof that the allow-list was asked. Only [`Allowlist::permit`] makes one, and nothing is dialled without one.
#[derive(Debug)]
pub struct Permit<'a> {
    host: String,
    list: &'a Allowlist,
}

impl Permit<'_> {
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Whether the host may be local.
    pub fn is_named(&self) -> bool {
        self.list.has_no_rules || self.list.names(&self.host)
    }

    /// Whether only a wildcard lets it through.
    pub fn is_by_wildcard(&self) -> bool {
        !self.list.entries.contains(&self.host)
    }

    /// Whether the host may be dialled at this address.
    pub fn covers(&self, address: IpAddr) -> bool {
        !is_local_address(address) || self.is_named() || self.list.names(&address.to_canonical().to_string())
    }
}

/// Loopback, private, link-local, and whatever else cannot be a host of the internet.
pub fn is_local_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_shared = matches!(v4.octets(), [100, 64..128, ..]);
            matches!(v4.octets()[0], 0 | 224..)
                || is_shared
                || v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
        }
        IpAddr::V6(v6) => match v6.segments() {
            // These carry an IPv4 address: the old compatible form, NAT64 and 6to4.
            [0, 0, 0, 0, 0, 0, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_local_address(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x64, 0xff9b, 1, ..] => true,
            [first, ..] => first >= 0xfc00,
        },
    }
}

/// A name that is local wherever it is resolved.
pub fn is_local_name(host: &str) -> bool {
    matches!(host.rsplit('.').next(), Some("localhost" | "local" | "internal"))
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
    (is_bad && entry != "*" && canonical_host(entry).parse::<IpAddr>().is_err()).then(|| {
        format!("{entry:?} is not a host: write `example.com`, `*.example.com` or `*`, with no scheme, port or path")
    })
}

/// As a URL would have it: a name in Punycode, and an address in its one usual spelling.
fn as_sent(entry: &str) -> String {
    let entry = canonical_host(entry);
    match (entry.parse::<IpAddr>(), url::Host::parse(&entry)) {
        (Ok(address), _) => address.to_canonical().to_string(),
        (_, Ok(host)) => canonical_host(&host.to_string()),
        _ => entry,
    }
}

impl Allowlist {
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a str>) -> Self {
        Self { entries: entries.into_iter().map(as_sent).collect(), ..Self::default() }
    }

    /// For an agent with no sandbox, which could go round any rule.
    pub fn without_rules() -> Self {
        Self { has_no_rules: true, ..Self::new(["*"]) }
    }

    /// Lets these hosts be local. A wildcard names none.
    #[must_use]
    pub fn naming<'a>(mut self, hosts: impl IntoIterator<Item = &'a str>) -> Self {
        self.named.extend(hosts.into_iter().filter(|host| !host.contains('*')).map(as_sent));
        self
    }

    pub fn names(&self, host: &str) -> bool {
        self.named.iter().any(|named| named == host)
    }

    pub fn entries(&self) -> &[String] {
        &self.entries
    }

    pub fn permit(&self, host: &str) -> Option<Permit<'_>> {
        let host = canonical_host(host);
        let allows = |entry: &String| match entry.strip_prefix("*.") {
            Some(domain) => is_subdomain(&host, domain),
            None => entry == "*" || *entry == host,
        };
        self.entries.iter().any(allows).then_some(Permit { host, list: self })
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

    fn address(host: &str) -> IpAddr {
        as_sent(host).parse().unwrap()
    }

    #[test]
    fn every_spelling_of_a_local_address_is_local() {
        #[rustfmt::skip]
        let local = [
            "0.0.0.0", "10.1.2.3", "127.1", "2130706433", "0x7f.1", "0177.0.0.1", "169.254.0.1", "172.31.0.1", "192.168.0.1",
            "100.64.0.1", "[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[::ffff:10.0.0.1]", "[64:ff9b::a00:1]", "[2002:a00:1::]",
        ];
        for host in local {
            assert!(is_local_address(address(host)), "{host}");
        }
        for host in ["172.32.0.1", "100.128.0.1", "203.0.113.7", "[2001:db8::1]", "[64:ff9b::cb00:7107]"] {
            assert!(!is_local_address(address(host)), "{host}");
        }
        assert!(is_local_name("a.localhost") && is_local_name("printer.local") && !is_local_name("local.example.com"));
    }

    #[test]
    fn a_local_address_needs_its_host_or_itself_to_be_named() {
        let list = Allowlist::new(["*"]).naming(["wiki.test", "*.corp.test", "10.0.0.7", "[::1]"]);
        for (host, dialled, is_covered) in [
            ("any.test", "203.0.113.7", true),
            ("any.test", "10.0.0.1", false),
            ("a.corp.test", "10.0.0.1", false),
            ("wiki.test", "10.0.0.1", true),
            ("any.test", "10.0.0.7", true),
            ("localhost", "::1", true),
            ("localhost", "127.0.0.1", false),
        ] {
            assert_eq!(list.permit(host).unwrap().covers(address(dialled)), is_covered, "{host} at {dialled}");
        }
        assert_eq!(entry_problem("::1"), None);
    }

    #[test]
    fn urls_are_not_entries() {
        for entry in ["", "https://a.test", "a.test:443", "a.test/x", "a b", "*.", "a.*.test"] {
            assert!(entry_problem(entry).is_some(), "{entry}");
        }
        assert_eq!(entry_problem("*"), None);
    }
}
