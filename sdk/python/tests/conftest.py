"""The real program, daemon and agent, in a scratch home with a cleared environment. Only the model is scripted."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from loopback_model import LoopbackModel

from cowork_sdk import Client

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def required(name):
    if not os.environ.get(name):
        pytest.exit(f"{name} is not set; run these tests with .ci/python.sh", returncode=2)
    return os.path.abspath(os.environ[name])


@pytest.fixture(scope="session")
def model():
    with LoopbackModel() as server:
        yield server


@pytest.fixture(scope="session")
def variables(model):
    # pytest's own folders are too long for a socket's path. The space and `%` must survive gRPC's URI.
    home = os.path.realpath(tempfile.mkdtemp(prefix="py %41", dir="/tmp"))
    variables = {
        "HOME": home,
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "COWORK_HARNESS_CLI": required("COWORK_HARNESS_CLI"),
        "COWORK_AGENT_BINARY": required("COWORK_AGENT_BINARY"),
        # It has the toolchain, so that the tests share one download.
        "XDG_CACHE_HOME": str(EXAMPLES.parent / "target/tmp"),
        "COWORK_SANDBOX": "native",
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "sk-ant-placeholder",
    }
    yield variables
    subprocess.run([variables["COWORK_HARNESS_CLI"], "daemon", "stop", "--force"], env=variables, cwd=home, check=True)
    shutil.rmtree(home)


@pytest.fixture(autouse=True)
def project(variables, tmp_path, monkeypatch):
    """The working directory, with a copy of the repository's examples."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def scenario(project):
    """Writes a scenario with this script and these further keys, and returns its path."""

    def write(script, file="test.yaml", **keys):
        path = project / file
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"fidelity": "container", "prompt": "Go.", "model_script": script, **keys}))
        return path

    return write


@pytest.fixture
def client(project):
    with Client() as client:
        yield client


@pytest.fixture
def no_program(client, monkeypatch):
    """The daemon is running, and whatever needs the `cowork` program fails."""
    monkeypatch.setenv("COWORK_HARNESS_CLI", "/absent/cowork")
