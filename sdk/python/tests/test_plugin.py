import pytest

TESTS = """
import pytest

@pytest.mark.cowork
def test_marked(cowork):
    cowork.replay({cassettes!r}).assert_success()

def test_unmarked(cowork):
    assert cowork

@pytest.mark.parametrize("word", ["cowork"])
def test_plain(word):
    assert word
"""

OWN_CONFTEST = """
import pytest
from cowork_harness import Cowork

def pytest_configure(config):
    config.addinivalue_line("markers", "cowork: the project's own")

@pytest.fixture
def cowork():
    return Cowork()
"""


@pytest.mark.parametrize(
    "args, lane, outcomes",
    [
        ([], "0", {"passed": 1, "skipped": 1, "errors": 1}),
        (["--strict-markers", "-m", "cowork"], "", {"passed": 1}),
        (["-m", "not cowork"], "", {"passed": 1, "errors": 1}),
        (["-m", "coworker or not slow"], "", {"passed": 1, "skipped": 1, "errors": 1}),
        ([], "1", {"passed": 3}),
    ],
)
def test_the_lane_runs_only_when_asked_for(pytester, project, variables, monkeypatch, args, lane, outcomes):
    monkeypatch.setenv("COWORK_HARNESS_PYTEST_LANE", lane)
    # pytester sets a HOME of its own, where a second daemon would start.
    monkeypatch.setenv("HOME", variables["HOME"])
    pytester.makepyfile(TESTS.format(cassettes=str(project / "cassettes")))
    pytester.runpytest_subprocess(*args).assert_outcomes(**outcomes)


def test_a_project_keeps_its_own_fixture_marker_and_module(pytester):
    pytester.makeconftest(OWN_CONFTEST)
    pytester.makepyfile(
        cowork_harness="class Cowork: own = True",
        test_own="import pytest\n@pytest.mark.cowork\ndef test_own(cowork): assert cowork.own",
    )
    pytester.runpytest_subprocess("--strict-markers", "-m", "cowork").assert_outcomes(passed=1)
