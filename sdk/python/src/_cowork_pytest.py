"""The `cowork` marker and fixture. Their tests may spend money, so they run only when asked for.

It adds no command-line option, so it cannot clash with a conftest.py that defines the same two. It is in neither
package: every pytest run loads it, and should not have to load gRPC, or displace a project's own `cowork_harness.py`.
"""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cowork_harness import Cowork

HOW_TO_ASK = "run pytest with `-m cowork`, or set COWORK_HARNESS_PYTEST_LANE=1"


def lane_is_on(config: pytest.Config) -> bool:
    # `not cowork` names the marker in order to stay out of the lane.
    wanted = re.sub(r"\bnot[\s(]+cowork\b", "", config.getoption("markexpr", ""))
    return "cowork" in re.split(r"[\s()]+", wanted) or os.environ.get("COWORK_HARNESS_PYTEST_LANE") == "1"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"cowork: runs the agent in a sandbox; to include these, {HOW_TO_ASK}")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if lane_is_on(config):
        return
    for item in items:
        if item.get_closest_marker("cowork"):
            item.add_marker(pytest.mark.skip(reason=f"the cowork lane is off: {HOW_TO_ASK}"))


@pytest.fixture(scope="session")
def cowork(pytestconfig: pytest.Config) -> Cowork:
    """Runs skills, scenarios and cassettes through the daemon."""
    if not lane_is_on(pytestconfig):
        message = f"the `cowork` fixture needs the cowork lane: mark the test `@pytest.mark.cowork`, and {HOW_TO_ASK}"
        pytest.fail(message, pytrace=False)
    from cowork_harness import Cowork

    return Cowork()
