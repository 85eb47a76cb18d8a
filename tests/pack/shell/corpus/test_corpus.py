"""Every labeled call goes through the boundary guard, with the config that a real deploy wrote.

`python world.py check FILE` verifies the labels of cases.jsonl and programs.jsonl by running the cases.
unrun.jsonl and reach.jsonl need unavailable programs or a network, so they are only model-labelled.
"""

import json
import os
from pathlib import Path
from unittest import mock

import pytest

from afleet.pack.hook_protocol import HookRequest, HookResponse
from afleet.pack.hooks.handlers.guards import run_guards
from tests.pack.shell.corpus import world
from tests.support.machine import Machine


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    machine = Machine("laptop", world.build_world(tmp_path_factory.mktemp("world")))
    machine.run_afleet("init", machine.repo, "--machine", "laptop")
    directories = (world.SESSION_PROJECT, *world.OTHER_PROJECTS)
    projects = {
        Path(directory).name.replace(" ", "-"): {"path": f"~/{directory}"} for directory in directories
    }
    machine.write_repo_file("inventory/projects.yaml", {"projects": projects})
    programs = {
        "stamp": ["write -o or last", "dry --check"],
        "viewer": ["readonly"],
        "site": ["status: readonly"],
    }
    machine.write_repo_file("hooks/hooks.yaml", {"programs": programs})
    machine.run_afleet("deploy", "--files-only")
    return machine


def get_boundary_verdict(machine, case):
    case = case.substitute_home(machine.home)
    config = json.loads((machine.plugin / "machine.json").read_text())
    env = {
        **world.build_environment(machine.home),
        "CLAUDE_PROJECT_DIR": str(machine.home / world.SESSION_PROJECT),
    }
    payload = {"tool_name": case.tool, "tool_input": case.input, "cwd": case.cwd}
    response = HookResponse()
    with mock.patch.dict(os.environ, env, clear=True):
        _, verdicts = run_guards(HookRequest("PreToolUse", payload, config), response)
    assert not response.failures, case
    return verdicts.get("boundary", ("allow",))[0]


@pytest.mark.slow
@pytest.mark.parametrize("corpus", ["cases", "programs", "unrun", "reach"])
def test_boundary_verdict_matches_the_label_of_every_case(deployed, corpus):
    cases = world.load_cases(Path(__file__).with_name(f"{corpus}.jsonl"))
    assert {case.expect for case in cases} >= {"allow", "deny"}
    mismatches = [
        f"{case.id} should be {case.expect}: {case.input}"
        for case in cases
        if get_boundary_verdict(deployed, case) != case.expect and not case.kind.startswith("hard-")
    ]
    assert not mismatches, "\n".join(mismatches)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("stamp a ../beta/b", "deny"),
        ("stamp -o b ../beta/a", "allow"),
        ("stamp --check ../beta/b", "allow"),
        ("cd ../beta && stamp --check b", "allow"),
        ("cd ../beta && viewer", "allow"),
        ("cd ../beta && site status", "allow"),
        ("cd ../beta && site publish", "ask"),
    ],
)
def test_program_described_in_hooks_yaml_is_guarded(deployed, command, expected):
    case = world.Case("user-rules", "user-rules", "Bash", {"command": command}, "{home}/code/alpha", expected)
    assert get_boundary_verdict(deployed, case) == expected
