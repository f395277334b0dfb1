"""A stream of the daemon's events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import grpc

from ._errors import CoworkError

Event = TypeVar("Event")


class Stream(Iterator[Event]):
    """An iterator and a context manager, made by `Client`. A refusal is raised when it is read."""

    def __init__(self, events: Iterator[Event], cancel: Callable[[], object]) -> None:
        self._events = events
        self._cancel = cancel
        self._closed = False

    def __next__(self) -> Event:
        if self._closed:
            raise StopIteration
        try:
            return next(self._events)
        except grpc.RpcError as error:
            if self._closed:
                raise StopIteration from None
            raise CoworkError.from_rpc(error) from None

    def close(self) -> None:
        """Ends the stream, even while another thread waits on it."""
        self._closed = True
        self._cancel()

    def __enter__(self) -> Stream[Event]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
