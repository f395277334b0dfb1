//! What a skill finds in the native sandbox, and what a run says of the things that it does not find.

use crate::support::toolchain::obstacle;
use crate::support::{Outcome, Project, assert_has, repository};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const FAILING: &str = "assert: [file_exists: outputs/never.pdf]";

/// The message about what was missing, if the run is inconclusive for it.
fn lack(run: &Outcome) -> Option<String> {
    (run.result()["mishap"] == "missing_capability").then(|| run.failures())
}

#[e2e(native, needs(obstacle))]
fn each_lane_has_coworks_python_and_the_pinned_libraries(project: &mut Project) {
    let lock: Value = serde_json::from_slice(&std::fs::read(repository().join("images/parts.json")).unwrap()).unwrap();
    let look = r#"python -V; /usr/bin/python3 -c 'import pandas, numpy, docx, defusedxml, magic
from importlib.util import find_spec
print(pandas.__version__, numpy.__version__, *(bool(find_spec(name)) for name in ("tomllib", "sklearn", "cv2")))'
        node -p 'process.version + " " + typeof require("docx").Packer'"#;
    for (lane, expected) in [
        ("local", "Python 3.10.12\n2.3.3 2.2.6 False False True\nv22.22.3 function"),
        ("remote", "Python 3.11.15\n3.0.2 2.4.4 True True True\nv22.22.3 function"),
    ] {
        let list = r#"pip list --format freeze 2>/dev/null | tr 'A-Z_\n' 'a-z- ' | sed 's/pdfminer.six/pdfminer-six/'"#;
        let run =
            project.run(&format!("lane: {lane}\nmodel_script: {}", json!([{"bash": look}, {"bash": list}, "Done."])));
        let (results, run) = (run.tool_results(), run.exits(0));
        assert_eq!(run.result()["sandbox"], json!({"backend": "native", "toolchain": "cowork"}));
        assert_eq!(results[0], expected);
        let parts = lock["parts"].as_array().unwrap().iter().filter(|part| part["installer"] == "pip");
        let parts = parts.filter(|part| part["id"].as_str().unwrap().starts_with(lane));
        for (name, version) in parts.flat_map(|part| part["libraries"].as_object().unwrap()) {
            assert_has(&format!(" {} ", results[1]), &format!(" {name}=={} ", version.as_str().unwrap()));
        }
    }
}

#[e2e(native, needs(obstacle))]
fn scripts_find_their_interpreters_and_cannot_change_the_toolchain(project: &mut Project) {
    let script = r#"cd /tmp
        printf '#!/usr/bin/python3\nprint(1)' > a; printf '#!/usr/bin/env node\nconsole.log(2)' > b; printf '#!/bin/sh\necho 3' > c
        chmod +x a b c; ./a; ./b; ./c; python3 -m venv --without-pip v && v/bin/python -c 'print(4)'
        echo 5 | sed s/5/6/ | awk '{print}' | grep 6 | perl -pe 's/6/5/' | jq .; tar --version | grep -c 'GNU tar'
        ls /usr/share/fonts/truetype/{dejavu/DejaVuSans,liberation/LiberationSans-Regular}.ttf | wc -l
        mount -o remount,rw,bind /.cowork/lane 2>/dev/null
        touch /usr/bin/x /.cowork/lane/libraries/x /.cowork/tools/x $NODE_PATH/x 2>&1 | grep -c Read-only; cd - >/dev/null"#;
    for lane in ["local", "remote"] {
        let run = project.shell(&format!("lane: {lane}"), script).exits(0);
        assert_eq!(run.tool_results(), ["1\n2\n3\n4\n5\n1\n2\n4"], "{lane}");
    }
}

