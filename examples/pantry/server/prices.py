"""An MCP server with one tool, which gives an item's price."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "prices", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "price", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "2.50"}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        print(
            json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}),
            flush=True,
        )
