"""A typed client of `coworkd`. `v1` holds the messages and stubs of its API."""

from . import v1
from ._client import Client
from ._errors import CoworkError
from ._stream import Stream
from ._verdict import passed

__all__ = ["Client", "CoworkError", "Stream", "passed", "v1"]
