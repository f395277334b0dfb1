"""A Kubernetes API server on loopback, whose pods run as soon as they are created."""

import asyncio
import base64
import hashlib
import json
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

PODS = "/api/v1/namespaces/bench/pods"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
BINARY, CLOSE = 2, 8
STDIN, STDOUT = b"\0", b"\1"
RUNNING = {
    "phase": "Running",
    "podIPs": [{"ip": "192.0.2.1"}],
    "containerStatuses": [{"name": "sandbox", "imageID": f"stand-in@sha256:{'0' * 64}", "state": {"running": {}}}],
}

Program = Callable[[asyncio.StreamReader, Callable[[bytes], None]], Awaitable[None]]
"""What an `exec` runs. It gets its stdin, and a function that writes to its stdout."""


def parse_head(head: bytes) -> tuple[list[str], dict[str, str]]:
    first, *lines = head.decode().strip().split("\r\n")
    return first.split(), {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}


def websocket_message(payload: bytes) -> bytes:
    """A guest's frames are too short to need the longest form of length."""
    length = bytes([len(payload)]) if len(payload) < 126 else b"\x7e" + len(payload).to_bytes(2)
    return bytes([0x80 | BINARY]) + length + payload


async def relay_stdin(reader: asyncio.StreamReader, stdin: asyncio.StreamReader) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while (head := await reader.readexactly(2))[0] & 0xF != CLOSE:
            length = head[1] & 0x7F
            if length >= 126:
                length = int.from_bytes(await reader.readexactly(2 if length == 126 else 8))
            masked = await reader.readexactly(4 + length)
            mask = (masked[:4] * (length // 4 + 1))[:length]
            payload = (int.from_bytes(masked[4:]) ^ int.from_bytes(mask)).to_bytes(length)
            if head[0] & 0xF == BINARY and payload.startswith(STDIN):
                stdin.feed_data(payload[1:])
    stdin.feed_eof()


class Cluster:
    """It serves one daemon, so it ignores label selectors."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.pods: dict[str, Any] = {}
        self.calls = Counter[str]()
        self.history: list[bytes] = []
        self.watchers: set[asyncio.StreamWriter] = set()

    async def start(self) -> dict[str, Any]:
        """Returns the kubeconfig that leads to it."""
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=1024)
        address = f"http://127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        return {
            "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": {"server": address}}],
            "users": [{"name": "bench", "user": {}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench", "namespace": "bench"}}],
        }

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while not reader.at_eof():
                (method, target, _), headers = parse_head(await reader.readuntil(b"\r\n\r\n"))
                body, url = await reader.readexactly(int(headers.get("content-length", 0))), urlsplit(target)
                query = {name: values[0] for name, values in parse_qs(url.query).items()}
                if url.path.endswith("/exec"):
                    await self.execute(headers["sec-websocket-key"], reader, writer)
                    break
                if "watch" in query:
                    await self.watch(query, reader, writer)
                    break
                status, answer = self.answer(method, url.path.removeprefix(PODS).lstrip("/"), query, body)
                text = json.dumps(answer)
                writer.write(f"HTTP/1.1 {status}\r\ncontent-length: {len(text)}\r\n\r\n{text}".encode())
        writer.close()

    def answer(self, method: str, name: str, query: dict[str, str], body: bytes) -> tuple[str, Any]:
        match method, name:
            case "POST", "":
                self.calls["create"] += 1
                return "201 Created", self.create(json.loads(body))
            case "GET", "":
                self.calls["list"] += 1
                version = {"resourceVersion": str(len(self.history))}
                return "200 OK", {"metadata": version, "items": list(self.pods.values())}
            case "DELETE", "":
                self.calls["deletecollection"] += 1
                # The daemon's only field selector asks for pods that have ended, and none does here.
                chosen = [] if "fieldSelector" in query else list(self.pods)
                return "200 OK", {"items": [self.announce("DELETED", self.pods.pop(name)) for name in chosen]}
            case "DELETE", _ if name in self.pods:
                self.calls["delete"] += 1
                return "200 OK", self.announce("DELETED", self.pods.pop(name))
            case "PATCH", _ if name in self.pods:
                self.calls["patch"] += 1
                self.pods[name]["metadata"]["labels"] |= json.loads(body)["metadata"]["labels"]
                return "200 OK", self.announce("MODIFIED", self.pods[name])
        self.calls["not found"] += 1
        return "404 Not Found", {"status": "Failure", "code": 404, "reason": "NotFound", "message": name}

    def create(self, manifest: dict[str, Any]) -> Any:
        pending = self.announce("ADDED", {**manifest, "status": {"phase": "Pending"}})
        self.pods[manifest["metadata"]["name"]] = self.announce("MODIFIED", {**manifest, "status": RUNNING})
        return pending

    def announce(self, change: str, pod: Any) -> Any:
        self.history.append(json.dumps({"type": change, "object": pod}).encode() + b"\n")
        for watcher in self.watchers:
            watcher.write(self.history[-1])
        return pod

    async def watch(self, query: dict[str, str], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.calls["watch"] += 1
        missed = self.history[int(query["resourceVersion"]) :]
        writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n" + b"".join(missed))
        self.watchers.add(writer)
        with suppress(TimeoutError, ConnectionError):
            await asyncio.wait_for(reader.read(), int(query["timeoutSeconds"]))
        self.watchers.remove(writer)

    async def execute(self, key: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def write_stdout(data: bytes) -> None:
            if not writer.is_closing():
                writer.write(websocket_message(STDOUT + data))

        self.calls["exec"] += 1
        proof = base64.b64encode(hashlib.sha1((key + WEBSOCKET_GUID).encode()).digest()).decode()
        writer.write(
            "HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: Upgrade\r\n"
            f"sec-websocket-accept: {proof}\r\nsec-websocket-protocol: v5.channel.k8s.io\r\n\r\n".encode()
        )
        stdin = asyncio.StreamReader()
        await asyncio.gather(relay_stdin(reader, stdin), self.program(stdin, write_stdout))
