"""Test Claude skills from Python, through the `cowork` program. It needs only the standard library."""

from ._commands import Cowork, Skill, run_scenario
from ._decider import serve_decider
from ._results import BatchResult, Result

__all__ = ["BatchResult", "Cowork", "Result", "Skill", "run_scenario", "serve_decider"]
