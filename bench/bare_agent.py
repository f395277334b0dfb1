"""The agent with a run's command line and variables, and no sandbox, gateway or record."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopback_model import COMMANDS, LAST_WORDS

SYSTEM = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "SHELL": "/bin/bash"}

Servers = dict[tuple[str, str], Any]
"""What Cowork's MCP servers answered in a run, by server and method."""


def recorded_servers(run_dir: Path) -> Servers:
    def frames(name: str, kind: str) -> list[Any]:
        lines = (run_dir / name).read_text(encoding="utf-8").splitlines()
        return [frame for frame in map(json.loads, lines) if frame.get("type") == kind]

    asked = {frame["request_id"]: frame["request"] for frame in frames("events.jsonl", "control_request")}
    servers = {}
    for frame in frames("control-out.jsonl", "control_response"):
        request, reply = asked[frame["response"]["request_id"]], frame["response"]["response"]
        if "mcp_response" in reply:
            servers[request["server_name"], request["message"]["method"]] = reply["mcp_response"]
    return servers


@dataclass
class BareAgent:
    program: Path
    plan: dict[str, Any]
    """As `cowork run --dry-run` prints it."""
    model_variables: dict[str, str]
    scratch: Path
    servers: Servers

    def run(self) -> float:
        """Returns the seconds from its start to its exit."""
        session, launch = Path(tempfile.mkdtemp(dir=self.scratch)), self.plan["launch"]
        # The host loop's agent has its paths in the run dir, and not in the sandbox.
        is_host_loop = self.plan["fidelity"] == "hostloop"
        root = str(Path(launch["env"]["CLAUDE_CONFIG_DIR"]).parent) if is_host_loop else launch["sessionRoot"]
        launch = json.loads(json.dumps(launch).replace(root, str(session)))
        config = Path(launch["env"]["CLAUDE_CONFIG_DIR"])
        for folder in (config, session / "empty", session / "work/session/mnt/outputs"):
            folder.mkdir(parents=True)
        (config / "settings.json").write_text(json.dumps(self.plan["settings"]), encoding="utf-8")
        # Its side requests must not leave this machine, so they go to the model's server, which refuses them.
        fence = {"HTTPS_PROXY": self.model_variables["ANTHROPIC_BASE_URL"], "NO_PROXY": "127.0.0.1"}
        system = {**SYSTEM, "HOME": str(session), "CLAUDE_CODE_TMPDIR": str(session)}
        began = time.perf_counter()
        with subprocess.Popen(
            [self.program, *launch["argv"][1:]],
            cwd=session / "empty" if is_host_loop else session,
            env={**system, **launch["env"], **fence, **self.model_variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as agent:
            result = self.converse(agent, session)
        seconds = time.perf_counter() - began
        outcome = (result.get("result"), result.get("num_turns"), (session / "second.txt").exists())
        if outcome != (LAST_WORDS, len(COMMANDS) + 1, True):
            raise SystemExit(f"the bare agent did not take the turns: {result}")
        return seconds

    def converse(self, agent: "subprocess.Popen[str]", session: Path) -> dict[str, Any]:
        assert agent.stdin and agent.stdout
        result, prompt = {}, {"type": "user", "message": {"role": "user", "content": self.plan["prompt"]}}
        if self.servers:
            opening = {"type": "control_request", "request_id": "1", "request": self.plan["launch"]["initialize"]}
            print(json.dumps(opening), file=agent.stdin)
        print(json.dumps(prompt), file=agent.stdin, flush=True)
        for frame in map(json.loads, agent.stdout):
            if frame["type"] == "control_request":
                body = self.reply_to(frame["request"], session)
                response = {"subtype": "success", "request_id": frame["request_id"], "response": body}
                print(json.dumps({"type": "control_response", "response": response}), file=agent.stdin, flush=True)
            elif frame["type"] == "result":
                result = frame
                agent.stdin.close()
        return result

    def reply_to(self, request: dict[str, Any], session: Path) -> dict[str, Any]:
        if request["subtype"] == "can_use_tool":
            return {"behavior": "allow", "updatedInput": request["input"]}
        message = request["message"]
        if message["method"] == "tools/call":
            command = ["bash", "-c", message["params"]["arguments"]["command"]]
            printed = subprocess.run(
                command, cwd=session, env=SYSTEM, capture_output=True, text=True, check=True
            ).stdout
            result = {"content": [{"type": "text", "text": printed}]}
            return {"mcp_response": {"jsonrpc": "2.0", "id": message["id"], "result": result}}
        recorded = self.servers.get((request["server_name"], message["method"]))
        return {"mcp_response": {**recorded, "id": message["id"]}} if recorded else {}
