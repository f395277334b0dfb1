//! The `live` model source, against a loopback Messages server.

use crate::support::server::{Server, bash, call, respond, say, turn};
use crate::support::{Outcome, Project, assert_has, eventually, processes_naming};
use cowork_test_macros::e2e;
use serde_json::json;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

#[e2e(any)]
fn the_key_reaches_the_model_and_nothing_else(project: &mut Project) {
    let dump = bash(
        "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline >mnt/outputs/processes 2>/dev/null; cp -r /tmp mnt/outputs; grep -c BASE_URL /proc/$PPID/environ; true",
    );
    let (holders, served) = (Arc::new(Mutex::new(Vec::new())), AtomicUsize::new(0));
    let found = holders.clone();
    let model = Server::start(move |seen, out| {
        found.lock().unwrap().extend(processes_naming(seen.header("x-api-key").unwrap()));
        turn(out, &[dump.clone(), say("Done.")][served.fetch_add(1, SeqCst)]);
    });
    let key = project.go_live(&model);
    let client = project.start("assert: [max_tokens: 220, transcript_contains: Done]");
    let client_pid = client.id();
    let run = Outcome::of(client).exits(0);

    let requests: Vec<_> =
        model.seen().iter().map(|seen| json!([seen.method, seen.url, seen.header("x-api-key")])).collect();
    assert_eq!(requests, vec![json!(["POST", "/v1/messages?beta=true", key]); 2]);
    assert_has(&model.seen()[0].body, "working as an agent in Cowork");
    assert_eq!(
        *holders.lock().unwrap(),
        [client_pid; 2],
        "only the client, whose environment it came from, holds the key"
    );
    assert_has(
        &String::from_utf8_lossy(&std::fs::read(run.run_dir().join("work/session/mnt/outputs/processes")).unwrap()),
        "ANTHROPIC_API_KEY=sk-ant-api03-placeholder-",
    );
    for file in
        walkdir::WalkDir::new(project.root.path()).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains(&key),
            "{}",
            file.path().display()
        );
    }
    assert_eq!(run.tool_results(), ["0"]);
    let unsent = run.run_dir().join("work/session/mnt/.claude/telemetry").read_dir();
    assert_eq!(unsent.into_iter().flatten().count(), 0, "the agent kept telemetry to send again");
    assert_eq!(
        (&run.result()["modelSource"], &run.result()["assertions"][1]["restates"]),
        (&json!("live"), &json!(null))
    );
}

#[e2e(any)]
fn responses_stream_and_errors_pass_through(project: &mut Project) {
    let script = bash(
        r#"key=$(tr '\0' '\n' </proc/$PPID/environ | sed -n 's/^ANTHROPIC_API_KEY=//p')
        api() { curl -sN -m 100 -H "x-api-key: $key" "${@:2}" "https://api.anthropic.com/v1/$1"; }
        api stream | while read -r line; do echo "$line"; api release; done
        api busy -i --suppress-connect-headers | tr -d '\r' | grep -E '^(HTTP|retry-after|x-should-retry|refused)' | sed "s/$key/the placeholder/"
        python3 -c 'import urllib.request as u; print(u.urlopen("https://api.anthropic.com/v1/release").status)'"#,
    );
    let (is_released, served) = (AtomicBool::new(false), AtomicUsize::new(0));
    let model = Server::start(move |seen, out| match seen.url.as_str() {
        // The second line is sent only once the sandbox has acted on the first.
        "/v1/stream" => {
            out.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\none\n\r\n")
                .and_then(|()| out.flush())
                .unwrap();
            eventually("the first line to arrive", || is_released.load(SeqCst).then_some(()));
            out.write_all(b"4\r\ntwo\n\r\n0\r\n\r\n").and_then(|()| out.flush()).unwrap();
        }
        "/v1/release" => {
            is_released.store(true, SeqCst);
            respond(out, 200, "", "");
        }
        "/v1/busy" => respond(
            out,
            429,
            "retry-after: 7\r\nx-should-retry: true\r\n",
            format!("refused {}", seen.header("x-api-key").unwrap()),
        ),
        _ => match served.fetch_add(1, SeqCst) {
            0 => respond(
                out,
                529,
                "retry-after: 0\r\n",
                r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#,
            ),
            1 => turn(out, &script),
            _ => respond(
                out,
                400,
                "content-type: application/json\r\n",
                r#"{"type":"error","error":{"type":"invalid_request_error","message":"Not today"}}"#,
            ),
        },
    });
    project.go_live(&model);
    let run = project.run("").exits(1);
    assert_eq!(
        run.tool_results(),
        ["one\ntwo\nHTTP/1.1 429 Status\nretry-after: 7\nx-should-retry: true\nrefused the placeholder\n200"]
    );
    assert_eq!(run.signals(), ["result_error"]);
    assert_has(run.result()["errorMessage"].as_str().unwrap(), "Not today");
}

