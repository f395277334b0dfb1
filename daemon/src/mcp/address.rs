//! Which addresses `web_fetch` refuses. It fetches from the host, so a page must not be able to aim it at the local network.

use std::net::IpAddr;
use url::Host;

pub fn is_local_ip(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.octets()[0] == 0 || v4.is_private() || v4.is_loopback() || v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unspecified() || v6.is_unicast_link_local() || v6.is_unique_local(),
    }
}

/// URL parsing has already turned octal, hex and plain-number spellings into addresses.
pub fn is_local_host(host: &Host<&str>) -> bool {
    match host {
        Host::Domain(name) => matches!(name.trim_end_matches('.').rsplit('.').next(), Some("localhost" | "local")),
        Host::Ipv4(address) => is_local_ip((*address).into()),
        Host::Ipv6(address) => is_local_ip((*address).into()),
    }
}

#[cfg(test)]
mod tests {
    fn is_local(host: &str) -> bool {
        super::is_local_host(&url::Url::parse(&format!("http://{host}/")).unwrap().host().unwrap())
    }

    #[test]
    fn every_spelling_of_a_local_address_is_refused() {
        #[rustfmt::skip]
        let local = [
            "LOCALHOST.", "a.localhost", "printer.local", "0.0.0.0", "10.1.2.3", "127.1", "2130706433", "0x7f.1", "0177.0.0.1",
            "169.254.0.1", "172.31.0.1", "192.168.0.1", "[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[::ffff:10.0.0.1]",
        ];
        for host in local {
            assert!(is_local(host), "{host}");
        }
        for host in ["example.com", "local.example.com", "172.32.0.1", "203.0.113.7", "[2001:db8::1]"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
