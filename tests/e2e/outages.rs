//! A full disk, or an engine that goes away, fails the runs that it touches and no more.

use crate::support::{Outcome, Project, assert_has, eventually, pick};
use cowork_test_macros::e2e;
use serde_json::json;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

pub fn obstacle() -> Option<&'static str> {
    (!cfg!(target_os = "linux") || !rustix::process::geteuid().is_root()).then_some("only root can mount a small disk")
}

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(at: PathBuf, size: &str) -> Self {
        std::fs::create_dir_all(&at).unwrap();
        assert!(Command::new("mount").args(["-t", "tmpfs", "-o", size, "tmpfs"]).arg(&at).status().unwrap().success());
        Self(at)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[e2e(needs(obstacle))]
fn a_full_disk_fails_the_run_and_loses_nothing(project: &mut Project) {
    project.use_any_backend();
    // The daemon's own log, journal and database are on it too.
    project.set("XDG_CACHE_HOME", project.path("cache").to_str().unwrap());
    let disk = SmallDisk::mount(project.home().to_owned(), "size=4m");
    let (client, release) = project.held_run();
    let (daemon, filler) = (project.daemon_pid(), disk.0.join("filler"));
    let outputs = project.run_dirs()[0].join("work/session/mnt/outputs");
    std::fs::write(&filler, vec![0; 4 << 20]).unwrap_err();
    release();
    assert_has(&Outcome::of(client).exits(2).error().1, "No space left");
    assert!(outputs.join("go").exists());
    assert_has(&project.run("model_script: [Done.]").exits(2).error().1, "No space left");

    std::fs::remove_file(filler).unwrap();
    project.run("model_script: [Done.]").exits(0);
    assert_eq!(project.daemon_pid(), daemon);
    let filed = || Some(pick(&project.stats(&[])[0], &["runs", "passRate"])).filter(|counts| counts[0] == 2);
    assert_eq!(eventually("the first run to be filed", filed), json!([2, 0.5]));
    project.cowork(&["daemon", "stop"]).exits(0);
}

#[e2e(needs(obstacle))]
fn a_disk_that_fills_while_staging_leaves_a_filed_run(project: &mut Project) {
    project.use_any_backend();
    let _disk = SmallDisk::mount(project.runs_root(), "size=4m");
    project.write("data/large", vec![1; 6 << 20]);
    let run = project.shell("session: {folders: [from: data]}", "true").exits(2);
    assert_has(&run.error().1, "No space left");
    let status = serde_json::from_str(&run.file("status.json")).unwrap();
    assert_eq!(pick(&status, &["state", "mishap", "pass"]), json!(["error", "infrastructure", false]));
    assert!(!run.run_dir().join("work").exists());
    assert_eq!(project.stats(&[])[0]["mishaps"], json!({"infrastructure": 1}));
    project.shell("", "true").exits(0);
}

#[e2e(needs(obstacle))]
fn a_run_does_not_fill_a_small_disk(project: &mut Project) {
    project.use_any_backend();
    let _disk = SmallDisk::mount(project.runs_root(), "size=64m");
    let run = project.shell("", "cat /dev/zero >mnt/outputs/big").exits(1);
    assert_has(&run.failures(), "nine tenths of the disk's free space");
    assert!(!run.run_dir().join("work/session/mnt/outputs/big").exists());
}

/// Stands between the daemon and the engine. The returned function cuts every connection, and the socket.
fn relay_engine(project: &mut Project) -> impl FnOnce() + use<> {
    let (engine, socket) = (project.env["DOCKER_HOST"].replace("unix://", ""), project.path("engine.sock"));
    let (listener, open) = (UnixListener::bind(&socket).unwrap(), Arc::new(Mutex::new(Vec::new())));
    project.set("DOCKER_HOST", &format!("unix://{}", socket.display()));
    let opened = Arc::clone(&open);
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let (near, far) = (Arc::new(near), Arc::new(UnixStream::connect(&engine).unwrap()));
            for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                opened.lock().unwrap().push(from.clone());
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut &*from, &mut &*to);
                    to.shutdown(Shutdown::Write)
                });
            }
        }
    });
    move || {
        std::fs::remove_file(socket).unwrap();
        open.lock().unwrap().iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

#[e2e(docker)]
fn an_engine_that_goes_away_fails_its_runs(project: &mut Project) {
    let (direct, cut) = (project.env["DOCKER_HOST"].clone(), relay_engine(project));
    let (client, _) = project.held_run();
    let daemon = project.daemon_pid();
    cut();
    let run = Outcome::of(client).exits(1);
    assert_eq!((&run.result()["mishap"], run.passes()), (&json!("infrastructure"), vec![false]));
    assert_has(&project.run("model_script: [Done.]").exits(2).error().1, "no Docker engine answers");

    project.set("DOCKER_HOST", &direct);
    project.run("model_script: [Done.]").exits(0);
    assert_eq!(project.daemon_pid(), daemon);
}
