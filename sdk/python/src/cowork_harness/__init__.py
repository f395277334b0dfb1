"""Test Claude skills from Python, with the names of `cowork-harness`. It is built on `cowork_sdk`."""

from ._commands import Cowork, Skill, run_scenario
from ._decider import serve_decider
from ._results import BatchResult, Result

__all__ = ["BatchResult", "Cowork", "Result", "Skill", "run_scenario", "serve_decider"]
