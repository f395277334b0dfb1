"""The two clients, which differ only in how they connect and wait."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING

import grpc

from . import v1
from ._async_calls import AsyncCalls, OpenedStream
from ._blocking_calls import Calls
from ._connect import CHANNEL_OPTIONS, find_socket, target
from ._requests import StrPath, new_caller
from ._stream import AsyncStream

if TYPE_CHECKING:
    from typing_extensions import Self


class Client(Calls):
    """A connection to `coworkd`. Threads may share one.

    With no `socket`, it finds this user's daemon. If that has to be started, the program `cli` does so: by default
    COWORK_HARNESS_CLI, or else `cowork` on PATH. `cwd` and `env` are what runs see, and default to this process's as
    they are now. The daemon adds the variables of `.env`, unless `dotenv` is false; a path names one more file.

    The methods raise `CoworkError`. The stubs, such as `runs` and `jobs`, have every call, and raise `grpc.RpcError`;
    `caller` is for their requests.
    """

    def __init__(
        self,
        socket: StrPath | None = None,
        *,
        cli: StrPath | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        dotenv: bool | StrPath = True,
    ) -> None:
        caller = new_caller(cwd, env, dotenv)
        found = find_socket(socket, cli, caller)
        super().__init__(found, grpc.insecure_channel(target(found), CHANNEL_OPTIONS), caller)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(AsyncCalls):
    """`Client` for asyncio, made by `await AsyncClient.connect()`. It belongs to the event loop that made it."""

    def __init__(self, socket: str, channel: grpc.aio.Channel, caller: v1.Caller) -> None:
        super().__init__(socket, channel, caller)
        self._streams: weakref.WeakSet[AsyncStream[object]] = weakref.WeakSet()

    @classmethod
    async def connect(
        cls,
        socket: StrPath | None = None,
        *,
        cli: StrPath | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        dotenv: bool | StrPath = True,
    ) -> Self:
        """Takes the arguments of `Client`."""
        caller = new_caller(cwd, env, dotenv)
        found = await asyncio.to_thread(find_socket, socket, cli, caller)
        return cls(found, grpc.aio.insecure_channel(target(found), CHANNEL_OPTIONS), caller)

    def _opened(self, stream: OpenedStream) -> OpenedStream:
        self._streams.add(stream)
        return stream

    async def close(self) -> None:
        """Ends the connection and its streams. The daemon and its detached work go on."""
        # A closing channel ends only the calls that some task is waiting on at that moment.
        for stream in list(self._streams):
            stream._call.cancel()
        await super().close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
