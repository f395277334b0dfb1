//! The daemon's limit of open files, when a service manager starts it with macOS's.

use crate::support::{Project, eventually};
use cowork_test_macros::e2e;

#[e2e]
fn a_daemon_raises_its_own_limit_of_open_files(project: &mut Project) {
    let script = r#"ulimit -Sn 256 && ulimit -Hn 1000 && exec "$0" --log-to-file"#;
    let mut daemon = project.command("sh".as_ref(), &["-c", script, env!("CARGO_BIN_EXE_coworkd")]).spawn().unwrap();
    eventually("the daemon", || project.state_dir().read_dir().ok()?.next().map(drop));
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", daemon.id()));
    daemon.kill().and_then(|()| daemon.wait()).unwrap();
    let limits = limits.unwrap();
    let row = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace()), ["1000", "1000", "files"]);
}
