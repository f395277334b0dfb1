//! One scenario on both lanes, and how that is reported.

use crate::support::{Outcome, Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::Value;

fn lanes(run: &Outcome) -> Vec<String> {
    let lane = |result: &Value| result["lane"].as_str().unwrap().to_owned();
    run.envelope()["results"].as_array().unwrap().iter().map(lane).collect()
}

#[e2e(any, no_pipe("the host loop"))]
fn the_example_fails_only_in_the_cloud_and_passes_when_mended(project: &mut Project) {
    project.copy_examples();
    let run = project.cowork(&["run", "cloud", "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml"]).exits(1);
    assert_has(&run.stderr, "on the cloud lane there is no /sessions");
    let table = regex::Regex::new(r"local +remote +scenario\npassed +passed +after\npassed +failed +before\n").unwrap();
    assert!(table.is_match(&run.stderr), "{}", run.stderr);
    assert_has(&project.read("r.md"), "| ` before ` | ✅ passed | ❌ failed |");
    assert_has(&project.read("r.html"), "<th>Local</th><th>Remote</th>");
    assert_has(&project.read("r.xml"), r#"name="before [remote]""#);

    let dirs = run.stderr.lines().filter_map(|line| line.strip_prefix("[status] "));
    project.cowork(&Vec::from_iter(["report", "--markdown", "later.md"].into_iter().chain(dirs)));
    assert_has(&project.read("later.md"), "| ` before ` | ✅ passed | ❌ failed |");
}

#[e2e]
fn the_flag_outranks_the_matrix_and_that_the_scenario(project: &mut Project) {
    project.use_any_backend();
    project.write("lanes.yaml", "lanes: [remote, local]");
    project.write("one.yaml", "baselines: [latest]");
    let planned = |named: &str, flags: &[&str]| {
        project.scenario(&format!("{named}\nmodel_script: [Done.]"));
        let plans =
            project.json(&[&["run", "test.yaml", "--dry-run"], flags].concat()).exits(0).envelope()["plans"].take();
        Vec::from_iter(plans.as_array().unwrap().iter().map(|plan| plan["lane"].as_str().unwrap())).join(" ")
    };
    assert_eq!(planned("", &[]), "local");
    assert_eq!(planned("", &["--lane", "remote"]), "remote");
    assert_eq!(planned("", &["--lane", "local,remote", "--lane", "local"]), "local remote");
    assert_eq!(planned("lane: remote", &["--matrix", "lanes.yaml"]), "remote local");
    assert_eq!(planned("lane: remote", &["--matrix", "lanes.yaml", "--lane", "local"]), "local");
    assert_eq!(planned("lane: [local, remote]", &["--matrix", "one.yaml"]), "local remote");

    let matrix = project.json(&["run", "test.yaml", "--matrix", "lanes.yaml"]).exits(0);
    assert_eq!(lanes(&matrix), ["remote", "local"]);
    assert_eq!(matrix.envelope()["matrix"]["cells"][0]["axes"]["lane"], "remote");
    let repeated = project.json(&["run", "test.yaml", "--repeat", "2"]).exits(0);
    assert_eq!(lanes(&repeated), ["local", "local", "remote", "remote"]);
    assert_eq!(repeated.envelope()["rollups"][1]["lane"], "remote");
}

#[e2e]
fn what_cannot_hold_on_a_lane_is_refused(project: &mut Project) {
    for (body, flags, said) in [
        ("lane: [local, remote]\nassert: [present_files_called: true]", &[][..], "add `lane: local` to this entry"),
        ("assert: [present_files_called: true]", &["--lane", "remote"], "add `lane: local` to this entry"),
        ("lane: [local, local]", &[], "named twice"),
        ("lane: []", &[], "lane"),
        ("lane: cloud", &[], "remote"),
        ("assert: [lane: local]", &[], "checks nothing"),
    ] {
        project.scenario(&format!("{body}\nmodel_script: [Done.]"));
        assert_has(&project.json(&[&["run", "test.yaml", "--dry-run"], flags].concat()).exits(2).error().1, said);
    }
    let opposed = "{file_exists: outputs/a, lane: local}, {file_absent: outputs/a, lane: remote}";
    project.scenario(&format!("lane: [local, remote]\nmodel_script: [Done.]\nassert: [{opposed}]"));
    project.cowork(&["lint", "test.yaml"]).exits(0);
    project.edit("test.yaml", "lane: remote}", "lane: local}");
    assert_eq!(project.cowork(&["lint", "test.yaml"]).exits(1).stdout.matches("file-absent-contradiction").count(), 1);
}

#[e2e]
fn watch_runs_each_lane(project: &mut Project) {
    project.use_any_backend();
    project.copy_examples();
    let watch = project.background(&["watch", "cloud/before.yaml", "-q"]);
    assert_has(&watch.stderr.until("waiting for changes"), "1 passing, 1 failing");
}
