"""Check that a deploy builds on the commit that was deployed last, so that it cannot undo another deploy."""

import subprocess

from afleet.pack import files
from afleet.pack.converge.messages import Origin
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo import dropped_commits, git, machine_config, tree

# Below the state directory. It holds a format version, the deployed commit, and its history's second commit.
LINEAGE_FILE = "/deploy/lineage"


def start_git_status(root: str) -> subprocess.Popen[bytes]:
    """Start `git status` on the deployed directories of `root`. Pass the process to `read_origin`."""
    directories = (*tree.SOURCE_DIRECTORIES, "deploy")
    return git.start_git(
        root, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-unormal", "--", *directories
    )


def read_origin(process: subprocess.Popen[bytes]) -> Origin:
    """Wait for the `git status` in `process`, and return HEAD's commit and whether there are changes."""
    stdout, _ = process.communicate()
    lines = stdout.decode(errors="replace").splitlines()
    commit = next((line.split()[2] for line in lines if line.startswith("# branch.oid ")), "(initial)")
    if commit == "(initial)":
        return Origin(commit=None, dirty=True)
    return Origin(commit=commit, dirty=any(not line.startswith("#") for line in lines))


def check_deployed_commit(root: str, origin: Origin, deployed: Origin | None, is_local: bool) -> None:
    """Raise unless `origin`, the state of the clone at `root`, contains or replaces the `deployed` commit."""
    deployed_commit = deployed["commit"] if deployed else None
    head = origin["commit"]
    if not deployed_commit or deployed_commit == head:
        return
    if head and git.is_ancestor(root, deployed_commit, head):
        return
    if deployed_commit in dropped_commits.read_dropped(root):
        return  # it was purged from the remote
    if deployed_commit in dropped_commits.read_superseded(root):
        return  # afleet advised the rebase that replaced it
    if head and git.is_ancestor(root, head, deployed_commit):
        cause = "is behind it"
    elif _is_in_reflog(root, deployed_commit):
        return  # this clone had that commit checked out, and amended or rebased it
    elif is_local and _has_changed_fleet(root, deployed_commit):
        return
    else:
        cause = "lacks that commit"
    raise AfleetError(
        f"The last deploy came from commit {deployed_commit[:10]}, and {root} {cause}.\n"
        "Pull first, with `afleet sync` or git. If you dropped that commit on purpose, "
        "add --force to `afleet deploy`."
    )


def check_adoption(root: str, origin: Origin, commit: str) -> None:
    """Raise unless the clone at `root` contains the adoption `commit`, or once had it checked out."""
    head = origin["commit"]
    if head and git.is_ancestor(root, commit, head):
        return
    if not _is_in_reflog(root, commit):
        raise AfleetError(
            f"This machine's setup was adopted in commit {commit[:10]}, and {root} lacks that commit.\n"
            "Sync both clones first, or use --force, which removes the adopted files and keys."
        )


def record_lineage(root: str, deployed: Origin) -> None:
    """Record which history `deployed` belongs to. The clone may be gone when the machine changes fleets."""
    path = get_local_paths().state + LINEAGE_FILE
    if (files.read_file(path) or b"").startswith(f"1 {deployed['commit']} ".encode()):
        return
    output = git.try_run_git(root, "rev-list", "--first-parent", deployed["commit"] or "HEAD")
    commits = (output or "").split()
    if not commits:
        return
    # The first commit can be the same in two new fleet repos. The second holds a machine's key.
    identifying_commit = commits[-2] if len(commits) > 1 else commits[0]
    files.write_private(path, f"1 {commits[0]} {identifying_commit}".encode())


def _is_in_reflog(root: str, commit: str) -> bool:
    return commit in (git.try_run_git(root, "reflog", "--format=%H") or "").split()


def _has_changed_fleet(root: str, deployed_commit: str) -> bool:
    """Return whether this machine is enrolled in `root`, and `deployed_commit` is of an unrelated history."""
    enrolment = machine_config.load_machine_config()
    lineage = (files.read_file(get_local_paths().state + LINEAGE_FILE) or b"").decode()
    header, _, identifying_commit = lineage.rpartition(" ")
    return (
        bool(enrolment and enrolment.repo == root)
        and header == f"1 {deployed_commit}"
        and git.try_run_git(root, "rev-parse", "--is-shallow-repository") == "false"
        and not git.is_ancestor(root, identifying_commit, "HEAD")
    )
