"""A trace's steps, as the rows of `cowork trace --output-format json`."""

from __future__ import annotations

from typing import Any

from cowork_sdk import v1

Step = v1.TraceResponse.Step

STATUSES = {v1.TraceResponse.CALL_STATUS_OK: "ok", v1.TraceResponse.CALL_STATUS_ERROR: "error"}
KINDS = {number: name.removeprefix("KIND_").lower() for name, number in Step.Kind.items()}


def row(step: Step) -> dict[str, Any]:
    fields: dict[str, Any] = {"name": step.name or None, "detail": step.detail}
    if step.kind == Step.KIND_TOOL:
        fields |= {
            "child": step.nested,
            "toolUseId": step.tool_use_id or None,
            "resultStatus": STATUSES.get(step.status),
            "resultText": step.result if step.HasField("result") else None,
            "resultTextFull": step.full_result if step.HasField("full_result") else None,
            "detailFull": step.full_input if step.HasField("full_input") else None,
        }
    elif step.kind == Step.KIND_DISPATCH:
        fields = {
            "name": "Agent",
            "dispatchAgentType": step.name,
            "declaredTools": list(step.declared_tools),
            "description": step.detail or None,
        }
    present = {key: value for key, value in fields.items() if value is not None}
    return {"kind": KINDS.get(step.kind, "unspecified"), **present}
