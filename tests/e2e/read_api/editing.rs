//! What an editor needs: a whole project's tests, findings by file, completions, rules, and the two sides of a failure.

use super::jobs::{job, run};
use super::{block_on, caller, code, connect, ok, real};
use crate::support::server::{Server, say};
use crate::support::{Project, assert_has};
use cowork_sdk::v1;
use cowork_sdk::v1::answer_gate_request::{Answer, Choice};
use cowork_sdk::v1::lint_request::{Linter, Unsaved};
use cowork_sdk::v1::run_request::OnUnanswered;
use cowork_test_macros::e2e;
use tonic::Code;

#[e2e]
fn a_projects_eval_cases_are_listed_and_each_runs_alone(project: &mut Project) {
    let model = Server::model(vec![say("Hello.")]);
    project.use_any_backend();
    project.go_live(&model);
    project.write("kit/SKILL.md", "---\nname: kit\ndescription: Greets.\n---\nGreet.\n");
    project.write("kit/evals/greets/prompt.md", "Greet.");
    project.write("kit/evals/greets/graders/hello.md", "---\ntype: regex\n---\nHello");
    project.write("kit/evals/ungraded/prompt.md", "Greet.");
    let twins =
        "[\n {\"query\": \"A*\", \"should_trigger\": true},\n {\"query\": \"A*\", \"should_trigger\": false}\n]";
    project.write("kit/evals/trigger-evals.json", twins);
    project.write("docs/prompt.md", "No case.");
    project.write("pubspec.yaml", "name: app\nassets: [a.png]\nversion: 1");
    project.write("typo.yaml", "promt: Go.\nassert: []");
    block_on(async {
        let client = connect(project).await;
        let request = v1::DiscoverRequest { caller: caller(project), targets: Vec::new(), whole_project: true };
        let found = ok(client.projects().discover(request).await);
        assert_eq!(Vec::from_iter(found.tests.iter().map(|test| &*test.name)), ["typo"]);
        let listed =
            |case: &v1::DiscoveredCase| (case.name.clone(), case.location.clone().unwrap().line, case.error.is_some());
        let expected = [("A*", 2, false), ("A*", 3, false), ("greets", 0, false), ("ungraded", 0, true)];
        assert_eq!(Vec::from_iter(found.eval_cases.iter().map(listed)), expected.map(|(a, b, c)| (a.to_owned(), b, c)));

        for case in &found.eval_cases[1..3] {
            let options = v1::EvalOptions { case_ids: vec![case.id.clone()], runs: Some(1), ..Default::default() };
            let ended =
                run(&client, v1::JobRequest { eval: Some(options), ..job(project, v1::JobMode::Eval, &case.target) })
                    .await;
            let cases = ended.eval.unwrap().cases;
            assert_eq!(
                Vec::from_iter(cases.iter().map(|it| (&it.id, it.outcome()))),
                [(&case.id, v1::Outcome::Passed)]
            );
            assert_eq!(ended.tests[0].name, case.title);
        }
    });
}

