"""A pod's guest and its agent, as the daemon sees them. They start no process, and their files stay in memory."""

import asyncio
import functools
import itertools
import json
import ssl
import struct
import time
import traceback
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from loopback_model import MODEL
from stand_in_cluster import parse_head

# As in crates/guest/src: frame.rs, files.rs and archive/mod.rs.
HEADER, CHUNK, WINDOW, FIRST_CONNECTION = struct.Struct(">BII"), 32 << 10, 256 << 10, 1 << 31
READY, TRUST, SPAWN, EXITED, SAMPLE, USAGE, CONNECT, DATA, CREDIT, EOF = 1, 2, 3, 4, 8, 9, 10, 11, 12, 13
GUARD, GUARDING, MEASURE, MEASURED, FILES, PING = 15, 16, 20, 21, 23, 24
PUT, GET, RENAME, DONE = 1, 5, 6, b"\1" + bytes(8)
FOLDER, END, FILE = b"\1", b"\2", b"\3"

MODEL_HOST = "api.anthropic.com"
OUTPUT = "answer.txt"
SENTENCE = "These words stand for the agent's own, and take up as much room. "
# The sizes and counts are those of a short run of the real agent.
TOOLS = [
    {
        "name": name,
        "description": SENTENCE * 30,
        "input_schema": {"properties": {f"field{n}": {"type": "string", "description": SENTENCE} for n in range(6)}},
    }
    for name in ["Bash", *(f"Tool{n}" for n in range(26))]
]
COMMANDS = [{"name": f"command{n}", "description": SENTENCE * 3} for n in range(40)]
TRANSCRIPT = (json.dumps({"type": "attachment", "text": SENTENCE * 90}) + "\n").encode() * 20
SHORT_CONNECTIONS = 6

T = TypeVar("T")


@dataclass
class Crowd:
    """What all the guests share. Each agent waits inside its first tool call until it is released."""

    waiting: int = 0
    released: asyncio.Event = field(default_factory=asyncio.Event)
    frames: Counter[int] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    request_bytes: int = 0


@dataclass
class Entry:
    attributes: bytes
    content: bytes = b""
    children: "dict[bytes, Entry] | None" = None

    @staticmethod
    async def read(source: asyncio.StreamReader, tag: bytes) -> "Entry":
        attributes = await source.readexactly(24)
        if tag == FILE:
            return Entry(attributes, await read_string(source))
        assert tag == FOLDER, "the staged session has more than files and folders"
        children = {}
        while (tag := await source.readexactly(1)) != END:
            name = await read_string(source)
            children[name] = await Entry.read(source, tag)
        return Entry(attributes, children=children)

    def pack(self, name: bytes) -> bytes:
        head = len(name).to_bytes(8) + name + self.attributes
        if self.children is None:
            return FILE + head + len(self.content).to_bytes(8) + self.content
        return FOLDER + head + b"".join(child.pack(name) for name, child in self.children.items()) + END

    def add(self, path: str, content: bytes) -> None:
        assert self.children is not None
        name, _, rest = path.partition("/")
        attributes = struct.pack(">3Q", 0o755 if rest else 0o644, *divmod(time.time_ns(), 10**9))
        child = self.children.setdefault(name.encode(), Entry(attributes, content, {} if rest else None))
        if rest:
            child.add(rest, content)


async def read_string(source: asyncio.StreamReader) -> bytes:
    return await source.readexactly(int.from_bytes(await source.readexactly(8)))


def parse_command(payload: bytes) -> tuple[str, list[str], dict[str, str]]:
    texts, at = [], 0
    while at < len(payload):
        start, at = at + 4, at + 4 + int.from_bytes(payload[at : at + 4])
        texts.append(payload[start:at].decode())
    count, cwd, *rest = texts
    argv, variables = rest[: int(count)], rest[int(count) :]
    return cwd, argv, dict(zip(variables[::2], variables[1::2], strict=True))


@functools.cache
def trusting(pem: str) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=pem)


class Stream:
    def __init__(self, guest: "Guest", number: int) -> None:
        self.guest, self.number, self.window = guest, number, WINDOW
        self.incoming, self.credited = asyncio.StreamReader(limit=1 << 20), asyncio.Event()
        guest.streams[number] = self

    async def write(self, data: bytes) -> None:
        while data:
            while not self.window:
                self.credited.clear()
                await self.credited.wait()
            size = min(len(data), self.window, CHUNK)
            self.guest.send(DATA, self.number, data[:size])
            data, self.window = data[size:], self.window - size

    def close(self) -> None:
        self.guest.send(EOF, self.number)


