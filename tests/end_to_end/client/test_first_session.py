"""A scripted model in the real Claude Code sets up two machines, using only the commands in the skills."""

import hashlib
import json
import re
import shlex
import sys

import pytest

from tests.support.claude import run_prompted_session, run_session
from tests.support.machine import CHECKOUT
from tests.support.mock_api import make_tool_call
from tests.support.skill_commands import list_skill_commands

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

OLD_VALUE = "ghp_" + "a1B2c3D4e5" * 3 + "Qw7Er9"
NEW_VALUE = "ghp_" + "z9Y8x7W6v5" * 3 + "Ty2Ui4"


class SkillRunner:
    """Runs the commands of one skill. A command that the skill does not name raises KeyError."""

    def __init__(self, machine, skill, requests):
        self.machine = machine
        self.skill = skill
        self.requests = requests
        self.commands = {
            (command.text, command.marker == "terminal"): command
            for command in list_skill_commands()
            if command.source == f"layers/foundation/{skill}/SKILL.md"
        }
        self.expected_prompts = []

    def format_command(self, command, values):
        values = {"REPO": self.machine.repo, **values}
        return command.format(**{name: shlex.quote(str(value)) for name, value in values.items()})

    def make_call(self, text, **values):
        command = self.commands[text, False]
        line = self.format_command(command, values)
        if command.marker == "asks":
            self.expected_prompts.append(line)
        return make_tool_call("Bash", command=line)

    def run_in_terminal(self, machine, text, **values):
        return machine.run("sh", "-c", self.format_command(self.commands[text, True], values)).stdout

    def run_session(self, directory, *steps):
        """Start on the skill, approve every prompt, and return the output of each step."""
        guard_prompts = []

        def answer_prompt(request):
            if request["tool_name"] == "Bash" and "afleet:" in request.get("decision_reason", ""):
                guard_prompts.append(request["input"]["command"])
            return "allow"

        prompt = f"/fleet:{self.skill} RUN:main"
        session = run_prompted_session(
            self.machine, directory, answer_prompt, {"main": steps}, mode="manual", prompt=prompt
        )
        self.requests += session.requests
        assert "must never enter this conversation" in session.sent()[0]
        results = session.results()
        assert len(results) == len(steps)
        assert [result["content"] for result in results if result.get("is_error")] == []
        assert guard_prompts == self.expected_prompts
        self.expected_prompts = []
        return [str(result["content"]) for result in results]


def list_open_steps(status_output):
    return re.findall(r"(?m)^(\w+) +todo ", status_output)


def create_existing_setup(machine):
    shop = machine.write("code/shop/README.md", "# shop\n").parent
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        machine.run_git(*arguments, cwd=shop)
    machine.write(".claude/CLAUDE.md", "EXISTING_RULE\n")
    machine.write(".claude/settings.json", {"permissions": {"allow": ["Bash(make *)"]}})
    server = {
        "command": sys.executable,
        "args": [str(CHECKOUT / "tests/vault/mcp_server.py")],
        "env": {"TOKEN": OLD_VALUE},
    }
    machine.write(".claude.json", {"projects": {str(shop): {"mcpServers": {"db": server}}}})
    return shop


def assert_server_has_value(machine, value, requests):
    session = run_session(machine, machine.home / "code/shop", make_tool_call("mcp__db__digest"))
    requests += session.requests
    assert hashlib.sha256(value.encode()).hexdigest() in str(session.results()[0]["content"])
    assert "EXISTING_RULE" in session.sent()[0]
    assert "PROFILE_TEXT" in session.sent()[0]


def test_skills_lead_from_an_existing_setup_to_a_rotated_secret_on_two_machines(
    machine, new_machine, tmp_path
):
    shop = create_existing_setup(machine)
    remote = tmp_path / "remote.git"
    machine.run_git("init", "-q", "--bare", remote)
    desk = new_machine("desk")
    desk.run("git", "clone", "-q", shop, desk.home / "code/shop")
    machine.run_afleet("deploy")  # as setup.sh does
    requests = []

    onboarding = SkillRunner(machine, "onboarding", requests)
    make_call = onboarding.make_call
    profile = machine.repo / "layers/global/profile.md"
    outputs = onboarding.run_session(
        machine.repo,
        make_call("afleet onboarding status"),
        make_tool_call("Write", file_path=profile, content="PROFILE_TEXT\n"),
        make_call("git -C REPO add FILE", FILE=profile),
        make_call("git -C REPO commit -m MESSAGE", MESSAGE="Add a profile"),
        make_call("afleet project scan DIR", DIR=shop.parent),
        make_call("afleet adopt --dry-run"),
        make_call("afleet adopt --yes"),
        make_call("afleet init REPO --remote URL", URL=remote),
        make_call("afleet sync"),
    )
    assert list_open_steps(outputs[0]) == ["profile", "projects", "adopt", "remote", "machines", "secrets"]

    joined = onboarding.run_in_terminal(desk, "afleet join URL --machine NAME", URL=remote, NAME="desk")
    fingerprint = re.search(r"fingerprint is (.+)\.", joined)[1]
    (machine.home / "afleet-recovery-key.txt").rename(tmp_path / "recovery-key.txt")
    outputs = onboarding.run_session(
        machine.repo,
        make_call("afleet onboarding status"),
        make_call(
            "afleet machine approve NAME --fingerprint FINGERPRINT --yes",
            NAME="desk",
            FINGERPRINT=fingerprint,
        ),
        make_call("afleet secret list"),
        make_call("afleet deploy"),
        make_call("afleet onboarding status"),
    )
    assert list_open_steps(outputs[0]) == ["machines"]
    assert "Waiting for approval: desk." in outputs[0]
    assert "afleet-ledger" not in outputs[2]
    assert "No step is left." in outputs[-1]
    [secret_name] = re.findall(r"(?m)^\S*TOKEN\S*", outputs[2])
    assert [secret["internal"] for secret in machine.run_json("secret", "list")].count(True) == 1
    onboarding.run_in_terminal(desk, "afleet sync")
    assert_server_has_value(desk, OLD_VALUE, requests)

    setup = SkillRunner(machine, "setup", requests)
    value_file = machine.write("token.txt", NEW_VALUE + "\n")
    outputs = setup.run_session(
        shop,
        setup.make_call("afleet explain KEY", KEY="mcpServers.db"),
        setup.make_call("afleet secret set NAME < FILE", NAME=secret_name, FILE=value_file),
        setup.make_call("afleet deploy --dry-run --diff"),
        setup.make_call("afleet deploy"),
    )
    assert "layers/project/shop/mcp.json" in outputs[0]
    desk.run_afleet("sync", "--unattended")  # as its timer does
    assert_server_has_value(desk, NEW_VALUE, requests)

    assert desk.run_git("status", "--porcelain", cwd=desk.home / "code/shop") == ""
    sent = json.dumps(requests)
    assert OLD_VALUE not in sent
    assert NEW_VALUE not in sent
