"""Whether something has passed, and why not."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple, Union

from . import v1
from ._errors import with_hint

WithOutcome = Union[v1.Job, v1.TestResult, v1.RunResult, v1.AssertionResult, v1.VerifyCassettesResponse]
WithPass = Union[v1.RunFinished, v1.RunStatus, v1.ReplayResponse, v1.TestGroup, v1.VerifyRunResponse, v1.RenderResponse]


def passed(message: WithOutcome | WithPass) -> bool:
    """Reads `outcome`, or `pass`, whose name Python keeps for itself. What has no verdict yet has not passed."""
    if hasattr(message, "outcome"):
        return message.outcome == v1.Outcome.OUTCOME_PASSED
    return bool(getattr(message, "pass"))


class JobFailure(NamedTuple):
    """One reason why a job or one of its tests has not passed."""

    # The scenario's name, or empty for the job as a whole.
    test: str
    message: str
    # Absolute: the assertion's file, or else the test's, or else the project's folder.
    file: str
    # These count from 1, and are 0 where the whole file is meant.
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        return f"{place}: {self.message}"


def failures(job: v1.Job) -> list[JobFailure]:
    """For a job from `wait` or `get_job`. The list is never empty unless the job has passed or had nothing to run."""
    found = [failure for test in job.tests for failure in failures_of_test(test, job.project)]
    if job.HasField("eval"):
        found = list(failures_of_eval(job.eval, job.project))
    if job.HasField("error") and not any(test.ends_job for test in job.tests):
        found.append(JobFailure("", with_hint(job.error.message, job.error.hint), job.project))
    if not passed(job):
        for it in job.check.findings:
            if it.severity == v1.Finding.SEVERITY_ERROR:
                at = it.location
                found.append(JobFailure(it.rule, it.message, os.path.join(job.project, at.file), at.line, at.column))
    if not found and job.outcome not in (v1.Outcome.OUTCOME_PASSED, v1.Outcome.OUTCOME_NOT_RUN):
        why = job.critique.failure or "the job has not passed, and lists no test that failed; see its `tally`"
        found.append(JobFailure("", why, job.project))
    return found


def failures_of_eval(eval: v1.Eval, project: str) -> Iterator[JobFailure]:
    """Its runs are no verdicts, and neither are the cases of a comparison."""
    for case in [] if eval.rows else eval.cases:
        if case.outcome != v1.Outcome.OUTCOME_PASSED:
            yield JobFailure(case.name, case.why, case.file)
    yield from (JobFailure("", why, project) for why in eval.reasons)


def failures_of_test(test: v1.TestResult, project: str) -> Iterator[JobFailure]:
    file = test.result.scenario_file or os.path.join(project, test.file)
    # What stopped a run is its one failure: no assertion was evaluated.
    for failure in [] if test.result.partial and test.HasField("error") else test.result.failures:
        place = failure.location
        yield JobFailure(test.name, failure.message, place.file or file, place.line, place.column)
    if test.HasField("error"):
        yield JobFailure(test.name, with_hint(test.error.message, test.error.hint), file)
