//! Downloading the agent, from loopback stand-ins for the release site and for npm's registry.

use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, assert_has};
use base64::Engine;
use serde_json::json;
use sha2::{Digest, Sha256, Sha512};

pub const TESTS: crate::Tests = crate::tests![
    racing_runs_download_once,
    a_download_with_the_wrong_digest_is_not_kept,
    npm_is_used_when_it_is_there,
];

const CONTENT: &str = "#!/bin/sh\n";
const PLATFORM: &str = if cfg!(target_arch = "aarch64") { "linux-arm64" } else { "linux-x64" };

fn release_site(project: &mut Project, served: &'static str) -> Server {
    let manifest = json!({"platforms": {PLATFORM: {"checksum": hex::encode(Sha256::digest(CONTENT))}}}).to_string();
    let site = Server::start(move |seen, out| {
        respond(out, 200, "", if seen.url.ends_with(".json") { &manifest } else { served })
    });
    project.set("COWORK_AGENT_RELEASE_URL", &site.url());
    project.set("COWORK_HARNESS_VERIFY_AGENT_SHA", "0");
    site
}

fn racing_runs_download_once(project: &mut Project) {
    let site = release_site(project, CONTENT);
    let clients: Vec<_> = (0..4).map(|_| project.spawn(&["agent", "fetch"])).collect();
    for client in clients {
        assert_eq!(std::fs::read_to_string(Outcome::of(client).exits(0).stdout.trim_end()).unwrap(), CONTENT);
    }
    let urls: Vec<_> = site.seen().into_iter().map(|seen| seen.url).collect();
    assert_eq!(urls, ["/2.1.260/manifest.json".to_owned(), format!("/2.1.260/{PLATFORM}/claude")]);
}

fn a_download_with_the_wrong_digest_is_not_kept(project: &mut Project) {
    let _site = release_site(project, "tampered");
    assert_has(&project.json(&["agent", "fetch"]).exits(3).error().1, "should have");
    assert!(walkdir::WalkDir::new(project.home()).into_iter().all(|entry| entry.unwrap().file_name() != "claude"));
}

/// Without npm, the same command must go to the release site, which a dead proxy keeps it from reaching.
fn npm_is_used_when_it_is_there(project: &mut Project) {
    project.write("package/claude", CONTENT);
    project.write(
        "package/package.json",
        json!({"name": format!("@anthropic-ai/claude-code-{PLATFORM}"), "version": "2.1.260"}).to_string(),
    );
    let tarball = project.command("tar".as_ref(), &["czf", "-", "package"]).output().unwrap().stdout;
    let integrity = format!("sha512-{}", base64::engine::general_purpose::STANDARD.encode(Sha512::digest(&tarball)));
    let registry = Server::start(move |seen, out| {
        let name = format!("@anthropic-ai/claude-code-{PLATFORM}");
        let dist =
            json!({"integrity": integrity, "tarball": format!("http://{}/agent.tgz", seen.header("host").unwrap())});
        let listing = json!({"name": name, "dist-tags": {"latest": "2.1.260"}, "versions": {"2.1.260": {"name": name, "version": "2.1.260", "dist": dist}}});
        match seen.url.as_str() {
            _ if seen.method == "CONNECT" => respond(out, 502, "", ""),
            "/agent.tgz" => respond(out, 200, "", &tarball),
            _ => respond(out, 200, "content-type: application/json\r\n", listing.to_string()),
        }
    });
    for (name, value) in [
        ("npm_config_registry", &*registry.url()),
        ("HTTPS_PROXY", &registry.url()),
        ("NO_PROXY", "127.0.0.1"),
        ("COWORK_HARNESS_VERIFY_AGENT_SHA", "0"),
    ] {
        project.set(name, value);
    }
    let path = project.env.insert("PATH".into(), "/nowhere".into()).unwrap();
    assert_has(
        &project.json(&["agent", "fetch"]).exits(2).error().1,
        "downloads.claude.ai/claude-code-releases/2.1.260/manifest.json",
    );
    project.set("PATH", &path);
    if project.command("npm".as_ref(), &["--version"]).output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "CI needs npm");
        return eprintln!("SKIPPING the half of this test that needs npm");
    }
    assert_eq!(
        std::fs::read_to_string(project.cowork(&["agent", "fetch"]).exits(0).stdout.trim_end()).unwrap(),
        CONTENT
    );
}
