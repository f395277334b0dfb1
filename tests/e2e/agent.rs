//! Downloading the agent, from loopback stand-ins for the release site and for npm's registry.

use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, assert_has};
use base64::Engine;
use cowork_test_macros::e2e;
use serde_json::json;
use sha2::{Digest, Sha256, Sha512};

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

#[e2e]
fn racing_runs_download_once(project: &mut Project) {
    let site = release_site(project, CONTENT);
    let clients: Vec<_> = (0..4).map(|_| project.spawn(&["agent", "fetch"])).collect();
    for client in clients {
        assert_eq!(std::fs::read_to_string(Outcome::of(client).exits(0).stdout.trim_end()).unwrap(), CONTENT);
    }
    let urls: Vec<_> = site.seen().into_iter().map(|seen| seen.url).collect();
    assert_eq!(urls, ["/2.1.317/manifest.json".to_owned(), format!("/2.1.317/{PLATFORM}/claude")]);
}

#[e2e]
fn a_download_with_the_wrong_digest_is_not_kept(project: &mut Project) {
    let _site = release_site(project, "tampered");
    assert_has(&project.json(&["agent", "fetch"]).exits(3).error().1, "should have");
    assert!(walkdir::WalkDir::new(project.home()).into_iter().all(|entry| entry.unwrap().file_name() != "claude"));
}

