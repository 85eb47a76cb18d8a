"""`afleet status` reports unreachable machines from the ledger."""

import random
import shutil
import time

import pytest

from afleet import __version__
from afleet.pack.ledger.store import Ledger
from afleet.pack.status import machines
from tests.deploy.stat_cache_helpers import PLANNER_MODULE, run_with_import_trace
from tests.support.hooks import run_hook

DEPLOY_REPORT = {"commit": "c0ffee" * 7, "dirty": True, "drift": 2}


@pytest.mark.slow
def test_unreachable_machine_shows_its_last_report(machine, second_machine):
    (second_machine.plugin / "pack/hooks/run.py").write_text("oops(")
    run_hook(second_machine, "PreToolUse", second_machine.home)
    second_machine.run_afleet("sync", expected_exit_code=1)
    machine.run_afleet("sync")
    [status] = machine.run_json("status", "desk")
    assert status["commit"] == second_machine.run_git("rev-parse", "HEAD")
    assert status["version"] == __version__
    assert status["reached"] is False
    assert status["drift"] == 1
    assert "PreToolUse" in status["failing_hooks"]
    assert 0 < time.time() - status["last_contact"] < 180


@pytest.mark.slow
def test_sync_without_changes_pushes_nothing(second_machine, remote):
    refs_before = second_machine.run_git("for-each-ref", cwd=remote)
    second_machine.run_afleet("sync")
    second_machine.run_afleet("sync", "--unattended")
    assert second_machine.run_git("for-each-ref", cwd=remote) == refs_before


@pytest.mark.slow
def test_cached_status_shows_a_report_newer_than_the_stat_cache(machine):
    machine.run_afleet("machine", "add", "desk")
    assert "Nothing reaches desk" in machine.run_afleet("deploy").stdout
    assert "never" in machine.run_afleet("status").stdout
    machines.record_contact(Ledger(str(machine.state), "laptop"), "desk", time.time(), deploy=DEPLOY_REPORT)
    cached = run_with_import_trace(machine, "status")
    planned = run_with_import_trace(machine, "status", "laptop", "desk")
    assert PLANNER_MODULE not in cached.modules
    assert PLANNER_MODULE in planned.modules
    assert "c0ffeec0ff + uncommitted" in cached.stdout
    assert cached.stdout == planned.stdout


def test_unchanged_report_is_published_once_an_hour(tmp_path):
    ledger = Ledger(str(tmp_path), "desk")
    now = time.time()

    def report_and_count(elapsed_seconds, **changes):
        machines.record_contact(ledger, "desk", now + elapsed_seconds, deploy=DEPLOY_REPORT | changes)
        ledger.flush_checkpoints()
        return ledger.get_last_seq(ledger.origin)

    assert [report_and_count(seconds) for seconds in (0, 900, 3000, 3700)] == [1, 1, 1, 2]
    assert report_and_count(900, drift=0) == 3


def test_status_is_independent_of_the_order_of_reports(tmp_path):
    rng = random.Random(5)
    source = Ledger(str(tmp_path / "source"), "desk")
    for number in range(30):
        health = {"health": {"version": str(number)}} if rng.random() < 0.4 else {}
        source.append(
            machines.CONTACT_KIND, {"name": rng.choice("ab"), "deploy": {"drift": number}, **health}
        )
    events = list(source.select_events_after(source.origin, 0)) * 2
    for attempt in range(5):
        rng.shuffle(events)
        replica = Ledger(str(tmp_path / str(attempt)), "laptop")
        replica.ingest_events(events)
        assert machines.get_machine_reports(replica) == machines.get_machine_reports(source)


@pytest.mark.slow
def test_standalone_machine_can_join_another_fleet(machine, remote, new_machine):
    second = new_machine("second")
    second.run_afleet("init", second.repo, "--machine", "second")
    second.run_afleet("deploy")
    shutil.rmtree(second.repo)
    second.run_afleet("join", remote, second.repo)
    machine.run_afleet("machine", "approve", "second", "--yes")
    second.run_afleet("sync")
    assert second.run_json("status", "second")[0]["commit"] == machine.run_git("rev-parse", "HEAD")


@pytest.mark.slow
def test_deploy_from_a_newly_enrolled_clone_without_the_deployed_commit_fails(machine):
    machine.run_git("clone", "-q", machine.repo, machine.home / "clone")
    machine.add_project("shop")
    machine.run_afleet("deploy")
    machine.run_afleet("init", machine.home / "clone")
    assert "lacks that commit" in machine.run_afleet("deploy", expected_exit_code=1).output
