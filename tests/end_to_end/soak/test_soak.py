import subprocess
import sys

import pytest

from soak.expectations import Expectations, create_marker
from tests.support import claude
from tests.support.machine import CHECKOUT, require_program


@pytest.mark.slow
def test_the_quick_soak_loses_nothing(package_caches):
    claude.get_client_command()
    require_program("faketime")
    command = ["env", *(f"{name}={value}" for name, value in package_caches.items()), sys.executable]
    command += ["-m", "soak", "--quick", "--source", CHECKOUT]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok    audit" in result.stdout
    assert "3 of 3 routine ones" in result.stdout


def test_each_check_fails_on_a_loss(machine):
    machine.run_afleet("deploy")
    expectations = Expectations()
    expectations.messages.add(create_marker("mail"))
    expectations.handovers.add(create_marker("next"))
    expectations.foreign.append((machine, ".gitconfig", create_marker("rule")))
    expectations.check_mail(machine)
    expectations.check_handovers(machine)
    expectations.check_foreign()
    denial = {"hook_name": "PreToolUse", "exit_code": 0, "stdout": '{"permissionDecision": "deny"}'}
    expectations.check_hooks(machine, [denial, {"hook_name": "Stop", "exit_code": 2}], [], may_fail=True)
    expected = ("messages lost", "handovers lost", ".gitconfig lost", "PreToolUse blocked", "Stop blocked")
    assert all(text in fault for text, fault in zip(expected, expectations.faults, strict=True))
