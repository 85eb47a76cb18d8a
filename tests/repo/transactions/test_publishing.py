"""The commits that sync refuses to pull from the remote or to push there."""

import subprocess

import pytest

from afleet.vault import cipher, keys
from tests.repo.transactions.forked import ForkedMachine
from tests.repo.transactions.helpers import commit_note, list_remote_subjects, run_advised_command

pytestmark = pytest.mark.slow

PROTECTION_HOOK = '#!/bin/sh\n[ "$1" != refs/heads/main ] || { echo "protected branch"; exit 1; }\n'


def list_readable_values(fleet, machine):
    """Return the plaintext of each age file among the remote's objects that `machine` can decrypt."""
    key = keys.load_machine_key(f"{machine.home}/.config/afleet")
    values = set()
    for line in machine.run_git("rev-list", "--all", "--objects", cwd=fleet.remote).splitlines():
        if line.endswith(".age"):
            data = subprocess.check_output(["git", "-C", fleet.remote, "cat-file", "blob", line.split()[0]])
            try:
                values.add(cipher.decrypt_value(data, [key], line))
            except cipher.NotARecipientError:
                continue
    return values


def get_secret_state(machine, name):
    return next(entry["state"] for entry in machine.run_json("secret", "list") if entry["name"] == name)


def remove_server(fleet):
    assert "Revoke its access" in fleet.laptop.run_afleet("machine", "remove", "server", "--yes").output
    fleet.laptop.sync()


def test_invalid_commit_is_not_pushed_even_if_the_working_tree_is_valid(fleet):
    laptop = fleet.laptop
    path = laptop.write_repo_file("overlays/desktop/secrets.yaml", "files: {~/.token: '${secret:MISSING}'}\n")
    laptop.commit("invalid")
    path.unlink()
    assert 'needs secret "MISSING"' in laptop.sync(expected_exit_code=1)
    assert "invalid" not in list_remote_subjects(fleet)
    laptop.commit("corrected")
    assert "Pushed 2 commits" in laptop.sync()


@pytest.mark.parametrize("ignored_path", ["new.md", "new.md/mine.txt"])
def test_fast_forward_keeps_an_ignored_file(fleet, ignored_path):
    commit_note(fleet.laptop, "new")
    fleet.laptop.run_git("push", "-q", "origin", "main")
    fleet.desktop.write(fleet.desktop.repo / ".git/info/exclude", "new.md\n")
    fleet.desktop.write_repo_file(f"overlays/all/claude/{ignored_path}", "mine\n")
    before = fleet.desktop.read_repo_state()
    assert "would be overwritten" in fleet.desktop.sync("--unattended", expected_exit_code=1)
    assert fleet.desktop.read_repo_state() == before


@pytest.mark.parametrize("has_own_commit", [False, True])
@pytest.mark.parametrize("received_by", ["sync", "git pull", "join"])
def test_purged_commit_is_not_published_again(fleet, received_by, has_own_commit):
    laptop = fleet.laptop
    desktop = fleet.desktop
    commit_note(laptop, "purged")
    laptop.run_git("push", "-q", "origin", "main")
    if received_by == "join":
        desktop.run("rm", "-rf", desktop.repo)
        desktop.run_afleet("join", fleet.remote, desktop.repo)
    elif received_by == "sync":
        desktop.sync()
    else:
        desktop.run_git("pull", "-q")
    laptop.run_git("reset", "-q", "--hard", "HEAD~")
    if has_own_commit:
        commit_note(laptop, "replacement")
        commit_note(desktop, "own")
    laptop.run_git("push", "-q", "--force", "origin", "main")
    desktop.run_git("fetch", "-q")
    assert "was rewritten" in desktop.sync("--unattended", expected_exit_code=1)
    run_advised_command(desktop, desktop.sync(expected_exit_code=1))
    desktop.sync()
    subjects = list_remote_subjects(fleet)
    assert "purged" not in subjects
    assert ("own" in subjects) == has_own_commit
    assert not (desktop.claude / "purged.md").exists()


