"""`--help`, the listings and the MCP tools, on a fleet of everyday size and on one ten times as large."""

import time
from collections.abc import Iterator

from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.status import agents
from bench.harness import (
    Contender,
    Home,
    compare_contenders,
    create_python_baseline,
    open_scratch_directory,
    require_program,
)
from bench.mcp_client import start_mcp_server
from bench.table import Row

MACHINES = 8
PROJECTS = 78
GOAL = 5
COMMANDS = (
    "--help",
    *(f"{noun} list" for noun in ("machine", "project", "secret", "agent", "squad", "profile")),
    *("inbox --all", "history", "guard log", "ledger status"),
)
TEXT = "Check the totals in the cart before the release."
TOOLS: dict[str, dict[str, object]] = {
    "status": {},
    "message": {"to": "p1", "text": TEXT},
    "inbox": {},
    "note": {"project": "p1", "text": TEXT},
    "handover": {"search": "totals"},
    "send_file": {"path": "a.txt", "text": TEXT, "overwrite": True},
    "list_files": {},
    "fetch_file": {"path": "a.txt"},
}


def measure_rows(rounds: int) -> Iterator[Row]:
    with open_scratch_directory() as directory:
        for scale in (1, 10):
            home = create_fleet(Home(directory / str(scale)), MACHINES * scale, PROJECTS * scale)
            for command in COMMANDS:
                subject = Contender("afleet", home, [require_program("afleet"), *command.split()])
                case = f"`afleet {command}`, {PROJECTS * scale} projects"
                yield compare_contenders(
                    case, subject, create_python_baseline(home), goal=GOAL, rounds=rounds
                )
        yield from _measure_tools(home, rounds)


def create_fleet(home: Home, machines: int, projects: int) -> Home:
    home.run(require_program("afleet"), "init", "fleet", "--machine", "m0")
    listed = "".join(f"  m{n}:\n    labels: [linux]\n" for n in range(machines))
    home.write("fleet/inventory/machines.yaml", "machines:\n" + listed)
    listed = "".join(f"  p{n}:\n    path: ~/code/p{n}\n    domains: [software]\n" for n in range(projects))
    home.write("fleet/inventory/projects.yaml", "projects:\n" + listed)
    with Ledger(str(home.path / ".local/state/afleet"), "m0") as ledger:
        for n in range(projects):
            home.write(f"code/p{n}/README.md", TEXT)
            home.write(f"fleet/layers/project/p{n}/notes.md", TEXT)
            mail_commands.send_message(ledger, "operator", f"project:p{n}", TEXT)
            decision = {"project": f"p{n}", "time": time.time(), "first_line": TEXT, "text": TEXT}
            ledger.append("memory.decision", decision)
        for n in range(machines):
            agents.set_fields(
                ledger, f"a{n}", name=f"a{n}", machine=f"m{n}", project=f"p{n}", desired="stopped"
            )
    ledger.db.close()
    home.run(require_program("afleet"), "deploy", "--files-only", "m0")
    home.run(require_program("afleet"), "secret", "set", "token", "--machines", "m0", stdin="not a real one")
    return home


def _measure_tools(home: Home, rounds: int) -> Iterator[Row]:
    with start_mcp_server(home, home.path / "code/p0") as client:
        for name, arguments in TOOLS.items():
            yield client.measure_tool(name, f"{PROJECTS * 10} projects", [arguments] * (rounds + 1))
