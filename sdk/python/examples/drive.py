"""A driving agent: it starts a run, prints its progress, and answers its gates.

Usage: python drive.py [SCENARIO]
"""

import sys
from pathlib import Path

from cowork_sdk import Client, CoworkError, passed, v1

Item = v1.AnswerGateRequest.Answers.Item

FAVOURITES = {"Customers", "Markdown"}


def decide(question: v1.Question) -> Item:
    """Put your own judgement, or a model's, here."""
    labels = [option.label for option in question.options]
    if not labels:
        return Item(text="Use your best judgement.")
    return Item(labels=[next((label for label in labels if label in FAVOURITES), labels[0])])


def answer(client: Client, gate: v1.Gate) -> None:
    if gate.HasField("questions"):
        delivered = client.answer_gate(gate, answers=[decide(question) for question in gate.questions.questions])
        for question, choice in delivered.items():
            print(f"answered {question!r} with {choice!r}")
    else:
        kind = str(gate.WhichOneof("kind"))
        client.answer_gate(gate, choose={"permission": "deny", "dialog": "cancel", "elicitation": "decline"}[kind])
        print(f"refused a {kind}")


def drive(scenario: Path) -> bool:
    with Client() as client, client.run(scenario, on_unanswered="wait") as events:
        for event in events:
            if event.HasField("started"):
                print(f"started {event.run_id} in {event.started.run_dir}")
            elif event.HasField("download"):
                print(f"fetching {event.download.what}: {event.download.received_bytes >> 20} MiB")
            elif event.activity.kind == v1.Activity.KIND_TOOL_CALL:
                print(f"called {event.activity.subject!r}")
            elif event.activity.kind == v1.Activity.KIND_TEXT:
                # `!r` spells out any terminal escapes in the agent's text.
                print(f"said {event.activity.detail!r}")
            elif event.HasField("gate_opened"):
                answer(client, event.gate_opened)
            elif event.HasField("finished"):
                return passed(event.finished)
    return False


if __name__ == "__main__":
    try:
        ok = drive(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("ask.yaml"))
    except CoworkError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    print("passed" if ok else "failed")
    sys.exit(0 if ok else 1)
