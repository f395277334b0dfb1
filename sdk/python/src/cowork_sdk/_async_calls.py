"""The daemon's calls, as methods. hatch_build.py makes the blocking client's from this file."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import grpc

from . import v1
from ._errors import CoworkError, decoded_errors, unavailable
from ._requests import (
    FORMATS,
    VIEWS,
    Format,
    JobOptions,
    Lane,
    Policy,
    StrPath,
    View,
    answer_request,
    job_request,
    named,
    optional_path,
    paths,
    run_request,
    with_caller,
)
from ._stream import AsyncStream, AsyncStreamCall

if TYPE_CHECKING:
    from typing_extensions import Unpack

OpenedStream = TypeVar("OpenedStream", bound=AsyncStream[object])


class AsyncCalls:
    def __init__(self, socket: str, channel: grpc.aio.Channel, caller: v1.Caller) -> None:
        self.socket = socket
        self.channel = channel
        self.caller = caller
        self.daemon = v1.DaemonStub(channel)
        self.gates = v1.GatesStub(channel)
        self.history = v1.HistoryStub(channel)
        self.jobs = v1.JobsStub(channel)
        self.models = v1.ModelsStub(channel)
        self.projects = v1.ProjectsStub(channel)
        self.reports = v1.ReportsStub(channel)
        self.review = v1.ReviewStub(channel)
        self.runs = v1.RunsStub(channel)
        self.setup = v1.SetupStub(channel)

    async def close(self) -> None:
        """Ends the connection and its streams. The daemon and its detached work go on."""
        await self.channel.close()

    async def status(self) -> v1.DaemonStatus:
        with decoded_errors():
            return await self.daemon.GetStatus(v1.GetStatusRequest())

    async def discover(self, targets: StrPath | Sequence[StrPath] = ()) -> v1.DiscoverResponse:
        """The scenarios and cassettes in these files and folders, or else in the client's directory."""
        with decoded_errors():
            return await self.projects.Discover(v1.DiscoverRequest(caller=self.caller, targets=paths(targets)))

    async def lint(
        self,
        targets: StrPath | Sequence[StrPath] = (),
        *,
        unsaved: Mapping[str, str] | None = None,
        skill: bool = False,
    ) -> list[v1.Finding]:
        """Lints scenarios or, with `skill`, skills and plugins. `unsaved` maps a path to text that stands in for it."""
        request = v1.LintRequest(
            caller=self.caller,
            linter=v1.LintRequest.LINTER_SKILL if skill else v1.LintRequest.LINTER_UNSPECIFIED,
            targets=paths(targets),
            unsaved=[v1.LintRequest.Unsaved(path=os.fspath(path), text=text) for path, text in (unsaved or {}).items()],
        )
        with decoded_errors():
            return list((await self.projects.Lint(request)).findings)

    def run_job(
        self, targets: StrPath | Sequence[StrPath] | v1.JobRequest, **options: Unpack[JobOptions]
    ) -> AsyncJobStream:
        """Runs a job on files and folders. The last event is `finished`; closing sooner cancels the job."""
        return self._opened(AsyncJobStream(self.jobs.RunJob(job_request(self.caller, targets, options)), self))

    async def start_job(
        self, targets: StrPath | Sequence[StrPath] | v1.JobRequest, **options: Unpack[JobOptions]
    ) -> v1.Job:
        """Starts a job that outlives this client, and returns once it is planned."""
        with decoded_errors():
            return await self.jobs.StartJob(job_request(self.caller, targets, options))

    def watch_job(self, job_id: str, *, after: int | None = None) -> AsyncJobStream:
        """A job's events, from its start or after that `seq`. Closing this does nothing to the job."""
        return self._opened(AsyncJobStream(self.jobs.WatchJob(v1.WatchJobRequest(job_id=job_id, after=after)), self))

    async def get_job(self, job_id: str) -> v1.Job:
        """With the tests that have ended."""
        with decoded_errors():
            return await self.jobs.GetJob(v1.GetJobRequest(job_id=job_id))

    async def list_jobs(self, *, project: StrPath | None = None, include_ended: bool = False) -> list[v1.Job]:
        """Newest first, without their tests. `project` keeps those that were started in or below that folder."""
        request = v1.ListJobsRequest(project=self._folder(project), include_ended=include_ended)
        with decoded_errors():
            return list((await self.jobs.ListJobs(request)).jobs)

    async def cancel_job(self, job_id: str) -> None:
        with decoded_errors():
            await self.jobs.CancelJob(v1.CancelJobRequest(job_id=job_id))

    def run(
        self, scenario: StrPath | v1.RunRequest, *, on_unanswered: Policy | None = None, lane: Lane | None = None
    ) -> AsyncStream[v1.RunEvent]:
        """Runs a scenario file, or a whole request. The last event is `finished`; closing sooner cancels the run."""
        return self._opened(AsyncStream(self.runs.Run(run_request(self.caller, scenario, on_unanswered, lane))))

    async def start_run(
        self, scenario: StrPath | v1.RunRequest, *, on_unanswered: Policy | None = None, lane: Lane | None = None
    ) -> v1.RunStatus:
        """Starts a run that outlives this client, and returns once it has started or is queued."""
        with decoded_errors():
            return await self.runs.StartRun(run_request(self.caller, scenario, on_unanswered, lane))

    async def get_run(self, run_id: str) -> v1.GetRunResponse:
        """Any run whose folder is kept, even one from before the daemon started."""
        with decoded_errors():
            return await self.runs.GetRun(v1.GetRunRequest(run_id=run_id, caller=self.caller))

    async def list_runs(self, *, project: StrPath | None = None, include_ended: bool = False) -> list[v1.RunStatus]:
        """Oldest first. `project` keeps those that were started in or below that folder."""
        request = v1.ListRunsRequest(scope=self._scope(None, project), include_ended=include_ended)
        with decoded_errors():
            return list((await self.runs.ListRuns(request)).runs)

    async def cancel_run(self, run_id: str) -> None:
        with decoded_errors():
            await self.runs.CancelRun(v1.CancelRunRequest(run_id=run_id))

    async def send_turn(self, run_id: str, text: str = "", *, last: bool = False) -> None:
        """Gives an `interactive` run the user's next message. With `last`, the run then finishes."""
        with decoded_errors():
            await self.runs.SendTurn(v1.SendTurnRequest(run_id=run_id, text=text, last=last))

    def watch_run(self, run_id: str, *, after: int | None = None) -> AsyncStream[v1.RunEvent]:
        """A run's events, from its start or after that `seq`. Closing this does nothing to the run."""
        return self._opened(AsyncStream(self.runs.WatchRun(v1.WatchRunRequest(run_id=run_id, after=after))))

    def watch_status(
        self, run_id: str | None = None, *, project: StrPath | None = None, after: int | None = None
    ) -> AsyncStream[v1.RunStatus]:
        """Each change of status. For one run, it ends with that run."""
        return self._opened(
            AsyncStream(self.runs.WatchStatus(v1.WatchRequest(scope=self._scope(run_id, project), after=after)))
        )

    def watch_gates(
        self, run_id: str | None = None, *, project: StrPath | None = None, after: int | None = None
    ) -> AsyncStream[v1.GateEvent]:
        """The open gates, then each that opens or closes. For one run, it ends with that run."""
        return self._opened(
            AsyncStream(self.gates.WatchGates(v1.WatchRequest(scope=self._scope(run_id, project), after=after)))
        )

    async def list_gates(self, run_id: str | None = None, *, project: StrPath | None = None) -> list[v1.Gate]:
        """Those that are open, oldest first."""
        with decoded_errors():
            return list((await self.gates.ListGates(v1.ListGatesRequest(scope=self._scope(run_id, project)))).gates)

    async def is_open(self, gate: v1.Gate) -> bool:
        """Whether it still waits for an answer."""
        return (gate.run_id, gate.number) in [(other.run_id, other.number) for other in await self.list_gates()]

    async def answer_gate(
        self,
        gate: v1.Gate,
        *,
        choose: str | Sequence[str] | None = None,
        text: str | None = None,
        allow: bool | None = None,
        answers: Sequence[v1.AnswerGateRequest.Answers.Item] | None = None,
        reply: v1.AnswerGateRequest | None = None,
    ) -> dict[str, str]:
        """Answers with labels, free text, a permission, an item for each of several questions, or a whole `reply`.

        Returns each question with the answer that was delivered. An answer that does not fit leaves the gate open.
        """
        request = answer_request(choose, text, allow, answers, reply)
        request.run_id, request.gate = gate.run_id, gate.number
        with decoded_errors():
            return dict((await self.gates.AnswerGate(request)).answers)

    async def replay(self, cassette: StrPath | v1.ReplayRequest) -> v1.ReplayResponse:
        """Judges a cassette file, or a whole request, again. Nothing runs."""
        if not isinstance(cassette, v1.ReplayRequest):
            cassette = v1.ReplayRequest(cassette=os.fspath(cassette))
        with decoded_errors():
            return await self.runs.Replay(with_caller(cassette, self.caller))

    async def trace(
        self, target: StrPath, view: View = "steps", *, full_results: bool = False, translate_paths: bool = False
    ) -> v1.TraceResponse:
        """What a run, given by id or folder, or a cassette did. With no evidence for `view`, it has `unavailable`."""
        request = v1.TraceRequest(
            caller=self.caller,
            target=os.fspath(target),
            view=named(VIEWS, "view", view),
            full_results=full_results,
            translate_paths=translate_paths,
        )
        with decoded_errors():
            return await self.review.Trace(request)

    async def inspect(self, target: StrPath) -> v1.InspectResponse:
        """The files that a run or a cassette left."""
        with decoded_errors():
            return await self.review.Inspect(v1.InspectRequest(caller=self.caller, target=os.fspath(target)))

    async def diff(self, a: StrPath, b: StrPath, *, normalize: bool = True) -> v1.DiffResponse:
        """Compares two runs or cassettes, or two baselines. `normalize` masks ids, times and host paths."""
        request = v1.DiffRequest(caller=self.caller, a=os.fspath(a), b=os.fspath(b), no_normalize=not normalize)
        with decoded_errors():
            return await self.review.Diff(request)

    async def verify_cassettes(self, target: StrPath | v1.VerifyCassettesRequest) -> v1.VerifyCassettesResponse:
        """Checks that a cassette, or those in a folder, hold nothing private and are not stale."""
        if not isinstance(target, v1.VerifyCassettesRequest):
            target = v1.VerifyCassettesRequest(target=os.fspath(target))
        with decoded_errors():
            return await self.review.VerifyCassettes(with_caller(target, self.caller))

    async def verify_run(self, target: StrPath, scenario: StrPath | None = None) -> v1.VerifyRunResponse:
        """Judges a kept run or a cassette by a scenario as that is now: by default, the one that it came from."""
        request = v1.VerifyRunRequest(caller=self.caller, target=os.fspath(target), scenario=optional_path(scenario))
        with decoded_errors():
            return await self.review.VerifyRun(request)

    async def report(self, of: v1.Job | StrPath | Sequence[StrPath], format: Format = "html") -> v1.RenderResponse:
        """A report of a job that has ended, or of kept runs and cassettes. No file is written."""
        request = v1.RenderRequest(caller=self.caller, format=named(FORMATS, "format", format))
        if isinstance(of, v1.Job):
            request.job_id = of.job_id
        else:
            request.targets.extend(paths(of))
        with decoded_errors():
            return await self.reports.Render(request)

    async def stats(self, request: v1.GetStatsRequest | None = None) -> v1.GetStatsResponse:
        """Pass rates, costs and times by scenario: by default, for this project."""
        with decoded_errors():
            return await self.history.GetStats(with_caller(request or v1.GetStatsRequest(), self.caller))

    async def list_past_runs(
        self,
        *,
        project: StrPath | None = None,
        all_projects: bool = False,
        scenario: str | None = None,
        page_size: int = 0,
        page_token: str = "",
    ) -> v1.ListPastRunsResponse:
        """One page of the runs that have ended, newest first: by default, this project's."""
        request = v1.ListPastRunsRequest(
            caller=self.caller,
            project=self._folder(project),
            all_projects=all_projects,
            scenario=scenario,
            page_size=page_size,
            page_token=page_token,
        )
        with decoded_errors():
            return await self.history.ListPastRuns(request)

    async def past_runs(
        self,
        *,
        project: StrPath | None = None,
        all_projects: bool = False,
        scenario: str | None = None,
        page_size: int = 0,
    ) -> AsyncIterator[v1.PastRun]:
        """The runs on every page of `list_past_runs`. A page is fetched when it is reached."""
        token = ""
        while True:
            page = await self.list_past_runs(
                project=project, all_projects=all_projects, scenario=scenario, page_size=page_size, page_token=token
            )
            for run in page.runs:
                yield run
            token = page.next_page_token
            if not token:
                return

    def _opened(self, stream: OpenedStream) -> OpenedStream:
        """Every stream passes through here, for a client that has to end them itself."""
        return stream

    def _folder(self, project: StrPath | None) -> str | None:
        return None if project is None else os.path.realpath(os.path.join(self.caller.cwd, project))

    def _scope(self, run_id: str | None, project: StrPath | None) -> v1.Scope:
        return v1.Scope(run_id=run_id, project=self._folder(project))


