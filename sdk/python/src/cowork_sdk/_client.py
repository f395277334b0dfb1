"""The daemon's common calls, as methods."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from _cowork_shared.program import StrPath

from . import v1
from ._connect import find_socket, open_channel
from ._errors import decoded_errors
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Self

Policy = Literal["fail", "first", "wait", "llm"]

POLICIES = {
    "fail": v1.RunRequest.ON_UNANSWERED_FAIL,
    "first": v1.RunRequest.ON_UNANSWERED_FIRST,
    "wait": v1.RunRequest.ON_UNANSWERED_WAIT,
    "llm": v1.RunRequest.ON_UNANSWERED_LLM,
}


class Client:
    """A connection to `coworkd`. Threads may share one.

    With no `socket`, the program `cli` finds or starts the daemon. That is by default COWORK_HARNESS_CLI, or else
    `cowork` on PATH. `cwd` and `env` are what runs see, and default to this process's as they are now.

    The methods raise `CoworkError`. The stubs `runs`, `gates`, `history`, `models`, `daemon` and `setup` have every
    call, and raise `grpc.RpcError`; `caller` is for their requests.
    """

    def __init__(
        self,
        socket: StrPath | None = None,
        *,
        cli: StrPath | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        cwd = os.getcwd() if cwd is None else os.path.realpath(cwd)
        env = os.environ if env is None else env
        self.caller = v1.Caller(cwd=cwd, env={name: value for name, value in env.items() if is_utf8(name + value)})
        self.socket = find_socket(cli, env, cwd) if socket is None else os.path.abspath(socket)
        self.channel = open_channel(self.socket)
        self.runs = v1.RunsStub(self.channel)
        self.gates = v1.GatesStub(self.channel)
        self.history = v1.HistoryStub(self.channel)
        self.models = v1.ModelsStub(self.channel)
        self.daemon = v1.DaemonStub(self.channel)
        self.setup = v1.SetupStub(self.channel)

    def close(self) -> None:
        """Ends the connection and its streams. The daemon and its detached runs go on."""
        self.channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def status(self) -> v1.DaemonStatus:
        with decoded_errors():
            return self.daemon.GetStatus(v1.GetStatusRequest())

    def run(self, scenario: StrPath | v1.RunRequest, *, on_unanswered: Policy | None = None) -> Stream[v1.RunEvent]:
        """Runs a scenario file, or a whole request. The last event is `finished`; closing sooner cancels the run."""
        call = self.runs.Run(self._run_request(scenario, on_unanswered))
        return Stream(call, call.cancel)

    def start_run(self, scenario: StrPath | v1.RunRequest, *, on_unanswered: Policy | None = None) -> v1.RunStatus:
        """Starts a run that outlives this client, and returns once it has started or is queued."""
        with decoded_errors():
            return self.runs.StartRun(self._run_request(scenario, on_unanswered))

    def get_run(self, run_id: str) -> v1.GetRunResponse:
        with decoded_errors():
            return self.runs.GetRun(v1.GetRunRequest(run_id=run_id))

    def list_runs(self, *, project: StrPath | None = None, include_ended: bool = False) -> list[v1.RunStatus]:
        """Oldest first. `project` keeps those that were started in or below that folder."""
        with decoded_errors():
            request = v1.ListRunsRequest(scope=scope(None, project), include_ended=include_ended)
            return list(self.runs.ListRuns(request).runs)

    def cancel_run(self, run_id: str) -> None:
        with decoded_errors():
            self.runs.CancelRun(v1.CancelRunRequest(run_id=run_id))

    def send_turn(self, run_id: str, text: str = "", *, last: bool = False) -> None:
        """Gives an `interactive` run the user's next message. With `last`, the run then finishes."""
        with decoded_errors():
            self.runs.SendTurn(v1.SendTurnRequest(run_id=run_id, text=text, last=last))

    def watch_run(self, run_id: str, *, after: int | None = None) -> Stream[v1.RunEvent]:
        """A run's events, from its start or after that `seq`. Closing this does nothing to the run."""
        call = self.runs.WatchRun(v1.WatchRunRequest(run_id=run_id, after=after))
        return Stream(call, call.cancel)

    def watch_status(
        self, run_id: str | None = None, *, project: StrPath | None = None, after: int | None = None
    ) -> Stream[v1.RunStatus]:
        """Each change of status. For one run, it ends with that run."""
        call = self.runs.WatchStatus(v1.WatchRequest(scope=scope(run_id, project), after=after))
        return Stream(call, call.cancel)

    def watch_gates(
        self, run_id: str | None = None, *, project: StrPath | None = None, after: int | None = None
    ) -> Stream[v1.GateEvent]:
        """The open gates, then each that opens or closes. For one run, it ends with that run."""
        call = self.gates.WatchGates(v1.WatchRequest(scope=scope(run_id, project), after=after))
        return Stream(call, call.cancel)

    def list_gates(self, run_id: str | None = None, *, project: StrPath | None = None) -> list[v1.Gate]:
        """Those that are open, oldest first."""
        with decoded_errors():
            return list(self.gates.ListGates(v1.ListGatesRequest(scope=scope(run_id, project))).gates)

    def answer_gate(
        self,
        gate: v1.Gate,
        *,
        choose: str | Sequence[str] | None = None,
        text: str | None = None,
        allow: bool | None = None,
        answers: Sequence[v1.AnswerGateRequest.Answers.Item] | None = None,
    ) -> dict[str, str]:
        """Answers with labels, free text, a permission, or an item for each of several questions.

        Returns each question with the answer that was delivered. An answer that does not fit leaves the gate open.
        """
        if sum(given is not None for given in (choose, text, allow, answers)) != 1:
            raise ValueError("answer_gate needs exactly one of `choose`, `text`, `allow` and `answers`")
        request = v1.AnswerGateRequest(run_id=gate.run_id, gate=gate.number)
        if choose is not None:
            request.choose.CopyFrom(request.Choice(labels=[choose] if isinstance(choose, str) else choose))
        elif allow is not None:
            request.permission.CopyFrom(request.Permission(allow=allow))
        elif text is not None:
            request.answers.items.add(text=text)
        else:
            request.answers.CopyFrom(request.Answers(items=answers))
        with decoded_errors():
            return dict(self.gates.AnswerGate(request).answers)

    def replay(self, cassette: StrPath | v1.ReplayRequest) -> v1.ReplayResponse:
        """Judges a cassette file, or a whole request, again. Nothing runs."""
        request = v1.ReplayRequest()
        if isinstance(cassette, v1.ReplayRequest):
            request.CopyFrom(cassette)
        else:
            request.cassette = os.fspath(cassette)
        self._sign(request)
        with decoded_errors():
            return self.runs.Replay(request)

    def _run_request(self, scenario: StrPath | v1.RunRequest, on_unanswered: Policy | None) -> v1.RunRequest:
        request = v1.RunRequest()
        if isinstance(scenario, v1.RunRequest):
            request.CopyFrom(scenario)
        else:
            request.scenario = os.fspath(scenario)
        if on_unanswered is not None:
            if on_unanswered not in POLICIES:
                raise ValueError(f"on_unanswered is {on_unanswered!r}, and must be one of {', '.join(POLICIES)}")
            request.on_unanswered = POLICIES[on_unanswered]
        self._sign(request)
        return request

    def _sign(self, request: v1.RunRequest | v1.ReplayRequest) -> None:
        if not request.HasField("caller"):
            request.caller.CopyFrom(self.caller)


def scope(run_id: str | None, project: StrPath | None) -> v1.Scope:
    return v1.Scope(run_id=run_id, project=None if project is None else os.path.realpath(project))


def is_utf8(text: str) -> bool:
    """A variable may hold any bytes, which Python keeps as surrogates and protobuf refuses."""
    return not any("\ud800" <= character <= "\udfff" for character in text)
