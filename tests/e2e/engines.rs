//! Engines whose containers have other user ids than the host: rootless Docker and rootless Podman.

use crate::support::{Backend, Project, base_image, eventually};
use cowork_test_macros::e2e;
use std::os::unix::fs::MetadataExt;

/// The variables that name their sockets.
pub const SOCKETS: [&str; 2] = ["COWORK_TEST_ROOTLESS_DOCKER", "COWORK_TEST_PODMAN"];

pub fn obstacle(variable: &str) -> Option<&'static str> {
    std::env::var_os(variable).is_none().then_some("no rootless engine is named; .ci/docker.sh starts them")
}

#[e2e(needs(|| obstacle(SOCKETS[0])))]
fn rootless_docker_runs_a_skill_as_its_user(project: &mut Project) {
    runs_a_skill(project, SOCKETS[0]);
}

#[e2e(needs(|| obstacle(SOCKETS[1])))]
fn podman_runs_a_skill_as_its_user(project: &mut Project) {
    runs_a_skill(project, SOCKETS[1]);
}

fn runs_a_skill(project: &mut Project, variable: &str) {
    let socket = std::env::var(variable).unwrap();
    let owner = std::fs::metadata(&socket).unwrap();
    project.use_backend(Backend::Native);
    project.become_user(owner.uid(), owner.gid());
    project.set("COWORK_SANDBOX", "docker");
    project.set("DOCKER_HOST", &format!("unix://{socket}"));
    project.set("COWORK_AGENT_IMAGE", &base_image());
    project.json(&["boundary-check"]).exits(0);

    project.write("in.txt", "");
    project.write("notes/a", "");
    let script = "whoami; grep -h '^CapEff' /proc/1/status /proc/self/status | cut -f2; touch mnt/outputs/made
        touch mnt/uploads/in.txt /usr/new 2>&1 | grep -c Read-only; rm mnt/notes/a 2>&1 | grep -c 'not permitted'
        ls /proc/1/fd 2>&1 | grep -c denied";
    for _ in 0..2 {
        let run = project.shell("session: {uploads: [in.txt], folders: [{from: notes}]}", script).exits(0);
        assert_eq!(run.tool_results(), ["ubuntu\n0000000000000000\n0000000000000000\n2\n1\n1"]);
        assert!(
            walkdir::WalkDir::new(run.run_dir())
                .into_iter()
                .all(|entry| entry.unwrap().metadata().unwrap().uid() == owner.uid())
        );
    }

    let in_cloud = "id -u; echo a > {{outputs}}/a; touch /usr/new 2>&1 | grep -c 'Read-only\\|denied'";
    assert_eq!(project.shell("lane: remote", in_cloud).exits(0).tool_results(), ["0\n1"]);

    project.shell("", "true").exits(0);
    let containers = || crate::support::docker(&["-H", &format!("unix://{socket}"), "ps", "--quiet"]).unwrap();
    eventually("a warm sandbox", || (!containers().is_empty()).then_some(()));
    let options = |id: &str| {
        crate::support::docker(&[
            "-H",
            &format!("unix://{socket}"),
            "inspect",
            "--format",
            "{{.HostConfig.SecurityOpt}}",
            id,
        ])
    };
    let options = eventually("a sandbox's options", || containers().lines().find_map(options));
    assert!(options.contains("label=disable") && options.contains("no-new-privileges"), "{options}");
    crate::support::signal(project.daemon_pid(), rustix::process::Signal::KILL);
    eventually("the sandboxes to die with the daemon", || containers().is_empty().then_some(()));
}
