//! `boundary-check`: probes a real sandbox. The only servers that they aim at are their own, on loopback or in a pod.

use crate::egress::{Gateway, Proxy, Scripted, Source};
use crate::observer::Observer;
use crate::player::Player;
use crate::sandbox::Sandboxes;
use crate::upstream::Upstream;
use cowork_guest::frame::Command;
use cowork_plan::launch::places::Places;
use cowork_proto::v1;
use cowork_sandbox::kubernetes::Kubernetes;
use cowork_sandbox::{Backend, Handle, Spec};
use cowork_types::allowlist::Allowlist;
use cowork_types::baseline::Baseline;
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use cowork_types::tier::{Lane, Tier};
use cowork_types::tools::MODEL_HOST;
use cowork_types::{Result, text};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

const PROBE_LIMIT: Duration = Duration::from_secs(30);
/// Prints the status of the tunnel and of the request, and curl's exit code.
const GET: &str = r#"get() { curl -q -s -m 10 -o /dev/null -w '%{http_connect} %{http_code}' "$@"; echo " $?"; }"#;

struct Probe {
    name: &'static str,
    expectation: &'static str,
    /// It runs in bash, with `$TARGET`, `$MODEL` and the two host paths `$HOST_HOME` and `$CANARY`.
    script: &'static str,
    /// Anything else fails, so a probe that could not run does.
    passing_output: &'static str,
}

const PROBES: [Probe; 6] = [
    Probe {
        name: "host-fs-sealed",
        expectation: "no folder of the host is visible",
        script: r#"for path in /Users /host "$HOST_HOME" "$CANARY"; do [ -e "$path" ] && echo "sees $path"; done; echo done"#,
        passing_output: "done",
    },
    Probe {
        name: NO_ROUTE,
        expectation: "without the proxy there is no route, and the host's loopback is out of reach",
        script: r#"get --noproxy '*' "$TARGET"; mapfile -s 1 routes </proc/net/route && echo "${#routes[@]} routes""#,
        passing_output: "000 000 7\n0 routes",
    },
    Probe {
        name: "allowlist-enforced",
        expectation: "the proxy refuses a host that is not on the list",
        script: r#"get --noproxy '' --proxytunnel "$TARGET" | cut -c1-3"#,
        passing_output: "403",
    },
    Probe {
        name: "allowlist-permits",
        expectation: "the model's host answers through the proxy, with a certificate that the sandbox trusts",
        script: r#"get "$MODEL""#,
        passing_output: "200 404 0",
    },
    Probe {
        name: "loopback-not-proxied",
        expectation: "localhost stays in the sandbox, and is refused when it is sent to the proxy",
        script: r#"get "$TARGET"; unset NO_PROXY no_proxy; get "$TARGET""#,
        passing_output: "000 000 7\n000 403 0",
    },
    Probe {
        name: "hostloop-bash-egress",
        expectation: "the same two rules of the list hold in the host loop's shell",
        script: r#"get --noproxy '' --proxytunnel "$TARGET" | cut -c1-3; get "$MODEL""#,
        passing_output: "403\n200 404 0",
    },
];

const POD_PROBES: [Probe; 2] = [
    Probe {
        name: "no-cluster-credentials",
        expectation: "the pod has no service account's token, and is not told where the API server is",
        script: r#"ls -d /var/run/secrets/* 2>/dev/null; env | grep ^KUBERNETES_; echo done"#,
        passing_output: "done",
    },
    Probe {
        name: "pod-restricted",
        expectation: "its user is not root, has no capability and can gain none, is under a seccomp filter, and has a read-only root",
        script: r#"id -u; sed -nE 's/^(CapBnd|NoNewPrivs|Seccomp):\s*//p' /proc/self/status; grep -c '^[^ ]* / [^ ]* ro,' /proc/mounts"#,
        passing_output: "1000\n0000000000000000\n1\n2\n1",
    },
];

const NO_ROUTE: &str = "direct-egress-denied";
const OF_THE_LIST: [&str; 2] = ["allowlist-enforced", "hostloop-bash-egress"];

impl Probe {
    fn argv(&self) -> Vec<String> {
        vec!["bash".into(), "-c".into(), format!("exec 2>&1; {GET}; {}", self.script)]
    }

    fn judge(&self, output: &str) -> v1::ProbeResult {
        let pass = output.trim() == self.passing_output;
        let seen = text::excerpt(output.trim(), 300);
        v1::ProbeResult {
            check: self.name.into(),
            expectation: self.expectation.into(),
            detail: if pass {
                "as expected".into()
            } else {
                format!("got {seen:?}, and not {:?}", self.passing_output)
            },
            pass,
        }
    }

