import argparse

import pytest

from afleet.cli.parser import build_parser
from tests.support.machine import require_program


def iter_parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from iter_parsers(child)


def test_every_command_has_help_with_an_example():
    everything = list(iter_parsers(build_parser()))
    assert len(everything) > 10
    assert [parser.prog for parser in everything if "example:\n  " not in parser.format_help()] == []


def test_bash_completes_commands_and_actions(machine):
    script = """
        eval "$(afleet completion bash)"
        COMP_WORDS=(afleet project a) COMP_CWORD=2
        _shtab_afleet; echo $COMPREPLY
    """
    assert machine.run(require_program("bash"), "-c", script).stdout == "add\n"


@pytest.mark.slow
def test_diffs_are_coloured_only_when_asked_and_a_files_escapes_are_never_passed_on(machine):
    machine.write_repo_file("overlays/all/claude/a.md", "\033]0;title\a\n")
    assert "\033" not in machine.run_afleet("deploy", "--dry-run", "--diff").stdout
    assert (
        "\033[32m+\\x1b]0"
        in machine.run_afleet("deploy", "--dry-run", "--diff", env={"FORCE_COLOR": "1"}).stdout
    )


@pytest.mark.slow
def test_doctor_passes_after_a_deploy_and_not_before(machine):
    assert "afleet deploy" in machine.run_afleet("doctor", expected_exit_code=1).stdout
    machine.run_afleet("deploy")
    assert "the guards deny a write into another project" in machine.run_afleet("doctor").stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        (".claude/settings.json", {"model": 3}, "ignores the whole file"),
        (
            "code/shop/.claude/settings.local.json",
            {"disableAllHooks": True},
            "turns afleet's hooks and guards off",
        ),
        (".claude/skills/fleet/pack/guards/boundary.py", "oops(", "The hooks are not in force"),
    ],
)
def test_doctor_finds_what_fails_in_silence(machine, path, content, message):
    machine.add_project("shop")
    machine.run_afleet("deploy")
    machine.write(path, content)
    assert message in machine.run_afleet("doctor", expected_exit_code=1).stdout
