"""afleet's check of settings.json against the real client, in both directions."""

import json
import random
import re
import shlex

import pytest

from afleet.repo.claude_settings import check_settings, load_schema
from afleet.repo.hook_events import EVENTS
from afleet.repo.schema import WarningMessage
from tests.support import claude, settings_probes
from tests.support.mock_api import MockAPI, make_tool_call
from tests.support.settings_probes import ACCEPTED_SETTINGS, VOIDING_SETTINGS, Case, ask_client

pytestmark = pytest.mark.slow

# None of these is among the values from which scripts/settings_schema.py derives the schema.
VALUES = [False, 0, 7, 0.5, 10**6, "word", "false", "12", ["word"], [3], {"key": "word"}, {"key": 3}]
BATCH_COUNT = 9


def is_refused(settings):
    return any(not isinstance(message, WarningMessage) for _, message in check_settings(settings))


def list_random_cases(seed):
    generator = random.Random(seed)
    cases = []
    for steps, schema in settings_probes.list_locations(load_schema()):
        values = [generator.choice(schema.get("enum", VALUES)), generator.choice(VALUES)]
        if steps[0][0] not in settings_probes.CANARY:
            cases += [Case(steps, schema, value) for value in values]
    return cases


def test_afleet_refuses_exactly_the_values_that_void_the_file(new_machine):
    machine = new_machine("laptop")
    differences = []
    refused_count = 0
    case_count = 0
    for batch in settings_probes.split_into_batches(list_random_cases(seed=1))[:BATCH_COUNT]:
        rejected = settings_probes.find_rejected(machine, batch)
        accepted = []
        for index, case in enumerate(batch):
            if is_refused(settings_probes.build_document([case])[0]) != (index in rejected):
                differences.append(f"{case}: {rejected.get(index, 'the client accepts it')}")
            elif index not in rejected:
                accepted.append(case)
        assert ask_client(machine, settings_probes.build_document(accepted)[0]) == (True, [])
        refused_count = refused_count + len(rejected)
        case_count = case_count + len(batch)
    print(f"{case_count} cases, of which {refused_count} void the file")
    assert not differences, "\n".join(differences)
    assert 500 < refused_count < case_count - 500


def test_the_client_agrees_about_the_listed_examples(new_machine):
    machine = new_machine("laptop")
    for settings in VOIDING_SETTINGS:
        is_loaded, errors = ask_client(machine, settings)
        assert errors, settings
        assert not is_loaded, settings
    assert ask_client(machine, ACCEPTED_SETTINGS) == (True, [])


def test_the_hook_events_are_the_clients(new_machine):
    machine = new_machine("laptop")
    machine.write(".claude/settings.json", {"hooks": {"NoSuchEvent": []}})
    assert sorted(re.search("Valid events: (.*)", claude.run_doctor(machine))[1].split(", ")) == list(EVENTS)


def test_doctor_reports_the_verdict_of_the_installed_client(machine):
    machine.run_afleet("deploy", "--files-only")

    def run_doctor(settings, expected_exit_code):
        machine.edit_settings(lambda current: current.update(settings))
        with MockAPI({}) as api:
            env = claude.get_client_environment(api, machine.home.parent) | {
                "PATH": f"{machine.home}/bin:{machine.env['PATH']}"
            }
            return machine.run_afleet("doctor", expected_exit_code=expected_exit_code, env=env).stdout

    machine.write(
        "bin/claude", f'#!/bin/sh\nexec {shlex.join(map(str, claude.get_client_command()))} "$@"\n', 0o755
    )
    # Only the client knows these two rules.
    skipped = {"deniedModels": ["a"]}
    voiding = {"sandbox": {"credentials": {"awsPairs": [{"accessKeyIdVar": "A", "secretAccessKeyVar": "A"}]}}}
    assert not list(check_settings(skipped | voiding))
    assert "deniedModels" in run_doctor(skipped, expected_exit_code=0)
    output = run_doctor(voiding, expected_exit_code=1)
    assert "awsPairs" in output
    assert "ignores the whole file" in output
    assert not (machine.home / ".claude.json").exists()


def test_a_worktree_create_script_supplies_the_worktree_and_other_events_leave_the_guards_on(machine):
    shop = machine.add_project("shop")
    other = machine.add_project("other")
    worktree = machine.home / "trees/one"
    machine.write_repo_file(
        "hooks/create.sh", f"#!/bin/sh\ngit worktree add -q {worktree} >&2\necho {worktree}\n"
    )
    machine.write_repo_file("hooks/nothing.sh", "#!/bin/sh\n")
    handlers = {event: [{"script": "nothing.sh"}] for event in EVENTS}
    machine.write_repo_file(
        "hooks/hooks.yaml", json.dumps({"handlers": handlers | {"WorktreeCreate": [{"script": "create.sh"}]}})
    )
    machine.run_afleet("deploy", "--files-only")
    writes = [
        make_tool_call("Write", file_path=other / "a.txt", content="a"),
        make_tool_call("Bash", command="touch made-here"),
    ]
    claude.run_session(machine, shop, *writes, flags=["--worktree", "one"])
    assert (worktree / "made-here").exists()
    assert not (other / "a.txt").exists()