@pytest.mark.parametrize(
    ("command", "has_own_commit"),
    [
        ("git pull -q {url} main && rm .git/FETCH_HEAD", False),
        ("git pull --no-rebase file://{url}/ main && rm .git/FETCH_HEAD", True),
        ("git pull --rebase ../../remote.git HEAD && rm .git/FETCH_HEAD", True),
        ("git fetch {url} main && git reset --hard FETCH_HEAD", False),
    ],
)
def test_purged_commit_that_was_pulled_by_url_is_not_published_again(fleet, command, has_own_commit):
    laptop = fleet.laptop
    desktop = fleet.desktop
    commit_note(laptop, "purged")
    laptop.run_git("push", "-q", "origin", "main")
    if has_own_commit:
        commit_note(desktop, "own")
    desktop.run("sh", "-c", command.format(url=fleet.remote), cwd=desktop.repo)
    laptop.run_git("push", "-q", "--force", "origin", "HEAD~:main")
    run_advised_command(desktop, desktop.sync(expected_exit_code=1))
    if "--rebase" in command:  # the deployed commit is then gone
        desktop.run(
            "sh", "-c", "git reflog expire --expire=now --all && git gc -q --prune=now", cwd=desktop.repo
        )
    desktop.sync()
    subjects = list_remote_subjects(fleet)
    assert "purged" not in subjects
    assert ("own" in subjects) == has_own_commit


def test_commits_pulled_from_another_branch_or_repository_are_published(fleet):
    laptop = fleet.laptop
    desktop = fleet.desktop
    commit_note(laptop, "topic")
    laptop.run_git("push", "-q", "origin", "HEAD:refs/heads/topic")
    desktop.run_git("pull", "-q", fleet.remote, "topic")
    commit_note(laptop, "default")
    laptop.run_git("push", "-q", "origin", "HEAD:refs/heads/default")
    laptop.run_git("symbolic-ref", "HEAD", "refs/heads/default", cwd=fleet.remote)
    desktop.run_git("pull", "-q", fleet.remote)
    commit_note(laptop, "unpublished")
    desktop.run_git("pull", "-q", laptop.repo, "main")
    assert "Pushed 3 commits" in desktop.sync()


def test_deleted_remote_branch_is_restored_only_on_request(fleet):
    fleet.laptop.run_git("update-ref", "-d", "refs/heads/main", cwd=fleet.remote)
    output = fleet.desktop.sync(expected_exit_code=1)
    assert not fleet.desktop.run_git("ls-remote", "--heads", fleet.remote)
    run_advised_command(fleet.desktop, output)
    fleet.desktop.sync()


@pytest.mark.parametrize("name", ["NEW", "OLD"])
def test_secret_from_a_stale_clone_is_not_published_for_a_removed_machine(fleet, name):
    desktop = fleet.desktop
    readable_before = list_readable_values(fleet, fleet.server)
    remove_server(fleet)
    desktop.run_afleet("secret", "set", name, input="first value")
    commit_note(desktop, "between")
    desktop.run_afleet("secret", "set", name, input="second value")
    assert "Rewrote the unpublished commits" in desktop.sync()
    assert list_readable_values(fleet, fleet.server) == readable_before
    assert "between" in list_remote_subjects(fleet)
    fleet.laptop.sync()
    assert fleet.laptop.run_afleet("secret", "get", name).output.strip() == "second value"
    assert get_secret_state(desktop, name) == "ok"


def test_secret_set_before_a_removal_in_the_same_clone_is_not_published_for_it(fleet):
    readable_before = list_readable_values(fleet, fleet.server)
    fleet.laptop.run_afleet("secret", "set", "NEW", input="new value")
    remove_server(fleet)
    assert list_readable_values(fleet, fleet.server) == readable_before


def test_rekey_on_a_stale_clone_keeps_the_exposure_of_the_old_value(fleet):
    remove_server(fleet)
    fleet.desktop.run_afleet("secret", "rekey", "OLD", "--overlays", "all", "--machines", "server")
    fleet.desktop.sync()
    assert get_secret_state(fleet.desktop, "OLD") == "replace"


