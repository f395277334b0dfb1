import os
import shlex
import subprocess
import sys
import time

import grpc
import pytest
from helpers import refusal

from cowork_sdk import Client, passed


def stop_daemon(env):
    subprocess.run([env["COWORK_HARNESS_CLI"], "daemon", "stop", "--force"], env=env, check=True)


def pid_of(**keywords):
    with Client(**keywords) as client:
        return client.status().pid


def test_a_stopped_daemon_is_reported_and_started_again(client, scenario):
    pid = client.status().pid
    job = client.run_job(scenario(["Done."])).wait()
    stop_daemon(os.environ)
    error = refusal(client.status)
    assert error.code == grpc.StatusCode.UNAVAILABLE
    assert "Client()" in error.hint
    with Client() as later:
        assert later.status().pid != pid
        assert later.get_run(job.tests[0].run_id).finished.result == job.tests[0].result
        assert passed(later.get_job(job.job_id))


def test_a_running_daemon_needs_no_program(client, no_program):
    assert pid_of() == client.status().pid


def test_a_process_with_a_client_can_start_programs():
    code = """
import subprocess, cowork_sdk
with cowork_sdk.Client() as client:
    for _ in range(100):
        client.status()
        subprocess.run(["true"], check=True)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_state_folder_too_long_for_a_socket_is_found(project):
    env = {**os.environ, "XDG_STATE_HOME": f"{project}/.//{'long' * 30}/"}
    try:
        assert pid_of(env=env) == pid_of(env=env, cli="/absent/cowork")
    finally:
        stop_daemon(env)


def test_only_a_program_newer_than_the_daemon_is_asked_to_replace_it(project):
    env, wrapper, log = {**os.environ, "XDG_STATE_HOME": str(project)}, project / "cowork.sh", project / "calls"
    wrapper.write_text(f'#!/bin/sh\necho "$2" >> calls\nexec {shlex.quote(env["COWORK_HARNESS_CLI"])} "$@"\n')
    wrapper.chmod(0o755)
    try:
        pid = pid_of(env=env, cli=wrapper)
        assert (pid_of(env=env, cli=wrapper), log.read_text()) == (pid, "start\n")
        # File times are coarser than the clock.
        time.sleep(0.1)
        wrapper.touch()
        assert (pid_of(env=env, cli=wrapper), log.read_text()) == (pid, "start\nstart\n")
    finally:
        stop_daemon(env)


def test_what_stands_in_the_way_is_named(project):
    error = refusal(Client, env={"HOME": str(project), "PATH": str(project)})
    assert "`cowork` is not on PATH" in error.message
    assert "COWORK_HARNESS_CLI" in error.hint
    assert "HOME is not set" in refusal(Client, env={}).message

    (project / "cowork").touch()
    assert "not a folder of this user's" in refusal(Client, env={"XDG_STATE_HOME": str(project)}).message
    error = refusal(Client, env={**os.environ, "XDG_STATE_HOME": str(project / "cowork")})
    assert str(project / "cowork") in error.message


@pytest.mark.parametrize("dotenv, root", [({}, "usual"), ({"dotenv": "ci.env"}, "named"), ({"dotenv": False}, None)])
def test_dotenv_is_read_unless_that_is_turned_off(project, scenario, dotenv, root):
    (project / ".env").write_text(f"COWORK_HARNESS_RUNS_DIR={project}/usual\n")
    (project / "ci.env").write_text(f"COWORK_HARNESS_RUNS_DIR={project}/named\n")
    with Client(**dotenv) as client:
        (test,) = client.run_job(scenario(["Done."])).wait().tests
    assert test.result.run_dir.startswith(f"{project}/{root}/" if root else os.environ["HOME"])
