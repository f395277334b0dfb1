"""Makes a function into a program for `--decider-cmd`."""

from __future__ import annotations

import contextlib
import io
import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

# For each kind of gate but a question: the key that a bare value fills, and the reply that refuses.
REFUSALS = {"permission": ("behavior", "deny"), "dialog": ("behavior", "cancelled"), "elicit": ("action", "decline")}


def serve_decider(fn: Callable[[dict[str, Any]], object]) -> None:
    """Answers each gate on stdin with `fn(request)`, until the input ends.

    For a question, return the first question's label, or a mapping from each question's text to its label. For another
    kind, return the behavior or action, or a mapping of the reply's fields. `None` refuses.
    """
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8")
    for line in sys.stdin:
        if not line.strip():
            continue
        request = json.loads(line)
        # A `print` in `fn` would be read as its reply.
        with contextlib.redirect_stdout(sys.stderr):
            decision = fn(request)
        print(json.dumps({**reply_fields(request, decision), "id": request["id"]}), flush=True)


def reply_fields(request: Mapping[str, Any], decision: object) -> dict[str, Any]:
    kind = request["kind"]
    if kind == "question":
        return {"answers": answers(request, decision)}
    if kind not in REFUSALS:
        raise ValueError(f"serve_decider cannot answer a gate of the kind {kind!r}; upgrade cowork-sdk")
    key, refusal = REFUSALS[kind]
    if isinstance(decision, Mapping):
        return {key: refusal, **decision}
    return {key: refusal if decision is None else decision}


def answers(request: Mapping[str, Any], decision: object) -> dict[str, Any]:
    if decision is None:
        return {}
    if isinstance(decision, Mapping):
        nested = decision.get("answers")
        return dict(nested if isinstance(nested, Mapping) else decision)
    return {request["questions"][0]["question"]: decision}
