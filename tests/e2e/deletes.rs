//! Cowork's no-delete rule, as the guest enforces it.

use crate::support::OLD_BASELINE;
use crate::support::{Outcome, Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

const FOLDERS: &str = "session: {uploads: [tidy.py], folders: [from: notes, {from: drafts, mode: rwd}]}";

fn furnish(project: &Project, script: &str) {
    ["notes/a", "drafts/a"].iter().for_each(|file| project.write(file, "kept"));
    project.write("tidy.py", script);
}

/// The paths alone, each once.
fn attempts(run: &Outcome) -> Vec<String> {
    let listed = run.result()["scan"]["mountDeletes"].as_array().unwrap().clone();
    let mut paths = Vec::from_iter(
        listed.iter().map(|delete| delete["command"].as_str().unwrap().split(", by").next().unwrap().to_owned()),
    );
    paths.dedup();
    paths
}

#[e2e(any, docker, kubernetes)]
fn a_delete_is_refused_however_it_is_spelled(project: &mut Project) {
    let old = project.use_baseline(OLD_BASELINE);
    let script = r#"
import os, shutil, threading
os.chdir("mnt/outputs")
for name in "é link fd proc moved thread".split():
    open(name, "w").close()
os.mkdir("empty")
os.symlink(os.getcwd(), "/tmp/door")
here = os.open(".", os.O_RDONLY)
def attempt(act, *args, **named):
    try:
        act(*args, **named)
        print("done", end=" ")
    except OSError as error:
        print(error.errno, end=" ")
attempt(os.remove, "é")
os.chdir("/")
attempt(os.remove, "/tmp/door/link")
attempt(os.remove, "fd", dir_fd=here)
attempt(os.remove, f"/proc/self/fd/{here}/proc")
attempt(os.rmdir, "tmp/door/empty/")
attempt(shutil.move, "/tmp/door/moved", "/tmp/moved")
other = threading.Thread(target=attempt, args=[os.remove, "/tmp/door/thread"])
other.start()
other.join()
"#;
    furnish(project, script);
    let command =
        "python3 mnt/uploads/tidy.py; find mnt/notes -type f -delete 2>&1 | grep -c 'not permitted'; ls mnt/notes";
    let run = project.shell(&format!("{old}\n{FOLDERS}\nassert: [no_delete_in_mounts: true]"), command).exits(1);
    assert_eq!(run.tool_results(), ["1 1 1 1 1 1 1 1\na"]);
    let in_outputs = ["é", "link", "fd", "proc", "empty", "moved", "thread"].map(|name| format!("outputs/{name}"));
    assert_eq!(attempts(&run), [&in_outputs[..], &["notes/a".into()]].concat());
    assert_eq!(run.run_dir().join("work/session/mnt/outputs").read_dir().unwrap().count(), in_outputs.len());
    assert_eq!(run.passes(), [false]);
    assert_has(&run.stdout, "outputs/é, by `python3 mnt/uploads/tidy.py`");
}

#[e2e(any)]
fn what_only_looks_like_a_delete_passes(project: &mut Project) {
    furnish(project, "");
    let command = "set -e; echo one >a; cp a mnt/outputs/ && rm a; echo two >mnt/outputs/a; sed -i s/two/three/ mnt/outputs/a
        mkdir mnt/outputs/sub; mv mnt/outputs/a mnt/outputs/sub/b; rm -f mnt/outputs/absent; ln -s mnt/outputs/sub link; rm link
        echo new >mnt/notes/b; mv mnt/notes/b mnt/notes/a; mkdir mnt/drafts/d; rm -r mnt/drafts/*; cat mnt/outputs/sub/b mnt/notes/*";
    let edit = json!({"tool": "Write", "input": {"file_path": "{{outputs}}/c.txt", "content": "text"}});
    let script = json!([{"bash": command}, edit, edit, "Done."]);
    let run = project
        .run(&format!("{FOLDERS}\nassert: [no_delete_in_mounts: true, tool_no_error: Write]\nmodel_script: {script}"))
        .exits(0);
    assert_eq!(run.tool_results()[0], "three\nnew");
    assert_eq!(run.result()["scan"]["deletesEnforced"], true);
}

#[e2e(any)]
fn a_flood_in_a_waived_folder_hides_no_other_delete(project: &mut Project) {
    let old = project.use_baseline(OLD_BASELINE);
    furnish(project, "");
    let command = "cd mnt/notes; touch $(seq 500) ../outputs/last; rm * ../outputs/last 2>&1 | wc -l";
    let run = project
        .shell(
            &format!("{old}\n{FOLDERS}\nassert: [allow_delete_in: [notes], allow_permissive_auto_allow: true]"),
            command,
        )
        .exits(1);
    assert_eq!((run.tool_results(), run.signals()), (vec!["502".into()], vec!["outputs_delete".into()]));
    assert_eq!(attempts(&run).len(), 101);
}

#[e2e(any)]
fn a_program_that_cannot_be_read_is_not_vouched_for(project: &mut Project) {
    let old = project.use_baseline(OLD_BASELINE);
    let undumpable = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); os.remove('mnt/outputs/a')";
    let run = project.shell(&old, &format!("touch mnt/outputs/a; python3 -c \"{undumpable}\"")).exits(1);
    assert_eq!(
        (run.signals(), &run.result()["scan"]["deletesEnforced"]),
        (vec!["outputs_delete".into()], &json!(false))
    );
    assert_has(&run.stderr, "cannot be read");
}

#[e2e(docker)]
fn without_the_filter_the_result_says_so(project: &mut Project) {
    project.set("COWORK_LOCKDOWN", "off");
    let old = project.use_baseline(OLD_BASELINE);
    let run = project.shell(&old, "touch mnt/outputs/a; rm mnt/outputs/a && echo gone").exits(1);
    assert_eq!((run.tool_results(), run.signals()), (vec!["gone".into()], vec!["outputs_delete".into()]));
    assert_has(&run.result()["fidelityWarnings"].to_string(), "deletes were not refused");
}
