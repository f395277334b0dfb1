//! The GitHub Action's scripts, with the variables and files that a runner gives them.

use crate::support::server::Server;
use crate::support::{Outcome, Project, assert_has, repository};
use cowork_test_macros::e2e;
use std::collections::HashMap;
use std::path::Path;

pub fn obstacle() -> Option<&'static str> {
    std::process::Command::new("jq").arg("--version").output().is_err().then_some("there is no jq on PATH")
}

fn step(project: &Project, script: &str, inputs: &[(&str, &str)]) -> Outcome {
    let mut command = project.command(&repository().join("action").join(script), &[]);
    for file in ["GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"] {
        project.write(file, "");
        command.env(file, project.path(file));
    }
    command.env("GITHUB_ACTIONS", "true").env("RUNNER_TEMP", project.home());
    Outcome::of(command.envs(inputs.iter().map(|(name, value)| (format!("INPUT_{name}"), value))).spawn().unwrap())
}

/// As the runner reads them: the last of a name wins.
fn outputs(project: &Project) -> HashMap<String, String> {
    let (text, mut outputs) = (project.read("GITHUB_OUTPUT"), HashMap::new());
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let block = line
            .split_once("<<")
            .map(|(name, end)| (name, Vec::from_iter(lines.by_ref().take_while(|line| *line != end)).join("\n")));
        let (name, value) =
            block.unwrap_or_else(|| line.split_once('=').map(|(name, value)| (name, value.into())).unwrap());
        outputs.insert(name.into(), value);
    }
    outputs
}

fn install(project: &mut Project) {
    step(project, "install.sh", &[("VERSION", project.program.to_str().unwrap())]).exits(0);
    project.put_on_path(Path::new(project.read("GITHUB_PATH").trim()));
    project.copy_examples();
}

#[e2e(needs(obstacle))]
fn a_release_is_installed_only_with_its_digest(project: &mut Project) {
    // A debug build is too large to pack for each test run.
    for name in ["cowork", "coworkd"] {
        project.write_program(
            &format!("built/{name}"),
            &format!("#!/bin/sh\nexec '{}' \"$@\"", project.program.display()),
        );
    }
    let packed = project.command(&repository().join("packaging/archive.sh"), &["built", "v0.1.0"]).spawn().unwrap();
    let (archive, files) = (Outcome::of(packed).exits(0).stdout.trim().to_owned(), project.path("v0.1.0"));
    let site = Server::start(move |seen, out| {
        let name = ["/latest/download/", "/download/v0.1.0/"].iter().find_map(|folder| seen.url.strip_prefix(folder));
        let (status, body) =
            name.and_then(|name| std::fs::read(files.join(name)).ok()).map_or((404, Vec::new()), |body| (200, body));
        write!(out, "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n", body.len())
            .and_then(|()| out.write_all(&body))
            .unwrap();
        out.flush().unwrap();
    });
    project.set("RELEASES", &site.url());
    for version in ["latest", "0.1.0", &archive, &format!("{}/download/{archive}", site.url())] {
        assert_eq!(
            step(project, "install.sh", &[("VERSION", version)]).exits(0).stdout.trim(),
            env!("CARGO_PKG_VERSION")
        );
        let bin = project.read("GITHUB_PATH");
        assert!(
            ["coworkd", "../share/man/man1/cowork-run.1"].iter().all(|file| Path::new(bin.trim()).join(file).is_file())
        );
    }
    let asked = site.seen().len();
    step(project, "install.sh", &[("VERSION", "")]);
    let own = site.seen().remove(asked).url;
    assert!(own.starts_with(concat!("/download/v", env!("CARGO_PKG_VERSION"), "/")), "{own}");

    project.write(&archive, "changed");
    for (version, cause) in [("latest", "digest"), ("v9", "could not be downloaded"), ("./none", "must be latest")] {
        assert_has(&step(project, "install.sh", &[("VERSION", version)]).exits(2).stderr, cause);
        assert_eq!(project.read("GITHUB_PATH"), "");
    }
}

#[e2e(needs(obstacle))]
fn the_inputs_shape_the_command_and_it_always_reports(project: &mut Project) {
    project.use_any_backend();
    install(project);
    let extra = r#"["--junit", "a b $(touch ran).xml"]"#;
    step(project, "run.sh", &[("PATH", "cassettes"), ("RERUN", "true"), ("STRICT", "true"), ("EXTRA_ARGS", extra)])
        .exits(0);
    let given = outputs(project);
    assert_eq!((&*given["ok"], &project.read_json(&given["envelope-path"])["command"]), ("true", &"rerun".into()));
    assert_has(&given["summary-md"], "| ` release-notes ` | ✅ passed | ` tape ` |");
    assert_eq!(project.read("GITHUB_STEP_SUMMARY").trim_end(), given["summary-md"].trim_end());
    assert!(project.path("a b $(touch ran).xml").exists() && !project.path("ran").exists());

    project.edit("plugins/release-notes/skills/draft/SKILL.md", "---\n\n", "---\n\nNew. ");
    step(project, "run.sh", &[("PATH", "cassettes"), ("EXTRA_ARGS", " --allow-stale --junit\n *.xml ")]).exits(0);
    assert!(project.path("*.xml").exists());
    assert_has(&outputs(project)["summary-md"], "stale: ");
    let failed =
        step(project, "run.sh", &[("PATH", "cassettes"), ("FAIL_ON_SKILL_DRIFT", "true"), ("SUMMARY", "false")])
            .exits(1);
    assert_has(&failed.stderr, "::error file=cassettes/release-notes.cassette.json,");
    assert_eq!((&*outputs(project)["ok"], &*project.read("GITHUB_STEP_SUMMARY")), ("false", ""));

    step(project, "run.sh", &[("PATH", "gone")]).exits(2);
    assert_has(&outputs(project)["summary-md"], "gone: there is no such file or folder");
    step(project, "run.sh", &[("COMMAND", "completions"), ("PATH", "bash")]).exits(0);
    assert_eq!(outputs(project)["ok"], "false");
}

