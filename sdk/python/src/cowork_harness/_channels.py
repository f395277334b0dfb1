"""Puts gates to a program (`decider_cmd`) or a folder (`decider_dir`), as the flags of those names do."""

from __future__ import annotations

import abc
import contextlib
import os
import queue
import re
import signal
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

import grpc

from cowork_sdk import Client, CoworkError, v1

from . import _replies
from ._replies import NoAnswer

POLL_SECONDS = 0.1
# How long a file that is not written atomically may stay incomplete.
WRITING_GRACE_SECONDS = 1


def refusal(message: str, hint: str | None = None) -> CoworkError:
    return CoworkError(grpc.StatusCode.INVALID_ARGUMENT, message, "usage", hint)


class Channel(abc.ABC):
    """It takes one gate at a time."""

    def __init__(self, limit_variable: str) -> None:
        limit = os.environ.get(limit_variable) or "600000"
        if not re.fullmatch(r"[0-9]+", limit):
            raise refusal(f"{limit_variable} is {limit!r}; it must be a number of milliseconds")
        self._limit_ms = int(limit)
        self._limit_variable = limit_variable
        # What the decider has printed for a person. It is complete after `close`.
        self.stderr = ""

    @abc.abstractmethod
    def send(self, gate: v1.Gate) -> None: ...

    @abc.abstractmethod
    def receive(self) -> dict[str, Any] | None:
        """The reply, or `None` after a short wait."""

    @abc.abstractmethod
    def withdraw(self, gate: v1.Gate) -> None:
        """The gate needs no reply any more, whether or not it has had one."""

    @abc.abstractmethod
    def close(self) -> None: ...

    def decide(self, client: Client, gate: v1.Gate) -> None:
        try:
            reply = self._ask(client, gate)
            if reply is not None:
                client.answer_gate(gate, reply=_replies.answer(gate, reply))
        except NoAnswer as failure:
            client.answer_gate(gate, reply=failure.answer)
        except CoworkError as error:
            if error.code not in (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.OUT_OF_RANGE):
                raise
            client.answer_gate(gate, reply=NoAnswer(error.message, error.hint).answer)

    def _ask(self, client: Client, gate: v1.Gate) -> dict[str, Any] | None:
        """`None` if the gate closes first, as when someone else answers it or its run is cancelled."""
        deadline = time.monotonic() + self._limit_ms / 1000
        self.send(gate)
        try:
            while (reply := self.receive()) is None and client.is_open(gate):
                if time.monotonic() > deadline:
                    hint = f"A program must flush each line that it prints. {self._limit_variable} sets the limit."
                    raise NoAnswer(f"the decider gave no reply within {self._limit_ms} ms", hint)
            return reply
        finally:
            self.withdraw(gate)


class Program(Channel):
    """It is started once, and prints a line for each line that it reads."""

    def __init__(self, command: str) -> None:
        super().__init__("COWORK_HARNESS_DECIDER_CMD_TIMEOUT_MS")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        # In a session of its own, what it starts ends with it.
        self._process = subprocess.Popen(
            command, shell=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, start_new_session=True
        )
        # `None` ends each. With threads at the pipes, a program that is stuck cannot outlast the time limit.
        self._requests: queue.Queue[str | None] = queue.Queue()
        self._replies: queue.Queue[str | None] = queue.Queue()
        # The ids of earlier gates, whose replies may still come.
        self._withdrawn: list[object] = []
        threading.Thread(target=self._write, args=[self._process.stdin], daemon=True).start()
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()

    def _write(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(BrokenPipeError), stdin:
            while (request := self._requests.get()) is not None:
                stdin.write(f"{request}\n".encode())
                stdin.flush()

    def _read(self, stdout: IO[bytes]) -> None:
        with stdout:
            for line in filter(bytes.strip, stdout):
                self._replies.put(line.decode(errors="replace"))
        self._replies.put(None)

    def send(self, gate: v1.Gate) -> None:
        self._requests.put(gate.request_json)

    def receive(self) -> dict[str, Any] | None:
        try:
            line = self._replies.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return None
        if line is None:
            raise NoAnswer("decider_cmd ended with no reply", "It must keep reading lines, and print one for each.")
        reply = _replies.parse(line)
        return None if reply.get("id") in self._withdrawn else reply

    def withdraw(self, gate: v1.Gate) -> None:
        self._withdrawn.append(_replies.request_id(gate))

    def close(self) -> None:
        self._requests.put(None)
        for ending in signal.SIGTERM, signal.SIGKILL:
            # macOS refuses a group that holds only processes that have ended.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, ending)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=1)
                break
        with self._log:
            self._log.seek(0)
            self.stderr = self._log.read().decode(errors="replace")


class Folder(Channel):
    """Each gate appears as req-N.json, and is answered by resp-N.json. done.json marks the end."""

    def __init__(self, folder: Path) -> None:
        super().__init__("COWORK_HARNESS_DECIDER_DIR_TIMEOUT_MS")
        self._folder = folder
        self._asked = 0
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if any(re.fullmatch(r"(req|resp)-[0-9]+\.json", name) for name in os.listdir(folder)):
                raise refusal(f"decider_dir {folder} holds the gates of another run", "Name an empty folder.")
            (folder / "done.json").unlink(missing_ok=True)
        except OSError as error:
            raise refusal(f"cannot use decider_dir {folder}: {error}", "Name a folder that you can write in.") from None

    def _write(self, name: str, line: str) -> None:
        """Whole or not at all, and for the user alone."""
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix=".", delete=False) as file:
            file.write(f"{line}\n".encode())
        os.replace(file.name, self._folder / name)

    def send(self, gate: v1.Gate) -> None:
        self._asked += 1
        self._write(f"req-{self._asked}.json", gate.request_json)

    def receive(self) -> dict[str, Any] | None:
        file = self._folder / f"resp-{self._asked}.json"
        if file.exists():
            try:
                return _replies.parse(file.read_text("utf-8", errors="replace"))
            except NoAnswer:
                if time.time() - file.stat().st_mtime > WRITING_GRACE_SECONDS:
                    raise
        time.sleep(POLL_SECONDS)
        return None

    def withdraw(self, gate: v1.Gate) -> None:
        request = self._folder / f"req-{self._asked}.json"
        with contextlib.suppress(FileNotFoundError):
            request.rename(f"{request}.done")

    def close(self) -> None:
        self._write("done.json", '{"done":true}')
        for number in range(1, self._asked + 1):
            for name in f"req-{number}.json.done", f"resp-{number}.json":
                (self._folder / name).unlink(missing_ok=True)
