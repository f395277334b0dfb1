//! An agent that is newer than the baseline's: the review of tool calls that it asks for, and the prices that it knows.

use crate::support::server::{Server, bash, respond, say, turn};
use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

/// It runs no shell command that the API has not reviewed, unless the command only reads, as `echo` does.
const VERSION: &str = "2.1.358";

/// Downloaded by the product, with the developer's npm settings, into a cache that outlives the test run.
fn newer_agent() -> std::path::PathBuf {
    let mut project = Project::new(None);
    let is_for_download = |name: &str| name.starts_with("NPM_") || name.ends_with("_PROXY") || name.contains("CERT");
    project.env.extend(std::env::vars().filter(|(name, _)| is_for_download(&name.to_uppercase())));
    project.set("npm_config_userconfig", &format!("{}/.npmrc", std::env::var("HOME").unwrap_or_default()));
    project.set("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let layout = json!({"sessionRoot": "/sessions/{sessionId}", "cwd": "/sessions/{sessionId}"});
    let baseline =
        json!({"appVersion": "0", "agentVersion": VERSION, "mountLayout": layout, "network": {"allowDomains": []}});
    project.write("baseline.json", baseline.to_string());
    project.cowork(&["agent", "fetch", project.path("baseline.json").to_str().unwrap()]).exits(0).stdout.trim().into()
}

fn use_newer_agent(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_AGENT_BINARY", newer_agent().to_str().unwrap());
}

/// The usual reply with `edit` applied to each of its events.
fn edited_turn(out: &mut dyn std::io::Write, blocks: &Value, mut edit: impl FnMut(&mut Value)) {
    let mut usual = Vec::new();
    turn(&mut usual, blocks);
    let usual = String::from_utf8(usual).unwrap();
    let events = usual.lines().filter_map(|line| line.strip_prefix("data: ")).map(|data| {
        let mut event: Value = serde_json::from_str(data).unwrap();
        edit(&mut event);
        format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
    });
    respond(out, 200, "content-type: text/event-stream\r\n", events.collect::<String>());
}

#[e2e]
fn scripts_and_reruns_get_their_shell_calls_past_the_safety_check(project: &mut Project) {
    use_newer_agent(project);
    for tier in ["container", "hostloop"] {
        let script = "[bash: python3 -c 'print(21)', agent: {type: general-purpose, prompt: Add., turns: [bash: python3 -c 'print(32)', Added.]}, Done.]";
        project.write(
            "test.yaml",
            format!("fidelity: {tier}\nprompt: Go.\nmodel_script: {script}\nassert: [result: success]"),
        );
        let run = project.json(&["run", "test.yaml"]).exits(0);
        assert_has(&run.file("events.jsonl"), &format!(r#""claude_code_version":"{VERSION}""#));
        let _ = std::fs::remove_file(project.path(TEST_CASSETTE));
        project.cowork(&["record", "test.yaml"]).exits(0);
        for outcome in [run, project.json(&["rerun", "--strict", TEST_CASSETTE]).exits(0)] {
            let results = outcome.tool_results();
            assert_eq!([results[0].trim(), results[1].trim()], ["21", "32"], "{tier}");
        }
    }
}

/// It makes one shell call.
fn model_behind_a_gateway(drops_review: bool) -> Server {
    Server::start(move |seen, out| {
        let is_first = !seen.body.contains(r#""role":"assistant""#);
        edited_turn(out, &if is_first { bash("python3 -c 'print(21)'") } else { say("Done.") }, |event| {
            if drops_review && event["type"] == "message_delta" {
                event["delta"].as_object_mut().unwrap().remove("safeguard_results");
            }
        });
    })
}

#[e2e]
fn a_real_models_review_reaches_the_agent_and_its_absence_is_no_pass(project: &mut Project) {
    use_newer_agent(project);
    let model = model_behind_a_gateway(false);
    project.go_live(&model);
    assert_eq!(project.run("assert: [result: success]").exits(0).tool_results(), ["21"]);
    assert_has(&model.seen()[0].body, r#""safeguards":[{"type":"dangerous_tool_use""#);

    let model = model_behind_a_gateway(true);
    project.go_live(&model);
    let run = project.run("assert: [result: success]").exits(1);
    assert_eq!(run.result()["mishap"], "infrastructure");
    assert_has(&run.failures(), "a gateway must pass on that field");
}

/// It answers under the name that was asked for, unless it has its own.
fn billing_model(blocks: Value, usage: Value, own_name: Option<&'static str>) -> Server {
    Server::start(move |seen, out| {
        let request: Value = serde_json::from_str(&seen.body).unwrap();
        edited_turn(out, &blocks, |event| match event["type"].as_str() {
            Some("message_start") => {
                event["message"]["model"] = own_name.map_or(request["model"].clone(), Value::from);
                event["message"]["usage"] = usage.clone();
            }
            Some("message_delta") => event["usage"] = usage.clone(),
            _ => {}
        });
    })
}

#[e2e]
fn the_gateway_prices_a_call_as_the_agent_does(project: &mut Project) {
    use_newer_agent(project);
    let usage = json!({
        "input_tokens": 7000, "output_tokens": 3000, "cache_read_input_tokens": 50_000, "cache_creation_input_tokens": 11_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 6000, "ephemeral_1h_input_tokens": 5000},
    });
    let with = |key: &str, value: Value| {
        let mut usage = usage.clone();
        usage[key] = value;
        usage
    };
    let names = "opus sonnet haiku fable claude-opus-5-5 claude-opus-4-8 claude-sonnet-5 claude-sonnet-4-6 claude-haiku-4-5 \
                 claude-fable-5 claude-fable-5-1 claude-mythos-5-2";
    let special = [
        ("claude-haiku-5-5", with("input_tokens", 40_000.into())),
        ("claude-opus-5-5", with("speed", "fast".into())),
        ("claude-opus-5", with("inference_geo", "us".into())),
    ];
    for (name, usage) in names.split_whitespace().map(|name| (name, usage.clone())).chain(special) {
        let model = billing_model(say("Done."), usage.clone(), None);
        project.go_live(&model);
        project.set("COWORK_HARNESS_MODEL", name);
        let result = project.run("assert: [result: success]").exits(0).result();
        let (id, reported) = result["modelUsage"].as_object().unwrap().iter().next().unwrap();
        let (ours, theirs) = (cowork_verdict::prices::cost_usd(id, &usage), reported["costUSD"].as_f64().unwrap());
        assert!(theirs > 0.0 && (ours - theirs).abs() < 1e-9, "{id} with {usage}: {ours} is not {theirs}");
    }
}

#[e2e]
fn the_agents_own_figure_replaces_the_gateways_estimate(project: &mut Project) {
    use_newer_agent(project);
    // The gateway takes this model for the dearest, at $0.50 a turn, and the agent for its default, at $0.20.
    let model = billing_model(say("Done."), json!({"input_tokens": 0, "output_tokens": 10_000}), Some("house-model"));
    project.go_live(&model);
    project.set("COWORK_HARNESS_MODEL", "house-model");
    project.scenario("assert: [result: success]");
    let run = project.json(&["run", "test.yaml", "--max-budget-usd", "0.3"]).exits(0);
    assert!((run.result()["cost"]["usd"].as_f64().unwrap() - 0.2).abs() < 1e-9);
    assert!(!run.stderr.contains("past its budget"), "{}", run.stderr);

    // Within a turn there is only the estimate, which goes by the model that was asked for: $0.005 a call.
    let model = billing_model(bash("true"), json!({"input_tokens": 0, "output_tokens": 10_000}), Some("house-model"));
    project.go_live(&model);
    project.set("COWORK_HARNESS_MODEL", "claude-haiku-5-5");
    std::fs::remove_dir_all(project.runs_root()).unwrap();
    let stopped = project.json(&["run", "test.yaml", "--max-budget-usd", "0.012"]).exits(2);
    assert_has(&stopped.error().1, "having spent about $0.0150");
}

#[e2e]
fn a_resumed_turn_costs_only_its_own_calls(project: &mut Project) {
    use_newer_agent(project);
    // Each answer costs $0.00045.
    let model = Server::start(|_, out| turn(out, &say("Done.")));
    project.go_live(&model);
    project.write("kit/SKILL.md", "---\ndescription: Paints walls.\n---\nPaint.");
    for tier in ["container", "hostloop", "protocol"] {
        for (prompt, flags) in [("The word is plum.", &[][..]), ("Go on.", &["--resume"]), ("Again.", &["--resume"])] {
            let command = [&["skill", "kit", prompt, "--fidelity", tier, "--session-id", tier], flags].concat();
            let result = project.json(&command).exits(0).result();
            assert_eq!((result["cost"]["usd"].as_f64().unwrap() * 1e6).round(), 450.0, "{tier}: {prompt}");
            assert_eq!(result["modelUsage"]["claude-sonnet-4-6"]["outputTokens"], 10);
            assert_has(&model.seen().pop().unwrap().body, "The word is plum.");
        }
    }
}
