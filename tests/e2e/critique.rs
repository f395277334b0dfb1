//! `critique`, with one loopback model as the agent and the evaluator.

use crate::support::server::{Server, call, respond, say, turn};
use crate::support::{Outcome, Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const SELF_REPORT: &str = "I had to guess the currency.";

fn furnish(project: &mut Project) {
    project.use_any_backend();
    project.set("PATH", "/nowhere");
    project.write("kit/skills/report/SKILL.md", "---\ndescription: Reports.\n---\nAdd up every\nrow of the sheet.");
    project.write("kit/skills/report/references/style.md", "Round to whole units.");
    project.write("kit/skills/report/scripts/sum.py", "SOURCE CODE");
}

/// `evaluate` is given the canary, and whether this is the second pass.
fn model(project: &mut Project, evaluate: impl Fn(&str, bool, &mut dyn Write) + Send + Sync + 'static) -> Server {
    let server = Server::start(move |seen, out| match seen.body.find("CANARY-") {
        Some(at) => evaluate(&seen.body[at..at + 23], seen.body.contains(SELF_REPORT), out),
        None if seen.body.contains("Set the task aside") => turn(out, &say(SELF_REPORT)),
        None if seen.body.contains("Add up every") => turn(out, &say("The total is 5 euros.")),
        None => turn(out, &call("Skill", json!({"skill": "kit:report"}))),
    });
    project.go_live(&server);
    server
}

fn critique(project: &Project, more: &[&str]) -> Outcome {
    project.json(&[&["critique", "kit", "--prompt", "Sum it."], more].concat())
}

fn item(idea: &str, classification: &str, evidence: &str) -> Value {
    json!({"idea": idea, "classification": classification, "evidence": evidence, "recommendedAction": "Say so."})
}

#[e2e]
fn findings_need_a_real_quotation(project: &mut Project) {
    furnish(project);
    let is_first = AtomicBool::new(true);
    let server = model(project, move |canary, is_second, out| {
        let items = match is_second {
            _ if is_first.swap(false, SeqCst) => return respond(out, 429, "retry-after: 0\r\n", "{}"),
            false => json!([
                item("No currency", "grounded-and-actionable", "Add up every row of  the sheet."),
                item("Invented", "grounded-and-actionable", "Always convert to dollars."),
                item("Blind", "confabulated", "The total is 5 euros."),
                {"idea": canary},
            ]),
            true => json!([
                item("Quotes itself", "grounded-and-actionable", SELF_REPORT),
                item("Unclear", "not-adjudicable", "")
            ]),
        };
        turn(out, &say(&json!({"items": items}).to_string()))
    });
    project.write("report.json", "{}");
    assert_has(&critique(project, &["--out", "report.json"]).exits(2).stderr, "--force");
    let report = critique(project, &["--out", "report.json", "--force"]).exits(0).envelope();
    let spent = project.stats(&[])[0]["totalUsd"].as_f64().unwrap();
    assert!((spent - report["costUsd"]["totalUsd"].as_f64().unwrap()).abs() < 1e-9);
    assert_eq!(
        Value::from_iter(
            report["items"].as_array().unwrap().iter().map(|item| pick(item, &["idea", "source", "citationResolved"]))
        ),
        json!([
            ["No currency", "evaluator", true],
            ["Invented", "evaluator", false],
            ["Quotes itself", "self-report", false],
            ["Unclear", "self-report", true]
        ])
    );
    assert_eq!(
        pick(
            &report,
            &[
                "gradedSkill",
                "skillInvocationObserved",
                "evaluatorIntegrity",
                "droppedEvaluatorItems",
                "evaluatorModel"
            ]
        ),
        json!(["report", true, {"pass1Canary": true, "pass2Canary": false}, {"pass1": 1, "pass2": 0}, "claude-opus-5-5"])
    );
    assert_eq!((&report["costUsd"]["complete"], project.read_json("report.json")), (&json!(true), report.clone()));
    let passes: Vec<_> =
        server.seen().into_iter().map(|seen| seen.body).filter(|body| body.contains("CANARY-")).collect();
    let [_, first, second] = &passes[..] else { panic!("{} passes", passes.len()) };
    assert!(first.contains("Round to whole units.") && !first.contains("SOURCE CODE") && !first.contains(SELF_REPORT));
    assert!(second.contains("No currency") && !second.contains("Invented"));
    let dir = std::path::Path::new(report["outDir"].as_str().unwrap());
    assert!(
        ["result.graded.json", "critique-evidence-package.txt", "critique-report.json", "turns/2"]
            .iter()
            .all(|name| dir.join(name).exists())
    );
    critique(project, &["--out", "report.json"]).exits(0);

    let text = project.cowork(&["critique", "kit", "--prompt", "Sum it."]).exits(0).stdout;
    [
        "\nACTIONABLE\n- No currency",
        "\nDROPPED: the quotation is not in the evidence\n- Invented",
        "skipped an instruction",
    ]
    .iter()
    .for_each(|part| assert_has(&text, part));
}

#[e2e]
fn a_broken_instrument_gives_no_critique(project: &mut Project) {
    furnish(project);
    let _rambling = model(project, |_, _, out| turn(out, &say(r#"It is fine. {"items": ["nothing"]}"#)));
    let report = critique(project, &[]).exits(2).envelope();
    assert_has(report["evaluatorError"].as_str().unwrap(), "pass 1");
    assert_eq!(pick(&report, &["items", "evaluatorModel"]), json!([[], null]));
    let salvage = project.read_json(&format!("{}/critique-salvage.json", report["outDir"].as_str().unwrap()));
    assert_eq!(salvage["selfReport"], SELF_REPORT);
    assert_has(salvage["rawEvaluatorReplies"][0]["raw"].as_str().unwrap(), "It is fine.");

    let broke =
        r#"{"type": "error", "error": {"type": "invalid_request_error", "message": "Your credit balance is too low"}}"#;
    let spent = Server::start(move |_, out| respond(out, 400, "", broke));
    project.go_live(&spent);
    let report = critique(project, &[]).exits(2).envelope();
    assert_eq!(
        pick(&report, &["infraFailurePhase", "infraFailureKind", "items"]),
        json!(["task turn", "usage_limit", []])
    );
    assert_eq!(spent.seen().len(), 1);
}

#[e2e]
fn what_cannot_be_graded_is_refused_for_free(project: &mut Project) {
    furnish(project);
    let server = model(project, |_, _, _| {});
    project.write("kit/skills/other/SKILL.md", "");
    for (flags, why) in [
        (&[][..], "Pass --skill with one of: other, report"),
        (&["--skill", "absent"], "has no skills/absent/SKILL.md"),
        (&["--repeat", "2"], "it grades one run"),
        (&["--prompt=Again."], "given twice"),
        (&["--skill", "report", "--dotenv", "gone.env"], "gone.env"),
    ] {
        let refused = critique(project, flags).exits(2);
        assert_has(&refused.stderr, why);
        assert_eq!(refused.stdout, "");
    }
    assert_eq!(server.seen().len(), 0);
}
