"""Turns the arguments of a method into a request."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, TypeVar, Union

from . import v1

StrPath = Union[str, "os.PathLike[str]"]
Policy = Literal["fail", "first", "wait", "llm"]
Lane = Literal["local", "remote"]
Mode = Literal["run", "record", "rerun", "watch", "critique", "check", "eval", "regrade"]
View = Literal[
    "steps", "tools", "questions", "dispatches", "tool-durations", "tool-errors", "files", "usage", "subagent-research"
]
Format = Literal["html", "junit", "markdown"]

POLICIES = {
    "fail": v1.RunRequest.ON_UNANSWERED_FAIL,
    "first": v1.RunRequest.ON_UNANSWERED_FIRST,
    "wait": v1.RunRequest.ON_UNANSWERED_WAIT,
    "llm": v1.RunRequest.ON_UNANSWERED_LLM,
}
MODES = {
    "run": v1.JobMode.JOB_MODE_RUN,
    "record": v1.JobMode.JOB_MODE_RECORD,
    "rerun": v1.JobMode.JOB_MODE_RERUN,
    "watch": v1.JobMode.JOB_MODE_WATCH,
    "critique": v1.JobMode.JOB_MODE_CRITIQUE,
    "check": v1.JobMode.JOB_MODE_CHECK,
    "eval": v1.JobMode.JOB_MODE_EVAL,
    "regrade": v1.JobMode.JOB_MODE_REGRADE,
}
VIEWS = {
    "steps": v1.TraceRequest.VIEW_UNSPECIFIED,
    "tools": v1.TraceRequest.VIEW_TOOLS,
    "questions": v1.TraceRequest.VIEW_QUESTIONS,
    "dispatches": v1.TraceRequest.VIEW_DISPATCHES,
    "tool-durations": v1.TraceRequest.VIEW_TOOL_DURATIONS,
    "tool-errors": v1.TraceRequest.VIEW_TOOL_ERRORS,
    "files": v1.TraceRequest.VIEW_FILES,
    "usage": v1.TraceRequest.VIEW_USAGE,
    "subagent-research": v1.TraceRequest.VIEW_SUBAGENT_RESEARCH,
}
FORMATS = {
    "html": v1.RenderRequest.FORMAT_UNSPECIFIED,
    "junit": v1.RenderRequest.FORMAT_JUNIT,
    "markdown": v1.RenderRequest.FORMAT_MARKDOWN,
}

Value = TypeVar("Value")
Request = TypeVar(
    "Request", v1.RunRequest, v1.JobRequest, v1.ReplayRequest, v1.VerifyCassettesRequest, v1.GetStatsRequest
)


class JobOptions(TypedDict, total=False):
    """The common fields of `v1.JobRequest` and of its `run`. jobs.proto says which modes take each."""

    mode: Mode
    on_unanswered: Policy
    model: str
    label: str
    lanes: Sequence[Lane]
    concurrency: int
    # The index, from 1, and the count.
    shard: tuple[int, int]
    # A branch, tag or commit. With `HEAD`, what is not committed.
    changed_since: str
    repeat: int | v1.JobRequest.Repeat
    matrix: StrPath | v1.JobRequest.Matrix
    max_budget_usd: float
    allow_spending: bool
    record: v1.RecordOptions
    rerun: v1.RerunOptions
    watch: v1.WatchOptions
    critique: v1.CritiqueOptions
    check: v1.CheckOptions
    eval: v1.EvalOptions
    coverage: v1.CoverageOptions


def named(values: Mapping[str, Value], argument: str, word: str) -> Value:
    if word not in values:
        raise ValueError(f"{argument} is {word!r}, and must be one of {', '.join(values)}")
    return values[word]


def paths(given: StrPath | Sequence[StrPath]) -> list[str]:
    return [os.fspath(path) for path in ([given] if isinstance(given, (str, os.PathLike)) else given)]


def optional_path(given: StrPath | None) -> str | None:
    return None if given is None else os.fspath(given)


def new_caller(cwd: StrPath | None, env: Mapping[str, str] | None, dotenv: bool | StrPath) -> v1.Caller:
    variables = (os.environ if env is None else env).items()
    return v1.Caller(
        cwd=os.getcwd() if cwd is None else os.path.realpath(cwd),
        env={name: value for name, value in variables if is_utf8(name + value)},
        read_dotenv=dotenv is not False,
        dotenv=None if isinstance(dotenv, bool) else os.fspath(dotenv),
    )


def is_utf8(text: str) -> bool:
    """A variable may hold any bytes, which Python keeps as surrogates and protobuf refuses."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


