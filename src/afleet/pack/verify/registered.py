"""Find the hook commands that a deploy registered, and send them probes."""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import shlex
import signal
import subprocess
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..files import read_json_object
from ..hook_protocol import PROBE_KEY

if TYPE_CHECKING:
    from ..json_types import JsonObject

PROBE_TIMEOUT_SECONDS = 30  # safe-run.sh's timeout is shorter, so this applies only if that script is broken


class Hook(NamedTuple):
    name: str
    event: str
    matcher: str
    command: str  # for /bin/sh
    argv: list[str]  # what safe-run.sh runs

    @property
    def is_builtin(self) -> bool:
        return len(self.argv) > 3 and self.argv[3].endswith("/pack/hooks/run.py")

    def matches_tool(self, tool: str) -> bool:
        try:
            return bool(re.search(self.matcher, tool))
        except re.error:
            return False


class ProbeError(Exception):
    """The hook gave no usable reply. The message completes "the NAME hook ..."."""


def find_hooks(plugin: str, paths: Iterable[str] = ()) -> list[Hook]:
    """Return the hooks that use the plugin's safe-run.sh, from its hooks.json and from any in `paths`."""
    wrapper = plugin + "/hooks/safe-run.sh"
    hooks = []
    for path in dict.fromkeys([plugin + "/hooks/hooks.json", *paths]):
        if path.endswith("/hooks.json"):
            # A manual edit can give the file any structure. The hooks after the error count as unregistered.
            with contextlib.suppress(AttributeError, KeyError, TypeError):
                for hook in _iter_hooks(read_json_object(path), wrapper):
                    hooks.append(hook)
    return hooks


def _iter_hooks(document: JsonObject, wrapper: str) -> Iterator[Hook]:
    for event, groups in document["hooks"].items():
        for group in groups:
            for entry in group["hooks"]:
                command = entry.get("command", "")
                if arguments := _split_wrapped_command(command, wrapper):
                    _state_directory, name, _timeout, *argv = arguments
                    yield Hook(name, event, group.get("matcher", ""), command, argv)


def _split_wrapped_command(command: str, wrapper: str) -> list[str]:
    """Return the arguments that `command` passes to `wrapper`, or an empty list if it does not call it."""
    try:
        words = shlex.split(command)
        start = words.index(wrapper, words.index("/bin/sh")) + 1
        arguments = words[start : words.index("||", start)]
    except ValueError:
        return []
    return arguments if len(arguments) > 3 else []


class Probe:
    """One run of a registered command, started as Claude Code starts it. Probes can run concurrently."""

    def __init__(self, hook: Hook, payload: JsonObject, **options: object) -> None:
        self.hook = hook
        event = {"hook_event_name": hook.event, "cwd": "/", **payload, PROBE_KEY: options}
        data = json.dumps(event).encode()
        # AFLEET_AGENT makes the commands that first test for mail or an agent go on to start Python.
        environment = {**os.environ, "AFLEET_PROBE": "1", "AFLEET_AGENT": "probe"}
        for name in ("CLAUDE_PROJECT_DIR", "AFLEET_BROKEN_PYTHON"):
            environment.pop(name, None)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", hook.command],
            cwd="/",
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._unsent_input: bytes | None = data
        # An empty pipe takes this much without blocking, and the hook then runs while the caller does.
        if len(data) <= select.PIPE_BUF and self._process.stdin:
            with contextlib.suppress(BrokenPipeError), self._process.stdin as stdin:
                stdin.write(data)
            self._process.stdin = self._unsent_input = None

    def read_reply(self) -> JsonObject:
        """Wait for the hook and return its output, which has the probe's details under PROBE_KEY."""
        try:
            stdout, stderr = self._process.communicate(self._unsent_input, PROBE_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            raise ProbeError(f"did not end within {PROBE_TIMEOUT_SECONDS} s") from None
        with contextlib.suppress(ValueError):
            response = json.loads(stdout)
            if isinstance(response, dict) and PROBE_KEY in response and self._process.returncode == 0:
                return response
        error_lines = stderr.decode(errors="replace").strip().splitlines()
        if not error_lines:
            raise ProbeError("printed something other than one JSON reply" if stdout else "printed no reply")
        # This is the format of report_failure in safe-run.sh.
        match = re.fullmatch(r"afleet: the .*? hook (.*)\. The session goes on.*", error_lines[-1])
        raise ProbeError(match[1] if match else f"failed ({error_lines[-1][:300]})")
