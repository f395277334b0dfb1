//! The commands of the manual and the companion skill, run as they are written; help and completions.

use crate::support::{Outcome, Project, Tmux, assert_has, repository};
use cowork_test_macros::e2e;
use std::path::Path;

fn bash(project: &mut Project, script: &str) -> Outcome {
    project.put_on_path(&project.program.with_file_name(""));
    Outcome::of(project.command(Path::new("bash"), &["-eux", "-c", script]).spawn().unwrap())
}

/// Runs a page's `sh` blocks in one shell, which stops at the first that fails.
fn follow(project: &mut Project, page: &str) -> Outcome {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let blocks: String = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    project.use_any_backend();
    bash(project, &blocks).exits(0)
}

#[e2e]
fn the_first_test_page_works_as_written(project: &mut Project) {
    let shown = follow(project, "docs/guide/first-test.md").stderr;
    for line in ["PASS word-count (3 of 3 checks", "3 passed, 0 failed", "PASS counts (2 of 2 checks, model: tape"] {
        assert_has(&shown, line);
    }
    assert_has(&project.read("report.html"), "outputs/count.txt");
}

#[e2e]
fn the_companion_skill_loads_and_its_commands_work(project: &mut Project) {
    project.write("my-plugin/.claude-plugin/plugin.json", r#"{"name": "mine"}"#);
    project.write("my-plugin/skills/report/SKILL.md", "---\ndescription: Reports.\n---\nReport.");
    let followed = follow(project, "companion/skills/cowork/SKILL.md");
    assert_has(&followed.stdout, "Which format?");
    assert_has(&followed.stderr, "PASS asks (3 of 3 checks, model: tape");

    project.copy("companion");
    project.cowork(&["lint-skill", ".", "--strict"]).exits(0);
    assert_has(&project.cowork(&["run", "scenarios/loads.yaml"]).exits(0).stderr, "PASS loads (2 of 2 checks");
}

#[e2e]
fn help_is_grouped_and_has_examples(project: &mut Project) {
    assert_has(&project.cowork(&["--help"]).exits(0).stdout, "Write tests:\n  init ");
    assert_has(&project.cowork(&["help", "rerun"]).exits(0).stdout, "Example:\n  cowork rerun cassettes");
    assert_has(&project.cowork(&["lint", "-h"]).exits(0).stdout, "Usage: cowork lint");
}

#[e2e]
fn bash_completes_commands_and_flags(project: &mut Project) {
    let complete = r#"eval "$(cowork completions bash)"; set +eu
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _cowork cowork "${!#}" "${COMP_WORDS[COMP_CWORD - 1]}"; echo "${COMPREPLY[*]}"; }
        try cowork rer; try cowork run --ju"#;
    assert_eq!(bash(project, complete).exits(0).stdout, "rerun\n--junit\n");
}

#[e2e]
fn each_command_has_a_man_page(project: &mut Project) {
    assert_has(&project.cowork(&["man"]).exits(0).stdout, r"cowork\-rerun(1)");
    project.cowork(&["man", "--out", "man1"]).exits(0);
    let page = project.read("man1/cowork-run.1");
    assert!(page.contains(r"\-\-junit") && page.contains("cowork run scenarios") && !page.contains('\x1b'), "{page}");
}

#[e2e(needs(Tmux::obstacle))]
fn colour_is_for_a_terminal_without_no_color(project: &mut Project) {
    project.copy_examples();
    for (no_color, has_colour) in [("", true), ("1", false)] {
        project.set("NO_COLOR", no_color);
        for (args, text) in [(&["replay", "cassettes"][..], "PASS"), (&["help", "init"], "Example")] {
            // The last server may still be on its way out.
            let _ = std::fs::remove_file(project.path("tmux.sock"));
            let terminal = Tmux::start(project, args);
            terminal.shows(text);
            assert_eq!(terminal.run(&["capture-pane", "-p", "-e"]).contains('\x1b'), has_colour, "{args:?}");
        }
    }
}
