//! Nothing replaces a file that it did not make.

use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;

const FLAGS: [&str; 3] = ["--junit", "--markdown", "--html"];

#[e2e]
fn a_report_replaces_a_users_file_only_by_force(project: &mut Project) {
    project.use_any_backend();
    project.copy_examples();
    project.scenario("model_script: [Done.]");
    let own = [
        "<?xml version=\"1.0\"?>\n<testsuites name=\"pytest\"/>",
        "### cowork notes",
        "<!DOCTYPE html><title>cowork </title>",
    ];
    for command in [["run", "test.yaml"], ["rerun", "cassettes"], ["replay", "cassettes"], ["report", "cassettes"]] {
        for (flag, text) in FLAGS.into_iter().zip(own) {
            project.write("mine", text);
            assert_has(&project.json(&[&command[..], &[flag, "mine"]].concat()).exits(2).error().1, "--force");
            assert_eq!(project.read("mine"), text);
        }
    }
    assert!(!project.runs_root().exists());
    project.write("cowork-report.html", "Mine.");
    project.cowork(&["report", "cassettes"]).exits(2);
    project.cowork(&["report", "cassettes", "--force"]).exits(0);
    project.cowork(&["run", "test.yaml", "--markdown", "mine", "--force"]).exits(0);
    assert_has(&project.read("mine"), "1 passed");

    // A refusal for one file costs no other.
    project.cowork(&["report", "cassettes", "--html", "cowork-report.html", "--junit", "test.yaml"]).exits(2);
    assert_has(&project.read("cowork-report.html"), "release-notes");
    assert_has(&project.cowork(&["report", "cassettes", "--html", "a", "--junit", "./a"]).exits(2).stderr, "both");
}

#[e2e]
fn a_report_goes_over_an_earlier_one_into_a_device_and_through_a_link(project: &mut Project) {
    project.copy_examples();
    project.write("real", "");
    std::os::unix::fs::symlink("real", project.path("link")).unwrap();
    for flag in FLAGS {
        for file in ["report", "report", "link", "link", "/dev/null"] {
            project.cowork(&["replay", "cassettes", flag, file]).exits(0);
        }
        assert_has(&project.cowork(&["report", "cassettes", flag, "/dev/stdout"]).exits(0).stdout, "release-notes");
        assert!(project.path("link").is_symlink() && project.read("real").contains("release-notes"));
    }
}