def with_caller(request: Request, caller: v1.Caller) -> Request:
    """A copy, so that the user's own request never gains their credential."""
    request = copy.deepcopy(request)
    if not request.HasField("caller"):
        request.caller.CopyFrom(caller)
    return request


def run_request(
    caller: v1.Caller, scenario: StrPath | v1.RunRequest, on_unanswered: Policy | None, lane: Lane | None
) -> v1.RunRequest:
    if not isinstance(scenario, v1.RunRequest):
        scenario = v1.RunRequest(scenario=os.fspath(scenario))
    request = with_caller(scenario, caller)
    if on_unanswered is not None:
        request.on_unanswered = named(POLICIES, "on_unanswered", on_unanswered)
    if lane is not None:
        request.lane = lane
    return request


def job_request(
    caller: v1.Caller, targets: StrPath | Sequence[StrPath] | v1.JobRequest, options: JobOptions
) -> v1.JobRequest:
    known = JobOptions.__annotations__
    for name in options.keys() - known:
        raise TypeError(f"a job has no option `{name}`; give one of {', '.join(known)}, or a whole v1.JobRequest")
    policy, shard = options.get("on_unanswered"), options.get("shard")
    repeat, matrix = options.get("repeat"), options.get("matrix")
    run = v1.RunRequest(
        model=options.get("model"),
        label=options.get("label"),
        on_unanswered=named(POLICIES, "on_unanswered", policy) if policy else v1.RunRequest.ON_UNANSWERED_UNSPECIFIED,
        rerun=options.get("rerun"),
    )
    given = v1.JobRequest(
        mode=named(MODES, "mode", options["mode"]) if "mode" in options else v1.JobMode.JOB_MODE_UNSPECIFIED,
        run=run,
        lanes=options.get("lanes"),
        concurrency=options.get("concurrency", 0),
        shard=None if shard is None else v1.JobRequest.Shard(index=shard[0], count=shard[1]),
        changed_since=options.get("changed_since"),
        repeat=v1.JobRequest.Repeat(times=repeat) if isinstance(repeat, int) else repeat,
        matrix=v1.JobRequest.Matrix(file=os.fspath(matrix)) if isinstance(matrix, (str, os.PathLike)) else matrix,
        max_budget_usd=options.get("max_budget_usd"),
        allow_spending=options.get("allow_spending", False),
        record=options.get("record"),
        watch=options.get("watch"),
        critique=options.get("critique"),
        check=options.get("check"),
        eval=options.get("eval"),
        coverage=options.get("coverage"),
    )
    whole = targets if isinstance(targets, v1.JobRequest) else v1.JobRequest(targets=paths(targets))
    request = with_caller(whole, caller)
    request.MergeFrom(given)
    return request


def answer_request(
    choose: str | Sequence[str] | None,
    text: str | None,
    allow: bool | None,
    answers: Sequence[v1.AnswerGateRequest.Answers.Item] | None,
    reply: v1.AnswerGateRequest | None,
) -> v1.AnswerGateRequest:
    if sum(given is not None for given in (choose, text, allow, answers, reply)) != 1:
        raise ValueError("answer_gate needs exactly one of `choose`, `text`, `allow`, `answers` and `reply`")
    request = v1.AnswerGateRequest()
    if reply is not None:
        request.CopyFrom(reply)
    elif choose is not None:
        request.choose.CopyFrom(request.Choice(labels=[choose] if isinstance(choose, str) else choose))
    elif allow is not None:
        request.permission.CopyFrom(request.Permission(allow=allow))
    elif text is not None:
        request.answers.items.add(text=text)
    else:
        request.answers.CopyFrom(request.Answers(items=answers))
    return request
