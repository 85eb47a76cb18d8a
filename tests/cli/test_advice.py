"""The commands that afleet's messages name exist, and following a message gives the promised result."""

import ast
import re
import shlex

import pytest

from afleet.cli.parser import build_parser
from afleet.cli.registry import COMMANDS, HIDDEN_COMMANDS
from tests.support.machine import CHECKOUT
from tests.support.sample_secrets import TOKEN

COMMAND_PATTERN = re.compile(r"(?:`|(?:Next|Later|See): )afleet ([^`<|\n]+)")
PLACEHOLDER = "1"  # valid as a name, a path and a number


def iter_strings(node):
    """Yield each string below `node`, except docstrings. An f-string's fields become PLACEHOLDER."""
    match node:
        case ast.Expr(value=ast.Constant()):
            return
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else PLACEHOLDER for part in parts)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from iter_strings(child)


def is_valid_command(parser, command):
    """Return whether `command` parses. A message may leave out up to two trailing arguments."""
    words = shlex.split(command)
    for argument_count in range(3):
        try:
            parser.parse_args(words + [PLACEHOLDER] * argument_count)
        except SystemExit as error:
            if error.code == 0:  # --help
                return True
        else:
            return True
    return len(words) == 1 and words[0] in COMMANDS  # the name of a group of commands


def test_every_command_in_a_message_parses():
    parser = build_parser([*COMMANDS, *HIDDEN_COMMANDS])
    commands = {
        command
        for path in (CHECKOUT / "src/afleet").rglob("*.py")
        if "afleet " in (source := path.read_text())
        for text in iter_strings(ast.parse(source))
        for command in COMMAND_PATTERN.findall(text)
    }
    assert len(commands) > 100
    assert not any(is_valid_command(parser, command) for command in ("deploy --froce", "project mv", "snyc"))
    commands -= {"agent 1 1", "1 list"}  # their command names are computed
    assert sorted(command for command in commands if not is_valid_command(parser, command)) == []


def run_advice(machine, output, **placeholders):
    """Run the last afleet command that `output` quotes, and return its output."""
    words = shlex.split(re.findall(r"`afleet (.+?)`", output)[-1])
    return machine.run_afleet(*(placeholders.get(word, word) for word in words)).output


@pytest.mark.slow
def test_advice_repairs_both_damaged_machine_files(machine, shop):
    machine.write(".config/afleet/machine.json", "{")
    output = machine.run_afleet("status", expected_exit_code=1).output
    run_advice(machine, output, DIR=machine.repo, NAME="laptop")

    machine.write(machine.plugin / "machine.json", "{")
    assert "afleet adopt" not in machine.run_afleet("status", expected_exit_code=1).output
    run_advice(machine, machine.run_afleet("note", "Text", cwd=shop, expected_exit_code=1).output)
    machine.run_afleet("note", "Text", cwd=shop)


@pytest.mark.slow
def test_advice_keeps_the_profile_option(machine):
    machine.run_afleet("profile", "add", "work")
    output = machine.run_afleet("--profile", "work", "status", expected_exit_code=1).output
    output = run_advice(machine, output, DIR="work-fleet")
    assert "`afleet --profile work deploy`" in output
    assert (machine.home / "work-fleet/inventory").is_dir()
    assert "work-fleet" not in (machine.home / ".config/afleet/machine.json").read_text()


@pytest.mark.slow
def test_sync_deploys_after_the_advised_rebase_drops_a_token(machine, remote):
    machine.write_repo_file("overlays/all/claude/commands/push.md", TOKEN)
    machine.run_git("add", "-A")
    machine.run_git("commit", "-qm", "Add a token", "--no-verify")
    [rebase] = re.findall(r"`(git .+?)`", machine.run_afleet("sync", expected_exit_code=1).output)
    machine.run(*shlex.split(rebase), env={"GIT_SEQUENCE_EDITOR": "sed -i.bak s/^pick/drop/"})
    machine.run_afleet("sync")
    assert not (machine.claude / "commands/push.md").exists()


@pytest.mark.slow
def test_advice_repairs_the_worktrees_of_a_project_after_a_plain_move(machine, shop):
    machine.write_repo_file("layers/project/shop/commands/test.md", "First.\n")
    for worktree in (shop / "trees/inside", machine.home / "outside"):
        machine.run_git("worktree", "add", worktree, cwd=shop)
        (worktree / ".claude/commands").mkdir(parents=True)
    machine.run_afleet("deploy", "--files-only")
    moved = shop.rename(machine.home / "moved")
    # The path is already recorded, as after `project move --all-machines` on another machine.
    machine.run_afleet("project", "set", "shop", "--path", f"laptop={moved}")
    assert "~/moved" in (machine.repo / "inventory/projects.yaml").read_text()
    machine.write_repo_file("layers/project/shop/commands/test.md", "Second.\n")

    output = machine.run_afleet("deploy", "--files-only", expected_exit_code=1).stdout
    run_advice(machine, re.search(r"error .*", output)[0], NAME="shop", NEW_PATH=moved)
    machine.run_afleet("deploy", "--files-only")
    for worktree in (moved / "trees/inside", machine.home / "outside"):
        assert (worktree / ".claude/commands/test.md").read_text() == "Second.\n"
        assert machine.run_git("status", "--porcelain", cwd=worktree) == ""