#[e2e(any)]
fn a_token_in_dotenv_goes_through_the_callers_proxy(project: &mut Project) {
    let (turns, served) = (
        [
            bash(
                "grep -zoE '^(ANTHROPIC|CLAUDE_CODE_OAUTH)[A-Z_]*' /proc/$PPID/environ | xargs -0; curl -s https://allowed.test/; echo hunter2-secret",
            ),
            say("hunter2-secret"),
        ],
        AtomicUsize::new(0),
    );
    let proxy = Server::start(move |seen, out| match seen.method.as_str() {
        "CONNECT" => respond(out, 502, "", ""),
        _ => turn(out, &turns[served.fetch_add(1, SeqCst)]),
    });
    project.write(".env", "\u{feff}CLAUDE_CODE_OAUTH_TOKEN=outranked\r\nANTHROPIC_API_KEY=second-choice\r\nANTHROPIC_BASE_URL=http://model.test/prefix\r\n");
    project.write(
        "ci.env",
        "export CLAUDE_CODE_OAUTH_TOKEN='test-only-oauth-token'\nCOWORK_HARNESS_SCRUB_VALUES=hunter2-secret",
    );
    project.set("http_proxy", &proxy.url());
    project.set("HTTPS_PROXY", &proxy.url());
    project.scenario(
        "session: {model: m, egress: {extra_allow: [allowed.test]}}\nassert: [transcript_not_contains: hunter2-secret]",
    );
    let run = project.json(&["--dotenv", "ci.env", "run", "test.yaml"]).exits(1);

    let seen: Vec<_> = proxy
        .seen()
        .iter()
        .map(|seen| json!([seen.url, seen.header("authorization"), seen.header("x-api-key")]))
        .collect();
    let to_model = json!(["http://model.test/prefix/v1/messages?beta=true", "Bearer test-only-oauth-token", null]);
    assert_eq!(seen, [to_model.clone(), json!(["allowed.test:443", null, null]), to_model]);
    assert_eq!(run.signals(), ["assertion"], "a secret is hidden from files, and not from checks");
    assert!(
        ![run.file("events.jsonl"), run.file("turns/1/run.jsonl"), run.stdout.clone()].concat().contains("hunter2")
    );
    assert_eq!(run.tool_results(), ["CLAUDE_CODE_OAUTH_TOKEN\n[REDACTED]"]);
}

/// `web_fetch` refuses loopback, so the pages come from a proxy of the caller's that answers for any host.
#[e2e(any)]
fn web_fetch_follows_provenance_and_approval(project: &mut Project) {
    let urls = [
        "http://given.test/a",
        "http://given.test/a#again",
        "http://linked.test/b",
        "http://unknown.test/",
        "http://ruled.test/1",
        "http://ruled.test/inward",
    ];
    let fetches = urls.map(|url| call("mcp__workspace__web_fetch", json!({"url": url})));
    let (turns, served) = ([&fetches[..], &[say("Done.")]].concat(), AtomicUsize::new(0));
    let web = Server::start(move |seen, out| match seen.url.as_str() {
        "http://given.test/a" => respond(out, 200, "", "See http://linked.test/b."),
        "http://ruled.test/inward" => respond(out, 302, "location: http://localhost/\r\n", ""),
        url if url.contains("/v1/messages") => turn(out, &turns[served.fetch_add(1, SeqCst)]),
        _ => respond(out, 404, "", "no such page"),
    });
    project.go_live(&web);
    project.set("HTTP_PROXY", &web.url());
    let rules = "answers: [{when_tool: 'webfetch:ruled.test', decide: allow, grant: domain}, {when_tool: 'webfetch:unknown.test', decide: deny}]";
    project.write("test.yaml", format!("fidelity: container\nprompt: Read http://given.test/a\n{rules}\nassert: [egress_allowed: linked.test, egress_denied: localhost]"));
    let run = project.json(&["run", "test.yaml"]).exits(0);
    let expected = [
        "See http://linked.test/b.",
        "Already fetched",
        "no such page",
        "Web fetch was not allowed.",
        "no such page",
        "own machine or network",
    ];
    assert_eq!(run.tool_results().len(), expected.len());
    run.tool_results().iter().zip(expected).for_each(|(result, part)| assert_has(result, part));
    let decisions: Vec<_> = run.result()["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|made| json!([made["name"], made["decision"]]))
        .collect();
    assert_eq!(json!(decisions), json!([["webfetch:unknown.test", "deny"], ["webfetch:ruled.test", "allow"]]));
}
