"""A scripted stand-in for the Messages API, on loopback.

A prompt that contains `RUN:<name>` selects `scripts[name]`, and the number of assistant turns since that
prompt selects the step, so subagents and side requests never disturb the order.
A step is text or `make_tool_call(...)`.
"""

import contextlib
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_tool_call(name, /, **arguments):
    return {"name": name, "input": json.loads(json.dumps(arguments, default=str))}


def get_content_blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def find_script_position(request):
    """Return the name of the script that `request` is in, and how many of its steps have run."""
    turns = 0
    for message in reversed(request["messages"] if request.get("tools") else []):
        if message["role"] == "assistant":
            turns += 1
        elif names := re.findall(
            r"RUN:(\w+)", " ".join(block.get("text", "") for block in get_content_blocks(message))
        ):
            return names[-1], turns
    return None, 0


def format_stream(step, model):
    if isinstance(step, str):
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": step}
    else:
        block = {"type": "tool_use", "id": "toolu_" + uuid.uuid4().hex, "name": step["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["input"])}
    message = {
        "id": "msg_" + uuid.uuid4().hex,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "stop_reason": None,
        "usage": {"input_tokens": 1000, "output_tokens": 1},
    }
    stop = "end_turn" if isinstance(step, str) else "tool_use"
    events = {
        "message_start": {"message": message},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}},
        "message_stop": {},
    }
    return format_server_sent_events(events)


def format_server_sent_events(events):
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n" for kind, fields in events.items()
    )


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.partition("?")[0] != "/v1/messages":
            self.send_error(404)
            return
        request = json.loads(body)
        self.server.requests.append(request)
        name, step_index = find_script_position(request)
        steps = self.server.scripts.get(name, [])
        data = format_stream(
            steps[step_index] if step_index < len(steps) else "done", request["model"]
        ).encode()
        with contextlib.suppress(ConnectionError):  # the client may have been stopped
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)


class MockAPI(ThreadingHTTPServer):
    """Serves for the length of a `with` block."""

    def __init__(self, scripts):
        super().__init__(("127.0.0.1", 0), Handler)
        self.scripts = scripts
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
