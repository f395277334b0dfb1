//! What a rerun counts as a difference, and `--accept`.

use crate::support::server::{Server, bash, call, say, turn};
use crate::support::{Outcome, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const SKILL: &str = "---\nname: sum\ndescription: Adds up.\n---\nRun sum.sh.";
const SCRIPT: &str = "sum/sum.sh";
const TOTAL: &str = "echo 547 | tee total.txt";

/// The skill's script runs in `outputs`, at step 2. `session` is more of the session, and `rest` of the scenario.
pub fn record_script(project: &mut Project, script: &str, session: &str, rest: &str) {
    project.use_any_backend();
    project.write("sum/SKILL.md", SKILL);
    project.write(SCRIPT, script);
    let turns = "[skill: sum, bash: 'cd {{outputs}} && bash {{skill_dir}}/sum.sh', Done.]";
    project.scenario(&format!("session: {{skills: {{local: [sum]}}, {session}}}\nmodel_script: {turns}\n{rest}"));
    project.json(&["record", "test.yaml"]).exits(0);
}

fn rerun(project: &Project, flags: &[&str]) -> Outcome {
    project.json(&[&["rerun", TEST_CASSETTE], flags].concat())
}

fn rerun_with(project: &Project, script: &str) -> Outcome {
    project.write(SCRIPT, script);
    rerun(project, &[])
}

fn edit_cassette(project: &Project, edit: impl FnOnce(&mut Value)) {
    let mut cassette = project.read_json(TEST_CASSETTE);
    edit(&mut cassette);
    project.write(TEST_CASSETTE, cassette.to_string());
}

#[e2e]
fn a_result_a_file_or_a_host_that_differs_fails(project: &mut Project) {
    let script = format!("{TOTAL}; curl -s https://old.invalid; true");
    record_script(project, &script, "", "");
    assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
    for (old, new, said) in [
        ("547", "999", "its result differs"),
        (" | tee total.txt", "", "outputs/total.txt is no longer written"),
        ("true", "touch more", "outputs/more is newly written"),
        ("old.invalid", "new.invalid", "refused a request to new.invalid, which is new"),
        ("curl -s", ":", "old.invalid is no longer tried"),
    ] {
        assert_has(&rerun_with(project, &script.replace(old, new)).exits(1).failures(), said);
    }
}

#[e2e]
fn packed_files_differ_only_by_what_they_say(project: &mut Project) {
    let script = r#"python3 - <<'END'
import os, random, tarfile, time, zipfile, zlib
total, stamp, filler = 547, random.randrange(10**9), random.Random(1).randbytes(70000)
for name, image in ("small.docx", b""), ("large.docx", filler):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, content in {
            "[Content_Types].xml": "", "word/media/a": image,
            "docProps/core.xml": f"<dcterms:created>{time.ctime(stamp)}</dcterms:created>",
            "word/document.xml": f'<w:p w:rsidR="{stamp}"><w:t>{total}</w:t></w:p>',
        }.items():
            archive.writestr(zipfile.ZipInfo(part, time.gmtime(stamp + 10**9)[:6]), content)
with tarfile.open("all.tar.gz", "w:gz") as archive:
    archive.add("small.docx")
page = zlib.compress(b"BT (%d) Tj ET" % total)
open("a.pdf", "wb").write(b"%%PDF-1.4\n<</CreationDate (D:%d)>>\n<<>>stream\n%s\nendstream\n/ID [<%d><1>]" % (stamp, page, stamp))
open("long.log", "w").write(f"{time.time()} {os.getcwd()}\n" + f"{total}\n" * 20000)
END"#;
    // These files have only the parts that are compared.
    record_script(project, script, "", "assert: [result: success, allow_corrupt_artifact: outputs/*]");
    assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
    let changed = rerun_with(project, &script.replace("547", "548")).exits(1);
    assert_eq!(changed.divergences(), ["2 file!"; 5]);
    assert_has(&changed.result()["rerun"]["divergences"].to_string(), "+<w:t>548</w:t>");
}

#[e2e]
fn pipes_links_and_odd_names_are_compared(project: &mut Project) {
    let script = r#"mkfifo pipe; echo 1 >$'a\xff'; echo 1 >$'b\n\\ *'; echo 2 >one; ln one two; ln -s "$PWD/one" link"#;
    record_script(project, script, "", "");
    assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
    let other = script.replace("echo", "echo 0").replace("mkfifo", "touch").replace("$PWD/one", "two");
    assert_eq!(rerun_with(project, &other).exits(1).divergences().len(), 6);

    edit_cassette(project, |cassette| {
        for artifact in cassette["artifacts"].as_array_mut().unwrap() {
            artifact.as_object_mut().unwrap().remove("contentDigests");
        }
    });
    rerun_with(project, script).exits(0);
}

#[e2e]
fn what_a_run_deletes_is_compared(project: &mut Project) {
    project.write("docs/a", "");
    project.write("docs/b", "");
    record_script(project, "rm ../docs/a", "folders: [{from: docs, mode: rwd}]", "");
    project.write("docs/b", "The user's own edit.");
    rerun(project, &[]).exits(0);
    let failures = rerun_with(project, "rm ../docs/b").exits(1).failures();
    assert_has(&failures, "docs/a is no longer deleted");
    assert_has(&failures, "docs/b is newly deleted");
}

#[e2e]
fn what_was_never_stored_is_no_difference(project: &mut Project) {
    record_script(project, "echo x >../../scratch; curl -s https://a.invalid; touch kept", "", "");
    edit_cassette(project, |cassette| {
        cassette.as_object_mut().unwrap().retain(|key, _| !["effects", "egress", "artifacts"].contains(&key.as_str()))
    });
    let mut divergences = rerun(project, &["--strict"]).exits(0).divergences();
    divergences.sort();
    assert_eq!(divergences, ["2 uncompared", "2 uncompared", "null uncompared"]);
}

#[e2e]
fn the_agents_wording_is_no_difference(project: &mut Project) {
    project.use_any_backend();
    let write = "write: {path: '{{outputs}}/a', content: b}";
    project.scenario(&format!("model_script: [agent: {{prompt: Go, turns: [bash: echo 547, Said.]}}, {write}, Done.]"));
    project.json(&["record", "test.yaml"]).exits(0);
    project.edit(TEST_CASSETTE, "agentId: ", "Its report ends here, by ");
    project.edit(TEST_CASSETTE, "File created successfully", "Wrote a file");
    assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
    project.edit(TEST_CASSETTE, r#"\"content\":\"547"#, r#"\"content\":\"548"#);
    assert_eq!(rerun(project, &[]).exits(1).divergences(), ["2 result!"]);
}

#[e2e]
fn what_varies_by_nature_can_be_named(project: &mut Project) {
    let script = "echo $SRANDOM | tee draw-$SRANDOM.txt";
    record_script(project, script, "", "");
    let scenario = project.read("test.yaml");
    let ignoring = |entries: &str| project.write("test.yaml", format!("{scenario}\nrerun_ignore: [{entries}]"));
    ignoring("outputs/draw-*.txt, outputs/typo");
    assert_eq!(rerun(project, &[]).exits(1).divergences(), ["2 result!", "null uncompared"]);
    ignoring("outputs/draw-*.txt, sum.sh");
    assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
    assert_has(&rerun_with(project, "echo 1").exits(1).failures(), "is no longer written");
    assert_has(&rerun_with(project, &format!("{script}; exit 1")).exits(1).failures(), "it newly fails");
}

#[e2e]
fn accepting_stores_results_and_keeps_the_models_part(project: &mut Project) {
    project.use_any_backend();
    project.write("sum/SKILL.md", SKILL);
    project.write(SCRIPT, format!("{TOTAL}; pwd >where"));
    let command = "cd {{root}}/mnt/outputs && bash ../.claude/skills/sum/sum.sh";
    let model = Server::model(vec![call("Skill", json!({"skill": "sum"})), bash(command), say("It is 547.")]);
    project.go_live(&model);
    project.scenario("session: {skills: {local: [sum]}}\nassert: [file_exists: outputs/total.txt]");
    project.json(&["record", "test.yaml"]).exits(0);
    project.go_offline();
    edit_cassette(project, |cassette| cassette["foreign"] = true.into());
    let models_part = || {
        let cassette = project.read_json(TEST_CASSETTE);
        let frames = cassette["events"].as_array().unwrap().iter();
        let frames = frames.map(|line| serde_json::from_str::<Value>(line.as_str().unwrap()).unwrap());
        let said = frames.filter(|frame| frame["type"] == "assistant").map(|frame| frame["message"]["content"].clone());
        let replayed = project.json(&["replay", TEST_CASSETTE]).exits(0).result();
        json!([
            said.collect::<Vec<_>>(),
            replayed["cost"],
            replayed["usage"],
            replayed["modelSource"],
            cassette["foreign"]
        ])
    };
    let (recorded, before) = (project.read(TEST_CASSETTE), models_part());
    rerun(project, &["--accept"]).exits(0);
    assert_eq!(project.read(TEST_CASSETTE), recorded);

    project.edit(SCRIPT, "547", "999");
    let accepted = project.cowork(&["rerun", "cassettes", "--accept"]).exits(0);
    assert_has(&accepted.stderr, "│-547\n    │+999");
    let cassette = project.read_json(TEST_CASSETTE);
    assert_eq!((&cassette["artifacts"][0]["body"], cassette["accepted"].is_object()), (&json!("999\n"), true));
    assert_eq!(models_part(), before);
    assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
    assert_has(&project.json(&["verify-cassettes", TEST_CASSETTE]).exits(0).stdout, "accepted: ");
}

#[e2e]
fn accepting_blesses_no_crash_and_no_new_instructions(project: &mut Project) {
    record_script(project, TOTAL, "", "assert: [file_exists: outputs/total.txt]");
    let recorded = project.read(TEST_CASSETTE);
    for script in [format!("{TOTAL}; exit 1"), "echo 547".into()] {
        project.write(SCRIPT, script);
        rerun(project, &["--accept"]).exits(1);
    }
    project.write(SCRIPT, TOTAL.replace("547", "999"));
    project.edit("sum/SKILL.md", "Run", "Never run");
    rerun(project, &["--accept"]).exits(1);
    assert_eq!(project.read(TEST_CASSETTE), recorded);

    rerun(project, &["--accept", "--allow-stale"]).exits(0);
    let again = rerun(project, &[]).exits(1);
    assert_eq!(again.divergences(), [""; 0]);
    assert_has(&again.failures(), "SKILL.md");
}

/// A model that takes `turns` in order, and has `judge` answer each prompt hook.
fn model(turns: Vec<Value>, judge: impl Fn(&str) -> bool + Send + Sync + 'static) -> Server {
    let turns = std::sync::Mutex::new(turns.into_iter());
    Server::start(move |seen, out| {
        let request: Value = serde_json::from_str(&seen.body).unwrap();
        let asked = request["messages"].as_array().unwrap().last().unwrap().to_string();
        match request["tools"][0].get("input_schema") {
            Some(_) => turn(out, &turns.lock().unwrap().next().unwrap_or(json!([]))),
            None => turn(out, &say(&json!({"ok": judge(&asked), "reason": "Not so."}).to_string())),
        }
    })
}

#[e2e]
fn a_recording_that_ends_on_empty_replies_reruns(project: &mut Project) {
    project.use_any_backend();
    for turns in [vec![bash("echo 1")], vec![bash("echo 1"), json!([]), bash("echo 2")], vec![]] {
        let model = model(turns, |_| true);
        project.go_live(&model);
        project.scenario("assert: [result: success]");
        project.json(&["record", "test.yaml"]).exits(0);
        project.go_offline();
        assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
    }
}

#[e2e]
fn prompt_hooks_get_their_recorded_answers(project: &mut Project) {
    project.use_any_backend();
    project.write("p/.claude-plugin/plugin.json", r#"{"name": "p"}"#);
    project.scenario("session: {plugins: {local_plugins: [p]}}");
    let calls = vec![bash("echo fine"), bash("echo wrong"), say("Done.")];
    for (event, turns) in
        [("PreToolUse", calls.clone()), ("PostToolUse", calls), ("Stop", vec![say("wrong"), say("fine")])]
    {
        let hooks = json!({"hooks": {event: [{"hooks": [{"type": "prompt", "prompt": "Is it [so]: right?"}]}]}});
        project.write("p/hooks/hooks.json", hooks.to_string());
        let model = model(turns, |asked| !asked.contains("wrong"));
        project.go_live(&model);
        let recorded = project.json(&["record", "test.yaml"]).exits(0);
        project.go_offline();
        let again = rerun(project, &[]).exits(0);
        assert_eq!(again.tool_results(), recorded.tool_results(), "{event}");
        assert_eq!(again.result()["rerun"]["sideRequests"], 2, "{event}");
        assert_eq!(again.result()["usage"]["turns"], recorded.result()["usage"]["turns"], "{event}");
    }
    project.edit("p/hooks/hooks.json", "right?", "left?");
    assert_has(&rerun(project, &[]).exits(1).failures(), "text that it reads has changed: hooks/hooks.json");
}

#[e2e]
fn what_a_hook_tells_the_model_is_compared(project: &mut Project) {
    project.use_any_backend();
    project.write("p/.claude-plugin/plugin.json", r#"{"name": "p"}"#);
    let hook = json!({"type": "command", "command": "sh \"${CLAUDE_PLUGIN_ROOT}/start.sh\""});
    project.write("p/hooks/hooks.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
    project.write("p/start.sh", "echo Use euros.");
    project.scenario("session: {plugins: {local_plugins: [p]}}\nmodel_script: [Done.]");
    project.json(&["record", "test.yaml"]).exits(0);
    project.edit("p/start.sh", "echo", ": ; echo");
    rerun(project, &[]).exits(0);
    project.edit("p/start.sh", "euros", "yen");
    assert_has(&rerun(project, &[]).exits(1).failures(), "the output of the SessionStart hook differs");
    project.edit("test.yaml", "[Done.]", "[Done.]\nrerun_ignore: [SessionStart hook]");
    assert_eq!(rerun(project, &[]).exits(0).divergences(), [""; 0]);
}
