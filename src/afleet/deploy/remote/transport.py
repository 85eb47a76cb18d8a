"""Probe an SSH machine, send it a converge request, and run the post-deploy steps on it."""

import base64
import json
import logging
import shlex
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from afleet import pack
from afleet.deploy import probe
from afleet.deploy.post_deploy import steps
from afleet.deploy.probe import ProbeOutput
from afleet.deploy.remote import receiver
from afleet.deploy.result import make_change
from afleet.pack.converge import held_settings
from afleet.pack.converge.compare import ERROR
from afleet.pack.converge.disk_state import SAVED_STATE_FILE
from afleet.pack.converge.messages import Bundle, Change, Outcome, Request
from afleet.pack.errors import AfleetError

logger = logging.getLogger(__name__)

PROBE_TIMEOUT_SECONDS = 60
COMMAND_TIMEOUT_SECONDS = 900  # a machine may be waiting for another deploy's lock
PROBE_BEGIN_MARKER = "afleet-probe-begin"
PROBE_END_MARKER = "afleet-probe-end"
MAX_QUOTED_LINES = 6
# The modules of the pack that handling a request needs. receiver.py imports them from memory.
SHIPPED = ("*.py", "converge/*.py", "credentials/*.py", "verify/*.py")
# Executes the first line of stdin. It has no backslash or `!`, so it means the same to sh, fish and csh.
BOOTSTRAP_CODE = "import sys;exec(eval(sys.stdin.readline()))"
# Follows probe.sh, and prints the key of the last deploy if nothing on the machine has changed since.
STATE_PROBE_SCRIPT = f"""
saved_state=$state{SAVED_STATE_FILE}
if [ -n "$python" ] && [ -r "$saved_state" ] && IFS= read -r plugin <"$saved_state"; then
    "$python" -I -S -B -c 'import sys; sys.path.append(sys.argv[1]); from pack.converge import disk_state
print("NOW_STATE_KEY=" + disk_state.load_current_key(sys.argv[2]))' "$plugin" "$saved_state" 2>/dev/null
fi"""


class RemoteHost(NamedTuple):
    """A connected SSH machine."""

    name: str
    run: Callable[[str, bytes, float], tuple[bytes, bytes]]  # (command, stdin, timeout) -> (stdout, stderr)


def probe_host(host: RemoteHost, extra_script: str = "") -> ProbeOutput:
    """Run probe.sh on `host`, followed by `extra_script` in the same shell, and return the facts."""
    logger.debug("probing %s", host.name)
    script = f"{probe.read_script()}\n{extra_script}"
    # The script is passed on stdin, where the login shell cannot misparse it.
    stdin = f"echo; echo {PROBE_BEGIN_MARKER}\n(\n{script}\n) </dev/null 2>&1\necho {PROBE_END_MARKER}\n"
    stdout, stderr = host.run("sh -s", stdin.encode(), PROBE_TIMEOUT_SECONDS)
    output = (stdout + stderr).decode(errors="replace")
    _, _, after_begin_marker = output.partition(PROBE_BEGIN_MARKER + "\n")
    facts, end_marker, _ = after_begin_marker.partition(PROBE_END_MARKER)
    if not end_marker:
        raise AfleetError(
            f"the account does not run commands over SSH{quote_output(output)}\n"
            "Check its login shell, and that its start-up files neither exit nor read input."
        )
    return probe.parse_probe_output(facts)


def send_request(host: RemoteHost, probe_output: ProbeOutput, request: Request) -> Outcome:
    """Have receiver.py handle `request` in the stock Python of `host`."""
    python = probe_output["PYTHON"]
    if not python:
        raise AfleetError("the machine has no Python 3.9 or later. Install python3 there, then try again.")
    afleet_path = probe_output["AFLEET"] if probe_output.get("NOW_HAS_AFLEET") else ""
    if request.get("apply"):
        if "undo" not in request and not _requires_programs(request["bundle"]):
            request = {**request, "state_key": _compute_state_key(request)}
    elif _is_already_deployed(request, probe_output):
        return _make_unchanged_outcome(request)
    message = {**_encode_modules(), "request": request, "afleet": afleet_path}
    receiver_literal = ascii(Path(receiver.__file__).read_text(encoding="utf-8"))
    command = [python, "-I", "-S", "-B", "-c", BOOTSTRAP_CODE]
    stdout, stderr = run_command(host, command, f"{receiver_literal}\n{json.dumps(message)}".encode())
    reply_line = find_reply(stdout, receiver.REPLY_PREFIX)
    if reply_line is None:
        raise AfleetError(f"{python} ended without an answer{quote_output(stderr)}\nDeploy again to finish.")
    reply = json.loads(reply_line)
    if "error" in reply:
        raise AfleetError(reply["error"])
    outcome: Outcome = reply["outcome"]
    return outcome


