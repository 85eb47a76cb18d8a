"""This machine, beside chezmoi."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import edits, workload
from bench.harness import Contender, Home, compare_contenders, open_scratch_directory, require_program
from bench.table import Row


def measure_rows(rounds: int) -> Iterator[Row]:
    for count in workload.SIZES:
        with open_scratch_directory() as directory:
            yield from measure_file_count(count, directory, rounds)
    with open_scratch_directory() as directory:
        yield measure_large_state_file(directory, rounds)


def measure_large_state_file(directory: Path, rounds: int) -> Row:
    home = Home(directory / "afleet")
    home.run(require_program("afleet"), "init", "fleet", "--machine", "laptop")
    home.write("fleet/overlays/all/mcp.json", json.dumps({"mcpServers": {"books": {"command": "books"}}}))
    history = [
        {"display": f"Fix the checkout test, try {index} " * 3, "pastedContents": {}} for index in range(294)
    ]
    projects = {f"/code/{index}": {"allowedTools": [], "history": history} for index in range(1000)}
    text = json.dumps({"projects": projects}, indent=2)
    home.write(".claude.json", text)
    remove_new_files = create_restore_function(home)

    def reset() -> None:
        remove_new_files()
        home.write(".claude.json", text)

    rewrite = (
        "import json, pathlib; path = pathlib.Path('.claude.json');"
        "path.write_text(json.dumps(json.loads(path.read_bytes()), indent=2))"
    )
    peer = Contender("loading and dumping it", home, [sys.executable, "-c", rewrite], reset)
    subject = Contender("afleet", home, [require_program("afleet"), "deploy", "--files-only"], reset)
    row = compare_contenders(
        f"First deploy into a {len(text) / 1e6:.0f} MB `~/.claude.json`",
        subject,
        peer,
        goal=3.0,
        rounds=rounds,
    )
    # The parsed file alone is over the usual memory goal.
    return row._replace(max_megabytes=2 * row.peer_cost.megabytes)


def measure_file_count(count: int, directory: Path, rounds: int) -> Iterator[Row]:
    afleet_home = Home(directory / "afleet")
    chezmoi_home = Home(directory / "chezmoi")
    subject = Contender("afleet", afleet_home, [require_program("afleet"), "deploy", "--files-only"])
    peer = Contender(
        f"chezmoi {chezmoi_home.version('chezmoi')}", chezmoi_home, [require_program("chezmoi"), "apply"]
    )
    workload.create_fleet(afleet_home, count, {"laptop": {}})
    peer_source = create_chezmoi_source(chezmoi_home, count).parent
    editors = (
        edits.Editor(subject, afleet_home.path / "fleet", lambda edit: edit.fleet, [afleet_home.path], count),
        edits.Editor(peer, peer_source, lambda edit: edit.chezmoi, [chezmoi_home.path], count),
    )

    def measure_case(case: str, pair: list[Contender], goal: float) -> Row:
        row = compare_contenders(f"This machine, {count:,} files, {case}", *pair, goal=goal, rounds=rounds)
        for editor in editors:
            editor.verify_targets()
        return row

    pair = [side._replace(before=create_restore_function(side.home)) for side in (subject, peer)]
    yield measure_case("first deploy", pair, goal=2.0 if count == workload.SIZES[0] else 0.5)
    yield measure_case("nothing to do", [subject, peer], goal=0.5)
    for kind in edits.KINDS:
        if kind == edits.PULLED_COMMIT:
            with (afleet_home.path / "fleet/inventory/fleet.yaml").open("a") as file:
                file.write(f"remote: {directory}/afleet.git\n")
            for editor, arguments in zip(editors, (["sync", "--files-only"], ["update"]), strict=True):
                contender = editor.contender
                editor.add_remote(contender.home.path.with_suffix(".git"))
                editor.contender = contender._replace(command=[contender.command[0], *arguments])
                # The first sync also creates the fleet key.
                contender.home.run(*editor.contender.command)
        pair = [editor.create_contender(kind) for editor in editors]
        yield measure_case(kind, pair, edits.get_goal(kind, count))


def create_chezmoi_source(home: Home, count: int) -> Path:
    source = home.path / ".local/share/chezmoi/dot_claude"
    for path, text, template in workload.generate_files(count):
        home.write(source / (path + ".tmpl" * template), text + workload.GO * template)
    home.write(".config/chezmoi/chezmoi.json", json.dumps({"data": workload.VARIABLES}))
    return source


def create_restore_function(home: Home) -> Callable[[], None]:
    """Return a function that deletes every file that was created in `home` after this call."""
    original = set(home.path.rglob("*"))

    def restore() -> None:
        for path in sorted(set(home.path.rglob("*")) - original, reverse=True):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()

    return restore