/// With a `token`, it serves nobody else. As a proxy it refuses all, so the release site is never reached.
fn registry(project: &mut Project, token: Option<&'static str>) -> Server {
    project.write("package/claude", CONTENT);
    project.write(
        "package/package.json",
        json!({"name": format!("@anthropic-ai/claude-code-{PLATFORM}"), "version": "2.1.317"}).to_string(),
    );
    let tarball = project.command("tar".as_ref(), &["czf", "-", "package"]).output().unwrap().stdout;
    let integrity = format!("sha512-{}", base64::engine::general_purpose::STANDARD.encode(Sha512::digest(&tarball)));
    let registry = Server::start(move |seen, out| {
        let name = format!("@anthropic-ai/claude-code-{PLATFORM}");
        let dist =
            json!({"integrity": integrity, "tarball": format!("http://{}/agent.tgz", seen.header("host").unwrap())});
        let listing = json!({"name": name, "dist-tags": {"latest": "2.1.317"}, "versions": {"2.1.317": {"name": name, "version": "2.1.317", "dist": dist}}});
        match seen.url.as_str() {
            _ if seen.method == "CONNECT" => respond(out, 502, "", ""),
            _ if token.is_some_and(|token| seen.header("authorization") != Some(token)) => respond(out, 401, "", ""),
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
    registry
}

fn has_npm(project: &Project) -> bool {
    let has_it = project.command("npm".as_ref(), &["--version"]).output().is_ok();
    if !has_it {
        assert!(std::env::var_os("CI").is_none(), "CI needs npm");
        eprintln!("SKIPPING the part of this test that needs npm");
    }
    has_it
}

/// What the agent's file holds, and what the command said.
fn fetched(project: &Project, baseline: &str) -> (String, String) {
    let fetch = project.cowork(&["agent", "fetch", baseline]).exits(0);
    (std::fs::read_to_string(fetch.stdout.trim_end()).unwrap(), fetch.stderr)
}

/// Without npm, the same command must go to the release site.
#[e2e]
fn npm_is_used_when_it_is_there(project: &mut Project) {
    let _registry = registry(project, None);
    let path = project.env.insert("PATH".into(), "/nowhere".into()).unwrap();
    assert_has(
        &project.json(&["agent", "fetch"]).exits(2).error().1,
        "downloads.claude.ai/claude-code-releases/2.1.317/manifest.json",
    );
    project.set("PATH", &path);
    if has_npm(project) {
        assert_eq!(fetched(project, "latest").0, CONTENT);
    }
}

#[e2e]
fn npm_gets_the_variables_that_its_settings_name_and_the_release_site_is_next(project: &mut Project) {
    let registry = registry(project, Some("Bearer placeholder"));
    if !has_npm(project) {
        return;
    }
    let login =
        |variable: &str| format!("\u{feff}fund=false\r\n//127.0.0.1:{}/:_authToken=${{{variable}}}\r\n", registry.port);
    std::fs::write(project.home().join(".npmrc"), login("MIRROR_PASS")).unwrap();
    let failure = project.json(&["agent", "fetch"]).exits(2).error().1;
    assert_has(&failure, "E401");
    assert_has(&failure, "downloads.claude.ai/claude-code-releases/2.1.317/manifest.json");

    project.set("MIRROR_PASS", "placeholder");
    assert_eq!(fetched(project, "latest").0, CONTENT);

    // As GitHub's setup-node leaves it.
    std::fs::remove_dir_all(project.home().join(".cache/cowork/agents")).unwrap();
    project.write("ci.npmrc", login("NODE_AUTH_TOKEN"));
    project.set("NPM_CONFIG_USERCONFIG", project.path("ci.npmrc").to_str().unwrap());
    project.set("NODE_AUTH_TOKEN", "placeholder");
    assert_eq!(fetched(project, "latest").0, CONTENT);
}

const CANDIDATE: &str = "#!/bin/sh\n# The candidate\n";

/// Serves `CANDIDATE` under `/rc/` if `has_candidate`, and `CONTENT` elsewhere, each as the file of every platform.
fn site_with_builds(has_candidate: impl Fn() -> bool + Send + Sync + 'static) -> Server {
    Server::start(move |seen, out| {
        let build = if seen.url.contains("/rc/") { CANDIDATE } else { CONTENT };
        let entry = json!({"checksum": hex::encode(Sha256::digest(build))});
        let manifest = json!({"platforms": {"linux-x64": entry, "linux-arm64": entry}}).to_string();
        match build == CANDIDATE && !has_candidate() {
            true => respond(out, 404, "", ""),
            false => respond(out, 200, "", if seen.url.ends_with(".json") { &manifest } else { build }),
        }
    })
}

/// Returns the path of a baseline whose Desktop staged `staged` as agent 2.1.284.
fn baseline(project: &Project, name: &str, staged: &str, url: Option<&str>) -> String {
    let binary = json!({"sha256": hex::encode(Sha256::digest(staged)), "releaseBaseUrl": url});
    let layout = json!({"sessionRoot": "/sessions/{sessionId}", "cwd": "/sessions/{sessionId}"});
    let baseline = json!({
        "appVersion": "2.9939.4", "agentVersion": "2.1.284", "agentBinary": binary, "mountLayout": layout,
        "network": {"allowDomains": []}, "spawn": {},
    });
    project.write(name, baseline.to_string());
    project.path(name).to_str().unwrap().into()
}

#[e2e]
fn a_release_candidate_comes_from_the_baselines_place_and_is_cached_apart(project: &mut Project) {
    let (site, mirror) = (site_with_builds(|| true), site_with_builds(|| true));
    for name in ["ANTHROPIC_API_KEY", "NODE_AUTH_TOKEN"] {
        project.set(name, "placeholder");
    }
    let candidate = baseline(project, "candidate.json", CANDIDATE, Some(&format!("{}/rc/16cb/", site.url())));
    let (content, said) = fetched(project, &candidate);
    assert_eq!((&*content, said.contains("::warning::")), (CANDIDATE, false));

    project.set("COWORK_AGENT_RELEASE_URL", &format!("http://me:placeholder@127.0.0.1:{}", mirror.port));
    assert_eq!(fetched(project, &baseline(project, "published.json", CONTENT, None)).0, CONTENT);
    assert_eq!(fetched(project, &candidate).0, CANDIDATE);
    assert_eq!(site.seen().len(), 2);
    assert!(site.seen().iter().all(|seen| seen.header("authorization").or(seen.header("x-api-key")).is_none()));

    project.set("COWORK_HARNESS_VERIFY_AGENT_SHA", "0");
    assert_eq!(fetched(project, "desktop-1.40609.1").0, CANDIDATE);
    let asked = mirror.seen().pop().unwrap().url;
    assert_eq!(asked, format!("/rc/aa8f2d981f0481a41774e243a213e29dfe810e1f/2.1.255/{PLATFORM}/claude"));
}

#[e2e]
fn the_published_build_stands_in_for_a_lost_candidate_and_says_so(project: &mut Project) {
    let marker = project.path("candidate is back");
    let mirror = site_with_builds(move || marker.exists());
    project.set("COWORK_AGENT_RELEASE_URL", &mirror.url());
    let foreign = baseline(project, "foreign.json", CANDIDATE, Some("https://downloads.invalid/rc/16cb"));
    let (content, said) = fetched(project, &foreign);
    assert_eq!(content, CONTENT);
    assert_has(&said, "https://downloads.invalid/rc/16cb, is not Anthropic's release site");

    let url = "https://downloads.claude.ai/claude-code-releases/rc/16cb";
    let candidate = baseline(project, "candidate.json", CANDIDATE, Some(url));
    let (content, said) = fetched(project, &candidate);
    assert_eq!(content, CONTENT);
    assert_has(&said, "The published build of that number takes its place");

    // The stand-in is no agent, so the run fails once it has started it.
    project.set("COWORK_TOOLCHAIN", "host");
    let asked = mirror.seen().len();
    let run = project.run(&format!("baseline: {candidate}\nmodel_script: [Done.]\nassert: [result: success]"));
    assert_has(&run.stderr, "The published build of that number takes its place");
    assert_eq!(mirror.seen().len(), asked, "a run does not wait for the candidate again");

    project.write("candidate is back", "");
    assert_eq!(fetched(project, &candidate).0, CANDIDATE);
}

/// The pin is of the arm64 file, so only there is it binding.
#[e2e]
fn a_published_build_that_is_not_the_baselines_is_said_to_be_so(project: &mut Project) {
    let mirror = site_with_builds(|| false);
    project.set("COWORK_AGENT_RELEASE_URL", &mirror.url());
    let other = baseline(project, "other.json", CANDIDATE, None);
    for _before_and_after_it_is_cached in 0..2 {
        let fetch = project.cowork(&["agent", "fetch", &other]).exits(if PLATFORM == "linux-arm64" { 3 } else { 0 });
        assert_has(
            &fetch.stderr,
            "the published build of agent 2.1.284 is not the build that the baseline's Desktop staged",
        );
        assert!(!fetched(project, &baseline(project, "same.json", CONTENT, None)).1.contains("::warning::"));
    }
}
