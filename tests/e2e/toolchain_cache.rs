//! Fetching and freeing the toolchain, with loopback mirrors. Each test has a toolchain of its own.

use crate::api::{caller, with_client};
use crate::support::server::{Server, respond};
use crate::support::toolchain::{mirror, obstacle};
use crate::support::{Outcome, Project, assert_has, eventually, signal};
use cowork_sdk::v1;
use cowork_test_macros::e2e;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const FETCH: [&str; 5] = ["toolchain", "fetch", "--core", "--lane", "local"];

fn broken_mirror(project: &mut Project) -> Server {
    let mirror = Server::start(|_, out| respond(out, 503, "", ""));
    project.set("CONDA_CHANNEL_ALIAS", &mirror.url().replace("//", "//me:mirror-password@"));
    mirror
}

/// It answers once the returned flag is set.
fn held_mirror(project: &mut Project) -> (Server, Arc<AtomicBool>) {
    let is_open = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_open);
    let mirror = mirror(move || eventually("the mirror to be opened", || flag.load(SeqCst).then_some(())));
    project.set("CONDA_CHANNEL_ALIAS", &mirror.url());
    (mirror, is_open)
}

fn bytes_of(project: &Project, part: &str) -> Option<u64> {
    let status = project.json(&["toolchain", "status"]).exits(0).envelope();
    status["parts"].as_array().unwrap().iter().find(|it| it["id"] == part).unwrap()["bytes"].as_u64()
}

fn diagnosis(project: &Project) -> Value {
    let checks = project.json(&["doctor"]).exits(0).envelope()["checks"].take();
    checks.as_array().unwrap().iter().find(|check| check["id"] == "toolchain").unwrap().clone()
}

#[e2e(native, needs(obstacle))]
fn a_rare_program_is_fetched_when_it_is_used_and_not_when_it_is_probed(project: &mut Project) {
    project.copy_toolchain(&[]);
    let mirror = mirror(|| ());
    project.env.remove("CONDA_CHANNEL_ALIAS");
    std::fs::write(project.home().join(".condarc"), format!("channel_alias: {}", mirror.url())).unwrap();
    let probe = "command -v qpdf; python3 -c 'import importlib.util as it; print(bool(it.find_spec(\"cv2\")))'";
    assert_eq!(project.shell("", probe).exits(0).tool_results(), ["/usr/bin/qpdf\nTrue"]);
    assert!(mirror.seen().is_empty() && bytes_of(project, "shared/qpdf").is_none());

    let run = project.shell("", "qpdf --version | head -1").exits(0);
    assert_eq!(run.tool_results(), ["qpdf version 10.6.3"]);
    assert_has(&run.stderr, "[toolchain] fetching Cowork's qpdf");
    assert!(!run.file("egress.log").contains("toolchain"));
    let asked = mirror.seen().len();
    project.shell("", "qpdf --version").exits(0);
    assert!(asked > 0 && mirror.seen().len() == asked && bytes_of(project, "shared/qpdf").is_some());
}

#[e2e(native, needs(obstacle))]
fn a_download_is_not_on_the_runs_clock_and_a_command_that_gives_up_is_inconclusive(project: &mut Project) {
    project.copy_toolchain(&[]);
    let (mirror, is_open) = held_mirror(project);
    let run = project.shell("", "timeout 3 qpdf --version").exits(1);
    assert_eq!(run.result()["mishap"], "missing_capability");
    assert_has(&run.failures(), "still being fetched");

    let asked = mirror.seen().len();
    let client = project.start("timeout_ms: 15000\nmodel_script: [bash: qpdf --version, Done.]");
    eventually("the download to begin", || (mirror.seen().len() > asked).then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(15));
    is_open.store(true, SeqCst);
    Outcome::of(client).exits(0);
}

#[e2e(native, needs(obstacle))]
fn a_rare_part_that_cannot_be_fetched_makes_the_run_inconclusive(project: &mut Project) {
    project.copy_toolchain(&[]);
    let mirror = broken_mirror(project);
    project.set("PIP_INDEX_URL", &mirror.url());
    project.set("PIP_RETRIES", "0");
    let swallowed = "pandoc --version 2>/dev/null; python3 -c 'import sympy' 2>/dev/null; true";
    let run = project.shell("assert: [file_exists: outputs/a.docx]", swallowed).exits(1);
    assert_eq!(run.result()["mishap"], "missing_capability");
    for part in ["the program pandoc", "the Python module sympy", "`cowork toolchain fetch`"] {
        assert_has(&run.failures(), part);
    }
    assert!(mirror.seen().iter().any(|seen| seen.url.starts_with("/mpmath")), "pip did not ask the mirror");
    assert!(!run.stdout.contains("mirror-password"));
}

#[e2e(native, needs(obstacle))]
fn with_no_toolchain_and_no_network_the_error_names_both_remedies(project: &mut Project) {
    project.toolchain = None;
    let proxy = Server::start(|_, out| respond(out, 502, "", ""));
    project.env.remove("CONDA_CHANNEL_ALIAS");
    project.set("HTTPS_PROXY", &proxy.url());
    let found = diagnosis(project);
    assert!(found["status"] == "warn" && proxy.seen().is_empty(), "{found}");
    assert_has(found["remedy"].as_str().unwrap(), "cowork toolchain fetch");

    let (_, error) = project.shell("", "true").exits(2).error();
    assert_has(&error, "cowork toolchain fetch");
    assert_has(&error, "--toolchain host");
    assert_eq!(proxy.seen()[0].method, "CONNECT");
    project.json(&["run", "test.yaml", "--toolchain", "host"]).exits(0);
}

