import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from helpers import COLOUR, next_event, refusal

from cowork_sdk import Client, failures, passed, v1

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_example_records_reruns_and_locates_a_failure_with_no_program(project, no_program):
    shutil.copytree(EXAMPLES / "orders", project / "orders")
    command = [sys.executable, EXAMPLES / "record_and_rerun.py", "orders"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    *progress, failure = done.stdout.splitlines()
    assert progress == [
        "found count at orders/count.yaml:3",
        "found total at orders/total.yaml:3",
        "linted count: 0 finding(s)",
        "recorded 2 of 2",
        "reran 2: 1 passed, 1 failed",
    ]
    assert re.fullmatch(r"orders/total\.yaml:12: .*30.*", failure)
    assert done.stdout in (EXAMPLES.parent / "README.md").read_text()


def test_a_job_that_no_change_affects_has_neither_passed_nor_failed(client, scenario, project):
    scenario(["Done."], "suite/a.yaml")
    for words in ("init -q", "add suite", "-c user.name=test -c user.email=test@example.invalid commit -q -m all"):
        subprocess.run(["git", *words.split()], cwd=project, check=True)
    job = client.run_job("suite", changed_since="HEAD").wait()
    assert (job.outcome, passed(job), failures(job)) == (v1.Outcome.OUTCOME_NOT_RUN, False, [])
    assert [test.file for test in job.not_run] == ["suite/a.yaml"]


def test_a_job_has_typed_results_and_its_gates_are_answered(client, scenario, project):
    scenario([COLOUR, "Chosen."], "suite/a.yaml")
    shutil.copy(EXAMPLES / "orders/total.yaml", "suite")
    kinds = []
    job = client.run_job("suite", on_unanswered="wait", concurrency=2, label="mine").wait(
        on_gate=lambda gate: client.answer_gate(gate, choose="Blue"),
        on_event=lambda event: kinds.append(event.WhichOneof("event")),
    )
    assert (kinds.count("test_finished"), kinds[-1]) == (2, "finished")
    assert (job.outcome, job.tally.passed, job.tally.failed) == (v1.Outcome.OUTCOME_FAILED, 1, 1)
    first, second = job.tests
    assert (passed(first), first.reply, first.result.label) == (True, "Chosen.", "mine")
    assert [passed(assertion) for assertion in second.result.assertions] == [True, False]
    (failure,) = failures(job)
    assert (failure.test, str(failure)) == ("total", f"{project}/suite/total.yaml:12:5: {failure.message}")
    assert failures(client.get_job(job.job_id)) == [failure]

    junit = client.report(job, "junit")
    assert not passed(junit)
    assert re.findall(r"<(testcase|failure)\b", junit.content) == ["testcase", "testcase", "failure"]


def test_an_eval_fails_by_its_cases_and_not_by_its_runs(client, scenario, project):
    file = scenario(["Done."], **{"assert": [{"result": "success"}, {"file_exists": "outputs/a"}]})
    lenient = client.run_job(file, mode="eval", eval=v1.EvalOptions(runs=1, threshold=0.5)).wait()
    assert (passed(lenient), failures(lenient), lenient.eval.cases[0].cells[0].score.value) == (True, [], 0.5)
    assert "<failure" not in client.report(lenient, "junit").content
    (failure,) = failures(client.run_job(file, mode="eval", eval=v1.EvalOptions(runs=2)).wait())
    assert (failure.test, failure.file) == ("test", f"{project}/test.yaml")


def test_a_detached_job_is_followed_from_another_client(client, scenario, project):
    with Client() as starter:
        job_id = starter.start_job(scenario([COLOUR, "Done."]), on_unanswered="wait", repeat=2).job_id
    assert [job.job_id for job in client.list_jobs(project=".")] == [job_id]
    assert client.list_jobs(project="data") == []
    assert failures(client.get_job(job_id)) != []

    with client.watch_job(job_id) as events:
        client.answer_gate(next(e.run.gate_opened for e in events if e.run.HasField("gate_opened")), choose="Red")
    # This watcher is told of the first gate too, and must not be asked about it.
    answers = []
    job = client.watch_job(job_id).wait(on_gate=lambda gate: answers.append(client.answer_gate(gate, choose="Blue")))
    assert answers == [{"Which colour?": "Blue"}]
    assert (passed(job), failures(job), [group.passes for group in job.groups]) == (True, [], [2])

    late = client.watch_job(job_id).wait()
    assert ([test.result for test in late.tests], late.groups) == ([test.result for test in job.tests], job.groups)
    assert client.list_jobs(project=project) == []
    assert len(client.list_jobs(project=project, include_ended=True)) == 1


@pytest.mark.parametrize("how", ["cancel_job", "a callback that raises"])
def test_a_job_is_cancelled(client, scenario, how):
    events = client.run_job(scenario([COLOUR, "Done."]), on_unanswered="wait")
    job_id = next_event(events, "planned").job_id
    if how == "cancel_job":
        events.wait(on_gate=lambda gate: client.cancel_job(job_id))
    else:
        assert "Green" in refusal(events.wait, on_gate=lambda gate: client.answer_gate(gate, choose="Green")).message
    job = client.watch_job(job_id).wait()
    assert (job.outcome, job.error.cancelled) == (v1.Outcome.OUTCOME_INCONCLUSIVE, True)
    assert ["cancel" in failure.message for failure in failures(job)] == [True]
    assert refusal(client.cancel_job, job_id).code == grpc.StatusCode.NOT_FOUND


def test_a_job_that_is_refused_raises(client):
    for error in refusal(client.run_job("absent.yaml").wait), refusal(client.start_job, "absent.yaml"):
        assert (error.code, error.category) == (grpc.StatusCode.INVALID_ARGUMENT, "usage")
        assert "absent.yaml" in error.message


def test_shards_and_matrices_choose_the_runs(client, scenario, project):
    files = [scenario(["Done."], f"{name}.yaml") for name in "ab"]
    assert [test.name for test in client.run_job(files, shard=(2, 2)).wait().tests] == ["b"]

    (project / "matrix.json").write_text('{"models": ["sonnet", "haiku"]}')
    request = v1.JobRequest(targets=["a.yaml"], matrix={"max_cells": 1})
    job = client.run_job(request, matrix="matrix.json").wait()
    assert (job.matrix_cells, [group.cell.model for group in job.groups]) == (2, ["sonnet"])
    # Its one test passed, but a cell was left out.
    assert (passed(job), [failure.test for failure in failures(job)]) == (False, [""])
    assert not request.HasField("caller")


def test_a_watch_runs_a_test_again_when_it_is_saved(client, scenario):
    file = scenario(["Done."], "watched/a.yaml")
    events = client.run_job(file, mode="watch")
    idle = (event for event in events if event.watch.HasField("idle"))
    assert next(idle).watch.idle.passing == 1
    scenario(["Done."], "watched/a.yaml", **{"assert": [{"file_exists": "outputs/absent.txt"}]})
    event = next(idle)
    assert event.watch.idle.failing == 1
    client.cancel_job(event.job_id)
    assert events.wait().error.cancelled


def test_a_critique_has_typed_findings(client, model, project):
    def evaluate(prompt):
        item = {"classification": "grounded-and-actionable", "evidence": "The total is 5.", "recommendedAction": "Say."}
        canary = re.search(r"CANARY-\w+", prompt)
        if not canary:
            return "The total is 5."
        return json.dumps({"items": [{"idea": "No currency", **item}, {"idea": canary[0]}]})

    model.play(evaluate, "I had to guess the currency.")
    session = {"plugins": {"local_plugins": ["plugins/expenses"]}}
    (project / "task.yaml").write_text(json.dumps({"fidelity": "container", "prompt": "Sum it.", "session": session}))
    job = client.run_job("task.yaml", mode="critique", critique=v1.CritiqueOptions(folder="plugins/expenses")).wait()
    assert not job.critique.failure
    assert (job.critique.findings[0].idea, job.critique.findings[0].quotation_found) == ("No currency", True)
