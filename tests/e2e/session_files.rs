//! A session's files are the same whether they are bound into the sandbox or sent over its pipe.

use crate::support::{Backend, Outcome, Project, assert_has, eventually};
use cowork_test_macros::e2e;
use serde_json::json;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, symlink};

#[e2e(any, pipe, kubernetes)]
fn modes_links_empty_folders_and_odd_names_go_in_and_come_back(project: &mut Project) {
    let is_root = rustix::process::geteuid().is_root();
    project.write_program("notes/run me", "#!/bin/sh\necho ran\n");
    project.write("notes/é\nnew line", "odd");
    std::fs::create_dir(project.path("notes/empty")).unwrap();
    symlink("run me", project.path("notes/link")).unwrap();
    let script = r#"cd mnt/notes; ./link; cat é*; ls -d empty; cd ../outputs
        mkdir void shut; echo a >shut/a; ln shut/a twin; chmod 0 shut; echo b >closed; chmod 0 closed; echo c >'- \x'
        ln -s /etc/passwd out; mkfifo pipe; touch -d @1000000000.5 old; chmod 751 old; touch $'\xff' 2>/dev/null; true"#;
    let run = project.shell("session: {folders: [from: notes]}", script).exits(0);
    assert_eq!(run.tool_results(), ["ran\noddempty"]);

    let outputs = run.run_dir().join("work/session/mnt/outputs");
    let look = |name: &str| outputs.join(name).symlink_metadata().unwrap();
    assert_eq!(["old", "closed", "shut"].map(|name| look(name).mode() & 0o7777), [0o751, 0, 0]);
    assert_eq!((look("old").mtime(), look("old").mtime_nsec()), (1_000_000_000, 500_000_000));
    assert!(look("void").is_dir() && look("pipe").file_type().is_fifo() && look("twin").nlink() == 2);
    assert_eq!(outputs.join("out").read_link().unwrap(), std::path::Path::new("/etc/passwd"));
    assert_eq!(run.file(r"work/session/mnt/outputs/- \x"), "c\n");
    assert!(!cfg!(target_os = "linux") || outputs.join(OsStr::from_bytes(b"\xff")).exists());
    assert!(!is_root || run.file("work/session/mnt/outputs/closed") == "b\n");
    project.command("chmod".as_ref(), &["u+rwx", outputs.join("shut").to_str().unwrap()]).status().unwrap();
}

#[e2e(any)]
fn only_a_regular_file_of_the_session_is_presented(project: &mut Project) {
    let files = ["link", "pipe", "absent", "etc/passwd", "inner/a"].map(|name| format!("{{{{root}}}}/{name}"));
    let make = "mkdir real; echo a >real/a; ln -s real inner; ln -s real/a link; mkfifo pipe; ln -s /etc etc";
    let run = project.play("container", "", json!([{"bash": make}, {"present": files}, "Done."]));
    let told = run.file("control-out.jsonl");
    for why in [
        "link: it is a link",
        "pipe: it is not a regular file",
        "absent: it does not exist",
        "passwd: a link leads out",
    ] {
        assert_has(&told, why);
    }
    assert_eq!(run.file("work/session/mnt/outputs/a"), "a\n");
}

#[e2e(pipe)]
fn the_sandbox_has_no_part_of_the_run_dir_and_a_skill_no_way_to_the_volume(project: &mut Project) {
    project.write("in.txt", "given");
    let script = "grep -c cowork-harness /proc/self/mountinfo; stat -f -c %T . mnt/outputs mnt/uploads | uniq
        ls /proc/1/cwd/ 2>/dev/null; ls -A / | grep -c volume; ls -l /proc/self/fd/ | grep -c volume; cat mnt/uploads/in.txt";
    assert_eq!(
        project.shell("session: {uploads: [in.txt]}", script).exits(0).tool_results(),
        ["0\ntmpfs\n0\n0\ngiven"]
    );
}

#[e2e(pipe)]
fn a_run_whose_files_are_lost_gets_no_verdict(project: &mut Project) {
    let script = "model_script: [bash: 'touch mnt/outputs/made; sleep 600', Done.]";
    let client = project.start(&format!("assert: [file_absent: outputs/made]\n{script}"));
    let is_made = |dir: &std::path::PathBuf| project.has_live_file(dir, "mnt/outputs/made");
    let dir = eventually("the file", || project.run_dirs().into_iter().find(is_made));
    assert!(!dir.join("work/session/mnt/outputs/made").exists());
    project.kill_sandboxes();
    assert_has(&Outcome::of(client).exits(2).error().1, "cannot fetch the session's files");
    let result = project.read_json(dir.join("turns/1/result.json").to_str().unwrap());
    assert_eq!(json!([result["partial"], result["assertions"], result["workspaceFiles"]]), json!([true, [], null]));
}

#[e2e(pipe)]
fn a_sparse_file_counts_for_its_length(project: &mut Project) {
    let run = project.shell("", "truncate -s 900G mnt/outputs/hollow; echo kept >mnt/outputs/small").exits(1);
    assert_eq!(run.result()["mishap"], "resource_limit");
    assert_has(&run.stderr, "outputs/hollow was removed");
    assert_eq!(run.file("work/session/mnt/outputs/small"), "kept\n");
}

#[e2e(pipe)]
fn what_needs_a_shared_disk_is_refused_by_name(project: &mut Project) {
    let refusal = |project: &Project, tier| project.play(tier, "", json!(["Done."])).exits(2).error().1;
    for tier in ["hostloop", "cowork"] {
        assert_has(&refusal(project, tier), "the `hostloop` tier needs a disk");
    }
    assert_has(&refusal(project, "microvm"), "the lima sandbox cannot serve COWORK_SESSION_FILES=pipe");
    project.set("COWORK_SANDBOX", Backend::Docker.name());
    assert_has(&refusal(project, "container"), "the docker sandbox cannot serve COWORK_SESSION_FILES=pipe");
    project.set("COWORK_SESSION_FILES", "post");
    assert_has(&refusal(project, "container"), "it must be bind or pipe");
    assert!(project.run_dirs().is_empty());
}
