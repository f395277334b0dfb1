//! The systemd units, checked and activated by systemd's own tools.

use crate::support::{Background, Outcome, Project, eventually};
use cowork_test_macros::e2e;
use std::path::Path;
use std::process::Command;

pub fn obstacle() -> Option<&'static str> {
    Command::new("systemd-analyze").arg("--version").output().is_err().then_some("systemd is not installed")
}

#[track_caller]
fn verify(project: &Project, folder: &Path) {
    let mut command = project.command("systemd-analyze".as_ref(), &["--user", "verify"]);
    command.args(["coworkd.service", "coworkd.socket"].map(|name| folder.join(name)));
    let said = Outcome::of(command.env("XDG_RUNTIME_DIR", project.path("")).spawn().unwrap()).exits(0).stderr;
    assert!(!said.contains("coworkd"), "{said}");
}

#[e2e(needs(obstacle))]
fn systemd_accepts_the_shipped_and_the_installed_units(project: &mut Project) {
    let bin = project.home().join(".cargo/bin");
    std::fs::create_dir_all(&bin).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_coworkd"), bin.join("coworkd")).unwrap();
    verify(project, &Path::new(env!("CARGO_MANIFEST_DIR")).join("systemd"));

    // No service manager runs in a test, so this only notes what it is asked.
    project.write_program("bin/systemctl", "#!/bin/sh\necho \"$*\" >>asked\n");
    project.set("PATH", &format!("{}:{}", project.path("bin").display(), project.env["PATH"]));
    project.set("XDG_STATE_HOME", project.path("100% $odd").to_str().unwrap());
    project.cowork(&["daemon", "install"]).exits(0);
    let units = project.home().join(".config/systemd/user");
    verify(project, &units);
    project.cowork(&["daemon", "uninstall"]).exits(0);
    assert_eq!(units.read_dir().unwrap().count(), 0);
    assert_eq!(
        project.read("asked"),
        "--user daemon-reload\n--user enable --now coworkd.socket\n--user disable --now coworkd.socket coworkd.service\n"
    );
}

#[e2e(needs(obstacle))]
fn the_daemon_takes_its_socket_from_systemd(project: &mut Project) {
    project.use_any_backend();
    let (state, coworkd) = (project.state_dir(), env!("CARGO_BIN_EXE_coworkd"));
    let socket = state.join("coworkd.sock");
    let args = ["--listen", socket.to_str().unwrap(), coworkd, "--state-dir", state.to_str().unwrap()];
    let mut manager = Background::new(project.command("systemd-socket-activate".as_ref(), &args).spawn().unwrap());
    eventually("the socket", || socket.exists().then_some(()));
    project.run("model_script: [Done.]").exits(0);
    assert_eq!(project.daemon_pid(), manager.child.id());
    project.cowork(&["daemon", "stop"]).exits(0);
    assert_eq!((manager.exit_code(), socket.exists()), (Some(0), true), "the socket is systemd's to remove");
}
