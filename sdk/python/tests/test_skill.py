import json
from pathlib import Path

import pytest
from loopback_model import ask

from cowork_harness import Cowork


@pytest.fixture
def skill(no_program):
    return Cowork().skill("plugins/expenses")


def test_prompts_and_answers_stay_text(skill, model):
    model.play(ask("Is x=1 🙂?", "-a=b", "No"), "Noted.")
    prompt = "--help\n$(date) 'é'"
    result = skill.run(prompt, answers={"x=1(?= 🙂)": "-a=b"}, check=True)
    assert result.data["prompt"] == prompt
    assert json.dumps(prompt)[1:-1] in json.dumps(model.last_messages)
    assert result.data["decisions"][0]["detail"] == {"Is x=1 🙂?": "-a=b"}


def test_files_reach_the_session(skill, model, project):
    model.play("Seen.")
    (project / "prompt.txt").write_text("From a file.")
    uploads = ["data/expenses.csv", project / "data/changes.txt"]
    result = skill.run(prompt_file="prompt.txt", upload=uploads, folder="sessions", check=True)
    assert result.data["prompt"] == "From a file."
    assert {file.name for file in Path(result.work_dir, "uploads").iterdir()} == {"expenses.csv", "changes.txt"}
    assert list(Path(result.work_dir).rglob("release-notes.yaml"))


def test_each_result_of_a_conversation_has_its_own_turn(skill, model):
    model.play("First reply.", "Second reply.")
    first, second = skill.conversation(["One.", "Two."], check=True)
    assert (first.turn, second.turn, first.out_dir) == (1, 2, second.out_dir)
    first.assert_transcript_contains("First reply")
    second.assert_transcript_contains("Second reply")
    with pytest.raises(AssertionError):
        second.assert_transcript_contains("First reply")


def test_an_input_that_cannot_be_used_is_a_refused_run(skill):
    refused = {
        "absent.txt": skill.run(prompt_file="absent.txt"),
        "blank": skill.run(" "),
        "absent.csv": skill.run("Go.", upload="absent.csv"),
        "contaner": skill.run("Go.", fidelity="contaner"),
    }
    for word, result in refused.items():
        assert (result.ok, result.run, result.error["category"]) == (False, None, "usage")
        assert word in result.error["message"]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda skill: skill.run(), "exactly one"),
        (lambda skill: skill.run("Go.", prompt_file="prompt.txt"), "exactly one"),
        (lambda skill: skill.run("Go.", decider_cmd="cat", decider_dir="gates"), "one decider"),
        (lambda skill: skill.conversation(["Go."], fidelity="protocol"), "protocol"),
        (lambda skill: skill.conversation([]), "at least one"),
        (lambda skill: skill.conversation("Go."), "a list"),
    ],
)
def test_wrong_arguments_are_refused(skill, call, message):
    with pytest.raises(ValueError, match=message):
        call(skill)
