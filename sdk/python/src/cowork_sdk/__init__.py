"""A typed client of `coworkd`. `v1` holds the messages and stubs of its API."""

from . import _forks, v1  # noqa: F401 (`_forks` is for its effect)
from ._async_calls import AsyncJobStream
from ._blocking_calls import JobStream
from ._client import AsyncClient, Client
from ._errors import CoworkError
from ._requests import JobOptions
from ._stream import AsyncStream, Stream
from ._verdict import JobFailure, failures, passed

__all__ = [
    "AsyncClient",
    "AsyncJobStream",
    "AsyncStream",
    "Client",
    "CoworkError",
    "JobFailure",
    "JobOptions",
    "JobStream",
    "Stream",
    "failures",
    "passed",
    "v1",
]
