//! What is wrong is named, with its remedy, before anything starts.

use crate::support::{Outcome, Project, assert_has, docker};
use cowork_test_macros::e2e;

#[track_caller]
fn refused(project: &Project, outcome: Outcome, category: &str, parts: &[&str]) {
    let (actual, text) = outcome.exits(2).error();
    assert_eq!(actual, category, "{text}");
    parts.iter().for_each(|part| assert_has(&text, part));
    assert!(!project.home().join(".cowork-harness").exists(), "no run began");
}

#[e2e]
fn a_typo_names_its_place_and_the_nearest_key(project: &mut Project) {
    project.scenario("assert:\n  - result: success\n  - tool_caled: Bash");
    let run = project.cowork(&["run", "test.yaml"]).exits(2);
    assert_eq!(run.stderr, "error: test.yaml:5:5: unknown key `tool_caled`; did you mean `tool_called`?\n");
    assert!(project.run_dirs().is_empty());

    project.write("session.yaml", "\u{feff}model: m\r\n\r\nupload: [a]\r\n");
    refused(
        project,
        project.run("session: session.yaml"),
        "usage",
        &["session.yaml:3:1: unknown key `upload`; did you mean `uploads`?"],
    );
}

#[e2e]
fn missing_things_name_the_cause_and_the_remedy(project: &mut Project) {
    refused(
        project,
        project.shell("session: {uploads: [data/gone.csv]}", "true"),
        "usage",
        &["uploads: cannot find data/gone.csv", "Relative paths start at"],
    );
    refused(project, project.run(""), "runtime", &["no credential", "CLAUDE_CODE_OAUTH_TOKEN", "model_script"]);
    refused(project, project.json(&["--dotenv", "gone.env", "run", "test.yaml"]), "usage", &["gone.env"]);
    project.set("COWORK_SANDBOX", "docker");
    refused(project, project.shell("", "true"), "runtime", &["no Docker engine answers", "Start Docker"]);
    project.write("test.yaml", "prompt: Go.\nfidelity: microvm\nmodel_script: [Done.]");
    project.set("COWORK_LIMACTL", "/nowhere/limactl");
    refused(project, project.json(&["run", "test.yaml"]), "runtime", &["Install Lima", "fidelity: container"]);
    project.use_any_backend();
    project.set("COWORK_AGENT_BINARY", "no-agent");
    refused(project, project.shell("", "true"), "runtime", &["COWORK_AGENT_BINARY", "unset it"]);
}

#[e2e]
fn a_fault_in_the_last_scenario_stops_the_first(project: &mut Project) {
    project.use_any_backend();
    project.write("suite/a.yaml", "prompt: Go.\nmodel_script: [Done.]");
    project.write("suite/b.yaml", "prompt: Go.\nsession: {uploads: [gone]}");
    refused(project, project.json(&["run", "suite"]), "usage", &["cannot find gone"]);
}

#[e2e]
fn a_dry_run_prints_the_plan_and_starts_nothing(project: &mut Project) {
    project.copy_examples();
    let plan = project.cowork(&["run", "scenarios/expense-report.yaml", "--dry-run"]).exits(0).stdout;
    let upload = project.path("data/expenses.csv").canonicalize().unwrap();
    for part in [
        &format!("mnt/uploads/expenses.csv (r) ← {}", upload.display()),
        "expenses:report  Totals a CSV",
        "agent 2.1.317",
        "--plugin-dir",
    ] {
        assert_has(&plan, part);
    }
    assert_eq!(std::fs::read_dir(project.home()).unwrap().count(), 0);
}

