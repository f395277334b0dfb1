import io
import json
import shlex
import sys

import pytest
from loopback_model import ask

from cowork_harness import Cowork, serve_decider

DECIDER = """
from cowork_harness import serve_decider

def decide(request):
    print("thinking aloud")
    if request["kind"] == "question":
        return request["questions"][0]["options"][-1]["label"]

serve_decider(decide)
"""


def test_a_decider_answers_a_real_run(model, project):
    fetch = "mcp__workspace__web_fetch", {"url": "https://unlisted.invalid/"}
    model.play(ask("Which café?", "Red", "Blé"), fetch, "Done.")
    (project / "decider.py").write_text(DECIDER)
    command = shlex.join([sys.executable, "decider.py"])
    result = Cowork().skill("plugins/expenses").run("Go.", decider_cmd=command, check=True)
    question, permission = result.data["decisions"]
    assert (question["detail"], permission["decision"]) == ({"Which café?": "Blé"}, "deny")
    assert result.non_deterministic
    assert "thinking aloud" in result.stderr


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
