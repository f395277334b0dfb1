"""Finds the running daemon, or has one started."""

from __future__ import annotations

import contextlib
import os
import time
from urllib.parse import quote

import grpc

from . import _program, v1
from ._address import socket_path
from ._errors import CoworkError, unavailable
from ._requests import StrPath

ANSWER_SECONDS = 20

CHANNEL_OPTIONS = [
    # By default it is the socket's path, which the daemon's HTTP/2 library refuses.
    ("grpc.default_authority", "localhost"),
    ("grpc.max_receive_message_length", 1 << 30),
    # A refusal travels in the trailers, and may quote much of a scenario.
    ("grpc.max_metadata_size", 1 << 22),
    # Otherwise a new client inherits the back-off of one whose daemon has gone.
    ("grpc.use_local_subchannel_pool", 1),
    # A call to a frozen daemon fails when a ping gets no answer.
    ("grpc.keepalive_time_ms", 5_000),
    ("grpc.keepalive_timeout_ms", ANSWER_SECONDS * 1000),
    ("grpc.http2.ping_timeout_ms", ANSWER_SECONDS * 1000),
    ("grpc.http2.max_pings_without_data", 0),
]


def target(socket: str) -> str:
    return f"unix://{quote(os.fsencode(socket))}"


def find_socket(given: StrPath | None, cli: StrPath | None, caller: v1.Caller) -> str:
    if given is not None:
        return os.path.abspath(given)
    socket = socket_path(caller)
    status = greet(socket)
    if status is None:
        return _program.start_daemon(_program.find(cli, caller), caller)
    # With no program, or a daemon too busy to be replaced, the one that is running will do.
    with contextlib.suppress(CoworkError):
        program = _program.find(cli, caller)
        # Only a program that was installed after the daemon started can be a newer build.
        if os.stat(program).st_ctime > time.time() - status.uptime_ms / 1000:
            return _program.start_daemon(program, caller)
    return socket


def greet(socket: str) -> v1.DaemonStatus | None:
    """`None` if no daemon is there, or it is stopping."""
    with grpc.insecure_channel(target(socket), CHANNEL_OPTIONS) as channel:
        try:
            return v1.DaemonStub(channel).GetStatus(v1.GetStatusRequest(), timeout=ANSWER_SECONDS)
        except grpc.RpcError as error:
            if CoworkError.from_rpc(error).code != grpc.StatusCode.DEADLINE_EXCEEDED:
                return None
    hint = "`cowork daemon logs` shows its pid. End it with `kill -9 PID`, and connect again."
    raise unavailable(f"there is no answer on {socket}, so coworkd seems frozen", hint)