#[e2e(needs(obstacle))]
fn findings_are_rendered_and_bad_inputs_are_refused(project: &mut Project) {
    install(project);
    project.scenario("asert: []");
    project.write("bad/SKILL.md", "---\ndescription: Reads.\n---\nRead(/sessions/x/mnt/outputs/a.md)");
    project.edit("plugins/release-notes/skills/draft/SKILL.md", "---\n\n", "---\n\nNew. ");
    let found = [
        ("lint", "test.yaml", "test.yaml:3"),
        ("analyze-skill", "bad", "bad/SKILL.md:4"),
        ("verify-cassettes", "cassettes", "staleness"),
    ];
    for (command, path, place) in found {
        let ran = step(project, "run.sh", &[("COMMAND", command), ("PATH", path), ("STRICT", "true")]).exits(1);
        assert_has(&outputs(project)["summary-md"], place);
        assert_eq!(ran.stderr.contains("::error file=test.yaml,line=3,"), command == "lint");
    }
    for (bad, cause) in [(("STRICT", "yes"), "true or false"), (("EXTRA_ARGS", "[--strict"), "no JSON array")] {
        assert_has(&step(project, "run.sh", &[("PATH", "cassettes"), bad]).exits(2).stderr, cause);
        assert_eq!(outputs(project)["ok"], "false");
    }
}

#[e2e(native, needs(obstacle))]
fn with_no_input_the_repository_is_checked(project: &mut Project) {
    step(project, "install.sh", &[("VERSION", project.program.to_str().unwrap())]).exits(0);
    project.put_on_path(Path::new(project.read("GITHUB_PATH").trim()));
    project.write("sum/SKILL.md", "---\nname: sum\ndescription: Sums.\n---\nRun `python3 scripts/sum.py`.");
    project.write("sum/scripts/sum.py", "import no_such_library\n");
    assert_has(&step(project, "run.sh", &[]).exits(1).stderr, "::error file=sum/scripts/sum.py,line=1,");
    assert_has(&outputs(project)["summary-md"], "no_such_library");
    project.write("sum/scripts/sum.py", "import csv\n");
    step(project, "run.sh", &[]).exits(0);
    assert_eq!(outputs(project)["ok"], "true");
}

#[e2e(native, needs(obstacle))]
fn the_toolchain_is_cached_by_its_parts_for_a_command_that_runs_the_agent(project: &mut Project) {
    install(project);
    let asked = |inputs: &[(&str, &str)]| {
        step(project, "cache.sh", inputs).exits(0);
        outputs(project)
    };
    assert!(asked(&[("COMMAND", "replay")]).is_empty() && asked(&[("COMMAND", "run"), ("CACHE", "false")]).is_empty());
    let found = asked(&[("COMMAND", "replay"), ("RERUN", "true")]);
    if crate::support::toolchain::HAS_PINS {
        assert!(Path::new(&found["path"]).join("local/python").is_dir() && found["key"].starts_with(&found["prefix"]));
        project.copy_toolchain(&["shared/fonts"]);
        step(project, "cache.sh", &[("COMMAND", "run")]).exits(0);
        assert!(outputs(project)["key"] != found["key"] && outputs(project)["prefix"] == found["prefix"]);
    }
}

#[e2e(needs(obstacle))]
fn the_input_changed_is_one_argument_of_run_or_rerun(project: &mut Project) {
    install(project);
    crate::changed::set_up(project);
    step(project, "run.sh", &[("COMMAND", "run"), ("PATH", "tests"), ("CHANGED", "main")]).exits(0);
    assert_has(&outputs(project)["summary-md"], "nothing was run");
    step(project, "run.sh", &[("COMMAND", "run"), ("PATH", "tests"), ("CHANGED", "--yes")]).exits(2);
    assert_has(&outputs(project)["summary-md"], "no branch, tag or commit");
    let refused = step(project, "run.sh", &[("COMMAND", "lint"), ("PATH", "tests"), ("CHANGED", "main")]).exits(2);
    assert_has(&refused.stderr, "is for run and rerun");
}
