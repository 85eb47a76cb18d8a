"""A JSON-RPC connection to a running `codex app-server`, with one message on each line."""

import contextlib
import itertools
import json
import os
import subprocess
from collections.abc import Callable

from afleet import json_lines
from afleet.pack.errors import AfleetError
lazy from afleet.pack.json_types import JsonObject


class RpcError(AfleetError):
    """Codex answered a request with an error."""


class RpcConnection:
    def __init__(
        self,
        server: subprocess.Popen[bytes],
        build_eof_error: Callable[[], AfleetError],
        on_message: Callable[[JsonObject], None] = lambda message: None,
    ) -> None:
        """`build_eof_error` returns the error to raise when the server's output ends."""
        assert server.stdin
        assert server.stdout
        self._stdin = server.stdin
        self._messages = json_lines.parse_objects(server.stdout)
        self._build_eof_error = build_eof_error
        self._on_message = on_message
        self._request_ids = itertools.count(1)

    def initialize(self) -> None:
        self.call("initialize", {"clientInfo": {"name": "afleet", "version": "1"}})
        self.send_message({"method": "initialized"})

    def call(self, method: str, params: JsonObject) -> JsonObject:
        """Send a request, and return the result of its response."""
        request_id = self.send_request(method, params)
        message = self.receive_message()
        while "method" in message or message.get("id") != request_id:
            message = self.receive_message()
        if "error" in message:
            raise RpcError(f"Codex refused {method}: {message['error'].get('message')}")
        result: JsonObject = message["result"]
        return result

    def send_request(self, method: str, params: JsonObject) -> int:
        """Send a request, and return its id without waiting for the response."""
        request_id = next(self._request_ids)
        self.send_message({"id": request_id, "method": method, "params": params})
        return request_id

    def send_message(self, message: JsonObject) -> None:
        data = json.dumps(message).encode() + b"\n"
        with contextlib.suppress(BrokenPipeError):  # the next read reports the server's exit
            while data:
                # Unbuffered, because a signal handler also writes.
                written_count = os.write(self._stdin.fileno(), data)
                data = data[written_count:]

    def receive_message(self) -> JsonObject:
        """Read the next message, pass it to `on_message` and return it."""
        message = next(self._messages, None)
        if message is None:
            raise self._build_eof_error()
        self._on_message(message)
        return message
