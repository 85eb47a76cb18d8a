"""The commands of the README and the quick start, as they are printed."""

import re

import pytest

from tests.support.machine import CHECKOUT, require_program
from tests.support.sshd import start_ssh_hosts

pytestmark = pytest.mark.slow

SECOND_MACHINE = "## Add a second machine"


def read_page(name):
    return (CHECKOUT / name).read_text()


def run_page_commands(machine, text, **options):
    """Types each line into a new login shell, so that a failure names its line."""
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    lines = [line for line in "".join(blocks).splitlines() if not line.startswith("./check.sh")]
    login = "[ ! -e ~/.profile ] || . ~/.profile; "
    return {line: machine.run("sh", "-c", login + line, **options).output for line in lines}


def make_shop(machine):
    shop = machine.write("code/shop/README.md", "# shop\n").parent
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        machine.run_git(*step, cwd=shop)
    return shop


def test_the_readme_and_then_the_quick_start_take_a_newcomer_to_a_working_fleet(clean_machine, clone):
    shop = make_shop(clean_machine)
    (clean_machine.home / "tools").mkdir()
    (clean_machine.home / "tools/uv").symlink_to(
        require_program("uv")
    )  # tests/end_to_end/install covers fetching it
    clean_machine.env["PATH"] += f":{clean_machine.home}/tools"

    run_page_commands(clean_machine, read_page("README.md"), cwd=clone)
    assert (clean_machine.plugin / "hooks/hooks.json").is_file()
    assert list((shop / ".claude/rules/fleet").rglob("*.md"))

    printed = run_page_commands(clean_machine, read_page("docs/quick-start.md").partition(SECOND_MACHINE)[0])
    assert "imperative" in (clean_machine.claude / "rules/fleet/commits.md").read_text()
    assert "Bash(make *)" in clean_machine.settings["permissions"]["allow"]
    assert (clean_machine.home / "afleet-recovery-key.txt").is_file()
    assert "Fix the rounding" in printed["afleet inbox"]
    assert "Keep prices in cents" in printed["afleet history cents --project shop"]
    assert clean_machine.run_git("status", "--porcelain") == ""


def test_the_quick_start_adds_a_second_machine(machine):
    with start_ssh_hosts(1, machine.home) as (host,):
        config = machine.home / ".ssh/config"
        config.write_text(config.read_text().replace(f"Host {host.name}\n", "Host server\n"))
        printed = run_page_commands(machine, read_page("docs/quick-start.md").partition(SECOND_MACHINE)[2])
        assert "server" in printed["afleet status"]
        assert (host.home / ".claude/skills/fleet/hooks/hooks.json").is_file()
