import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cowork_harness import BatchResult, Cowork, run_scenario

pytestmark = pytest.mark.usefixtures("no_program")

CHECKS = [
    lambda result: result.assert_success(),
    lambda result: result.assert_transcript_contains(""),
    lambda result: result.assert_tool_called("Bash"),
    lambda result: result.assert_subagent_dispatched(""),
    lambda result: result.assert_dispatch_count_max(9),
    lambda result: result.assert_artifact_json("outputs/report.json", lambda value: True),
    lambda result: result.failed_assertions(),
    lambda result: result.subagents,
    lambda result: result.artifacts,
]


def fails(message, check, *args, **keywords):
    with pytest.raises(AssertionError, match=message):
        check(*args, **keywords)


def test_each_check_passes_and_fails_on_a_real_run(scenario, project, variables):
    script = [
        {"bash": """cd {{outputs}}; echo '{"total": 3}' > report.json; echo prose > notes.txt"""},
        {"agent": {"type": "general-purpose", "prompt": "Look.", "turns": ["Fine."]}},
        "All done.",
    ]
    scenario(script, "-dashed.yaml")
    result = run_scenario("-dashed.yaml", check=True)
    assert (result.ok, result.error, result.result, result.turn) == (True, None, "success", 1)
    assert (result.effective_fidelity, result.non_deterministic) == ("container", False)
    assert {artifact["path"] for artifact in result.artifacts} == {"outputs/report.json", "outputs/notes.txt"}
    chained = (
        result.assert_transcript_contains("All done")
        .assert_tool_called("Bash")
        .assert_subagent_dispatched("general")
        .assert_dispatch_count_max(1)
        .assert_artifact_json("outputs/report.json", lambda report: report["total"] == 3)
    )
    assert chained is result

    fails("lacks 'Fine'", result.assert_transcript_contains, "Fine")
    fails("'Bas' was not called", result.assert_tool_called, "Bas")
    fails("general-purpose", result.assert_subagent_dispatched, "writer")
    fails("the limit is 0", result.assert_dispatch_count_max, 0)
    fails("does not hold", result.assert_artifact_json, "outputs/report.json", lambda report: report["total"] == 4)
    fails("as JSON", result.assert_artifact_json, "outputs/notes.txt", bool)
    fails("no file", result.assert_artifact_json, "outputs/absent.json", bool)
    Path(result.outputs_dir, "link.json").symlink_to(project / "-dashed.yaml")
    fails("outside", result.assert_artifact_json, "outputs/link.json", bool)

    for target in result.out_dir, "cassettes/release-notes.cassette.json":
        for flags in [], ["--view=tools"]:
            command = [variables["COWORK_HARNESS_CLI"], "trace", target, *flags, "--output-format=json"]
            rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["rows"]
            assert Cowork().trace(target, tools=bool(flags)) == rows != []


def test_a_batch_names_the_run_that_failed(scenario):
    scenario(["Done."], "batch/a.yaml")
    scenario(["Done."], "batch/b.yaml", **{"assert": [{"file_exists": "outputs/absent.txt"}]})
    batch = run_scenario("batch")
    assert isinstance(batch, BatchResult)
    assert (len(batch), batch.ok, [result.ok for result in batch]) == (2, False, [True, False])
    assert batch[0].subagents == []
    assert batch.failed_results() == [batch[1]]
    assert [entry["assertion"] for entry in batch[1].failed_assertions()] == [{"file_exists": "outputs/absent.txt"}]
    fails(r"(?s)1 of 2 runs failed.*batch/b\.yaml:1:\d+: .*absent\.txt", batch.assert_success)
    for name in "out_dir", "data", "assert_tool_called":
        with pytest.raises(RuntimeError, match="batch of 2"):
            getattr(batch, name)


def test_a_stopped_run_passes_no_check_that_needs_its_end(scenario):
    result = run_scenario(scenario([{"ask": {"question": "Which?", "options": ["A", "B"]}}, "Done."]))
    assert (result.ok, result.error["category"]) == (False, "unanswered")
    fails("Which", result.assert_success)
    fails("cannot check", result.assert_dispatch_count_max, 9)
    fails("cannot check", result.failed_assertions)


def test_a_refused_run_passes_no_check():
    result = run_scenario("absent.yaml")
    assert (result.ok, result.error["category"], result.data) == (False, "usage", {})
    assert "absent.yaml" in result.stderr
    for check in CHECKS:
        fails(r"(?s)cannot check.*absent\.yaml", check, result)


def test_a_replay_has_counts_but_no_files():
    result = Cowork().replay("cassettes").assert_success().assert_subagent_dispatched("proofreader")
    fails("cannot check", result.assert_transcript_contains, "notes")
    fails("cannot check", result.assert_artifact_json, "outputs/notes.md", bool)

    shutil.copy("cassettes/release-notes.cassette.json", "cassettes/copy.cassette.json")
    assert len(Cowork().replay("cassettes").assert_success()) == 2
    Path("cassettes/copy.cassette.json").write_text("{")
    batch = Cowork().replay("cassettes")
    assert (batch.ok, [result.ok for result in batch]) == (False, [False, True])
    fails("copy.cassette.json", batch.assert_success)
    fails("there is no", Cowork().replay("data").assert_success)


def test_checks_survive_optimisation():
    code = "import cowork_harness; cowork_harness.run_scenario('x.yaml', check=True)"
    done = subprocess.run([sys.executable, "-O", "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "AssertionError" in done.stderr


def test_an_unknown_run_has_no_trace():
    with pytest.raises(RuntimeError, match="cannot trace no-such-run"):
        Cowork().trace("no-such-run")


@pytest.mark.parametrize("cli, message", [("./absent", "COWORK_HARNESS_CLI"), ("false", "with 1"), ("true", "with 0")])
def test_a_program_that_cannot_start_the_daemon_raises(cli, message, project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "no-daemon"))
    with pytest.raises(RuntimeError, match=message):
        run_scenario("test.yaml", cli=cli)