def test_unreadable_secret_for_a_removed_machine_stops_the_push_until_it_is_set_again(fleet):
    desktop = fleet.desktop
    readable_before = list_readable_values(fleet, fleet.server)
    remove_server(fleet)
    desktop.run_afleet("secret", "set", "NEW", "--machines", "laptop,server", input="first value")
    assert "afleet secret set NEW" in desktop.sync(expected_exit_code=1)
    desktop.run_afleet("secret", "set", "NEW", input="second value")
    desktop.sync()
    assert list_readable_values(fleet, fleet.server) == readable_before
    assert b"second value" in list_readable_values(fleet, fleet.laptop)


def test_two_new_values_of_one_secret_conflict(fleet):
    for machine in (fleet.laptop, fleet.desktop):
        machine.run_afleet("secret", "set", "OLD", input=machine.name)
    fleet.laptop.sync()
    assert "conflict in: secrets/OLD" in fleet.desktop.sync(expected_exit_code=1)


def test_sync_accepts_a_squash_merge_of_the_advised_pull_request(fleet):
    laptop = fleet.laptop
    laptop.write(fleet.remote / "hooks/update", PROTECTION_HOOK, 0o755)
    commit_note(laptop, "proposed")
    output = laptop.sync(expected_exit_code=1)
    assert "protected branch" in output
    assert "network" not in output
    run_advised_command(laptop, output)
    squashed = laptop.run_git(
        "commit-tree", "-p", "main", "-m", "squashed", "afleet/laptop^{tree}", cwd=fleet.remote
    )
    laptop.run_git("update-ref", "refs/heads/main", squashed, cwd=fleet.remote)
    laptop.sync()
    assert laptop.run_git("rev-parse", "HEAD") == squashed


def test_fleet_key_reaches_a_protected_branch_by_pull_request(clean_machine):
    remote = clean_machine.home / "remote.git"
    clean_machine.run_git("init", "-q", "--bare", remote, cwd=clean_machine.home)
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh", "--remote", remote)
    clean_machine.run_git("push", "-q", "origin", "main")
    clean_machine.write(remote / "hooks/update", PROTECTION_HOOK, 0o755)
    assert '"afleet/fleet-key"' in clean_machine.sync(expected_exit_code=1)
    proposal = clean_machine.run_git("rev-parse", "afleet/fleet-key", cwd=remote)
    clean_machine.sync(expected_exit_code=1)
    assert clean_machine.run_git("rev-parse", "afleet/fleet-key", cwd=remote) == proposal
    clean_machine.run_git("update-ref", "refs/heads/main", proposal, cwd=remote)
    assert "Made the recovery key" in clean_machine.sync()
    assert not clean_machine.run_json("ledger", "status")["trouble"]


@pytest.mark.parametrize("remote_format", ["sha1", "sha256"])
def test_fleet_works_where_git_defaults_to_sha256(clean_machine, remote_format):
    other = ForkedMachine("other", clean_machine.home.with_name("other"))
    remote = clean_machine.home / "remote.git"
    clean_machine.run_git(
        "init", "-q", "--bare", f"--object-format={remote_format}", remote, cwd=clean_machine.home
    )
    for machine in (clean_machine, other):
        machine.env["GIT_DEFAULT_HASH"] = "sha256"  # what init.defaultObjectFormat sets, from git 2.47
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh", "--remote", remote)
    clean_machine.sync()
    other.run_afleet("join", remote, other.repo, "--machine", "other")
    clean_machine.run_afleet("machine", "approve", "other", "--yes")
    commit_note(other, "diverged")
    assert "Merged 1 commit" in other.sync()


def test_object_format_mismatch_is_reported(clean_machine):
    remote = clean_machine.home / "remote.git"
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh", "--remote", remote)
    clean_machine.run_git("init", "-q", "--bare", "--object-format=sha256", remote)
    assert "git init --bare --object-format=sha1" in clean_machine.sync(expected_exit_code=1)
