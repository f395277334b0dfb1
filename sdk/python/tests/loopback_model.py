"""A Messages API on loopback, for `cowork skill`, which takes no script."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.play()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, *turns):
        """Each turn is text, a tool's name and input, or a function from the request's text to one of those."""
        self.turns = turns
        self.last_messages = []

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path.split("?")[0] != "/v1/messages":
            return self.send_error(404)
        request = json.loads(body)
        self.server.last_messages = request["messages"]
        taken = sum(message["role"] == "assistant" for message in request["messages"])
        if taken >= len(self.server.turns):
            return self.send_error(400, "the test gave the model no more turns")
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        turn = self.server.turns[taken]
        for event in events(turn(body.decode()) if callable(turn) else turn, request["model"]):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass


def events(turn, model):
    serial, usage = uuid.uuid4().hex, {"input_tokens": 1, "output_tokens": 1}
    if isinstance(turn, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": turn[0], "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(turn[1])}, "tool_use"
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": model, "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def ask(question, *labels):
    options = [{"label": label, "description": label} for label in labels]
    return "AskUserQuestion", {
        "questions": [{"question": question, "header": "Q", "options": options, "multiSelect": False}]
    }
