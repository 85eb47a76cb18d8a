"""A kill before any rename or git call leaves a state that the next command completes or undoes.

SIGKILL leaves the disk as it is at that moment. So each command runs once, an audit hook takes a snapshot
at each such point where the disk has changed, and each snapshot is then restored for the next command.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys

import pytest

from afleet.upgrade import installation
from tests.repo.transactions.forked import ForkedMachine

pytestmark = pytest.mark.slow


def compute_fingerprint(machine):
    """Return a summary of the machine's files. It omits git objects, which have no effect without a ref."""
    signatures = set(os.listdir(machine.home))
    for root in (
        machine.repo,
        machine.home / ".config/afleet/keys",
        machine.home.parent / "remote.git/refs/heads",
    ):
        for parent, directories, names in os.walk(root):
            directories[:] = [name for name in directories if name != "objects"]
            if "afleet-workspaces/" in parent:  # of a workspace, recovery reads only its records
                directories.clear()
                signatures.add(("workspace", *(name for name in sorted(names) if name.endswith(".json"))))
                names = [name for name in names if name == "journal.json"]
            signatures.update((parent, name, os.lstat(f"{parent}/{name}").st_mtime_ns) for name in names)
    return frozenset(signatures)


def iterate_kill_states(machine, *command, stdin_text="", prepare=lambda: None, directory=None):
    """Run `command`. Yield with its final state on disk, then with each state that a kill could leave.

    Only `directory` is copied and restored. The default contains every home and the remote.
    """
    directory = directory or machine.home.parent
    snapshots = machine.home.parent.with_name("snapshots")
    snapshots.mkdir()
    seen = set()
    is_copying = False

    def take_snapshot(event, arguments):
        nonlocal is_copying
        is_git_call = event == "subprocess.Popen" and arguments[1][0] == "git"
        is_removal = event == "os.remove" and os.path.isabs(arguments[0])
        if is_copying or not (is_git_call or is_removal or event in ("os.rename", "os.link")):
            return
        is_copying = True
        fingerprint = compute_fingerprint(machine)
        if fingerprint not in seen:
            seen.add(fingerprint)
            subprocess.run(["cp", "-a", directory, snapshots / f"{len(seen):03}"], check=True)
        is_copying = False

    def prepare_child():
        prepare()
        sys.addaudithook(take_snapshot)

    try:
        machine.run_afleet(*command, input=stdin_text, prepare=prepare_child)
        yield "final"
        paths = sorted(snapshots.iterdir())
        assert len(paths) >= 8
        for path in paths:
            shutil.rmtree(directory)
            path.rename(directory)
            yield path.name
    finally:
        shutil.rmtree(snapshots)


def add_uncommitted_work(machine):
    machine.write_repo_file("layers/global/staged.md", "staged\n")
    machine.run_git("add", "layers")
    machine.write_repo_file("layers/global/staged.md", "staged, then edited\n")
    machine.write_repo_file("layers/global/untracked.md", "untracked\n")


def prepare_edit_inputs(machine):
    machine.run_afleet("project", "add", "blog", "code/blog")
    machine.write(".claude/commands/review.md", "Review this.\n")
    machine.write(
        "old/fleet.yaml", "fleet:\n  - {name: shop, repo: me/shop, path: ../shop, template: python-uv}\n"
    )
    machine.write("afleet.whl", "")
    for name in ("machines", "projects", "fleet"):
        with open(machine.repo / f"inventory/{name}.yaml", "a") as file:
            file.write("# uncommitted\n")
    add_uncommitted_work(machine)


def mock_installer():
    installation.build_environment = lambda requirement: contextlib.nullcontext(("venv", {"version": "9.0"}))
    installation.check_repo_readable = installation.switch_environment = lambda *arguments: None


def assert_atomic(machine, command, directory):
    """Assert that recovery after any kill of `command` gives the state before it or the state after it."""
    before = machine.read_repo_state()
    outcomes = []
    for snapshot_name in iterate_kill_states(
        machine, *command.split(), stdin_text="new value", prepare=mock_installer, directory=directory
    ):
        if snapshot_name == "final":
            after = machine.read_repo_state()
            assert after["head"] != before["head"]
            assert "uncommitted" not in machine.run_git("show", "--format=", "--", "inventory")
            continue
        machine.run_afleet("machine", "list")
        state = machine.read_repo_state()
        assert state in (before, after), snapshot_name
        assert not machine.list_temporary_files(), snapshot_name
        outcomes.append(state == after)
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {False, True}


