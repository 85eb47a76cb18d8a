"""The commands and examples in the built-in skills, against the real parser, guards and validation."""

import re
import shlex

import pytest

from afleet.cli.parser import build_parser
from tests.support.machine import CHECKOUT
from tests.support.skill_commands import list_skill_commands
from tests.support.verdicts import check_command

VALUES = {
    "COMMAND": "'git push'",
    "COMMIT": "HEAD",
    "DEST": "dev@server.example",
    "DIR": "~/code/shop",
    "FILE": "layers/global/profile.md",
    "FINGERPRINT": "'ab12 cd34'",
    "ID": "1a2b",
    "KEY": "model",
    "LEVEL": "high",
    "MACHINE": "laptop",
    "MESSAGE": "'Add a profile'",
    "NAME": "shop",
    "NEW": "store",
    "PATH": "~/.claude/CLAUDE.md",
    "PROJECT": "shop",
    "QUESTION": "rounding",
    "REASON": "'Floats round'",
    "REFERENCE": "op://work/db/token",
    "REPO": "~/fleet",
    "STEP": "remote",
    "TEXT": "'Use cents'",
    "TO": "shop",
    "URL": "git@example.com:me/fleet.git",
}
COMMANDS = list_skill_commands()


def format_command_line(command):
    return re.sub(r"[][]", "", command.format(**VALUES))  # brackets mark an optional argument


def test_every_afleet_command_parses():
    parser = build_parser()
    command_lines = {format_command_line(command) for command in COMMANDS}
    argument_lists = [
        shlex.split(match[1])
        for line in command_lines
        if (match := re.search(r"(?:^|\| )afleet ([^<]+)", line))
    ]
    assert len(argument_lists) > 50
    for arguments in argument_lists:
        assert "run" in parser.parse_args(arguments), arguments


def test_setup_script_has_the_options_that_skills_name(new_machine):
    usage = new_machine("desk").run("sh", CHECKOUT / "setup.sh", "--help").stdout
    lines = [command.text for command in COMMANDS if command.text.startswith("./setup.sh")]
    options = re.findall(r"--[\w-]+", " ".join(lines))
    assert options
    assert set(options) <= set(re.findall(r"--[\w-]+", usage))


@pytest.mark.slow
def test_guards_allow_or_ask_as_each_skill_says(machine, shop):
    machine.write_repo_file("layers/global/profile.md", "Sam\n")
    mismatches = set()
    verdicts = {}
    for command in COMMANDS:
        if command.marker == "terminal":
            continue
        # Only git's verdict depends on the session's directory, and the onboarding runs in the fleet repo.
        is_checked_in_project = command.text.startswith("git") and "onboarding" not in command.source
        for directory in (machine.repo, shop) if is_checked_in_project else (machine.repo,):
            key = (directory, format_command_line(command))
            if key not in verdicts:
                verdicts[key] = check_command(machine, *key)[0]
            should_ask = {"": False, "asks": True, "asks outside REPO": directory == shop}[command.marker]
            if verdicts[key] != ("ask" if should_ask else "pass"):
                mismatches.add((command.source, command.text, directory.name, verdicts[key]))
    assert not mismatches
    assert set(verdicts.values()) == {"ask", "pass"}


def test_only_interactive_commands_and_those_of_another_machine_are_left_to_the_terminal():
    assert {command.text for command in COMMANDS if command.marker == "terminal"} == {
        "afleet",
        "afleet open fleet",
        "afleet secret set NAME",
        "afleet join URL --machine NAME",
        "./setup.sh --join URL --machine NAME",
        "afleet sync",
    }
    # In a session, a value would have to be a part of the command line.
    assert {command.marker for command in COMMANDS if command.text == "afleet secret set NAME"} == {
        "terminal"
    }


@pytest.mark.slow
def test_examples_in_the_setup_skill_are_valid(machine):
    text = (CHECKOUT / "layers/foundation/setup/SKILL.md").read_text()
    examples = re.findall(r"`([\w/]+\.(?:json|yaml))`(?: \| |:\s+)`([^`]+)`", text)
    assert len(examples) == 10
    machine.run_afleet("secret", "set", "DB_TOKEN", input="value")
    machine.write_repo_file("hooks/format.sh", "#!/bin/sh\n")
    for index, (path, content) in enumerate(examples):
        # Each example gets an overlay of its own, because several are for the same file.
        if not path.startswith("inventory/"):
            path = f"overlays/example{index}/{path.removeprefix('overlays/all/')}"
        machine.write_repo_file(path, content)
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {"github": {"command": "github-mcp"}}})
    overlays = sorted(path.name for path in (machine.repo / "overlays").glob("example*"))
    machines_file = machine.repo / "inventory/machines.yaml"
    key = re.search(r"key: (\w+)", machines_file.read_text())[1]
    machine.write(machines_file, {"machines": {"laptop": {"key": key, "overlays": overlays}}})
    assert machine.run_json("check", expected_exit_code=None)["problems"] == []
