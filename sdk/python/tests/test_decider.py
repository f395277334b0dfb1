import io
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from loopback_model import ask

from cowork_harness import Cowork, _replies, serve_decider
from cowork_sdk import v1

DECIDER = """
from cowork_harness import serve_decider

def decide(request):
    print("thinking aloud")
    if request["kind"] == "question":
        return request["questions"][0]["options"][-1]["label"]

serve_decider(decide)
"""


def test_a_decider_answers_a_real_run(model, project, no_program):
    fetch = "mcp__workspace__web_fetch", {"url": "https://unlisted.invalid/"}
    model.play(ask("Which café?", "Red", "Blé"), fetch, "Done.")
    (project / "decider.py").write_text(DECIDER)
    command = shlex.join([sys.executable, "decider.py"])
    result = Cowork().skill("plugins/expenses").run("Go.", decider_cmd=command, check=True)
    question, permission = result.data["decisions"]
    assert (question["detail"], permission["decision"]) == ({"Which café?": "Blé"}, "deny")
    assert result.non_deterministic
    assert "thinking aloud" in result.stderr


def skill_run(**keywords):
    return Cowork().skill("plugins/expenses").run("Go.", **keywords)


@pytest.mark.parametrize(
    "command, why",
    [
        ("true", "ended with no reply"),
        ("echo prose; sleep 60", "is not JSON"),
        ("sleep 60", "within 2000 ms"),
        ("""sed -u 's/^{/{"answers": {"Which?": "Green"},/'""", "Green"),
    ],
)
def test_a_program_with_no_fitting_reply_stops_the_run(model, monkeypatch, command, why):
    monkeypatch.setenv("COWORK_HARNESS_DECIDER_CMD_TIMEOUT_MS", "2000")
    model.play(ask("Which?", "Red", "Blue"), "Done.")
    result = skill_run(decider_cmd=command)
    assert (result.ok, result.error["category"]) == (False, "unanswered")
    assert why in result.error["message"]


def test_a_folder_is_answered_as_the_cli_answers_one(model, project, client, variables):
    model.play(ask("Which?", "Red", "Blue"), ask("And?", "This", "That"), "Done.")
    cowork, folder = variables["COWORK_HARNESS_CLI"], project / "gates"
    folder.mkdir()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(skill_run, decider_dir="gates", check=True)
        with subprocess.Popen([cowork, "gates", folder, "--follow"], stdout=subprocess.PIPE) as follower:
            assert json.loads(follower.stdout.readline())["seq"] == 1
            subprocess.run([cowork, "answer", folder, "--gate=1", "--choose=2"], check=True)
            # Someone else answers the second, and the folder is not waited on any longer.
            assert json.loads(follower.stdout.readline())["seq"] == 2
            client.answer_gate(client.list_gates(project=project)[0], choose="That")
        decisions = running.result().data["decisions"]
    assert [decision["detail"] for decision in decisions] == [{"Which?": "Blue"}, {"And?": "That"}]
    assert [file.name for file in folder.iterdir()] == ["done.json"]

    (folder / "resp-1.json").touch()
    assert "another run" in skill_run(decider_dir=folder).error["message"]


Answer = v1.AnswerGateRequest
QUESTION = {"questions": {"questions": [{"question": "Q", "options": [{"label": "2"}, {"label": "B"}]}]}}


@pytest.mark.parametrize(
    "kind, reply, answer",
    [
        (QUESTION, {"answers": {"Q": 2}}, Answer(answers={"items": [{"labels": ["B"]}]})),
        (QUESTION, {"answers": {"Q": 3}}, "there are 2"),
        (QUESTION, {"answers": {"Q": ["B"]}}, "takes one"),
        (QUESTION, {"answers": {"Q": True}}, "neither"),
        (QUESTION, {}, "is missing"),
        ({"permission": {}}, {"id": "other"}, "`id`"),
        ({"permission": {}}, {"behavior": "yes"}, "one of deny, allow"),
        ({"permission": {}}, {"message": "no"}, Answer(permission={"message": "no"})),
        (
            {"permission": {}},
            {"behavior": "allow", "grant": "domain", "updatedInput": {}},
            Answer(permission={"allow": True, "whole_domain": True, "updated_input_json": "{}"}),
        ),
        ({"dialog": {}}, {"behavior": "ok", "choice": 1}, Answer(dialog={"ok": True, "choice_json": "1"})),
        ({"elicitation": {}}, {}, Answer(elicitation={"action": "ACTION_DECLINE"})),
    ],
)
def test_a_reply_becomes_an_answer(kind, reply, answer):
    gate, reply = v1.Gate(request_json='{"id": "7"}', **kind), {"id": "7", **reply}
    if isinstance(answer, str):
        with pytest.raises(_replies.NoAnswer, match=answer):
            _replies.answer(gate, reply)
    else:
        assert _replies.answer(gate, reply) == answer


@pytest.mark.parametrize(
    "kind, decision, reply",
    [
        ("question", ["A", 2], {"answers": {"First?": ["A", 2]}}),
        ("question", {"Second?": "B"}, {"answers": {"Second?": "B"}}),
        ("question", {"answers": {"First?": "A"}}, {"answers": {"First?": "A"}}),
        ("question", None, {"answers": {}}),
        ("permission", "allow", {"behavior": "allow"}),
        ("permission", {"behavior": "allow", "grant": "domain", "id": "x"}, {"behavior": "allow", "grant": "domain"}),
        ("permission", {}, {"behavior": "deny"}),
        ("dialog", None, {"behavior": "cancelled"}),
        ("elicit", None, {"action": "decline"}),
        ("elicit", {"action": "accept", "content": {"n": 1}}, {"action": "accept", "content": {"n": 1}}),
    ],
)
def test_a_decision_becomes_a_reply(kind, decision, reply, monkeypatch, capsys):
    request = {"id": "7", "kind": kind, "questions": [{"question": "First?"}, {"question": "Second?"}]}
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"\n{json.dumps(request)}\n"))
    serve_decider(lambda request: decision)
    assert json.loads(capsys.readouterr().out) == {"id": "7", **reply}