#[e2e(native, needs(obstacle))]
fn what_cowork_lacks_is_absent_and_a_plain_failure_unless_the_hosts_programs_are_asked_for(project: &mut Project) {
    // Whoever builds the tests has a C compiler.
    let look = "ls -d /usr/bin/cc /usr/bin/gcc /usr/bin/zsh /usr/bin/python3.11 /usr/lib/python3* /usr/lib/gcc 2>/dev/null; cc";
    let run = project.shell(FAILING, look).exits(1);
    assert_has(&run.tool_results()[0], "cc: command not found");
    assert!(!run.tool_results()[0].contains("/usr/") && run.result()["mishap"].is_null(), "{}", run.stdout);
    assert_eq!(lack(&project.shell(FAILING, "python3 -c 'import tomllib'").exits(1)), None);

    project.scenario("model_script: [bash: cc --version, Done.]");
    assert_has(&project.cowork(&["run", "test.yaml", "--toolchain", "host"]).exits(0).stderr, "with the host's tools");
    project.set("COWORK_TOOLCHAIN", "host");
    assert_eq!(project.json(&["run", "test.yaml"]).exits(0).result()["sandbox"]["toolchain"], "host");
    project.set("COWORK_TOOLCHAIN", "mine");
    assert_has(&project.json(&["run", "test.yaml"]).exits(2).error().1, "must be cowork or host");
}

#[e2e(any, needs(obstacle))]
fn a_run_that_fails_for_want_of_libreoffice_is_inconclusive_and_a_probe_is_no_use(project: &mut Project) {
    // LibreOffice is looked for on the caller's PATH.
    project.set("PATH", "/nowhere");
    let remedy = if project.env["COWORK_SANDBOX"] == "native" { "install LibreOffice" } else { "image build --full" };
    project.write(
        "convert.py",
        "import subprocess\ntry:\n    subprocess.run(['soffice', '--headless'])\nexcept OSError:\n    pass\n",
    );
    let failing = format!("session: {{uploads: [convert.py]}}\n{FAILING}");
    for command in ["soffice --headless", "soffice 2>/dev/null || true", "python3 {{uploads}}/convert.py"] {
        let why = lack(&project.shell(&failing, command).exits(1)).unwrap_or_else(|| panic!("{command}"));
        assert_has(&why, "the program soffice, which Cowork has and this sandbox lacks");
        assert_has(&why, remedy);
    }
    let in_cloud = project.shell(&format!("lane: remote\n{failing}"), "python3 {{uploads}}/convert.py");
    assert_has(&lack(&in_cloud).unwrap(), remedy);
    let probe = r#"command -v soffice || which soffice || python3 -c "import shutil; print(shutil.which('soffice'))"
        echo soffice"#;
    let run = project.shell(FAILING, probe).exits(1);
    assert_eq!((run.tool_results(), run.signals()), (vec!["None\nsoffice".into()], vec!["assertion".into()]));
    assert_eq!(lack(&run), None);

    // With every check met, a use that was swallowed is a warning.
    assert_eq!(project.shell("", "soffice 2>/dev/null || true").exits(0).signals(), ["missing_capability"]);
    assert_has(&project.shell("requires_capabilities: [office_convert]", "true").exits(3).error().1, remedy);
}

#[e2e(docker)]
fn an_image_that_lacks_a_listed_library_or_has_another_python_is_named(project: &mut Project) {
    let run = project.shell("", "python3 -c 'import docx'").exits(1);
    assert_has(&lack(&run).unwrap(), "the Python module docx");
    assert_has(&run.stderr, "and Cowork has 3.10 on this lane");
    // A kept run is judged anew.
    project.scenario("assert: [allow_missing_capability: true]");
    let dir = run.run_dir();
    assert!(project.json(&["verify-run", dir.to_str().unwrap(), "test.yaml"]).result()["mishap"].is_null());
}

fn lacks_libreoffice() -> Option<&'static str> {
    obstacle().or(std::process::Command::new("soffice")
        .arg("--version")
        .output()
        .is_err()
        .then_some("there is no soffice"))
}

#[e2e(native, needs(lacks_libreoffice))]
fn the_hosts_libreoffice_calculates_on_both_lanes(project: &mut Project) {
    let script = r#"python3 -c 'import openpyxl; book = openpyxl.Workbook(); book.active["A1"] = "=6*7"; book.save("a.xlsx")'
        soffice --headless --convert-to csv a.xlsx >/dev/null 2>&1; cat a.csv"#;
    for lane in ["local", "remote"] {
        assert_eq!(project.shell(&format!("lane: {lane}"), script).exits(0).tool_results(), ["42"]);
    }
}
