"""A machine is removed on a clone that lacks the remote's newest secrets."""

import json

import pytest

from tests.repo.transactions.helpers import commit_note

pytestmark = pytest.mark.slow


def read_remote_sidecar(fleet, name):
    return json.loads(fleet.laptop.run_git("show", f"main:secrets/{name}.json", cwd=fleet.remote))


def remove_server_on_stale_clone(fleet, *set_arguments):
    fleet.desktop.run_afleet("secret", "set", *set_arguments, input="new value")
    fleet.desktop.sync()
    fleet.laptop.run_afleet("machine", "remove", "server", "--yes")


@pytest.mark.parametrize(("name", "is_merged_by_git"), [("NEW", False), ("NEW", True), ("OLD", False)])
def test_merged_secret_is_rekeyed_and_reported(fleet, name, is_merged_by_git):
    laptop = fleet.laptop
    remove_server_on_stale_clone(fleet, name)
    if is_merged_by_git:
        laptop.run_git("pull", "-q", "--no-rebase", "origin", "main")
    laptop.write_repo_file("overlays/all/claude/draft.md", "uncommitted\n")
    output = laptop.sync()
    assert list(read_remote_sidecar(fleet, name)["recipients"]) == ["desktop", "laptop"]
    assert "Revoke each value" in output
    assert f"  afleet secret set {name}\n" in output
    assert "secret set afleet-ledger" not in output
    assert laptop.run_git("status", "--porcelain", "-uall") == "?? overlays/all/claude/draft.md"
    assert laptop.run_afleet("secret", "get", name).output.strip() == "new value"
    commit_note(laptop, "later")
    assert "Revoke" not in laptop.sync()


def test_unreadable_merged_secret_is_reported_as_pending(fleet):
    remove_server_on_stale_clone(fleet, "NEW", "--machines", "desktop,server")
    output = fleet.laptop.sync()
    assert "  afleet secret set NEW\n" in output
    assert "`afleet secret rekey` on desktop" in output
    assert read_remote_sidecar(fleet, "NEW")["machines"] == ["desktop"]