#[e2e]
fn the_command_line_keeps_its_conventions(project: &mut Project) {
    assert_eq!(project.cowork(&["-v"]).exits(0).stdout.trim(), env!("CARGO_PKG_VERSION"));
    for args in [&[][..], &["help"], &["run", "--nonsense", "-h"], &["daemon", "stop", "--help"]] {
        let help = project.cowork(args).exits(0);
        assert!(help.stderr.is_empty() && help.stdout.contains("Usage: cowork"), "{args:?}");
    }
    project.scenario("model_script: [Done.]");
    for (args, why) in [
        (&["run", "test.yaml", "--dotenv", "gone.env"][..], "gone.env"),
        (&["--dotenv", "run", "test.yaml"], "unrecognized subcommand"),
        (&["run", "test.yaml", "--model="], "has no value"),
        (&["run", "test.yaml", "--model", "--quiet"], "a value is required"),
        (&["run", "test.yaml", "--quiet=yes"], "unexpected value"),
        (&["run", "test.yaml", "--dry"], "unexpected argument"),
        (&["run", "test.yaml", "extra.yaml"], "unexpected argument"),
        (&["run", "test.yaml", "--on-unanswered", "prompt"], "must go unattended"),
        (&["run", "gone.yaml"], "cannot read scenario gone.yaml"),
    ] {
        refused(project, project.json(args), "usage", &[why]);
    }
    assert_eq!(project.json(&["frobnicate"]).exits(2).envelope()["command"], "cowork-harness");
    project.set("COWORK_HARNESS_OUTPUT_FORMAT", "json");
    let plan = project.cowork(&["run", "--model=a", "--model", "b", "--dry-run", "test.yaml"]).exits(0).envelope();
    assert_eq!(plan["plans"][0]["model"], "b");
}

/// The limit is lowered inside a namespace of the test's own, so the machine's stays as it is.
#[e2e(native)]
fn a_kernel_without_namespaces_names_the_switch(project: &mut Project) {
    project.scenario("model_script: [Done.]");
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" run test.yaml --output-format json"#;
    let client = project
        .command(
            "unshare".as_ref(),
            &["--user", "--map-root-user", "sh", "-c", script, project.program.to_str().unwrap()],
        )
        .spawn();
    refused(
        project,
        Outcome::of(client.unwrap()),
        "runtime",
        &["cannot create namespaces", "sudo sysctl -w", "--sandbox docker"],
    );
}

#[e2e(native)]
fn without_an_engine_the_default_is_native(project: &mut Project) {
    project.env.remove("COWORK_SANDBOX");
    let run = project.shell("", "true").exits(0);
    assert_eq!(run.result()["sandbox"]["backend"], "native");
}

#[e2e(docker)]
fn a_missing_image_names_the_build_command(project: &mut Project) {
    project.set("COWORK_AGENT_IMAGE", "cowork-test-absent");
    refused(
        project,
        project.shell("", "true"),
        "runtime",
        &["cowork-test-absent is missing", "cowork image build --tag cowork-test-absent"],
    );
    refused(
        project,
        project.json(&["image", "build", "--base-image", "NOT VALID"]),
        "runtime",
        &["cannot build cowork-agent-base:2"],
    );
}

#[e2e(docker)]
fn the_container_is_locked_down_and_is_the_default(project: &mut Project) {
    project.env.remove("COWORK_SANDBOX");
    let client = project.start("model_script: [bash: 'until [ -e mnt/outputs/go ]; do sleep 0.05; done', Done.]");
    let format = "{{with .HostConfig}}{{.NetworkMode}} {{.LogConfig.Type}} {{.ReadonlyRootfs}} {{.AutoRemove}} {{.PidsLimit}}{{end}}";
    let (dir, settings) = crate::support::eventually("the container", || {
        let dir = project.run_dirs().pop()?;
        docker(&["inspect", "--format", format, &crate::support::containers_of(dir.file_name()?.to_str()?)])
            .map(|settings| (dir, settings))
    });
    std::fs::write(dir.join("work/session/mnt/outputs/go"), "").unwrap();
    assert_eq!(settings, "none none true true 1024");
    assert_eq!(Outcome::of(client).exits(0).result()["sandbox"]["backend"], "docker");
}
