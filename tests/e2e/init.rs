//! `cowork init`

use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn skill(project: &Project, folder: &str, fields: &str) {
    project.write(
        &format!("{folder}/SKILL.md"),
        format!("\u{feff}---\r\ndescription: Works.\r\n{fields}\r\n---\r\nWork."),
    );
}

fn verdicts(envelope: &Value) -> Value {
    envelope["results"].as_array().unwrap().iter().map(|run| json!([run["scenario"], run["verdict"]["pass"]])).collect()
}

#[e2e]
fn each_kind_of_skill_gets_a_test_that_passes_and_can_fail(project: &mut Project) {
    project.use_any_backend();
    project.write("it's mine/.claude-plugin/plugin.json", r#"{"name": "p"}"#);
    let kinds = [
        ("forked", "context: fork"),
        ("hidden", "user-invocable: false"),
        ("plain", ""),
        ("typed", "disable-model-invocation: true"),
    ];
    for (name, fields) in kinds {
        let text = format!("---\ndescription: Works.\n{fields}\n---\nWork.");
        project.write(&format!("it's mine/skills/{name}/SKILL.md"), text);
    }
    let said = project.cowork(&["init", "it's mine", "--out", "my tests"]).exits(0).stderr;
    assert_has(&said, "does not prove that a model would choose the skill");
    assert_has(&said, "cowork run 'my tests'");
    project.cowork(&["lint", "my tests", "--strict", "--min-severity", "WARN"]).exits(0);
    let all = |pass| {
        let on_both_lanes = kinds.map(|(name, _)| vec![json!([format!("p-{name}"), pass]); 2]);
        Value::from(on_both_lanes.concat())
    };
    assert_eq!(verdicts(&project.json(&["run", "my tests", "--jobs", "2"]).exits(0).envelope()), all(true));

    let one = project.json(&["init", "it's mine/skills/plain/SKILL.md", "--out", "one"]).exits(0).envelope();
    assert_eq!(one["scenarios"], json!([{"skill": "p:plain", "file": "one/p-plain.yaml", "written": true}]));

    project.write("it's mine/.claude-plugin/plugin.json", "{");
    assert_eq!(verdicts(&project.json(&["run", "my tests", "--jobs", "2"]).exits(1).envelope()), all(false));
}

#[e2e]
fn the_commented_next_step_works_as_written(project: &mut Project) {
    project.use_any_backend();
    skill(project, "tally", "name: tally");
    project.write("tally/scripts/make.py", "import sys; open(sys.argv[1], 'w').write('1')");
    project.cowork(&["init", "tally"]).exits(0);
    project.edit("scenarios/tally.yaml", "# - user_visible", "- user_visible");
    assert_eq!(project.json(&["run", "scenarios"]).exits(1).passes(), [true, true, true, false]);
    project.edit(
        "scenarios/tally.yaml",
        "# - bash: python3 {{skill_dir}}/scripts/make.py",
        "- bash: python3 {{skill_dir}}/scripts/make.py",
    );
    assert_has(&project.cowork(&["run", "scenarios"]).exits(1).stderr, "only SendUserFile delivers a file");
    project.edit("scenarios/tally.yaml", "# - present", "- present");
    project.json(&["run", "scenarios"]).exits(0);
}

#[e2e]
fn what_is_no_skill_is_refused_and_no_file_is_replaced(project: &mut Project) {
    project.write("empty/.claude-plugin/plugin.json", r#"{"name": "empty"}"#);
    project.write("shop/.claude-plugin/marketplace.json", r#"{"plugins": [{"name": "a", "source": "./plugins/a"}]}"#);
    for (target, cause) in [
        ("gone", "cannot find"),
        (".", "neither a plugin nor a skill"),
        ("empty", "offers no skill"),
        ("shop", "./plugins/a"),
    ] {
        assert_has(&project.json(&["init", target]).exits(2).error().1, cause);
    }
    assert!(!project.path("scenarios").exists() && !project.state_dir().exists());

    skill(project, "tally", "");
    project.write("scenarios/tally.yaml", "mine");
    assert_has(&project.cowork(&["init", "tally"]).exits(0).stderr, "kept scenarios/tally.yaml");
    assert_eq!(project.read("scenarios/tally.yaml"), "mine");
}