#[e2e]
fn each_file_gets_the_linter_that_fits_it_and_other_programs_files_get_none(project: &mut Project) {
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/skills/other/SKILL.md", "---\nname: [\n---\n");
    project.write("saved.yaml", "fidelity: cowork\nprompt: Go.\n");
    block_on(async {
        let client = connect(project).await;
        for (path, text, is_faulty) in [
            ("new.yaml", "prompt: Go.\nassert:\n  - tool_caled: Read\n", true),
            ("new.yaml", "prompt: [\n", true),
            ("saved.yaml", "pro", true),
            ("kit/skills/new/SKILL.md", "---\nname: [\n---\n", true),
            ("kit/.claude-plugin/plugin.json", "{", true),
            ("kit/.claude-plugin/marketplace.json", "{", true),
            ("kit/hooks/hooks.json", "{", true),
            ("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#, false),
            ("pubspec.yaml", "name: app\nassets: [a.png]\n", false),
            ("chart.yaml", "kind: {{ .Kind }\n", false),
            ("plugin.json", "{", false),
            (
                "kit/evals/greets/case.yaml",
                "schema_version: '1.0'\nname: greets\nexecution:\n  prompt: Greet.\n",
                false,
            ),
            ("kit/README.md", "---\nname: [\n---\n", false),
        ] {
            let unsaved = vec![Unsaved { path: path.into(), text: text.into() }];
            let request = v1::LintRequest {
                caller: caller(project),
                linter: Linter::ByFile.into(),
                unsaved,
                targets: Vec::new(),
            };
            let found = ok(client.projects().lint(request).await).findings;
            assert_eq!(
                found.iter().any(|it| it.severity() != v1::finding::Severity::Info),
                is_faulty,
                "{path}: {found:?}"
            );
            assert!(found.iter().all(|it| it.location.as_ref().unwrap().file == real(project, path)), "{found:?}");
        }
    });
}

#[e2e]
fn a_buffer_gets_completions_and_descriptions(project: &mut Project) {
    block_on(async {
        let mut projects = connect(project).await.projects();
        let at = |text: &str, line, column| v1::CursorRequest {
            caller: caller(project),
            path: "a.yaml".into(),
            text: text.into(),
            line,
            column,
        };
        let offered = ok(projects.complete(at("prompt: Go.\nassert:\n  - file_e", 3, 11)).await);
        assert_eq!(offered.span, Some(v1::Span { column: 5, end_column: 11 }));
        assert!(offered.items.iter().any(|item| item.text == "file_exists: " && !item.documentation.is_empty()));
        assert_has(ok(projects.describe(at("prompt: Go.", 1, 2)).await).documentation(), "The user's first turn");
        assert_eq!(code(projects.complete(at(&" ".repeat(9 << 20), 1, 1)).await), Code::InvalidArgument);
    });
}

#[e2e]
fn an_answer_becomes_a_rule_that_answers_the_next_run(project: &mut Project) {
    project.use_any_backend();
    let (head, script) = (
        "fidelity: container\nprompt: Go.\n",
        "# Asks.\nmodel_script:\n  - ask: {question: 'Which (one)?', options: [A, B]}\n  - Done.\nassert:\n  - gate_answers_delivered: true\n",
    );
    let text = format!("{head}{script}");
    project.write("ask.yaml", &text);
    let edit = block_on(async {
        let client = connect(project).await;
        let mut gates = ok(client.gates().watch_gates(v1::WatchRequest::default()).await);
        let run = v1::RunRequest { on_unanswered: OnUnanswered::Wait.into(), ..Default::default() };
        ok(client
            .jobs()
            .start_job(v1::JobRequest { run: Some(run), ..job(project, v1::JobMode::Run, "ask.yaml") })
            .await);
        let Some(v1::gate_event::Event::Opened(gate)) = gates.message().await.unwrap().unwrap().event else { panic!() };
        assert_eq!((&*gate.scenario, gate.scenario_file()), ("ask", &*real(project, "ask.yaml")));
        assert!(!gate.for_program);

        let answer = Some(Answer::Choose(Choice { labels: vec!["2".into()] }));
        let request = v1::AnswerGateRequest { run_id: gate.run_id, gate: gate.number, answer, by_human: true };
        let rules_json = ok(client.gates().answer_gate(request).await).rules_json;
        let request = v1::AddRulesRequest { caller: caller(project), path: "ask.yaml".into(), text, rules_json };
        ok(client.projects().add_rules(request).await)
    });
    assert_eq!(edit.location.map(|at| (at.line, at.column)), Some((3, 1)));
    assert_eq!(edit.text, "answers:\n  - when_question: '^Which \\(one\\)\\?$'\n    choose: B\n");
    project.write("ask.yaml", format!("{head}{}{script}", edit.text));
    project.cowork(&["run", "ask.yaml"]).exits(0);
}

#[e2e]
fn a_gate_says_that_a_program_is_to_answer_it(project: &mut Project) {
    project.use_any_backend();
    project.scenario(crate::gates::ASKS);
    block_on(async {
        let on_unanswered = OnUnanswered::Program.into();
        let request = v1::RunRequest {
            caller: caller(project),
            scenario: "test.yaml".into(),
            on_unanswered,
            ..Default::default()
        };
        let mut events = ok(connect(project).await.runs().run(request).await);
        loop {
            if let Some(v1::run_event::Event::GateOpened(gate)) = events.message().await.unwrap().unwrap().event {
                break assert!(gate.for_program);
            }
        }
    });
}

#[e2e]
fn a_failed_check_and_a_difference_have_two_sides_and_a_runs_file_can_be_read(project: &mut Project) {
    project.use_any_backend();
    project.set("COWORK_HARNESS_SCRUB_VALUES", "hunter2-secret");
    let script = "bash: cp {{uploads}}/a.json {{outputs}}/; ln -s /etc/hostname {{outputs}}/link";
    let scenario = |checks: &str| {
        format!(
            "fidelity: container\nsession: {{uploads: [a.json]}}\nprompt: Go.\nmodel_script:\n  - {script}\n  - Done.\nassert: [{checks}]\n"
        )
    };
    project.write("a.json", "{\n\"total\": 30\n}");
    project.write("s.yaml", scenario("result: success"));
    project.cowork(&["record", "s.yaml"]).exits(0);
    project.write("a.json", "{\n\"total\": 31, \"key\": \"hunter2-secret\"\n}");
    let checks = "artifact_json: {artifact: outputs/a.json, path: total, equals: 30}, artifact_text: {artifact: outputs/a.json, contains: [sum]}, file_exists: outputs/b, result: success";
    project.write("s.yaml", scenario(checks));
    block_on(async {
        let client = connect(project).await;
        let result = run(&client, job(project, v1::JobMode::Rerun, "cassettes")).await.tests.remove(0).result.unwrap();
        let today = "{\n\"total\": 31, \"key\": \"[REDACTED]\"\n}";
        let sides = Vec::from_iter(result.assertions.iter().map(|it| (it.expected(), it.actual())));
        assert_eq!([sides[0], sides[1], sides[3]], [("30", "31"), ("sum", today), ("", "")]);
        assert_eq!(sides[2].0, "file_exists: outputs/b");
        let difference = result.divergences.iter().find(|it| it.kind == "file").unwrap();
        assert_eq!(
            (difference.recorded(), difference.current(), difference.acceptable),
            ("{\n\"total\": 30\n}", today, true)
        );

        let read = async |path: &str| {
            let request =
                v1::ReadFileRequest { caller: caller(project), target: result.run_dir().into(), path: path.into() };
            client.review().read_file(request).await
        };
        assert_eq!(ok(read("outputs/a.json").await).content, today.as_bytes());
        for path in ["outputs/link", "../result.json", "/etc/hostname", "outputs/b"] {
            assert_eq!(code(read(path).await), Code::InvalidArgument, "{path}");
        }
    });
}
