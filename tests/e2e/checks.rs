//! Checks see the whole run, and one that cannot fail is refused.

use crate::plugin_faults::{PLUGIN, plugin};
use crate::support::{Outcome, Project, assert_has};
use cowork_test_macros::e2e;

/// Each check comes with whether it holds.
#[track_caller]
fn judge(project: &Project, scenario: &str, checks: &[(&str, bool)]) -> Outcome {
    let listed: String = checks.iter().map(|(check, _)| format!("\n- {check}")).collect();
    let run = project.run(&format!("{scenario}\nassert:{listed}")).exits(1);
    assert_eq!(Vec::from_iter(checks.iter().map(|(check, _)| *check).zip(run.passes())), checks, "{}", run.failures());
    run
}

#[e2e]
fn calls_and_loads_count_at_every_depth(project: &mut Project) {
    plugin(project);
    project.write("p/skills/manual/SKILL.md", "---\ndescription: By hand.\ndisable-model-invocation: true\n---\nGo.\n");
    project.write("p/agents/adder.md", "---\nname: adder\ndescription: Adds.\ntools: Skill, Bash, Grep\n---\nAdd.\n");
    project.write("p/skills/sum/scripts/sum.sh", "exit 1");
    let inner = "[skill: 'p:sum', {bash: 'cd {{skill_dir}} && sh scripts/sum.sh', fails: true}, Added.]";
    let turns = format!(
        "[bash: 'true', {{skill: 'p:manual', fails: true}}, agent: {{type: 'p:adder', prompt: Add, turns: {inner}}}, Done.]"
    );
    let checks = [
        ("tool_no_error: Bash", false),
        ("tool_no_error_if_called: Bash", false),
        ("max_tool_errors: 1", false),
        ("max_tool_errors: 2", true),
        ("skill_triggered: sum", true),
        ("no_skill_triggered: sum", false),
        ("skill_triggered: manual", false),
        ("no_observed_reference_access: sum.sh", false),
        ("subagent_declared_but_unused: Bash", true),
        ("subagent_declared_but_unused: Grep", false),
    ];
    judge(project, &format!("{PLUGIN}\nmodel_script: {turns}"), &checks);
}

#[e2e]
fn texts_and_names_are_compared_as_they_read(project: &mut Project) {
    project.use_any_backend();
    let program = r#"
import os
os.chdir("mnt/outputs")
os.makedirs("deep/er")
for name, text, encoding in [
    ("bom.csv", "salary", "utf-16"), ("bare.csv", "salary", "utf-16-le"), ("Mu\u0308ller.txt", "Mu\u0308ller", "utf-8"),
    ("deep/er/rows.json", '{"rows": [{"n": 1}], "a[0]": 2}', "utf-8-sig"), ("long.txt", "x" * 100000, "utf-8"),
]:
    open(name, "w", encoding=encoding).write(text)
print("Gro\u0308sse 547")
"#;
    project.write("make.py", program);
    let checks = [
        ("artifact_text: {artifact: '{{outputs}}/bom.csv', contains: [salary]}", true),
        ("artifact_text: {artifact: outputs/bare.csv, contains: [salary]}", false),
        ("artifact_text: {artifact: outputs/bare.csv, not_contains: [salary]}", false),
        ("artifact_text: {artifact: outputs/Müller.txt, contains: [Müller], matches: ^müller$}", true),
        ("artifact_text: {artifact: 'outputs/*.txt', not_contains: [Müller]}", false),
        ("artifact_text: {artifact: outputs/long.txt, not_matches: '.*password.*'}", true),
        ("tool_result_not_contains: Grösse", false),
        (r"tool_result_matches: '^\p{L}+ 547'", true),
        ("file_absent: outputs/Müller.txt", false),
        ("file_absent: 'outputs/**/*.json'", false),
        ("file_absent: '**/er'", false),
        ("file_absent: '{{outputs}}/*.json'", true),
        ("file_exists: '{{mnt}}/outputs/*.csv'", true),
        ("user_visible_artifact: '{{outputs}}/*.pdf'", false),
        ("no_unexpected_files: ['{{outputs}}/**']", true),
        ("artifact_json: {artifact: '**/*.json', path: 'rows[0].n', equals: 1}", true),
        ("artifact_json: {artifact: '**/*.json', path: 'a[0]', equals: 2}", true),
        ("artifact_json: {artifact: '**/*.json', path: rows.n, absent: true}", false),
    ];
    let run = judge(
        project,
        "session: {uploads: [make.py]}\nmodel_script: [bash: 'python3 {{uploads}}/make.py', Done.]",
        &checks,
    );
    assert_has(&run.failures(), "cannot verify artifact_text: outputs/bare.csv is not text");
}

