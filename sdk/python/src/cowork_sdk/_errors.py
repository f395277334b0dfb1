"""The one exception that the client raises."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import grpc
from google.protobuf.message import DecodeError

from _cowork_shared.program import with_hint

from . import v1

UNAVAILABLE_HINT = "The daemon is stopping, or is not on that socket. A new `Client()` with no socket starts one."


class CoworkError(Exception):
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
        if not isinstance(error, grpc.Call):
            return cls(grpc.StatusCode.UNKNOWN, str(error))
        code, failure = error.code(), failure_in(error)
        if failure is None:
            hint = UNAVAILABLE_HINT if code == grpc.StatusCode.UNAVAILABLE else None
            return cls(code, error.details() or "the call to coworkd failed", hint=hint)
        # A newer daemon may have a category that has no name here.
        names = {number: name for name, number in v1.Failure.Category.items() if number}
        category = names.get(failure.category, "").removeprefix("CATEGORY_").lower()
        return cls(code, failure.message, category or None, failure.hint or None)


def failure_in(call: grpc.Call) -> v1.Failure | None:
    for key, value in call.trailing_metadata() or ():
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