def _requires_programs(bundle: Bundle) -> bool:
    """Return whether a setting needs a working sandbox, which no stat signature shows."""
    return bool(held_settings.list_bundle_programs(bundle))


def _compute_state_key(request: Request) -> str:
    return f"{steps.compute_bundle_digest(request['bundle'])} {json.dumps(request['origin'])}"


def _is_already_deployed(request: Request, probe_output: ProbeOutput) -> bool:
    """Return whether the probe shows that the plan for `request` would be empty."""
    saved_key = probe_output.get("NOW_STATE_KEY")
    has_options = any(value for name, value in request.items() if name not in ("bundle", "origin"))
    return bool(saved_key) and not has_options and saved_key == _compute_state_key(request)


def _make_unchanged_outcome(request: Request) -> Outcome:
    return Outcome(
        changes=[],
        pending=False,
        applied=False,
        needs=[],
        deployed=request["origin"],
        machine=request["bundle"]["machine"],
        adoption_commits=[],
        hooks={"problems": [], "failing": [], "is_damaged": False},
    )


def run_post_deploy_steps(
    host: RemoteHost, afleet_path: str, request: steps.PostDeployRequest
) -> list[Change]:
    """Run `afleet finish` on `host`, and return the changes that it reports."""
    stdout, stderr = run_command(host, [afleet_path, "finish"], json.dumps(request._asdict()).encode())
    reply_line = find_reply(stdout, steps.REPLY_PREFIX)
    if reply_line is None:
        return [make_change(ERROR, afleet_path, f"it did not finish the deploy{quote_output(stderr)}")]
    changes: list[Change] = json.loads(reply_line)
    return changes


def run_command(host: RemoteHost, command: list[str], stdin: bytes) -> tuple[bytes, str]:
    """Run `command` on `host`, and return its stdout and its decoded stderr. pyinfra logs none of it."""
    logger.debug("running %s on %s with %d bytes of input", command[0], host.name, len(stdin))
    stdout, stderr = host.run(shlex.join(command), stdin, COMMAND_TIMEOUT_SECONDS)
    return stdout, stderr.decode(errors="replace")


def build_script_reader(script: bytes) -> list[str]:
    """Return the command that reads `script` from the start of stdin, and runs it on the rest of stdin.

    No login shell can misparse the script there, and no process list shows it.
    """
    return ["sh", "-c", f'eval "$(dd bs=1 count={len(script)} 2>/dev/null)"']


def find_reply(stdout: bytes, prefix: str) -> bytes | None:
    """Return the rest of the last line that starts with `prefix`, or None if it is missing or cut off.

    The prefix separates a reply from whatever the account's shell start-up files print.
    """
    _, separator, remainder = stdout.rpartition(b"\n" + prefix.encode())
    line, newline, _ = remainder.partition(b"\n")
    return line if separator and newline else None


def quote_output(output: str) -> str:
    """Return the end of an error sentence: a colon and the last lines of `output`, or a full stop."""
    lines = output.strip().splitlines()[-MAX_QUOTED_LINES:]
    if not lines:
        return "."
    return ":" + "".join(f"\n  {line}" for line in lines)


@cache
def _encode_modules() -> dict[str, object]:
    """Return the file names and the compressed sources of the SHIPPED modules, both by module name."""
    pack_directory = Path(pack.__file__).parent
    file_names, sources = {}, {}
    for pattern in SHIPPED:
        for path in sorted(pack_directory.glob(pattern)):
            file_name = path.relative_to(pack_directory.parent).as_posix()
            name = file_name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            file_names[name] = file_name
            sources[name] = path.read_text(encoding="utf-8")
    compressed_sources = zlib.compress(json.dumps(sources).encode(), level=1)
    return {"file_names": file_names, "sources": base64.b64encode(compressed_sources).decode()}
