"""The registered hook commands, beside a Python that only imports json, cc-safety-net and `git status`."""

import itertools
import json
import shlex
import statistics
from collections.abc import Iterator

from bench.harness import (
    BenchmarkError,
    Contender,
    Home,
    compare_contenders,
    create_python_baseline,
    measure_seconds,
    open_scratch_directory,
    require_program,
)
from bench.table import Row

GOAL = 1.35
PEER_GOAL = 0.4
SNAPSHOT_GOAL = 3
EVERYDAY = "git status --short && grep -n TODO src/cart.py | head -20"
LONG = (
    'cd src && for name in cart order stock; do sed -e "s/old/new/g" "$name.py" > "../build/$name.txt"; '
    "done; cd .. && mkdir -p build/{logs,out} && (timeout 60 uv run pytest -q tests 2>&1 | tee build/run.log "
    '| tail -5) && tar czf build/out/logs.tgz build/logs && echo "done at $(date +%H:%M)" >> build/notes.txt'
)
HEREDOC = "cat > notes.txt <<'END'\n" + "A line with $signs, `ticks` and > arrows.\n" * 25_000 + "END"


def measure_rows(rounds: int) -> Iterator[Row]:
    for count in (80, 800):
        with open_scratch_directory() as directory:
            # A run is so short that a median needs more of them.
            yield from measure_project_count(count, Home(directory), rounds * 5)


def measure_project_count(count: int, home: Home, rounds: int) -> Iterator[Row]:
    home.run(require_program("afleet"), "init", "fleet", "--machine", "laptop")
    projects = {f"p{n}": {"path": f"~/code/p{n}", "test_first": n % 10 == 9} for n in range(count)}
    for name in projects:
        home.write(f"code/{name}/src/cart.py", "TOTAL = 1\n")
    home.write("fleet/inventory/projects.yaml", json.dumps({"projects": projects}))
    home.run(require_program("afleet"), "deploy", "--files-only")
    project_directory = home.path / "code/p0"
    home.env["CLAUDE_PROJECT_DIR"] = str(project_directory)
    hooks = json.loads((home.path / ".claude/skills/fleet/hooks/hooks.json").read_text())["hooks"]

    def create_contender(tool: str, event: str = "PreToolUse", **arguments: str) -> Contender:
        payload = {
            "session_id": "bench",
            "cwd": str(project_directory),
            "tool_name": tool,
            "tool_input": arguments,
        }
        command = ["/bin/sh", "-c", hooks[event][0]["hooks"][0]["command"]]
        return Contender("afleet", home, command, stdin=json.dumps(payload))

    def run_hook(contender: Contender) -> str:
        return home.run(*contender.command, stdin=contender.stdin)

    forbidden_write = create_contender("Bash", command="echo x > ../p1/a")
    if '"deny"' not in run_hook(forbidden_write):
        raise BenchmarkError("the guards let a write into another project pass.")
    words = shlex.split(str(forbidden_write.command[-1]))
    peer = create_python_baseline(home, words[words.index("-I") - 1])
    cases = {
        "before Write": create_contender(
            "Write", file_path=f"{project_directory}/src/cart.py", content="TOTAL = 2\n"
        ),
        "before an everyday Bash line": create_contender("Bash", command=EVERYDAY),
        "before a long Bash line": create_contender("Bash", command=LONG),
    }
    if count == 80:
        cases["after an everyday Bash line"] = create_contender("Bash", "PostToolUse", command=EVERYDAY)
        cases["before a 1 MB heredoc"] = create_contender("Bash", command=HEREDOC)
    for case, subject in cases.items():
        if output := run_hook(subject):
            raise BenchmarkError(f"the hook {case} should print nothing, and printed {output}")
        row = compare_contenders(f"Hook, {count} projects, {case}", subject, peer, goal=GOAL, rounds=rounds)
        yield row._replace(max_seconds=0.1) if "heredoc" in case else row
    if count == 80:
        everyday = cases["before an everyday Bash line"]
        yield compare_with_safety_net(everyday, rounds)
        yield measure_snapshot(create_contender("Bash", command="git reset --hard"), everyday, rounds)


def compare_with_safety_net(everyday: Contender, rounds: int) -> Row:
    home = everyday.home
    command = [require_program("node"), require_program("cc-safety-net"), "hook", "--coding-cli"]
    payload = {**json.loads(everyday.stdin), "hook_event_name": "PreToolUse"}
    destructive_payload = {**payload, "tool_input": {"command": "git reset --hard"}}
    if '"deny"' not in home.run(*command, stdin=json.dumps(destructive_payload)):
        raise BenchmarkError("cc-safety-net let `git reset --hard` pass.")
    peer = Contender("cc-safety-net", home, command, stdin=json.dumps(payload))
    return compare_contenders(
        "Hook, before an everyday Bash line", everyday, peer, goal=PEER_GOAL, rounds=rounds
    )


def measure_snapshot(reset: Contender, everyday: Contender, rounds: int) -> Row:
    """Return what the hook for `reset` takes more than for `everyday`, with new content in each round."""
    home = reset.home
    git = [require_program("git"), "-C", home.env["CLAUDE_PROJECT_DIR"]]
    names = [f"code/p0/src/package{number // 100}/module{number}.py" for number in range(10_000)]
    for name in names:
        home.write(name, f"# {name}\n" * 100)
    home.run(*git, "init")
    home.run(*git, "add", ".")
    home.run(*git, "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "commit", "-m", "Start")
    versions = itertools.count()

    def edit_files() -> None:
        for name in names[::1000]:
            home.write(name, f"# version {next(versions)}\n" * 200)

    edit_files()
    if "saved 10 files" not in home.run(*reset.command, stdin=reset.stdin):
        raise BenchmarkError("the data-loss guard did not save the 10 changed files.")
    peer = Contender("git status", home, [*git, "status"], edit_files)
    case = "Snapshot of 10 changed files among 10,000, time added to the hook"
    row = compare_contenders(case, reset._replace(before=edit_files), peer, goal=SNAPSHOT_GOAL, rounds=rounds)
    hook_seconds = statistics.median(measure_seconds(everyday) for _ in range(rounds))
    return row._replace(cost=row.cost._replace(seconds=row.cost.seconds - hook_seconds))
