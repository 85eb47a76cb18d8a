"""Probe the local machine and send it requests, without pyinfra."""

import atexit
import functools
import json
import os
import subprocess
import sys

from afleet.deploy import formats
from afleet.deploy.probe import PROBE_SCRIPT_PATH, ProbeOutput, parse_probe_output
from afleet.pack.converge import service
from afleet.pack.converge.messages import Outcome, Request
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths


@functools.cache
def start_probe() -> subprocess.Popen[bytes]:
    """Start probe.sh in the background, so that it runs while the caller reads the fleet repo."""
    env = {**os.environ, "HOME": get_local_paths().home}
    command = ["/bin/sh", PROBE_SCRIPT_PATH, sys.executable]
    process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    assert process.stdout
    # A command that fails early never reads it, and gevent cannot close a pipe during interpreter shutdown.
    atexit.register(process.stdout.close)
    return process


@functools.cache
def get_probe_output() -> ProbeOutput:
    """Return the facts that probe.sh prints. It runs once per process."""
    stdout, _ = start_probe().communicate()
    return parse_probe_output(os.fsdecode(stdout))


@functools.cache
def probe_software(script: str) -> ProbeOutput:
    """Return the facts that probe.sh prints, together with those of `script` unless it is empty."""
    if not script:
        return get_probe_output()
    env = {**os.environ, "HOME": get_local_paths().home}
    process = subprocess.run(
        ["/bin/sh", "-c", script], env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )
    return parse_probe_output(f"HOME={env['HOME']}\n{os.fsdecode(process.stdout)}") | get_probe_output()


def clear_probe_cache() -> None:
    """Discard the cached facts, which are stale after an installation."""
    start_probe.cache_clear()
    get_probe_output.cache_clear()
    probe_software.cache_clear()


def send_request(request: Request, previous_runs: list[service.Convergence] | None = None) -> Outcome:
    """Handle `request` in this process. Calls that share the list `previous_runs` reuse an unchanged plan."""
    formats.register_formats()
    return service.handle_request(request, previous_runs)


def serve_request() -> None:
    """Implement `afleet converge`: read a request from stdin, and print its outcome as JSON."""
    try:
        request: Request = json.load(sys.stdin)
        is_valid = isinstance(request, dict) and "bundle" in request
    except ValueError:
        is_valid = False
    if not is_valid:
        raise AfleetError("`afleet converge` is for a deploy over SSH to call. Run `afleet deploy`.")
    print(json.dumps(send_request(request)))
