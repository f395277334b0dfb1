import json
import os
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from helpers import CASSETTE, COLOUR, next_event, refusal

from cowork_sdk import Client, CoworkError, passed, v1


def test_gates_take_labels_text_and_permissions(client, scenario):
    toppings = {"ask": {"question": "Toppings?", "options": ["Ham", "Egg", "Kale"], "multi_select": True}}
    fetch = {"tool": "mcp__workspace__web_fetch", "input": {"url": "https://unlisted.invalid/"}, "fails": True}
    with client.run(scenario([COLOUR, toppings, COLOUR, fetch, "Done."]), on_unanswered="wait") as events:
        gate = next_event(events, "gate_opened").gate_opened
        assert refusal(client.answer_gate, gate, choose="Green").code == grpc.StatusCode.INVALID_ARGUMENT
        assert [waiting.number for waiting in client.list_gates(gate.run_id)] == [1]
        assert client.answer_gate(gate, choose="blue") == {"Which colour?": "Blue"}
        assert refusal(client.answer_gate, gate, choose="Red").code == grpc.StatusCode.ALREADY_EXISTS

        gate = next_event(events, "gate_opened").gate_opened
        assert client.answer_gate(gate, choose=["Ham", "3"]) == {"Toppings?": "Ham, Kale"}
        gate = next_event(events, "gate_opened").gate_opened
        assert client.answer_gate(gate, text="Mauve") == {"Which colour?": "Mauve"}
        gate = next_event(events, "gate_opened").gate_opened
        assert gate.permission.tool == "webfetch:unlisted.invalid"
        client.answer_gate(gate, allow=False)

        finished = next_event(events, "finished").finished
    assert passed(finished), finished.result.failures
    decisions = json.loads(finished.result_json)["decisions"]
    assert [decision["decision"] for decision in decisions] == ["answered", "answered", "answered", "deny"]


def test_a_detached_run_is_watched_from_another_client(client, scenario, project):
    with Client() as starter:
        run_id = starter.start_run(scenario([COLOUR, "Done."]), on_unanswered="wait").run_id
    opened = next_event(client.watch_gates(run_id), "opened")
    (status,) = client.list_runs(project=project)
    assert (status.run_id, passed(status)) == (run_id, False)

    client.answer_gate(opened.opened, choose="Red")
    rest = client.watch_gates(run_id, after=opened.seq)
    assert [event.WhichOneof("event") for event in rest] == ["closed", "run_ended"]
    assert list(client.watch_status(run_id, after=status.seq))[-1].state == v1.RunStatus.STATE_FINISHED
    events = list(client.watch_run(run_id))
    assert list(client.watch_run(run_id, after=events[1].seq)) == events[2:]
    assert passed(client.get_run(run_id).finished)
    assert client.list_runs(project=project) == []
    assert len(client.list_runs(project=project, include_ended=True)) == 1


@pytest.mark.parametrize("how", ["close", "cancel_run"])
def test_a_run_is_cancelled(client, scenario, how):
    events = client.run(scenario([COLOUR, "Done."]), on_unanswered="wait")
    run_id = next_event(events, "gate_opened").run_id
    if how == "close":
        events.close()
        assert list(events) == []
    else:
        client.cancel_run(run_id)
    finished = next_event(client.watch_run(run_id), "finished").finished
    assert not passed(finished)
    assert finished.result.partial
    assert (finished.result.outcome, finished.result.mishap) == (v1.Outcome.OUTCOME_INCONCLUSIVE, "cancelled")


def test_an_interactive_run_takes_turns(client, scenario):
    request = v1.RunRequest(scenario=str(scenario(["One.", "Two."])), interactive=True)
    with client.run(request) as events:
        client.send_turn(next_event(events, "turn_ended").run_id, "And then?", last=True)
        assert next_event(events, "finished").finished.reply == "Two."
    assert not request.HasField("caller")


def test_a_result_over_4_mib_arrives(client, project):
    cassette = json.loads((project / CASSETTE).read_text())
    cassette["scenario"]["prompt"] = "long " * (1 << 20)
    (project / CASSETTE).write_text(json.dumps(cassette))
    assert len(client.replay(CASSETTE).result_json) > 4 << 20


def test_paths_start_at_the_given_directory(client, project):
    with Client(client.socket, cwd=project / "cassettes", env={**os.environ, "NOT_UTF8": "\udcff"}) as other:
        assert passed(other.replay(v1.ReplayRequest(cassette="release-notes.cassette.json")))


def test_a_refusal_is_decoded(client, scenario):
    typo = scenario(["Done."], **{"assert": [{"tool_caled": "Bash"}]})
    for error in refusal(client.start_run, typo), refusal(list, client.run(typo)):
        assert (error.code, error.category) == (grpc.StatusCode.INVALID_ARGUMENT, "usage")
        assert "tool_caled" in error.message
        assert "tool_called" in str(error)


def test_a_refusal_keeps_its_hint(scenario, project, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    (project / "live.yaml").write_text("{fidelity: container, prompt: Go.}")
    with Client() as client:
        error = refusal(client.start_run, "live.yaml")
    assert (error.code, error.category) == (grpc.StatusCode.FAILED_PRECONDITION, "runtime")
    assert str(error).endswith(f"hint: {error.hint}")


def test_the_raw_stubs_are_there(client):
    assert client.daemon.GetStatus(v1.GetStatusRequest()).pid == client.status().pid
    with pytest.raises(grpc.RpcError) as caught:
        client.runs.GetRun(v1.GetRunRequest(run_id="nothing"))
    assert CoworkError.from_rpc(caught.value).code == grpc.StatusCode.NOT_FOUND


def test_wrong_arguments_are_refused(client):
    with pytest.raises(ValueError, match="exactly one"):
        client.answer_gate(v1.Gate(), choose="Red", text="Red")
    with pytest.raises(ValueError, match="fail, first, wait, llm"):
        client.run("test.yaml", on_unanswered="later")
    with pytest.raises(ValueError, match="run, record, rerun, watch, critique"):
        client.run_job("test.yaml", mode="replay")
    with pytest.raises(TypeError, match="no option `jobs`"):
        client.start_job("test.yaml", jobs=2)


def test_the_example_answers_its_gates():
    example = Path(__file__).parents[1] / "examples/drive.py"
    lines = subprocess.run([sys.executable, example], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert "answered 'Who are the notes for?' with 'Customers'" in lines
    assert lines[-2:] == ["said 'The plan is ready.'", "passed"]
