"""Random sequences of user actions on two machines. AFLEET_TEST_SEEDS=1,2,3 selects other sequences.

Each value that a user writes contains a unique marker, so a search shows where that value is stored.
"""

import json
import os
import random
import re

import pytest

from tests.deploy.interruption import run_until_rename
from tests.support.machine import Machine

SEEDS = os.environ.get("AFLEET_TEST_SEEDS", "1").split(",")
MARKER = re.compile(r"mark\d+x")
SETTINGS = ".claude/settings.json"
STATE = ".claude.json"


def read_json(path):
    return json.loads(path.read_text()) if path.exists() else {}


def read_files(*roots):
    paths = [path for root in roots for path in (root, *root.rglob("*"))]
    return "".join(path.read_text(errors="replace") for path in paths if path.is_file())


def read_configuration(machine):
    return read_files(machine.claude / "commands", machine.home / SETTINGS, machine.home / STATE)


class Fleet:
    def __init__(self, machines, seed):
        self.machines = machines
        self.random = random.Random(seed)
        self.count = 0
        self.written = {machine.name: set() for machine in machines}  # markers that must not be lost
        self.adopted = {machine.name: set() for machine in machines}  # markers that became repo-owned
        self.originals = {machine.name: set() for machine in machines}  # markers that uninstall restores
        self.tokens = {}  # token -> the marker of its server
        self.vaulted = set()  # tokens that a deploy has replaced, until an undo
        self.repo_markers = set()

    def create_marker(self):
        self.count += 1
        return f"mark{self.count}x"

    def edit_json(self, machine, path, change):
        content = read_json(machine.home / path)
        change(content)
        machine.write(path, content)

    def write_user_setup(self, machine):
        command, rule, server = markers = [self.create_marker() for _ in range(3)]
        token = "ghp_" + "".join(self.random.choices("abcdefghijkLMNOPQRSTUV0123456789", k=36))
        self.tokens[token] = server
        machine.write(f".claude/commands/{self.count}.md", command)
        self.edit_json(
            machine,
            SETTINGS,
            lambda settings: (
                settings.setdefault("permissions", {}).setdefault("allow", []).append(f"Bash({rule})")
            ),
        )
        entry = {f"server{self.count}": {"command": server, "env": {"GH": token}}}
        self.edit_json(machine, STATE, lambda state: state.setdefault("mcpServers", {}).update(entry))
        self.written[machine.name].update(markers)
        self.originals[machine.name].update(markers)

    def edit_locally(self, machine):
        if paths := sorted((machine.claude / "commands").glob("*.md")):
            path = self.random.choice(paths)
            marker = self.create_marker()
            for markers in (self.written, self.originals):
                markers[machine.name] -= set(MARKER.findall(path.read_text()))
            path.write_text(marker)
            self.written[machine.name].add(marker)

    def adopt(self, machine):
        self.sync(machine)  # so that the two clones' edits do not conflict in git
        before = set(MARKER.findall(read_files(machine.repo / "overlays")))
        machine.run_afleet("adopt", "--yes")
        self.adopted[machine.name] |= set(MARKER.findall(read_files(machine.repo / "overlays"))) - before
        self.push(machine)

    def edit_repo(self, machine):
        self.sync(machine)
        sources = sorted(path for path in machine.repo.glob("overlays/**/*") if path.is_file())
        for path in self.random.sample(sources, min(2, len(sources))):
            if path.parent.name == "commands" and self.random.random() < 0.5:
                marker = self.create_marker()
                path.write_text(marker)
                self.repo_markers.add(marker)
            elif path.name != "README.md":
                path.unlink()
        name = self.random.choice([3, 6, "new"])
        marker = self.create_marker()
        machine.write_repo_file(f"overlays/all/claude/commands/{name}.md", marker)
        self.repo_markers.add(marker)
        machine.commit()
        self.push(machine)

    def push(self, machine):
        """Push with git and not with a sync, so that the next deploy can follow any other action."""
        url = re.search(
            r"^remote: *['\"]?(.+?)['\"]?$", (machine.repo / "inventory/fleet.yaml").read_text(), re.M
        )
        machine.run_git("push", "-q", url[1], "main")

    def deploy(self, machine, *flags):
        output = machine.run_afleet("deploy", *flags, expected_exit_code=None).output
        assert "failed" not in output, output
        assert "afleet hit a bug" not in output, output
        actual = read_configuration(machine)
        self.vaulted |= {
            token for token, server in self.tokens.items() if server in self.adopted[machine.name]
        }
        assert not [token for token in self.vaulted if token in actual]

    def force_deploy(self, machine):
        self.deploy(machine, "--force")

    def sync(self, machine):
        machine.run_afleet("sync")

    def sync_unattended(self, machine):
        machine.run_afleet("sync", "--unattended")

    def forget_vaulted(self, machine):
        self.vaulted -= {
            token for token, server in self.tokens.items() if server in self.adopted[machine.name]
        }

    def roll_back(self, machine):
        assert "afleet hit a bug" not in machine.run_afleet("rollback", expected_exit_code=None).output
        self.forget_vaulted(machine)

    def kill_deploy(self, machine):
        name = self.random.choice([3, 6])
        marker = self.create_marker()
        machine.write_repo_file(f"overlays/all/claude/commands/{name}.md", marker)
        self.repo_markers.add(marker)
        run_until_rename(machine, f"count == {self.random.randint(3, 10)}", "deploy", expected_exit_code=None)
        machine.run_git("checkout", "-q", "--", ".")
        machine.run_git("clean", "-qfd", "overlays")
        self.deploy(machine)

    def move_home(self, machine):
        new_home = machine.home.with_name(f"{machine.name} {self.create_marker()[4:-1]}")
        machine.home.rename(new_home)
        vars(machine).update(vars(Machine(machine.name, new_home)))

    def uninstall(self, machine):
        machine.run_afleet("uninstall", "--yes", "--force")
        self.forget_vaulted(machine)
        actual = set(MARKER.findall(read_configuration(machine)))
        assert self.originals[machine.name] <= actual
        assert not machine.plugin.exists()
        assert not actual & self.repo_markers
        self.adopted[machine.name].clear()

    def check_invariants(self, machine):
        history = machine.run_git("log", "-p", "--", ".", ":!*.age")
        present_markers = set(
            MARKER.findall(read_configuration(machine) + read_files(machine.state) + history)
        )
        assert self.written[machine.name] <= present_markers
        assert not [token for token in self.tokens if token in history + read_files(machine.state)]
        assert not [token for token in self.vaulted if token in read_configuration(machine)]

    def check_convergence(self, machine):
        machine.run_afleet("sync", "--force")
        machine.run_afleet("status", machine.name)
        overlays = machine.repo / "overlays"
        source_markers = set(MARKER.findall(read_files(overlays / "all", overlays / machine.name)))
        actual = set(MARKER.findall(read_configuration(machine)))
        assert actual & (self.adopted[machine.name] | self.repo_markers) <= source_markers
        for source in overlays.glob("all/claude/commands/*.md"):
            machine_source = overlays / machine.name / "claude/commands" / source.name
            expected = machine_source if machine_source.exists() else source
            assert (machine.claude / "commands" / source.name).read_text() == expected.read_text()


ACTIONS = [
    Fleet.write_user_setup,
    Fleet.edit_locally,
    Fleet.adopt,
    Fleet.adopt,
    Fleet.edit_repo,
    Fleet.edit_repo,
    Fleet.deploy,
    Fleet.force_deploy,
    Fleet.sync,
    Fleet.sync_unattended,
    Fleet.roll_back,
    Fleet.kill_deploy,
    Fleet.move_home,
    Fleet.uninstall,
]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_actions_preserve_the_invariants(machine, second_machine, seed):
    fleet = Fleet([machine, second_machine], seed)
    for member in fleet.machines:
        fleet.write_user_setup(member)
    for action in fleet.random.sample(ACTIONS * 2, 2 * len(ACTIONS)):
        member = fleet.random.choice(fleet.machines)
        print(action.__name__, member.name)  # pytest shows the sequence on a failure
        action(fleet, member)
        fleet.check_invariants(member)
    for member in fleet.machines:
        fleet.check_convergence(member)
    for member in fleet.machines:
        fleet.uninstall(member)
        fleet.check_invariants(member)
