"""Time requests to a running `afleet mcp`."""

import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.harness import BenchmarkError, Home, read_peak_megabytes, require_program
from bench.table import Cost, Row

TOOL_SECONDS = 0.1

Parameters = Mapping[str, object]


class McpClient:
    def __init__(self, server: subprocess.Popen[str]) -> None:
        self._server = server
        self._ids = itertools.count()
        client = {"name": "bench", "version": "1"}
        parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        self._time_request("initialize", parameters)
        self._send_message(method="notifications/initialized")

    def measure_tool(self, name: str, size: str, calls: Sequence[Parameters], expected: str = "") -> Row:
        """Time the tool with each of `calls`, the first as a warm-up. Each reply must contain `expected`."""
        ping = self._measure_requests("ping", [{} for _ in calls])
        requests = [{"name": name, "arguments": arguments} for arguments in calls]
        cost = self._measure_requests("tools/call", requests, expected)
        return Row(f"MCP tool `{name}`, {size}", cost, "a ping", ping, 0, TOOL_SECONDS)

    def _measure_requests(self, method: str, requests: Sequence[Parameters], expected: str = "") -> Cost:
        times = [self._time_request(method, parameters, expected) for parameters in requests]
        return Cost(statistics.median(times[1:]), read_peak_megabytes(self._server.pid))

    def _time_request(self, method: str, parameters: Parameters, expected: str = "") -> float:
        start = time.perf_counter()
        self._send_message(id=next(self._ids), method=method, params=parameters)
        line = self._server.stdout.readline() if self._server.stdout else ""
        reply = json.loads(line)
        if "error" in reply or reply["result"].get("isError") or expected not in line:
            raise BenchmarkError(f"{method} {parameters} was answered with {reply}")
        return time.perf_counter() - start

    def _send_message(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._server.stdin, flush=True)


@contextmanager
def start_mcp_server(home: Home, project_directory: Path) -> Iterator[McpClient]:
    command = [require_program("afleet"), "mcp"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=project_directory, env=home.env, stdin=pipe, stdout=pipe, text=True
    ) as server:
        yield McpClient(server)
