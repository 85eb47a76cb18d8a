"""An idle supervisor with two idle agents, in a fleet of 300."""

import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from afleet.agents import daemons, local_state, terminal
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import agents
from bench.harness import BenchmarkError, Home, open_scratch_directory, read_peak_megabytes, require_program
from bench.table import Cost, Row

IDLE_SECONDS = 10
MAX_MEGABYTES = 60
MAX_SHARE = 0.005


def measure_rows(rounds: int) -> Iterator[Row]:
    with open_scratch_directory() as directory, socket.create_server(("127.0.0.1", 0)) as model:
        home = Home(directory)
        afleet = require_program("afleet")
        url = f"http://127.0.0.1:{model.getsockname()[1]}"
        home.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
        home.run(afleet, "init", "fleet", "--machine", "laptop")
        home.write("shop/README.md", "")
        home.run(afleet, "project", "add", "shop", home.path / "shop")
        state = f"{home.path}/.local/state/afleet"
        with Ledger(state, "laptop") as ledger:
            for number in range(298):
                agents.set_fields(
                    ledger, f"a{number}", name=f"a{number}", machine="server", desired="running"
                )
        home.write("fleet/inventory/fleet.yaml", "agents: {max_agents: 300}")
        try:
            home.run(afleet, "agent", "start", "shell", "--project", "shop", "--command", "cat")
            home.run(afleet, "agent", "start", "claude", "--project", "shop", "--headless")
            home.run(afleet, "agent", "ping", "claude")
            yield _measure_idle(state, model)
        finally:
            home.run(afleet, "agent", "stop", "claude")
            if pid := daemons.get_lock_holder(state + local_state.SUPERVISOR_LOCK):
                os.kill(pid, signal.SIGTERM)
            subprocess.run(terminal.build_tmux_command(state, "kill-server"), capture_output=True)


def _measure_idle(state: str, model: socket.socket) -> Row:
    time.sleep(3)
    process = Path(f"/proc/{daemons.get_lock_holder(state + local_state.SUPERVISOR_LOCK)}")
    if not process.exists():
        raise BenchmarkError("the supervisor is not running, or this is not Linux.")
    before = _read_cpu_seconds(process)
    time.sleep(IDLE_SECONDS)
    cpu_seconds = _read_cpu_seconds(process) - before
    megabytes = read_peak_megabytes(int(process.name))
    if select.select([model], [], [], 0)[0]:
        raise BenchmarkError("something made a model request while the agents were idle.")
    if megabytes >= MAX_MEGABYTES:
        raise BenchmarkError(
            f"the idle supervisor took {megabytes:.0f} MB; the goal is under {MAX_MEGABYTES}."
        )
    case = f"Idle supervisor, CPU time in {IDLE_SECONDS} s"
    busy_core = Cost(IDLE_SECONDS, 0)
    return Row(
        case, Cost(cpu_seconds, megabytes), "one busy core", busy_core, MAX_SHARE, IDLE_SECONDS * MAX_SHARE
    )


def _read_cpu_seconds(process: Path) -> float:
    """Return the CPU time of `process` and of the children that it has waited for."""
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
