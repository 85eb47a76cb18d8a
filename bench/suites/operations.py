"""Commands that do more than list, at a usual size and at ten times that size."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import edits, workload
from bench.harness import (
    BenchmarkError,
    Command,
    Contender,
    Home,
    compare_contenders,
    create_python_baseline,
    open_scratch_directory,
    require_program,
)
from bench.suites.commands import MACHINES, PROJECTS, create_fleet
from bench.suites.deploy import create_restore_function
from bench.table import Row

FILES = workload.SIZES[0]
SNAPSHOTS = 5
SNAPSHOT_FILES = 20
SECRETS = 3
SECRET_VALUE = "not a real value"
# Goals in seconds: for a response that feels immediate, and for a command that checks a whole machine.
IMMEDIATE_SECONDS = 0.15
WHOLE_MACHINE_SECONDS = 1.0


def measure_rows(rounds: int) -> Iterator[Row]:
    for scale in (1, 10):
        with open_scratch_directory() as directory:
            home = create_fleet(Home(directory / "operator"), MACHINES, PROJECTS * scale)
            yield from measure_diagnostics(home, scale, rounds)
            yield measure_secret_launch(Home(directory / "secrets"), SECRETS * scale, rounds)
            yield from measure_snapshots(home, scale, rounds)
            yield measure_sync(home, directory / "remote.git", scale, rounds)
            yield measure_adopt(Home(directory / "adopter"), FILES * scale, rounds)


def measure_command(
    case: str,
    home: Home,
    arguments: Command,
    expected: str,
    max_seconds: float,
    rounds: int,
    before: Callable[[], None] = lambda: None,
    exit_codes: tuple[int, ...] = (0,),
) -> Row:
    """Time `afleet` with `arguments`. The output of each run must contain `expected`."""
    command = [require_program("afleet"), *arguments]
    subject = Contender("afleet", home, command, before, expected_output=expected, exit_codes=exit_codes)
    row = compare_contenders(case, subject, create_python_baseline(home), goal=0, rounds=rounds)
    return row._replace(max_seconds=max_seconds)


def describe_fleet(scale: int) -> str:
    return f"{PROJECTS * scale} projects, {FILES * scale:,} files"


def measure_diagnostics(home: Home, scale: int, rounds: int) -> Iterator[Row]:
    for path, text in workload.get_expected_files(FILES * scale).items():
        home.write(f"fleet/{edits.OVERLAY}/{path}", text)
    home.run(require_program("afleet"), "deploy", "--files-only", "m0")
    size = describe_fleet(scale)
    yield measure_command(f"`afleet doctor`, {size}", home, ["doctor"], "ok", WHOLE_MACHINE_SECONDS, rounds)
    arguments = ["guard", "check", "--cwd", "code/p0", "echo hi | tee ../p1/notes.md"]
    yield measure_command(
        f"`afleet guard check`, {size}", home, arguments, "p1", IMMEDIATE_SECONDS, rounds, exit_codes=(1,)
    )
    arguments = ["explain", f"{home.path}/.claude/notes/topic0/note1.md"]
    yield measure_command(
        f"`afleet explain`, {size}", home, arguments, edits.OVERLAY, IMMEDIATE_SECONDS, rounds
    )


def measure_secret_launch(home: Home, secret_count: int, rounds: int) -> Row:
    """Time the deployed command of an MCP server that has `secret_count` secrets."""
    home.run(require_program("afleet"), "init", "fleet", "--machine", "m0")
    names = [f"KEY{index}" for index in range(secret_count)]
    for name in names:
        home.run(require_program("afleet"), "secret", "set", name, stdin=SECRET_VALUE)
    server = {
        "command": "printenv",
        "args": names[-1:],
        "env": {name: f"${{secret:{name}}}" for name in names},
    }
    home.write("fleet/overlays/all/mcp.json", json.dumps({"mcpServers": {"books": server}}))
    home.run(require_program("afleet"), "deploy", "--files-only", "m0")
    deployed = json.loads((home.path / ".claude.json").read_text())["mcpServers"]["books"]
    variables = [f"{name}={value}" for name, value in deployed["env"].items()]
    command = ["env", *variables, deployed["command"], *deployed["args"]]
    subject = Contender("afleet", home, command, expected_output=SECRET_VALUE)
    case = f"`afleet secret launch`, {secret_count} secrets"
    row = compare_contenders(case, subject, create_python_baseline(home), goal=0, rounds=rounds)
    return row._replace(max_seconds=IMMEDIATE_SECONDS)


def measure_snapshots(home: Home, scale: int, rounds: int) -> Iterator[Row]:
    project = home.path / "code/p0"
    texts = workload.get_expected_files(SNAPSHOT_FILES * scale)
    hooks = json.loads((home.path / ".claude/skills/fleet/hooks/hooks.json").read_text())["hooks"]
    hook = ["env", f"CLAUDE_PROJECT_DIR={project}", "sh", "-c", hooks["PreToolUse"][0]["hooks"][0]["command"]]
    call = {"tool_name": "Bash", "tool_input": {"command": "git clean -fd"}}
    home.run("git", "init", "-q", project)
    for path, text in texts.items():
        home.write(project / path, text)
    for index in range(SNAPSHOTS * scale):
        home.write(project / "README.md", f"Revision {index}.\n")
        home.run(*hook, stdin=json.dumps({"session_id": "bench", "cwd": str(project), **call}))
    snapshots = json.loads(home.run(require_program("afleet"), "snapshot", "list", "--json"))
    if len(snapshots) != SNAPSHOTS * scale:
        raise BenchmarkError(f"the guard saved {len(snapshots)} snapshots instead of {SNAPSHOTS * scale}.")
    snapshot_id = snapshots[0]["id"]
    case = f"`afleet snapshot list`, {len(snapshots)} snapshots of {len(texts)} files"
    yield measure_command(case, home, ["snapshot", "list"], snapshot_id, IMMEDIATE_SECONDS, rounds)
    yield measure_command(
        f"`afleet snapshot restore`, {len(texts)} files",
        home,
        ["snapshot", "restore", "--yes", snapshot_id],
        f"Restored {len(texts)} files",
        IMMEDIATE_SECONDS,
        rounds,
        lambda: shutil.rmtree(project / workload.DIRECTORY),
    )
    workload.verify_files("afleet", project, texts)


def measure_sync(home: Home, remote: Path, scale: int, rounds: int) -> Row:
    home.run("git", "init", "-q", "--bare", remote)
    home.run("git", "-C", "fleet", "remote", "add", "origin", remote)
    with (home.path / "fleet/inventory/fleet.yaml").open("a") as file:
        file.write(f"remote: {remote}\n")
    edits.push_changes(home, home.path / "fleet")
    home.run(require_program("afleet"), "sync", "--files-only")
    case = f"`afleet sync`, nothing to do, {describe_fleet(scale)}"
    return measure_command(case, home, ["sync", "--files-only"], "up to date", WHOLE_MACHINE_SECONDS, rounds)


def measure_adopt(home: Home, file_count: int, rounds: int) -> Row:
    texts = {
        f"commands/{path.partition('/')[2]}": text
        for path, text in workload.get_expected_files(file_count).items()
    }
    for path, text in texts.items():
        home.write(f".claude/{path}", text)
    remove_new_files = create_restore_function(home)

    def reset_fleet() -> None:
        remove_new_files()
        home.run(require_program("afleet"), "init", "fleet", "--machine", "laptop")

    case = f"`afleet adopt`, {file_count:,} files"
    max_seconds = WHOLE_MACHINE_SECONDS * (1 if file_count == FILES else 3)
    row = measure_command(case, home, ["adopt", "--yes"], "Committed", max_seconds, rounds, reset_fleet)
    committed_count = home.run("git", "-C", "fleet", "ls-files").count("/claude/commands/")
    if committed_count != file_count:
        raise BenchmarkError(f"adopt committed {committed_count} files instead of {file_count}.")
    return row
