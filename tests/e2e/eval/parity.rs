//! One suite and one model, run by the real `claude plugin eval` and by us.

use super::{SAYS_DONE, case, eval, kit, passed};
use crate::support::{Outcome, Project, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const GRADERS: &[[&str; 3]] = &[
    ["file-any-depth", "type: file_exists\npath: '**/*.md'", ""],
    ["file-braces", "type: file_exists\npath: '*.{txt,md}'", ""],
    ["file-case", "type: file_exists\npath: B.txt", ""],
    ["file-folder", "type: file_exists\npath: d", ""],
    ["file-none", "type: file_exists\npath: '*.md'\nexists: false", ""],
    ["file-one-letter", "type: file_exists\npath: '?.txt'\nweight: 2.5", ""],
    ["order-holds", "type: tool_order\nbefore: Write\nafter: mcp__other__ask", ""],
    [
        "order-input",
        "type: tool_order\nbefore: {tool: Write, input_match: b.txt}\nafter: {tool: Write, input_match: a.md}",
        "",
    ],
    ["order-unused", "type: tool_order\nbefore: Write\nafter: Grep", ""],
    ["regex-absent", "type: regex\nmatch: not_contains", "Sorry"],
    ["regex-broken", "type: regex\nmatch: not_contains", "(a"],
    ["regex-case", "type: regex", "done"],
    ["regex-count", "type: regex\nmatch: count:3", "a"],
    ["regex-file", "type: regex\ntarget: {source: file, path: d/a.md}", "^Hi$"],
    ["regex-files", "type: regex\ntarget: files\nflags: m", r"^d/a\.md$"],
    ["regex-flags", "type: regex\nflags: i", r"(?<=a )done\b"],
    ["regex-mock", "type: regex\ntarget: mock_calls", r#""output":"Customer 7 is Acme"#],
    ["regex-mock-error", "type: regex\ntarget: mock_calls", r#"Locked.*"verdict":"tool_error""#],
    ["regex-no-file", "type: regex\nmatch: not_contains\ntarget: {source: file, path: gone}", "x"],
    ["regex-trace", "type: regex\ntarget: trace", r#""name":"mcp__other__ask""#],
    ["tool-both-arms", "type: tool_used\ntool: Skill\narm: both", ""],
    ["tool-input", "type: tool_used\ntool: Write\ninput_match: '\"content\":\"Hi\"'\nmax: 1", ""],
    ["tool-never", "type: tool_used\ntool: Bash\nmin: 0\nmax: 0", ""],
    ["tool-no-glob", "type: tool_used\ntool: mcp__*", ""],
    ["tool-skill", "type: tool_used\ntool: Skill", ""],
    ["tool-too-few", "type: tool_used\ntool: Write\nmin: 3", ""],
    ["tool-with-only", "type: tool_used\ntool: mcp__plugin_kit_crm__get\narm: with-only", ""],
];

/// All that depends on neither the clock nor the wording.
fn results(aggregate: &Value) -> Value {
    let rounded = |figures: &Value| {
        let figures = figures.as_object().unwrap().iter();
        std::collections::BTreeMap::from_iter(
            figures.map(|(key, it)| (key.clone(), format!("{:.6}", it.as_f64().unwrap()))),
        )
    };
    let of_run = |run: &Value| {
        let graders = run["graders"].as_array().unwrap().iter();
        let graders =
            graders.map(|it| json!([pick(it, &["name", "passed", "withOnly", "scored"]), it["weight"].as_f64()]));
        json!([Value::from_iter(graders), run["passed"], pick(&run["aborted"], &["server", "tool"])])
    };
    let of_case = |case: &Value| {
        let head =
            pick(case, &["name", "dir", "source", "promptMarkdown", "runsPerCase", "timeoutSeconds", "maxTurns"]);
        json!([
            head,
            of_run(&case["arms"]["with"][0]),
            of_run(&case["arms"]["without"][0]),
            rounded(&case["aggregates"])
        ])
    };
    let cases = Value::from_iter(aggregate["cases"].as_array().unwrap().iter().map(of_case));
    json!([
        pick(aggregate, &["schemaVersion", "partial"]),
        aggregate["suite"]["ablation"],
        cases,
        rounded(&aggregate["aggregates"])
    ])
}

#[e2e(native)]
fn every_grader_that_needs_no_judge_agrees_with_the_real_tool(project: &mut Project) {
    let _model = kit(project);
    project.write("kit/.mcp.json", r#"{"mcpServers": {"crm": {"type": "http", "url": "https://crm.invalid/mcp"}}}"#);
    project.write(
        "kit/evals/mocks/crm/get.md",
        "---\nexpect: {id: string}\n---\nCustomer {{input.id}} is {{file:fixtures/{input.id}.txt}}",
    );
    project.write("kit/evals/mocks/crm/fixtures/7.txt", "Acme");
    project.write("kit/evals/mocks/crm/edit.md", "---\nerror: true\n---\nLocked");
    project.write("kit/evals/mocks/other/ask.md", "Yes");
    let turns = json!([
        ["Skill", {"skill": "kit:notes"}],
        ["Write", {"file_path": "d/a.md", "content": "Hi"}],
        ["Write", {"file_path": "b.txt", "content": "x"}],
        ["mcp__plugin_kit_crm__get", {"id": "7"}],
        ["mcp__plugin_kit_crm__edit", {}],
        ["mcp__other__ask", {"q": 1}],
        "aaa Done",
    ]);
    case(project, "graders", turns, GRADERS);
    case(project, "mock-violation", json!([["mcp__plugin_kit_crm__get", {"id": 7}], "Done"]), &[SAYS_DONE]);
    case(project, "passing", json!(["Done"]), &[SAYS_DONE]);

    eval(project, "kit --json ours.json -j 2").exits(1);
    project.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let flags =
        "plugin eval kit --trust-plugin --no-publish --model claude-sonnet-4-6 --json theirs.json --allow-tools Write";
    let mut real = project.command(project.env["COWORK_AGENT_BINARY"].as_ref(), &Vec::from_iter(flags.split(' ')));
    Outcome::of(real.spawn().unwrap()).exits(1);

    let (ours, theirs) = (project.read_json("ours.json"), project.read_json("theirs.json"));
    assert_eq!(format!("{:#}", results(&ours)), format!("{:#}", results(&theirs)));
    assert_eq!(passed(&ours["cases"][0]["arms"]["with"][0]).len(), 17);
}
