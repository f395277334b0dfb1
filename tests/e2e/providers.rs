//! Bedrock, Vertex and Foundry, against loopback stand-ins with placeholder credentials.

use crate::support::server::{Server, bash, respond, say, turn};
use crate::support::{Outcome, Project, assert_has};
use cowork_test_macros::e2e;

const KEY: &str = "foundry-placeholder-key";

/// Its first turn shows what the shell knows of the provider.
fn model() -> Server {
    Server::start(|seen, out| match &seen.body {
        _ if seen.method != "POST" => respond(out, 404, "", ""),
        body if body.contains("It has a total") => turn(out, &say(r#"{"results": [{"index": 0, "pass": true}]}"#)),
        body if body.contains(r#""role":"assistant""#) => turn(out, &say("Done.")),
        _ => turn(out, &bash("echo \"key=$ANTHROPIC_FOUNDRY_API_KEY.\"")),
    })
}

/// Whatever is not for the stand-in goes to it as a proxy, and so nowhere.
fn set_up(project: &mut Project, model: &Server, variables: &[(&str, &str)]) {
    project.use_any_backend();
    let url = model.url();
    let common = [("HTTPS_PROXY", &*url), ("NO_PROXY", "127.0.0.1"), ("COWORK_HARNESS_MODEL", "claude-sonnet-4-6")];
    common.iter().chain(variables).for_each(|(name, value)| project.set(name, value));
}

fn use_foundry(project: &mut Project) -> Server {
    let model = model();
    let url = model.url();
    let variables =
        [("CLAUDE_CODE_USE_FOUNDRY", "1"), ("ANTHROPIC_FOUNDRY_BASE_URL", &url), ("ANTHROPIC_FOUNDRY_API_KEY", KEY)];
    set_up(project, &model, &variables);
    model
}

fn run_at(project: &Project, tier: &str, rest: &str, flags: &[&str]) -> Outcome {
    let rules = "answers: [{when_tool: Bash, decide: allow}]";
    project.write("test.yaml", format!("fidelity: {tier}\nprompt: Go.\n{rules}\n{rest}"));
    project.json(&[&["run", "test.yaml"], flags].concat())
}

#[e2e]
fn a_provider_serves_an_agent_on_this_machine_and_its_key_is_not_kept(project: &mut Project) {
    let model = use_foundry(project);
    for (tier, in_the_shell) in [("cowork", "key=."), ("protocol", "key=[REDACTED].")] {
        let run = run_at(project, tier, "assert: [result: success]", &[]).exits(0);
        assert_eq!(run.tool_results()[0].trim(), in_the_shell);
        assert_has(&run.stderr, "CLAUDE_CODE_USE_FOUNDRY is set");
    }
    assert!(model.seen().iter().filter(|seen| seen.method == "POST").all(|seen| seen.header("x-api-key") == Some(KEY)));
    let files = walkdir::WalkDir::new(project.home()).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    for file in files {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap_or_default()).into_owned();
        assert!(!text.contains(KEY), "{}", file.path().display());
    }

    project.env.retain(|name, _| !name.contains("FOUNDRY"));
    let vertex = [
        ("CLAUDE_CODE_USE_VERTEX", "true"),
        ("ANTHROPIC_VERTEX_BASE_URL", &model.url()),
        ("ANTHROPIC_VERTEX_PROJECT_ID", "own-project"),
        ("CLOUD_ML_REGION", "europe-west1"),
        ("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1"),
        ("METADATA_SERVER_DETECTION", "none"),
    ];
    set_up(project, &model, &vertex);
    run_at(project, "hostloop", "assert: [result: success]", &[]).exits(0);
    assert!(model.seen().iter().any(|seen| seen.url.starts_with("/projects/own-project/locations/europe-west1/")));
}

#[e2e]
fn bedrock_is_signed_for_with_the_users_profile(project: &mut Project) {
    let model = Server::start(|_, out| respond(out, 400, "", r#"{"message": "The stand-in has no model"}"#));
    project.write("aws-keys", "[work]\naws_access_key_id=AKIAPLACEHOLDER00000\naws_secret_access_key=placeholder\n");
    let variables = [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("ANTHROPIC_BEDROCK_BASE_URL", &model.url()),
        ("AWS_ENDPOINT_URL", &model.url()),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_REGION", "eu-west-1"),
        ("AWS_PROFILE", "work"),
        ("AWS_SHARED_CREDENTIALS_FILE", "aws-keys"),
    ];
    set_up(project, &model, &variables);
    assert_has(&run_at(project, "hostloop", "assert: [result: success]", &[]).exits(1).failures(), "has no model");
    let call = model.seen().into_iter().find(|seen| seen.url.contains("claude-sonnet-4-6/invoke")).unwrap();
    assert_has(call.header("authorization").unwrap(), "Credential=AKIAPLACEHOLDER00000/");
}

#[e2e]
fn a_provider_is_refused_by_name_where_it_cannot_serve(project: &mut Project) {
    let model = use_foundry(project);
    project.set("ANTHROPIC_API_KEY", "sk-ant-api03-test-only");
    assert_has(
        &run_at(project, "container", "", &[]).exits(2).error().1,
        "CLAUDE_CODE_USE_FOUNDRY is set, and at `container`",
    );

    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project
        .write("kit/hooks/hooks.json", r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#);
    let refusal = run_at(project, "hostloop", "session: {plugins: {local_plugins: [kit]}}", &[]).exits(2).error().1;
    assert_has(&refusal, "with CLAUDE_CODE_USE_FOUNDRY the hooks and servers");

    let scripted = project.shell("assert: [result: success]", "env | grep -c FOUNDRY || true").exits(0);
    assert_eq!(scripted.tool_results(), ["0"]);
    assert!(model.seen().is_empty());
}

#[e2e]
fn the_budget_and_the_judge_work_with_a_provider(project: &mut Project) {
    let model = use_foundry(project);
    let stopped = run_at(project, "hostloop", "assert: [result: success]", &["--max-budget-usd", "0.0001"]).exits(2);
    assert_has(&stopped.error().1, "stopped at its budget");
    assert!(!model.seen().iter().any(|seen| seen.body.contains(r#""role":"assistant""#)));

    let judged =
        project.run("model_script: [The total is 3.]\nassert: [semantic_matches: {rubric: [It has a total]}]").exits(0);
    assert!(judged.result()["cost"]["judgeUsd"].as_f64().unwrap() > 0.0);
}
