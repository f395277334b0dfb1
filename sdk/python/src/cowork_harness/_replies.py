"""Reads a decider's reply, which is a JSON object, into the daemon's message."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from cowork_sdk import v1

Answer = v1.AnswerGateRequest

ACTIONS = {
    "decline": Answer.Elicitation.ACTION_DECLINE,
    "accept": Answer.Elicitation.ACTION_ACCEPT,
    "cancel": Answer.Elicitation.ACTION_CANCEL,
}


class NoAnswer(Exception):
    """The decider gave no reply that fits, so the run is to stop as unanswered."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.answer = Answer(give_up=v1.Failure(message=message, hint=hint))


def request_id(gate: v1.Gate) -> object:
    return json.loads(gate.request_json)["id"]


def parse(text: str) -> dict[str, Any]:
    try:
        reply = json.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise NoAnswer(f"the reply {text.strip()[:100]!r} is not JSON: {error}") from None
    if not isinstance(reply, dict):
        raise NoAnswer(f"the reply {text.strip()[:100]!r} is not a JSON object")
    return reply


def answer(gate: v1.Gate, reply: Mapping[str, Any]) -> Answer:
    if reply.get("id") != request_id(gate):
        raise NoAnswer(f"the reply's `id` is {reply.get('id')!r}, and the gate's is {request_id(gate)!r}")
    if gate.HasField("questions"):
        given = reply["answers"] if isinstance(reply.get("answers"), dict) else {}
        items = [item(question, given.get(question.question)) for question in gate.questions.questions]
        return Answer(answers=Answer.Answers(items=items))
    if gate.HasField("permission"):
        permission = Answer.Permission(
            allow=word(reply, "behavior", "deny", "allow") == "allow",
            whole_domain=word(reply, "grant", "once", "domain") == "domain",
            updated_input_json=as_json(reply.get("updatedInput")),
            message=reply["message"] if isinstance(reply.get("message"), str) else None,
        )
        return Answer(permission=permission)
    if gate.HasField("dialog"):
        is_ok = word(reply, "behavior", "cancelled", "ok") == "ok"
        return Answer(dialog=Answer.Dialog(ok=is_ok, choice_json=as_json(reply.get("choice"))))
    action = ACTIONS[word(reply, "action", *ACTIONS)]
    return Answer(elicitation=Answer.Elicitation(action=action, content_json=as_json(reply.get("content"))))


def item(question: v1.Question, given: object) -> Answer.Answers.Item:
    def unfit(why: str) -> NoAnswer:
        return NoAnswer(f"the reply to {question.question!r} {why}")

    def label(value: object) -> str:
        if isinstance(value, bool) or not isinstance(value, (str, int, float)):
            raise unfit("is neither text nor a number")
        if isinstance(value, str) or not question.options:
            return str(value)
        # A number is always a position, even where a label is that number.
        if not isinstance(value, int) or not 1 <= value <= len(question.options):
            raise unfit(f"is option {value}, and there are {len(question.options)}")
        return question.options[value - 1].label

    if given is None:
        raise unfit("is missing; `answers` needs each question's exact text as a key")
    if isinstance(given, list) and not question.multi_select:
        raise unfit("is a list, and it takes one option")
    return Answer.Answers.Item(labels=[label(value) for value in (given if isinstance(given, list) else [given])])


def word(reply: Mapping[str, Any], key: str, *known: str) -> str:
    """The first of `known` is the default."""
    given = reply.get(key)
    if given is not None and given not in known:
        raise NoAnswer(f"the reply's `{key}` is {given!r}; it must be one of {', '.join(known)}")
    return given or known[0]


def as_json(value: object) -> str | None:
    return None if value is None else json.dumps(value)
