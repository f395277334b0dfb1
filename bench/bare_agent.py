"""The agent with a run's command line and variables, and no sandbox, proxy, MCP server or record."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopback_model import COMMANDS, LAST_WORDS


@dataclass
class BareAgent:
    program: Path
    plan: dict[str, Any]
    """As `cowork run --dry-run` prints it."""
    model_variables: dict[str, str]
    scratch: Path

    def run(self) -> float:
        """Returns the seconds from its start to its exit."""
        session, launch = Path(tempfile.mkdtemp(dir=self.scratch)), self.plan["launch"]
        launch = json.loads(json.dumps(launch).replace(launch["sessionRoot"], str(session)))
        (session / "mnt/.claude").mkdir(parents=True)
        (session / "mnt/.claude/settings.json").write_text(json.dumps(self.plan["settings"]), encoding="utf-8")
        # Nothing stands between this agent and the network, so it is told to call only its model.
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        system = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "CLAUDE_CODE_TMPDIR": str(session)}
        began = time.perf_counter()
        with subprocess.Popen(
            [self.program, *launch["argv"][1:]],
            cwd=launch["cwd"],
            env={**system, **launch["env"], **quiet, **self.model_variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as agent:
            result = self.converse(agent)
        seconds = time.perf_counter() - began
        outcome = (result.get("result"), result.get("num_turns"), (Path(launch["cwd"]) / "second.txt").exists())
        if outcome != (LAST_WORDS, len(COMMANDS) + 1, True):
            raise SystemExit(f"the bare agent did not take the turns: {result}")
        return seconds

    def converse(self, agent: "subprocess.Popen[str]") -> dict[str, Any]:
        assert agent.stdin and agent.stdout
        result, prompt = {}, {"type": "user", "message": {"role": "user", "content": self.plan["prompt"]}}
        print(json.dumps(prompt), file=agent.stdin, flush=True)
        for frame in map(json.loads, agent.stdout):
            if frame["type"] == "control_request":
                consent = {"behavior": "allow", "updatedInput": frame["request"]["input"]}
                response = {"subtype": "success", "request_id": frame["request_id"], "response": consent}
                print(json.dumps({"type": "control_response", "response": response}), file=agent.stdin, flush=True)
            elif frame["type"] == "result":
                result = frame
                agent.stdin.close()
        return result