#[e2e]
fn a_check_that_cannot_fail_is_refused(project: &mut Project) {
    plugin(project);
    project.write("p/commands/tidy.md", "Tidy up.");
    let write = |rest: &str| project.scenario(&format!("{PLUGIN}\nmodel_script: [Done.]\n{rest}"));
    for (check, said) in [
        ("tool_not_called: bash", "did you mean Bash?"),
        ("subagent_tool_absent: web_fetch", "did you mean mcp__workspace__web_fetch?"),
        ("no_skill_triggered: summ", "none of the skills that are staged: p:sum, p:tidy"),
        ("file_absent: mnt/outputs/a", "did you mean outputs/a?"),
        ("file_absent: a.json", "did you mean outputs/a.json?"),
        ("file_absent: /sessions/x/mnt/outputs/a", "outside the work root"),
        ("file_absent: '{{output}}/a'", "stands for nothing"),
        ("file_absent: 'outputs/*.{md,txt}'", "literal text"),
        ("artifact_json: {artifact: outputs/a, path: 'rows[*].n', absent: true}", "means nothing"),
        (r"transcript_not_matches: 'secret\Z'", "literal text"),
    ] {
        write(&format!("assert:\n- {check}"));
        for (command, code) in [("run", 2), ("record", 1)] {
            assert_has(&project.json(&[command, "test.yaml"]).exits(code).error().1, said);
        }
    }
    write("answers: [{when_tool: bash, decide: deny}]");
    assert_has(&project.json(&["run", "test.yaml"]).exits(2).error().1, "can deny nothing");

    write("assert: [tool_no_error_if_called: Bsh, tool_not_called: mcp__cowork__presnt_files]");
    assert_eq!(project.json(&["run", "test.yaml"]).exits(1).signals(), ["idle_check"; 2]);
    write(
        "assert: [no_skill_triggered: tidy, tool_not_called: 'Web*', tool_not_called: Task, file_absent: '{{mnt}}/a']",
    );
    project.json(&["run", "test.yaml"]).exits(0);
}

#[e2e]
fn a_deny_rule_denies(project: &mut Project) {
    plugin(project);
    let denied = ["Write", "Read", "Skill", "Task", "AskUserQuestion", "'webfetch:a.test'"];
    let rules: String = denied.iter().map(|tool| format!("\n- {{when_tool: {tool}, decide: deny}}")).collect();
    let body = format!(
        r#"prompt: See https://a.test/page
answers:{rules}
- {{when_tool: Bash, allow_if: "!command.includes('touch')"}}
model_script:
- bash: echo fine
- {{bash: 'touch {{{{outputs}}}}/a', fails: true}}
- {{write: {{path: '{{{{outputs}}}}/b', content: b}}, fails: true}}
- {{skill: 'p:sum', fails: true}}
- {{tool: Agent, input: {{description: Go, prompt: Go}}, fails: true}}
- {{ask: {{question: Which?, options: [A, B]}}, fails: true}}
- {{tool: mcp__workspace__web_fetch, input: {{url: 'https://a.test/page'}}, fails: true}}
- Done.
assert: [file_absent: 'outputs/*', no_hook_blocked: true]"#
    );
    for (tier, mode) in [("container", "default"), ("container", "bypassPermissions"), ("hostloop", "default")] {
        let session = format!("session: {{permission_mode: {mode}, plugins: {{local_plugins: [p]}}}}");
        project.write("deny.yaml", format!("fidelity: {tier}\n{session}\n{body}"));
        let result = project.json(&["run", "deny.yaml"]).exits(0).result();
        let denials = result["decisions"].as_array().unwrap().iter().filter(|it| it["decision"] == "deny");
        assert_eq!(denials.count(), 6, "{tier} {mode}: {:#}", result["toolResults"]);
    }
}

#[e2e]
fn a_shadowed_rule_is_reported(project: &mut Project) {
    project.use_any_backend();
    let script = "model_script: [ask: {question: Is the shelf count right?, options: ['No', 'Yes']}, Done.]";
    let warns = |first: &str, second: &str| {
        let rules = format!(
            "answers: [{{when_question: '{first}', choose: first}}, {{when_question: '{second}', choose: 'Yes'}}]"
        );
        project.run(&format!("{rules}\n{script}")).exits(0).stderr.contains("answers[1]: it is never used")
    };
    assert_eq!([warns("shelf", "count right"), warns("count right", "."), warns(".", "basket")], [true, false, true]);
    assert_has(&project.cowork(&["lint", "test.yaml"]).stdout, "answer-shadowed");
}
