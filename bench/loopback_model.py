"""A model on loopback that takes five turns, four of them shell calls, and answers at once."""

import json
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODEL = "claude-sonnet-4-6"
COMMANDS = ["echo 20 > first.txt", "echo 22 > second.txt", "cat first.txt second.txt | wc -l", "ls"]
LAST_WORDS = "Both files are written."


def events(turn: int) -> list[dict[str, Any]]:
    usage, serial = {"input_tokens": 100, "output_tokens": 10}, uuid.uuid4().hex
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    block: dict[str, Any] = {"type": "text", "text": ""}
    delta, stop_reason = {"type": "text_delta", "text": LAST_WORDS}, "end_turn"
    if turn < len(COMMANDS):
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": COMMANDS[turn]})}
        stop_reason = "tool_use"
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # The agent hangs up on a refusal without reading it.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path.split("?")[0] != "/v1/messages":
            self.send_error(404)
            return
        turn = sum(message["role"] == "assistant" for message in json.loads(body)["messages"])
        answer = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events(turn)).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the figures readable."""


def start() -> dict[str, str]:
    """Returns the variables that lead to it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}", "ANTHROPIC_API_KEY": "sk-ant-placeholder"}
