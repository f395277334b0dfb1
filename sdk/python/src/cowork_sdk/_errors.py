"""The one exception that the client raises."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from . import v1

HINTS = {
    grpc.StatusCode.UNAVAILABLE: "The daemon is stopping, or is not on that socket. A new `Client()` starts one.",
    grpc.StatusCode.UNIMPLEMENTED: "The daemon is older than this SDK. Upgrade cowork, and run `cowork daemon start`.",
}
# As the daemon chooses them for a call that it refuses.
CODES = {
    "usage": grpc.StatusCode.INVALID_ARGUMENT,
    "boundary": grpc.StatusCode.PERMISSION_DENIED,
    "runtime": grpc.StatusCode.FAILED_PRECONDITION,
    "unanswered": grpc.StatusCode.FAILED_PRECONDITION,
}


class CoworkError(RuntimeError):
    """A call was refused, or the daemon could not be reached.

    `code` is the gRPC status. `category` is the daemon's, in lower case: `usage`, `unanswered`, `boundary`, `runtime`
    or `internal`. It is `None` if the daemon gave none.
    """

    def __init__(self, code: grpc.StatusCode, message: str, category: str | None = None, hint: str | None = None):
        super().__init__(code, message, category, hint)
        self.code = code
        self.message = message
        self.category = category
        self.hint = hint

    def __str__(self) -> str:
        return with_hint(f"{self.message} ({self.code.name})", self.hint)

    @classmethod
    def from_rpc(cls, error: grpc.RpcError) -> CoworkError:
        """Decodes what a raw stub raised."""
        if not isinstance(error, (grpc.Call, grpc.aio.AioRpcError)):
            return cls(grpc.StatusCode.UNKNOWN, str(error))
        code, failure = error.code(), failure_in(error.trailing_metadata() or ())
        if failure is None:
            return cls(code, error.details() or "the call to coworkd failed", hint=HINTS.get(code))
        return cls.from_failure(failure, code)

    @classmethod
    def from_failure(cls, failure: v1.Failure, code: grpc.StatusCode | None = None) -> CoworkError:
        """Makes an exception of a job's or a test's `error`."""
        # A newer daemon may have a category that has no name here.
        names = {number: name for name, number in v1.Failure.Category.items() if number}
        category = names.get(failure.category, "").removeprefix("CATEGORY_").lower()
        code = code or CODES.get(category, grpc.StatusCode.INTERNAL)
        return cls(code, failure.message, category or None, failure.hint or None)


def with_hint(message: str, hint: str | None) -> str:
    return f"{message}\nhint: {hint}" if hint else message


def unavailable(message: str, hint: str) -> CoworkError:
    return CoworkError(grpc.StatusCode.UNAVAILABLE, message, "runtime", hint)


def failure_in(trailers: Iterable[Any]) -> v1.Failure | None:
    for key, value in trailers:
        if key == "grpc-status-details-bin" and isinstance(value, bytes):
            with contextlib.suppress(DecodeError):
                return v1.Failure.FromString(value)
    return None


@contextlib.contextmanager
def decoded_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        raise CoworkError.from_rpc(error) from None
