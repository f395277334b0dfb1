"""Finds a folder's tests, lints one, records them, reruns them, and prints each failure with its file and line.

Usage: python record_and_rerun.py FOLDER
"""

import os
import sys

from cowork_sdk import Client, CoworkError, failures, passed, v1


def place(file: str, line: int) -> str:
    return f"{os.path.relpath(file)}:{line}"


def check(client: Client, folder: str) -> bool:
    scenarios = [test for test in client.discover(folder).tests if test.kind == test.KIND_SCENARIO]
    for test in scenarios:
        print(f"found {test.name} at {place(test.location.file, test.location.line)}")

    for test in scenarios[:1]:
        findings = client.lint(test.location.file)
        print(f"linted {test.name}: {len(findings)} finding(s)")
        for finding in findings:
            print(f"{place(finding.location.file, finding.location.line)}: {finding.rule}: {finding.message}")

    # A test that fails is recorded too, so that it can be rerun for free while its skill is mended.
    job = client.run_job(folder, mode="record", record=v1.RecordOptions(allow_failing=True)).wait()
    cassettes = [test.cassette.file for test in job.tests if test.HasField("cassette")]
    print(f"recorded {len(cassettes)} of {len(job.tests)}")

    if passed(job):
        job = client.run_job(cassettes, mode="rerun").wait()
        print(f"reran {len(job.tests)}: {job.tally.passed} passed, {job.tally.failed} failed")

    for failure in failures(job):
        print(f"{place(failure.file, failure.line)}: {failure.message}")
    return passed(job)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        with Client() as client:
            sys.exit(0 if check(client, sys.argv[1]) else 1)
    except CoworkError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