@pytest.mark.parametrize(
    "command",
    [
        "machine add tablet",
        "machine remove server --yes",
        "project add notes code/notes",
        "project remove blog",
        "secret set NEW",
        "secret remove OLD",
        "secret rekey OLD --machines laptop",
        "adopt --yes",
        "import old/fleet.yaml",
        "upgrade afleet.whl",
    ],
)
def test_killed_edit_is_atomic(fleet, command):
    prepare_edit_inputs(fleet.laptop)
    assert_atomic(fleet.laptop, command, fleet.laptop.repo)


def test_killed_first_secret_leaves_recovery_key_only_with_its_commit(clean_machine):
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh")
    (clean_machine.repo / ".git/hooks/pre-commit").unlink()
    assert_atomic(clean_machine, "secret set FIRST", clean_machine.home)


def test_killed_fast_forward_is_atomic(fleet):
    laptop = fleet.laptop
    desktop = fleet.desktop
    for name in ("changed.md", "becomes-directory", "becomes-file/inner.md", "removed/last.md"):
        laptop.write_repo_file(f"overlays/all/claude/{name}", "first\n")
    laptop.commit()
    laptop.run_git("push", "-q", "origin", "main")
    desktop.run_git("pull", "-q")
    laptop.run_git("rm", "-rq", "overlays")
    for name in ("changed.md", "becomes-directory/inner.md", "becomes-file", "added/run.sh"):
        laptop.write_repo_file(f"overlays/all/claude/{name}", "second\n", 0o755)
    (laptop.repo / "overlays/all/claude/link.md").symlink_to("changed.md")
    laptop.commit()
    laptop.run_git("push", "-q", "origin", "main")
    add_uncommitted_work(desktop)
    before = desktop.read_repo_state()
    outcomes = set()
    for snapshot_name in iterate_kill_states(desktop, "sync", "--unattended", directory=desktop.repo):
        if snapshot_name == "final":
            after = desktop.read_repo_state()
            assert after["head"] == laptop.run_git("rev-parse", "HEAD")
            status = desktop.run_git("status", "--short")
            assert status == "AM layers/global/staged.md\n?? layers/global/untracked.md"
            continue
        desktop.run_afleet("machine", "list")
        state = desktop.read_repo_state()
        assert state in (before, after), snapshot_name
        assert not desktop.list_temporary_files(), snapshot_name
        outcomes.add(state["head"])
    assert len(outcomes) == 2


def check_repeat_completes(machine, command, check_result):
    """Assert that after any kill of `command`, recovery leaves a clean repo and a repeat completes it."""
    repeated_states = set()
    for snapshot_name in iterate_kill_states(machine, *command):
        if snapshot_name != "final":
            machine.run_afleet("--repo", machine.repo, "machine", "list", expected_exit_code=None)
            assert not machine.list_temporary_files(), snapshot_name
            if (machine.repo / ".git").exists():
                assert machine.run_git("status", "--porcelain") == "", snapshot_name
            key = frozenset(signature[:2] for signature in compute_fingerprint(machine)), read_heads(machine)
            if key in repeated_states:
                continue
            repeated_states.add(key)
            machine.run_afleet(*command)
        assert machine.run_git("status", "--porcelain") == "", snapshot_name
        assert not machine.list_temporary_files(), snapshot_name
        check_result()


def read_heads(machine):
    return tuple(path.read_text() for path in sorted(machine.home.parent.glob("**/refs/heads/main")))


def test_killed_init_is_completed_by_a_repeat(clean_machine):
    def check_result():
        assert clean_machine.run_git("log", "--format=%s") == "Add machine fresh\nStart the fleet repo"
        assert [entry["name"] for entry in clean_machine.run_json("machine", "list") if entry["this"]] == [
            "fresh"
        ]
        assert clean_machine.run_git("remote") == "origin"
        assert (clean_machine.repo / ".git/hooks/pre-commit").exists()

    check_repeat_completes(
        clean_machine,
        ["init", clean_machine.repo, "--machine", "fresh", "--remote", "/none.git"],
        check_result,
    )


def test_killed_join_is_completed_by_a_repeat(fleet):
    tablet = ForkedMachine("tablet", fleet.directory / "tablet")
    for machine in (fleet.laptop, fleet.desktop, fleet.server):
        shutil.rmtree(machine.home)  # they would be most of each copy

    def check_result():
        assert tablet.run_git("rev-parse", "HEAD") == tablet.run_git("rev-parse", "main", cwd=fleet.remote)
        assert len(tablet.run_git("for-each-ref", "refs/afleet/join", cwd=fleet.remote).splitlines()) == 1

    check_repeat_completes(tablet, ["join", fleet.remote, tablet.repo, "--machine", "tablet"], check_result)