#[e2e(native, needs(obstacle))]
fn a_file_with_another_digest_is_not_installed(project: &mut Project) {
    project.copy_toolchain(&["shared/fonts"]);
    let site = Server::start(|seen, out| match &*seen.url {
        url if url.ends_with('/') => {
            let links =
                r#"<a href="/mpmath-1.3.0-py3-none-any.whl">a</a><a href="/sympy-1.14.0-py3-none-any.whl">b</a>"#;
            respond(out, 200, "content-type: text/html\r\n", links)
        }
        _ => respond(out, 200, "", "tampered"),
    });
    project.set("CONDA_CHANNEL_ALIAS", &site.url());
    assert_has(&project.json(&FETCH).exits(3).error().1, "and its pin is");
    assert_eq!(bytes_of(project, "shared/fonts"), None);

    let good = mirror(|| ());
    project.set("CONDA_CHANNEL_ALIAS", &good.url());
    project.write("pip.conf", format!("[global]\nindex-url = {}", site.url()));
    project.set("PIP_CONFIG_FILE", "pip.conf");
    assert_has(&project.shell("", "python3 -c 'import sympy'").exits(1).failures(), "Expected sha256");
    assert_eq!(bytes_of(project, "local/sympy"), None);
}

#[e2e(native, needs(obstacle))]
fn npm_asks_the_users_registry_and_checks_what_it_gets(project: &mut Project) {
    project.copy_toolchain(&["shared/node-packages"]);
    let registry = Server::start(|_, out| respond(out, 404, "", "{}"));
    std::fs::write(project.home().join(".npmrc"), format!("registry={}", registry.url())).unwrap();
    assert_has(&project.json(&FETCH).exits(2).error().1, "npm failed");
    assert!(!registry.seen().is_empty() && bytes_of(project, "shared/node-packages").is_none());
}

#[e2e(native, needs(obstacle))]
fn a_killed_download_leaves_nothing_and_two_daemons_download_once(project: &mut Project) {
    let dir = project.copy_toolchain(&["shared/fonts"]);
    let (mirror, is_open) = held_mirror(project);
    let killed = project.spawn(&FETCH);
    eventually("both files to be asked for", || (mirror.seen().len() == 2).then_some(()));
    signal(project.daemon_pid(), rustix::process::Signal::KILL);
    Outcome::of(killed).exits(2);
    assert!(!dir.join("shared/fonts").exists());

    let mut other = project.neighbour();
    other.set("XDG_STATE_HOME", other.path("state").to_str().unwrap());
    let first = project.start("model_script: [bash: ls /usr/share/fonts/truetype/dejavu/DejaVuSans.ttf, Done.]");
    eventually("the download to begin again", || (mirror.seen().len() == 4).then_some(()));
    let mut second = other.background(&FETCH);
    second.stderr.until("another run is fetching fonts");
    is_open.store(true, SeqCst);
    Outcome::of(first).exits(0);
    assert_eq!(second.exit_code(), Some(0));
    assert_ne!(other.daemon_pid(), project.daemon_pid());
    let urls = Vec::from_iter(mirror.seen().into_iter().map(|seen| seen.url));
    assert_eq!((urls.len(), HashSet::<_>::from_iter(&urls).len()), (4, 2));
    assert_eq!(std::fs::read_dir(dir.join("partial/shared/fonts")).unwrap().count(), 0);
}

#[e2e(native, needs(obstacle))]
fn prune_frees_all_but_a_toolchain_that_is_in_use(project: &mut Project) {
    let dir = project.copy_toolchain(&[]);
    let old = dir.with_file_name("linux-64-000000000000");
    std::fs::create_dir(&old).and_then(|()| std::fs::write(old.join("file"), [1; 5000])).unwrap();
    assert!(project.json(&["toolchain", "status"]).envelope()["otherBytes"].as_u64().unwrap() >= 5000);
    assert!(!project.state_dir().exists(), "status started a daemon");
    assert_eq!(diagnosis(project)["status"], "ok");
    project.cowork(&["toolchain", "prune", "--old"]).exits(0);
    assert!(dir.exists() && !old.exists());

    let (client, release) = project.held_run();
    assert_has(&project.cowork(&["toolchain", "prune"]).exits(1).stderr, "which a run, a download or another daemon");
    release();
    Outcome::of(client).exits(0);
    // This one leaves warm sandboxes, which are no use of it.
    project.shell("", "python3 -V").exits(0);
    let pruned = project.json(&["toolchain", "prune"]).exits(0).envelope();
    assert!(pruned["freedBytes"].as_u64().unwrap() > 100 << 20 && !dir.exists(), "{pruned}");
    assert_eq!(bytes_of(project, "local/python"), None);
}

#[e2e(needs(obstacle))]
fn the_api_lists_the_parts_and_refuses_an_unknown_lane(project: &mut Project) {
    with_client(project, async |project, client| {
        let request = v1::GetToolchainRequest { caller: caller(project) };
        let parts = client.setup().get_toolchain(request).await.unwrap().into_inner().parts;
        let is_here = |id: &str| parts.iter().find(|part| part.id == id).unwrap().bytes.is_some();
        assert!(is_here("remote/python") && !is_here("shared/java"));
        let request = v1::FetchToolchainRequest { caller: caller(project), lane: Some("moon".into()), core_only: true };
        assert_has(client.setup().fetch_toolchain(request).await.unwrap_err().message(), "no lane named");
    });
}
