//! Consent, the budget, the rate limit, and going on from where an eval was cut short.

use super::{SAYS_DONE, answer, case, eval, folder, is_for_judge, kit, runs, set_up};
use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, Tmux, assert_has, eventually, pick, signal};
use cowork_test_macros::e2e;
use rustix::process::Signal;
use serde_json::json;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

fn refusal(kind: &str) -> String {
    json!({"type": "error", "error": {"type": kind, "message": "Not now"}}).to_string()
}

#[e2e(needs(Tmux::obstacle))]
fn a_dear_eval_needs_consent_or_a_budget(project: &mut Project) {
    let model = kit(project);
    case(project, "a", json!(["Done"]), &[SAYS_DONE]);
    project.go_offline();
    assert_eq!(
        pick(&eval(project, "kit --dry-run --runs 4").exits(0).envelope(), &["runs", "paidRuns"]),
        json!([8, 8])
    );
    project.go_live(&model);
    let refused = project.cowork(&["eval", "kit", "--runs", "50"]).exits(2).stderr;
    ["100 run(s). 100 of them spend: about $", "--max-budget-usd"].iter().for_each(|text| assert_has(&refused, text));
    let declining = Tmux::start(project, &["eval", "kit", "--runs", "50"]);
    declining.shows("Start it? [y/N]");
    declining.press(&["Enter"]);
    declining.shows("exit 2");
    assert!(model.seen().is_empty());
}

#[e2e(needs(Tmux::obstacle))]
fn a_terminal_shows_a_bar_with_the_money_spent(project: &mut Project) {
    let _model = kit(project);
    case(project, "a", json!(["Done"]), &[SAYS_DONE]);
    let agreeing = Tmux::start(project, &["eval", "kit", "--runs", "50"]);
    agreeing.shows("Start it? [y/N]");
    agreeing.press(&["y", "Enter"]);
    assert_has(&agreeing.shows("$0.00"), "/100");
}

#[e2e]
fn the_budget_covers_the_judge_and_parallel_runs_and_a_higher_one_goes_on(project: &mut Project) {
    let model = kit(project);
    case(project, "a", json!(["Done"]), &[["judged", "type: llm", "It is done."]]);
    // A call costs $0.00045, and a run makes three: one of the agent's, and two votes.
    let flags = "kit --ablation none --runs 6 -j 3 --judge-model claude-sonnet-4-6 --json result.json --max-budget-usd";
    let cut = eval(project, &format!("{flags} 0.004")).exits(2);
    assert_eq!(model.seen().len(), 9);
    assert_eq!(pick(&project.read_json("result.json"), &["partial", "partialReason"]), json!([true, "cost_ceiling"]));
    let finished = runs(project, &folder(&cut)).iter().filter(|run| run["status"] == "graded").count();

    let whole = eval(project, &format!("{flags} 1")).exits(0);
    assert_eq!(folder(&whole), folder(&cut));
    assert_eq!(model.seen().len(), 9 + 3 * (6 - finished));
    assert!((whole.envelope()["cost"]["usd"].as_f64().unwrap() - 0.00045 * model.seen().len() as f64).abs() < 1e-9);
    assert!(model.seen().iter().any(is_for_judge));
}

#[e2e]
fn a_rate_limit_holds_back_every_run_and_fails_none(project: &mut Project) {
    let (refused_at, too_early) = (Mutex::new(None), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&too_early);
    let model = Server::start(move |seen, out| {
        let mut refused_at = refused_at.lock().unwrap();
        let Some(since) = refused_at.as_ref().map(Instant::elapsed) else {
            *refused_at = Some(Instant::now());
            return respond(out, 429, "retry-after: 5\r\n", refusal("rate_limit_error"));
        };
        counted.fetch_add(usize::from(since < Duration::from_secs(5)), SeqCst);
        answer(seen, out);
    });
    let _model = set_up(project, model);
    case(project, "a", json!(["Done"]), &[SAYS_DONE]);
    // With a budget the first call goes alone, so none is on its way when the refusal comes.
    let slowed = project.cowork(&["eval", "kit", "--runs", "2", "-j", "2", "--max-budget-usd", "9"]).exits(0);
    assert_has(&slowed.stderr, "5 s of waiting for the rate limit");
    assert_eq!(too_early.load(SeqCst), 0);
}

#[e2e]
fn a_refused_credential_ends_the_eval_at_once(project: &mut Project) {
    let _model = set_up(project, Server::start(|_, out| respond(out, 401, "", refusal("authentication_error"))));
    case(project, "a", json!(["Done"]), &[SAYS_DONE]);
    let ended = eval(project, "kit --runs 5").exits(2).envelope();
    assert_eq!(
        json!([ended["stoppedEarly"], ended["summary"]["runs"], ended["cases"][0]["outcome"]]),
        json!(["auth_failed", 1, "inconclusive"])
    );
}

#[e2e]
fn an_eval_goes_on_after_a_signal_and_after_its_daemon_is_killed(project: &mut Project) {
    let calls = AtomicUsize::new(0);
    let model = Server::start(move |seen, out| match calls.fetch_add(1, SeqCst) {
        1 | 3 | 5 => std::thread::sleep(Duration::from_secs(600)),
        _ => answer(seen, out),
    });
    let model = set_up(project, model);
    case(project, "a", json!(["Done"]), &[SAYS_DONE]);
    let held_at = |calls: usize| {
        let client = project.spawn(&["eval", "kit", "--runs", "2"]);
        eventually("the call that is held", || (model.seen().len() == calls).then_some(client.id()));
        client
    };
    for (calls, sent, code) in [(2, Signal::INT, 130), (4, Signal::TERM, 143)] {
        let client = held_at(calls);
        signal(client.id(), sent);
        assert_has(&Outcome::of(client).exits(code).stdout, "INCONCLUSIVE");
    }
    let client = held_at(6);
    signal(project.daemon_pid(), Signal::KILL);
    assert_has(&Outcome::of(client).exits(2).stderr, "has finished 2 run(s)");

    project.edit("kit/skills/notes/SKILL.md", "The body", "Another body");
    assert_has(&eval(project, "kit --runs 2 --resume").exits(1).error().1, "there is no unfinished eval");
    project.edit("kit/skills/notes/SKILL.md", "Another body", "The body");
    assert_eq!(eval(project, "kit --runs 2").exits(0).envelope()["summary"]["runs"], 4);
    assert_eq!(model.seen().len(), 7);
    assert_eq!(eval(project, "kit --runs 2 --dry-run").exits(0).envelope()["runs"], 4);
}
