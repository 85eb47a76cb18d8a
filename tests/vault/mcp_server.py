"""An MCP server whose one tool returns the digest of the credential that it received."""

import hashlib
import json
import os
import sys


def compute_digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def build_response(request, credential):
    if "id" not in request:
        return None
    result = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "demo", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "digest", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": compute_digest(credential)}]},
    }.get(request["method"])
    outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
    return {"jsonrpc": "2.0", "id": request["id"], **outcome}


if __name__ == "__main__":
    for line in sys.stdin:
        if reply := build_response(json.loads(line), os.environ["TOKEN"]):
            print(json.dumps(reply), flush=True)
