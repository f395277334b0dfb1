//! `chat` and the prompt, in a real terminal.

use crate::support::server::{Server, bash, call, respond, say, turn};
use crate::support::{Project, Tmux, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const REPAINT: &str = "\x1b[2J\x1b[H\x1b]0;owned\x07\u{9b}2J";

fn ask() -> Value {
    let options = [json!({"label": "Red", "description": REPAINT}), json!({"label": "Blue", "description": "cool"})];
    call(
        "AskUserQuestion",
        json!({"questions": [{"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": false}]}),
    )
}

fn with_skill(project: &mut Project, model: &Server) {
    project.go_live(model);
    project.write("kit/SKILL.md", "---\ndescription: Paints.\n---\nPaint.");
}

#[e2e(any, needs(Tmux::obstacle))]
fn a_chat_has_editing_history_and_boxed_gates(project: &mut Project) {
    let model =
        Server::model(vec![bash(r"printf 'mixed\033[2J'"), ask(), say(&format!("Painted{REPAINT}.")), say("Again.")]);
    with_skill(project, &model);
    let tmux = Tmux::start(project, &["chat", "kit"]);
    tmux.shows("(/help for commands)\n>");
    tmux.press(&["paint wall", "C-Left", "the ", "Enter"]);
    assert_has(&tmux.shows("answer>"), "┌─ Colour\n│ Which colour?\n│   1. Red");
    tmux.press(&["green", "Enter"]);
    tmux.shows("does not offer");
    tmux.press(&["2", "Enter"]);
    let screen = tmux.shows("s ──\n>");
    for part in ["cowork chat [container] — run: local_", "! Bash printf", "→ mixed\\u{1b}[2J", "Painted\\u{1b}[2J"]
    {
        assert_has(&screen, part);
    }
    assert!(!tmux.run(&["display", "-p", "#{pane_title}"]).contains("owned"));

    tmux.press(&["Up", " twice", "Enter"]);
    tmux.shows("Again.\n──");
    tmux.press(&["/exit", "Enter"]);
    let screen = tmux.shows("exit 0 echo");
    let last_request = model.seen().pop().unwrap().body;
    assert!(last_request.contains("paint the wall twice") && last_request.contains(r#"=\"Blue\""#));

    let dir = screen.lines().find_map(|line| line.strip_prefix("transcript: ")).unwrap();
    let result: Value = serde_json::from_slice(&std::fs::read(format!("{dir}/turns/1/result.json")).unwrap()).unwrap();
    assert_eq!(
        (&result["mode"], &result["decisions"][0]["by"], result.get("verdict")),
        (&json!("chat"), &json!("human"), None)
    );
    drop(tmux);
    project.go_offline();
    project.json(&["rerun", dir, "--strict"]).exits(0);
}

#[e2e(any, needs(Tmux::obstacle))]
fn skill_asks_at_the_terminal(project: &mut Project) {
    let model = Server::model(vec![ask(), say("Painted.")]);
    with_skill(project, &model);
    let tmux = Tmux::start(project, &["skill", "kit", "Paint."]);
    tmux.shows("answer>");
    tmux.press(&["blue", "Enter"]);
    let screen = tmux.shows("exit 0 echo");
    assert_has(&screen, "1 human");
    assert_has(&screen, r"--answer '^Which colour\?$=Blue'");
}

#[e2e(any, needs(Tmux::obstacle))]
fn a_raw_chat_is_the_agents_own_interface(project: &mut Project) {
    let model = Server::start(|_, out| turn(out, &say("Hello from the model.")));
    with_skill(project, &model);
    // Its network is open, and whatever else the agent calls must end here.
    let dead_end = Server::start(|_, out| respond(out, 403, "", ""));
    project.set("ALL_PROXY", &dead_end.url());
    project.set("NO_PROXY", "127.0.0.1");
    let tmux = Tmux::start(project, &["chat", "kit", "--raw", "Say hello."]);
    tmux.shows("Hello from the model.");
    tmux.run(&["resize-window", "-x", "150"]);
    tmux.shows(&"─".repeat(150));
    tmux.press(&["/exit"]);
    tmux.shows("/exit");
    tmux.press(&["Enter"]);
    tmux.shows("exit 0 echo");
    assert!(model.seen().iter().any(|seen| seen.body.contains("Paints.")));
}