class Guest:
    def __init__(self, crowd: Crowd, stdin: asyncio.StreamReader, write: Callable[[bytes], None]) -> None:
        self.crowd, self.stdin, self.write = crowd, stdin, write
        self.streams: dict[int, Stream] = {}
        self.tasks: list[asyncio.Task[None]] = []
        self.connections = itertools.count(FIRST_CONNECTION)
        self.authority, self.session = "", Entry(b"")

    def send(self, kind: int, stream: int = 0, payload: bytes = b"") -> None:
        self.write(HEADER.pack(kind, stream, len(payload)) + payload)

    def begin(self, work: Coroutine[None, None, None]) -> None:
        def note_fault(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (fault := task.exception()):
                self.crowd.faults.append("".join(traceback.format_exception(fault)))

        self.tasks.append(asyncio.create_task(work))
        self.tasks[-1].add_done_callback(note_fault)

    async def serve(self) -> None:
        self.send(READY)
        with suppress(asyncio.IncompleteReadError):
            while True:
                kind, number, length = HEADER.unpack(await self.stdin.readexactly(HEADER.size))
                self.crowd.frames[kind] += 1
                self.obey(kind, number, await self.stdin.readexactly(length))
        for task in self.tasks:
            task.cancel()

    def obey(self, kind: int, number: int, payload: bytes) -> None:
        answers = {
            PING: (PING, b""),
            GUARD: (GUARDING, b""),
            SAMPLE: (USAGE, struct.pack(">2Q", 300 << 20, 1000)),
            MEASURE: (MEASURED, struct.pack(">4Q", 300 << 20, 0, 0, 0)),
        }
        if kind in answers:
            self.send(answers[kind][0], 0, answers[kind][1])
        elif kind == TRUST:
            self.authority = payload.decode()
        elif kind == SPAWN:
            self.begin(self.spawn(Stream(self, number), *parse_command(payload)))
        elif kind == FILES:
            self.begin(self.move_files(Stream(self, number)))
        elif kind == DATA:
            self.streams[number].incoming.feed_data(payload)
            self.send(CREDIT, number, len(payload).to_bytes(4))
        elif kind == CREDIT:
            self.streams[number].window += int.from_bytes(payload)
            self.streams[number].credited.set()
        elif kind == EOF and number in self.streams:
            self.streams[number].incoming.feed_eof()

    async def move_files(self, stream: Stream) -> None:
        source = stream.incoming
        (request,) = await source.readexactly(1)
        folder, _, _ = [await read_string(source) for _ in range(3)]
        await source.readexactly(8)
        if request == PUT:
            tag, _ = await source.readexactly(1), await read_string(source)
            self.session = await Entry.read(source, tag)
        # A warm pod is renamed before it has any files.
        assert request in (PUT, GET, RENAME), f"no stand-in for the file request {request}"
        await stream.write(self.session.pack(folder) if request == GET else DONE)
        stream.close()

    async def spawn(self, stdio: Stream, cwd: str, argv: list[str], variables: dict[str, str]) -> None:
        if "stream-json" in argv:
            await Agent(self, stdio, cwd, argv, variables["ANTHROPIC_API_KEY"]).run()
        elif argv[0] == "/bin/sh":
            # The probe of the image's programs finds none missing.
            await stdio.write(b"probed\n")
        else:
            assert argv[1:] == ["true"], f"no stand-in for {argv}"
        stdio.close()
        self.send(EOF, stdio.number + 1)
        self.send(EXITED, stdio.number, b"\0")


class Tunnel:
    """A TLS connection to the model's host, which ends in the run's proxy."""

    def __init__(self, guest: Guest) -> None:
        self.stream = Stream(guest, next(guest.connections))
        self.received, self.to_send = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = trusting(guest.authority).wrap_bio(self.received, self.to_send, server_hostname=MODEL_HOST)
        guest.send(CONNECT, self.stream.number)

    async def open(self) -> "Tunnel":
        await self.stream.write(f"CONNECT {MODEL_HOST}:443 HTTP/1.1\r\nhost: {MODEL_HOST}:443\r\n\r\n".encode())
        status, _ = parse_head(await self.stream.incoming.readuntil(b"\r\n\r\n"))
        assert status[1] == "200", status
        await self.drive(self.tls.do_handshake)
        return self

    async def drive(self, step: Callable[[], T]) -> T:
        while True:
            with suppress(ssl.SSLWantReadError):
                return step()
            await self.stream.write(self.to_send.read())
            data = await self.stream.incoming.read(CHUNK)
            assert data, "the proxy hung up"
            self.received.write(data)

    async def post(self, path: str, headers: str, body: bytes) -> bytes:
        head = f"POST {path} HTTP/1.1\r\nhost: {MODEL_HOST}\r\n{headers}content-length: {len(body)}\r\n\r\n"
        self.tls.write(head.encode() + body)
        unread = b""

        async def take(end_in: Callable[[bytes], int]) -> bytes:
            nonlocal unread
            while not 0 <= (end := end_in(unread)) <= len(unread):
                unread += await self.drive(lambda: self.tls.read(CHUNK))
            taken, unread = unread[:end], unread[end:]
            return taken

        def through(mark: bytes) -> Awaitable[bytes]:
            return take(lambda data: data.index(mark) + len(mark) if mark in data else -1)

        def exactly(count: int) -> Awaitable[bytes]:
            return take(lambda _: count)

        status, fields = parse_head(await through(b"\r\n\r\n"))
        assert status[1] == "200", (path, status, unread)
        if "content-length" in fields:
            return await exactly(int(fields["content-length"]))
        chunks = []
        while size := int(await through(b"\r\n"), 16):
            chunks.append((await exactly(size + 2))[:-2])
        await exactly(2)
        return b"".join(chunks)


class Agent:
    def __init__(self, guest: Guest, stdio: Stream, cwd: str, argv: list[str], key: str) -> None:
        self.guest, self.stdio, self.cwd, self.id = guest, stdio, cwd, str(uuid.uuid4())
        self.system = argv[argv.index("--append-system-prompt") + 1]
        self.headers = f"x-api-key: {key}\r\nx-claude-code-session-id: {self.id}\r\ncontent-type: application/json\r\n"

    async def say(self, kind: str, **fields: Any) -> None:
        event = {"type": kind, "session_id": self.id, "uuid": str(uuid.uuid4()), **fields}
        await self.stdio.write(json.dumps(event).encode() + b"\n")

    async def hear(self) -> Any:
        return json.loads(await self.stdio.incoming.readline())

    async def ask_servers(self, servers: list[str], **message: Any) -> None:
        for server in servers:
            request = {"subtype": "mcp_message", "server_name": server, "message": {"jsonrpc": "2.0", **message}}
            await self.say("control_request", request_id=str(uuid.uuid4()), request=request)
        for _ in servers:
            assert (await self.hear())["response"]["subtype"] == "success"

    async def start(self) -> Any:
        """Returns the user's message."""
        opening = await self.hear()
        response = {"subtype": "success", "request_id": opening["request_id"], "response": {"commands": COMMANDS}}
        await self.say("control_response", response=response)
        prompt, servers = await self.hear(), opening["request"]["sdkMcpServers"]
        await self.ask_servers(servers, id=0, method="initialize", params={"protocolVersion": "2025-11-25"})
        await self.ask_servers(servers, method="notifications/initialized")
        await self.ask_servers(servers, id=1, method="tools/list")
        connected = [{"name": server, "status": "connected"} for server in servers]
        tools = [tool["name"] for tool in TOOLS]
        await self.say("system", subtype="init", cwd=self.cwd, model=MODEL, tools=tools, mcp_servers=connected)
        return prompt["message"]

    async def report(self) -> Tunnel:
        """Stands for the real agent's side requests."""
        tunnel = await Tunnel(self.guest).open()
        await tunnel.post("/api/event_logging/batch", self.headers, json.dumps(COMMANDS).encode())
        return tunnel

    async def ask_model(self, tunnel: Tunnel, messages: list[Any]) -> Any:
        """Each turn of the script is one block."""
        request = {"model": MODEL, "stream": True, "system": self.system, "tools": TOOLS, "messages": messages}
        body = json.dumps(request).encode()
        self.guest.crowd.request_bytes = len(body)
        lines = (await tunnel.post("/v1/messages?beta=true", self.headers, body)).splitlines()
        start, opening, change, *_ = (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))
        delta = change["delta"]
        filling = {"text": delta["text"]} if "text" in delta else {"input": json.loads(delta["partial_json"])}
        return {**start["message"], "content": [opening["content_block"] | filling]}

    async def run(self) -> None:
        crowd, messages = self.guest.crowd, [await self.start()]
        side, model = await self.report(), await Tunnel(self.guest).open()
        for _ in range(SHORT_CONNECTIONS):
            (await self.report()).stream.close()
        for turn in itertools.count(1):
            message = await self.ask_model(model, messages)
            await self.say("assistant", message=message, parent_tool_use_id=None)
            (block,) = message["content"]
            if block["type"] == "text":
                break
            crowd.waiting += turn == 1
            await crowd.released.wait()
            result = {"type": "tool_result", "tool_use_id": block["id"], "content": SENTENCE, "is_error": False}
            messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
            await self.say("user", message=messages[-1], parent_tool_use_id=None)
        self.guest.session.add(f"mnt/outputs/{OUTPUT}", b"42\n")
        self.guest.session.add(f"mnt/.claude/projects/{self.cwd.replace('/', '-')}/{self.id}.jsonl", TRANSCRIPT)
        ending = {"is_error": False, "num_turns": turn, "total_cost_usd": 0, "usage": message["usage"]}
        await self.say("result", subtype="success", result=block["text"], stop_reason="end_turn", **ending)
        await self.stdio.incoming.read()
        side.stream.close()
        model.stream.close()