class AsyncJobStream(AsyncStream[v1.JobEvent]):
    """A job's events. Read them yourself, or leave that to `wait`."""

    def __init__(self, call: AsyncStreamCall[v1.JobEvent], client: AsyncCalls) -> None:
        super().__init__(call)
        self._client = client

    async def wait(
        self,
        *,
        on_gate: Callable[[v1.Gate], Awaitable[object]] | None = None,
        on_event: Callable[[v1.JobEvent], object] | None = None,
    ) -> v1.Job:
        """Reads to the end, and returns the job with its tests. A job that was refused as a whole raises.

        `on_gate` gets each gate that is still open, and is to answer it. If it raises, the stream is closed.
        """
        seen = v1.Job()
        async with self:
            async for event in self:
                if on_event:
                    on_event(event)
                if event.HasField("finished"):
                    return await self._whole(event.finished, seen)
                # A watch has no end of its own, so its tests would pile up.
                if event.HasField("watch") and event.watch.HasField("idle"):
                    seen.Clear()
                elif event.HasField("test_finished"):
                    seen.tests.append(event.test_finished)
                elif event.HasField("group_finished"):
                    seen.groups.append(event.group_finished)
                elif on_gate and event.run.HasField("gate_opened"):
                    await self._ask(on_gate, event.run.gate_opened)
        raise unavailable("the job's events ended before the job did", "`list_jobs` and `watch_job` find it again.")

    async def _ask(self, on_gate: Callable[[v1.Gate], Awaitable[object]], gate: v1.Gate) -> None:
        # The event may be old, and another client may answer first.
        if await self._client.is_open(gate):
            try:
                await on_gate(gate)
            except CoworkError as error:
                is_late = error.code in (grpc.StatusCode.ALREADY_EXISTS, grpc.StatusCode.FAILED_PRECONDITION)
                if not is_late or await self._client.is_open(gate):
                    raise

    async def _whole(self, job: v1.Job, seen: v1.Job) -> v1.Job:
        tally = job.tally
        count = tally.passed + tally.failed + tally.inconclusive + tally.not_started
        if job.HasField("error") and not job.error.cancelled and count == 0:
            raise CoworkError.from_failure(job.error)
        if job.mode == v1.JobMode.JOB_MODE_WATCH:
            return job
        # A stream that began late has missed some. The daemon keeps them, though without their transcripts.
        kept = await self._client.get_job(job.job_id) if len(seen.tests) < count else v1.Job()
        tests = {test.index: test for test in [*kept.tests, *seen.tests]}
        groups = {group.index: group for group in [*kept.groups, *seen.groups]}
        job.tests.extend(tests[index] for index in sorted(tests))
        job.groups.extend(groups[index] for index in sorted(groups))
        return job