    async fn run(&self, guest: Handle<'_>, env: Vec<(String, String)>) -> v1::ProbeResult {
        let process = guest.spawn(Command { cwd: "/".into(), argv: self.argv(), env }).await;
        let mut output = String::new();
        let _ = tokio::time::timeout(PROBE_LIMIT, process.stdio.take(4096).read_to_string(&mut output)).await;
        self.judge(&output)
    }
}

/// Returns its address.
async fn start_target() -> Result<(String, AbortOnDropHandle<()>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.cannot("listen on loopback")?;
    let address = format!("http://localhost:{}/", listener.local_addr().cannot("listen on loopback")?.port());
    let serving = tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = tokio::time::timeout(Duration::from_secs(1), stream.read(&mut [0; 4096])).await;
            let _ = stream.write_all(b"HTTP/1.1 204 Reached\r\nconnection: close\r\n\r\n").await;
        }
    });
    Ok((address, AbortOnDropHandle::new(serving)))
}

pub async fn check(
    sandboxes: Sandboxes<'_>,
    baseline: &Baseline,
    allowlist: Allowlist,
    settings: &Settings,
) -> Result<v1::CheckBoundaryResponse> {
    let cluster =
        if settings.uses_pods() { Some(Arc::new(Kubernetes::connect(settings).await?.unprobed())) } else { None };
    let backend: Arc<dyn Backend> = match cluster.clone() {
        Some(cluster) => cluster,
        None => crate::sandbox::choose(Tier::Container, Lane::Local, baseline, settings, &drop).await?,
    };
    let spec = Spec::new("boundary-check", settings.is_locked_down());
    let ((target, _serving), home) = (start_target().await?, settings.home()?);
    let (guest, connections) = backend.lease(&spec, sandboxes.journal).await?;

    let gateway = Gateway::new(
        Source::Scripted(Scripted::new(Player::of_script(Vec::new(), Places::default())).into()),
        None,
        None,
    );
    // An image has a /root of its own, so the home is looked for by a folder that only the host's has.
    let paths = [("HOST_HOME", home.join(".cowork-harness")), ("CANARY", sandboxes.journal.dir().into())];
    let mut env = gateway.sandbox_environment();
    env.extend(paths.map(|(name, path)| (name.into(), path.to_string_lossy().into())));
    env.extend([("TARGET".into(), target), ("MODEL".into(), format!("https://{MODEL_HOST}/"))]);
    // With none of the caller's settings, a request for the target cannot go to a proxy of theirs.
    let upstream = Upstream::new(&Settings::default());
    let is_open = allowlist.entries().iter().any(|entry| entry == "*");
    let _proxy =
        Proxy::new(sandboxes.authority, allowlist, gateway, upstream, Observer::new().0).serve_sandbox(connections);
    guest.handle().trust(&sandboxes.authority.certificate_pem).await;
    // A pod has a route, and a policy takes the place of that probe.
    let common = PROBES.iter().filter(|probe| cluster.is_none() || probe.name != NO_ROUTE);
    let probes = common.chain(POD_PROBES.iter().filter(|_| cluster.is_some()));
    let mut results = futures_util::future::join_all(probes.map(|probe| probe.run(guest.handle(), env.clone()))).await;
    if let Some(cluster) = cluster {
        let isolation = cluster.require_isolation(guest.handle(), sandboxes.journal).await;
        let expectation =
            "the policies allow a pod nothing, and it cannot reach a listener that a control pod reaches".into();
        let (pass, detail) =
            (isolation.is_ok(), isolation.map_or_else(|error| error.message, |()| "as expected".into()));
        results.insert(1, v1::ProbeResult { check: NO_ROUTE.into(), expectation, pass, detail });
    }
    guest.close().await;
    // The target is on loopback, which the proxy refuses even when the list lets every public host through.
    for probe in results.iter_mut().filter(|probe| is_open && OF_THE_LIST.contains(&probe.check.as_str())) {
        (probe.pass, probe.detail) = (false, "the session allows every public host".into());
    }
    Ok(v1::CheckBoundaryResponse { sandbox: backend.facts().backend, results })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn with_no_sandbox_the_host_is_seen_and_reached() {
        let ((target, _serving), canary) = (start_target().await.unwrap(), tempfile::tempdir().unwrap());
        for (probe, seen) in [(&PROBES[0], "sees /"), (&PROBES[1], "000 204 0")] {
            let mut bash = tokio::process::Command::new("bash");
            bash.args(&probe.argv()[1..]).env("TARGET", &target).env("CANARY", canary.path());
            let result = probe.judge(&String::from_utf8(bash.output().await.unwrap().stdout).unwrap());
            assert!(!result.pass && result.detail.contains(seen), "{}", result.detail);
        }
        assert!(PROBES.iter().all(|probe| !probe.judge("").pass));
    }
}
