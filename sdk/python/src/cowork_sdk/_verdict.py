"""Reads the field `pass`, whose name Python keeps for itself."""

from __future__ import annotations

from . import v1


def passed(message: v1.RunFinished | v1.RunStatus | v1.ReplayResponse) -> bool:
    """The verdict. A run that has none yet has not passed."""
    return bool(getattr(message, "pass"))
