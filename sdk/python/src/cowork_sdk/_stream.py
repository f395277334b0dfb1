"""A stream of the daemon's events."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Protocol, TypeVar

import grpc

from ._errors import CoworkError

if TYPE_CHECKING:
    from typing_extensions import Self

Event_co = TypeVar("Event_co", covariant=True)


class StreamCall(Protocol[Event_co]):
    def __next__(self) -> Event_co: ...
    def cancel(self) -> bool: ...


class AsyncStreamCall(Protocol[Event_co]):
    def __aiter__(self) -> AsyncIterator[Event_co]: ...
    def cancel(self) -> bool: ...


class Stream(Iterator[Event_co]):
    """An iterator and a context manager, made by `Client`. A refusal is raised when it is read."""

    def __init__(self, call: StreamCall[Event_co]) -> None:
        self._call = call
        self._closed = False

    def __next__(self) -> Event_co:
        if self._closed:
            raise StopIteration
        try:
            return next(self._call)
        except grpc.RpcError as error:
            if self._closed:
                raise StopIteration from None
            raise CoworkError.from_rpc(error) from None

    def close(self) -> None:
        """Ends the stream, even while another thread waits on it."""
        self._closed = True
        self._call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStream(AsyncIterator[Event_co]):
    """The same for `async for` and `async with`, made by `AsyncClient`. Cancelling a task that reads it closes it."""

    def __init__(self, call: AsyncStreamCall[Event_co]) -> None:
        self._call = call
        self._events = call.__aiter__()
        self._closed = False

    async def __anext__(self) -> Event_co:
        if self._closed:
            raise StopAsyncIteration
        # gRPC reports a call that was cancelled as if its reader had been. A task of its own tells the two apart.
        reading = asyncio.ensure_future(self._read())
        try:
            await asyncio.wait([reading])
        except asyncio.CancelledError:
            reading.cancel()
            self.close()
            raise
        event = reading.result()
        if self._closed or event is None:
            raise StopAsyncIteration
        if isinstance(event, CoworkError):
            raise event
        return event

    async def _read(self) -> Event_co | CoworkError | None:
        try:
            return await self._events.__anext__()
        except StopAsyncIteration:
            return None
        except asyncio.CancelledError:
            return CoworkError(grpc.StatusCode.CANCELLED, "the client is closed")
        except grpc.RpcError as error:
            return CoworkError.from_rpc(error)

    def close(self) -> None:
        """Ends the stream, even while another task waits on it."""
        self._closed = True
        self._call.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
