"""Finds or starts the daemon, and opens a channel to it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from urllib.parse import quote

import grpc

from _cowork_shared import program

from ._errors import CoworkError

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
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]


def find_socket(cli: program.StrPath | None, env: Mapping[str, str], cwd: str) -> str:
    """Asks before starting, because `daemon start` would replace a daemon of another build."""
    try:
        envelope = program.call(cli, ["daemon", "status"], env, cwd).envelope
        if not envelope.get("running"):
            envelope = program.call(cli, ["daemon", "start"], env, cwd).envelope
    except program.ProgramError as error:
        raise CoworkError(grpc.StatusCode.UNAVAILABLE, error.message, "runtime", error.hint) from None
    if not envelope.get("socket"):
        failure = envelope.get("error") or {}
        message = failure.get("message", "`cowork daemon start` named no socket")
        hint = failure.get("hint", "See `cowork daemon logs`.")
        raise CoworkError(grpc.StatusCode.UNAVAILABLE, message, failure.get("category"), hint)
    return str(envelope["socket"])


def open_channel(socket: str) -> grpc.Channel:
    return grpc.insecure_channel(f"unix://{quote(os.fsencode(socket))}", CHANNEL_OPTIONS)