def test_killed_approval_is_atomic(fleet):
    tablet = ForkedMachine("tablet", fleet.directory / "tablet")
    laptop = fleet.laptop
    tablet.run_afleet("join", fleet.remote, tablet.repo, "--machine", "tablet")
    assert_atomic(laptop, "machine approve tablet --yes", laptop.repo)


def test_killed_fleet_key_creation_leaves_one_matching_recovery_key(clean_machine):
    remote = clean_machine.home.parent / "remote.git"
    clean_machine.run_git("init", "-q", "--bare", remote, cwd=clean_machine.home)
    clean_machine.run_afleet("init", clean_machine.repo, "--machine", "fresh", "--remote", remote)
    clean_machine.run_git("push", "-q", "origin", "main")

    def check_result():
        assert len(list(clean_machine.repo.glob("secrets/afleet-ledger-*.age"))) == 1
        [path] = clean_machine.home.glob("afleet-recovery-key*")
        assert path.read_text().split()[3] in clean_machine.run_git(
            "show", "main:inventory/fleet.yaml", cwd=remote
        )
        assert not list(clean_machine.home.glob(".config/afleet/keys/*recovery*"))

    check_repeat_completes(clean_machine, ["sync"], check_result)


def kill_in_hook(machine, hook, condition, *command):
    """Run `command`, and SIGKILL afleet and its git from `hook`, while git holds its lock files."""
    path = machine.write(
        machine.repo / ".git/hooks" / hook, f"#!/bin/sh\n! {condition} || kill -9 $AFLEET_PID 0\n", 0o755
    )
    machine.run_afleet(
        *command,
        expected_exit_code=-signal.SIGKILL,
        prepare=lambda: os.environ.update(AFLEET_PID=str(os.getpid())),
    )
    path.unlink()
    # git can outlive afleet by a moment, and no command recovers a workspace that git still locks.
    for lock_path in machine.repo.glob(".git/afleet-workspaces/*/lock"):
        with open(lock_path) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)


@pytest.mark.parametrize("next_command", ["status", "deploy --files-only", "history --all"])
def test_any_command_recovers_an_edit_whose_git_was_killed(fleet, next_command):
    laptop = fleet.laptop
    laptop.sync()
    before = laptop.read_repo_state()
    kill_in_hook(
        laptop, "reference-transaction", '[ "$1" = prepared ]', "machine", "remove", "server", "--yes"
    )
    assert (laptop.repo / ".git/refs/heads/main.lock").exists()
    assert "is now undone" in laptop.run_afleet(*next_command.split(), expected_exit_code=None).output
    assert laptop.read_repo_state() == before
    assert not laptop.list_temporary_files()
    laptop.run_afleet("machine", "remove", "server", "--yes")


def test_sync_removes_locks_of_killed_fetch(fleet):
    fleet.laptop.run_afleet("project", "add", "blog", "blog")
    fleet.laptop.run_git("push", "-q", "origin", "main")
    kill_in_hook(fleet.desktop, "reference-transaction", '[ "$1" = prepared ]', "sync", "--unattended")
    assert list(fleet.desktop.repo.glob(".git/refs/**/*.lock"))
    assert "Pulled 1 commit" in fleet.desktop.sync("--unattended")


def test_recovery_keeps_what_the_user_changed_after_the_kill(fleet):
    laptop = fleet.laptop
    kill_in_hook(laptop, "pre-commit", "true", "machine", "remove", "server", "--yes")
    (laptop.repo / ".git/index.lock").unlink()
    add_uncommitted_work(laptop)
    with open(laptop.repo / "inventory/machines.yaml", "a") as file:
        file.write("# mine\n")
    assert "machines.yaml was modified since then" in laptop.run_afleet("machine", "list").output
    assert laptop.run_git("status", "--short").splitlines() == [
        "M inventory/machines.yaml",
        "AM layers/global/staged.md",
        "?? layers/global/untracked.md",
    ]


def test_recovery_in_a_copied_repo_does_not_change_the_original(fleet):
    laptop = fleet.laptop
    kill_in_hook(laptop, "pre-commit", "true", "machine", "remove", "server", "--yes")
    interrupted = laptop.read_repo_state()
    copy = ForkedMachine("copy", fleet.directory / "copy")
    shutil.copytree(laptop.repo, copy.repo)
    assert "server" in copy.run_afleet("--repo", copy.repo, "machine", "list").output
    assert copy.run_git("status", "--porcelain") == ""
    assert laptop.read_repo_state() == interrupted
