"""Join requests: a new machine pushes one to its own ref, and a member of the fleet approves it."""

import contextlib
import hashlib
import json
import os
import re
from typing import NamedTuple

from afleet.inventory.service import check_name
from afleet.membership import init, starter
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import get_local_paths, is_fleet_repo
from afleet.progress import ProgressCallback
from afleet.repo import (
    attributes,
    git,
    interrupted,
    inventory,
    machine_config,
    pre_commit_hook,
    schema,
    settings,
)
from afleet.repo.checkout import move_branch
from afleet.repo.edit import RepoEdit, open_edit
from afleet.repo.remote_refs import FETCHED_REF_PREFIX, list_remote_tips
from afleet.repo.transaction import guard_git_locks, lock_repo, update_refs
from afleet.repo.workspace import open_workspace
from afleet.repo_exchange import commits
from afleet.repo_exchange.rewrite_detection import RemoteHistory
from afleet.secrets import service as secret_service
from afleet.vault import keys
lazy from afleet.ledger.membership import read_membership_tree
lazy from afleet.vault.fleet_key import parse_membership

FORMAT = 1
REQUEST_REF_PREFIX = "refs/afleet/join/"  # on the remote, and as last fetched
OWN_REQUEST_REF = "refs/afleet/waiting"  # in a clone whose machine has not yet seen its approval
MAX_REQUEST_BYTES = 4096
MAX_REQUEST_COUNT = 200
URL_WITH_CREDENTIAL = re.compile(r"://[^/@]*:(?!\d+/)[^@]*@|://.*\?.*=")  # a password, or a query


class JoinRequest(NamedTuple):
    name: str
    key: str

    @property
    def fingerprint(self) -> str:
        return keys.format_fingerprint(self.key)

    @property
    def ref(self) -> str:
        """A digest, since not every name is a valid ref and two requests may have the same name."""
        return REQUEST_REF_PREFIX + hashlib.sha256(f"{self.name}\n{self.key}".encode()).hexdigest()[:32]


def request_to_join(
    url: str, directory: str | None, machine: str | None, report_progress: ProgressCallback
) -> tuple[JoinRequest, bool]:
    """Clone `url`, configure this machine and push its request. Return it, and whether it needs approval."""
    _validate_url(url)
    existing_config = None if machine and directory else machine_config.load_machine_config()
    name = machine or (existing_config.machine if existing_config else init.get_default_machine_name())
    check_name("machine", name)
    if name in inventory.RESERVED_MACHINE_NAMES:
        raise UsageError(f'"{name}" cannot name a machine. Choose another with --machine.')
    default_root = existing_config.repo if existing_config else get_local_paths().home + "/fleet"
    root = os.path.abspath(directory or default_root)
    if os.path.exists(url):
        url = os.path.abspath(url)
    interrupted.recover_if_needed(root)
    if is_fleet_repo(root):
        _update_fleet_repo(url, root, report_progress)
    else:
        _clone_fleet_repo(url, root)
    remote = _require_remote(root)
    pre_commit_hook.install_hook(root)
    request = JoinRequest(name, keys.ensure_machine_key())
    existing_machine = RepoEdit(root).fleet.machines.get(name)
    needs_approval = not existing_machine or existing_machine.key != request.key
    if needs_approval:
        _publish_request(root, remote, request)
    machine_config.save_machine_config(machine_config.MachineConfig(name, root))
    return request, needs_approval


def _validate_url(url: str) -> None:
    """Raise without quoting `url` if it has a credential, which git would also store in the clone."""
    if URL_WITH_CREDENTIAL.search(url) or ("://" in url and mask_credentials(url) != url):
        raise UsageError("The URL holds a password or token. Remove it, and use git's credential helper.")
    for _, message in inventory.REMOTE(url.strip(), ("The URL",)):
        raise UsageError(message)


def _update_fleet_repo(url: str, root: str, report_progress: ProgressCallback) -> None:
    """Bring the existing fleet repo `root` to the newest commit of `url`, unless that would lose work."""
    own_work = starter.find_own_work(root, url)
    if not own_work:
        _replace_starter(url, root, report_progress)
    elif url in (settings.read_remote_url(root), git.try_run_git(root, "config", "remote.origin.url")):
        pull_commits(root)
    else:
        raise AfleetError(
            f"{root} is another fleet repo, with {own_work}. Nothing was changed.\n{_format_advice(root)}"
        )


def _format_advice(root: str) -> str:
    return (
        f"Join into a new directory, such as {root}-shared: it is DIR for `afleet join`, and --repo for "
        f"setup.sh. After the approval, copy what you need from {root} into it, then run `afleet sync`."
    )


def _replace_starter(url: str, root: str, report_progress: ProgressCallback) -> None:
    """Turn the starter `root` into a clone of `url`. It stays a starter until the last, atomic step.

    This is done in place, so that a shell in `root` stays valid and the reflog keeps the deployed commit.
    """
    head = git.run_git(root, "rev-parse", "HEAD")
    refspec = "+refs/remotes/origin/*:refs/remotes/origin/*"
    with open_workspace(root) as workspace:
        clone = workspace.path + "/clone"
        _clone_git_directory(url, clone)
        if git.require_repository(clone).object_format != git.require_repository(root).object_format:
            raise AfleetError(f"{root} and {url} have different object formats.\n{_format_advice(root)}")
        branch = commits.get_current_branch(clone)
        remote = _require_remote(clone)
        with guard_git_locks(root, "config", "HEAD", f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"):
            git.run_git(root, *git.NO_MAINTENANCE_OPTIONS, "fetch", "--quiet", "--no-tags", clone, refspec)
            for key, value in {
                "remote.origin.url": url,
                "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
                attributes.CONFIG_KEY: os.devnull,
            }.items():
                git.run_git(root, "config", key, value)
            git.run_git(root, "branch", "-M", branch)
            git.run_git(root, "branch", "--quiet", f"--set-upstream-to=origin/{branch}")
    commit = git.run_git(root, "rev-parse", f"refs/remotes/origin/{branch}")
    RemoteHistory(root, remote, branch, FETCHED_REF_PREFIX + branch).record_seen(commit)
    is_unrelated = not git.is_ancestor(root, head, commit)
    if is_unrelated:
        update_refs(root, {starter.PREVIOUS_HEAD_REF: head})
    if commit != head:
        with lock_repo(root):
            move_branch(root, head, commit, "Check out the fleet repo")
    if is_unrelated:
        report_progress(f"Replaced the unchanged starter repo in {root} with the fleet's.")


def _clone_fleet_repo(url: str, root: str) -> None:
    """Clone in two atomic steps, the git directory and the checkout, so that a killed clone can resume."""
    existed = os.path.lexists(root)
    contents = os.listdir(root) if os.path.isdir(root) else None
    is_resumed = (
        contents == [".git"]
        and git.try_run_git(root, "config", "remote.origin.url") == url
        and not git.get_head(root)
    )
    if existed and contents != [] and not is_resumed:
        raise AfleetError(f"{root} is not empty, and is not a clone of {url}. Name a new or empty directory.")
    if not is_resumed:
        os.makedirs(root, exist_ok=True)
        try:
            with open_workspace(root) as workspace:
                _clone_git_directory(url, workspace.path + "/clone")
                os.rename(workspace.path + "/clone/.git", root + "/.git")
        except BaseException:
            if not existed:
                with contextlib.suppress(OSError):
                    os.rmdir(root)
            raise
    branch = commits.get_current_branch(root)
    commit = git.try_run_git(root, "rev-parse", "--quiet", "--verify", f"refs/remotes/origin/{branch}")
    if not commit:
        raise AfleetError(f"{root} is an empty clone of {url}. Remove it, then join again.")
    with lock_repo(root):
        move_branch(root, None, commit, "Check out the fleet repo")


def _clone_git_directory(url: str, clone: str) -> None:
    """Clone and validate. The fleet's branch is left unborn, for `move_branch` to check out."""
    git.run_git_remote("/", url, ["clone", "--quiet", "--origin", "origin", attributes.CLONE_OPTION], clone)
    # A bare repository's HEAD can name a branch that was never pushed.
    branches = git.run_git(
        clone, "for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes/origin"
    ).split()
    if branches and not git.get_head(clone):
        branch = "main" if "main" in branches else branches[0]
        git.run_git(clone, "checkout", "--quiet", "--track", f"origin/{branch}")
    if not is_fleet_repo(clone):
        raise AfleetError(f"{url} holds no fleet repo. Run `afleet sync` on the first machine to push it.")
    remote = _require_remote(clone)
    branch = commits.get_current_branch(clone)
    RemoteHistory(clone, remote, branch, FETCHED_REF_PREFIX + branch).record_seen(
        git.run_git(clone, "rev-parse", "HEAD")
    )
    git.run_git(clone, "update-ref", "-d", f"refs/heads/{branch}")
    git.run_git(clone, "read-tree", "--empty")


def _require_remote(root: str) -> str:
    if url := settings.read_remote_url(root):
        return url
    raise AfleetError(
        f"{inventory.SETTINGS_PATH} names no remote, so no machine can join. On the first machine, run "
        "`afleet init DIR --remote URL` and then `afleet sync`."
    )


def _publish_request(root: str, url: str, request: JoinRequest) -> None:
    message = json.dumps({"format": FORMAT, **request._asdict()})
    empty_tree = git.run_git(root, "mktree")
    commit = git.run_git(
        root, *git.get_identity_options(root), "commit-tree", "--no-gpg-sign", "-m", message, empty_tree
    )
    git.run_git_remote(root, url, ["push", "--quiet"], f"+{commit}:{request.ref}")
    update_refs(root, {OWN_REQUEST_REF: commit})


def list_requests(root: str, fetch: bool = True) -> list[JoinRequest]:
    """Return the valid requests on the remote, or without `fetch` those last fetched."""
    if fetch and (url := settings.read_remote_url(root)):
        commits.fetch_refs(root, url, {REQUEST_REF_PREFIX: REQUEST_REF_PREFIX})
    listing = git.run_git(
        root,
        "for-each-ref",
        f"--count={MAX_REQUEST_COUNT}",
        "--format=%(objectsize) %(refname)",
        REQUEST_REF_PREFIX,
    )
    sizes_and_refs = (line.split(" ", 1) for line in listing.split("\n") if line)
    requests = (
        (ref, _read_request(root, ref)) for size, ref in sizes_and_refs if int(size) <= MAX_REQUEST_BYTES
    )
    return sorted(request for ref, request in requests if request and request.ref == ref)


def _read_request(root: str, ref: str) -> JoinRequest | None:
    try:
        body = json.loads((git.try_run_git(root, "cat-file", "commit", ref) or "").partition("\n\n")[2])
        request = JoinRequest(body["name"], body["key"])
        errors = [*schema.NAME(request.name, ()), *inventory.MACHINE({"key": request.key}, ())]
        return request if body["format"] == FORMAT and request.key and not errors else None
    except ValueError, KeyError, TypeError, RecursionError:
        return None


def find_request(root: str, name: str, fingerprint: str | None) -> JoinRequest:
    _require_remote(root)
    requests = list_requests(root)
    named_requests = [request for request in requests if request.name == name]
    if not named_requests:
        others = ", ".join(sorted({request.name for request in requests}))
        hint = f"Waiting: {others}." if others else "Run `afleet join URL DIR` there first."
        raise AfleetError(f'No machine "{name}" has asked to join. {hint}')
    expected_fingerprint = None if fingerprint is None else "".join(fingerprint.lower().split())
    matching = [
        request
        for request in named_requests
        if expected_fingerprint in (None, request.fingerprint.replace(" ", ""))
    ]
    if len(matching) != 1:
        cause = "More than one request" if matching else "No request with that fingerprint"
        fingerprints = "".join(f"\n  {request.fingerprint}" for request in named_requests)
        raise AfleetError(
            f'{cause} has the name "{name}". Give --fingerprint the one that the machine shows.{fingerprints}'
        )
    return matching[0]


def replaces_existing_machine(root: str, request: JoinRequest) -> bool:
    existing_machine = RepoEdit(root).fleet.machines.get(request.name)
    return bool(existing_machine and existing_machine.key != request.key)


def pull_commits(root: str) -> None:
    """Pull, so that an approval is checked, and its secrets are rekeyed, on the newest commit."""
    commits.exchange_commits(root, _require_remote(root), lambda line: None, push=False)


def approve_request(root: str, request: JoinRequest, report_progress: ProgressCallback) -> None:
    """Commit and push the approval. This is idempotent: the request stays until the push succeeds."""
    with open_edit(root, f"Approve machine {request.name}") as edit:
        pending = secret_service.admit_machine(edit, request.name, request.key)
    for line in pending:
        report_progress(line)
    try:
        commits.exchange_commits(root, _require_remote(root), report_progress)
    except AfleetError as error:
        raise AfleetError(
            f"The approval is committed, but not pushed. Approve again to push it.\n{error}"
        ) from None
    delete_request(root, request)


def list_published_members(root: str) -> list[JoinRequest]:
    """Return the name and key of each machine in the remote's inventory, as last fetched or pushed."""
    url = settings.read_remote_url(root)
    return [
        JoinRequest(name, machine.key)
        for tip in (list_remote_tips(root, url) if url else [])
        for name, machine in parse_membership(read_membership_tree(root, tip)).fleet.machines.items()
        if machine.key
    ]


def decline_request(root: str, request: JoinRequest) -> None:
    """Delete `request`, unless it has an approval, which the next sync would publish regardless."""
    machine = RepoEdit(root).fleet.machines.get(request.name)
    if machine and machine.key == request.key:
        raise AfleetError(
            f'"{request.name}" is already approved in this clone. To undo that, run '
            f"`afleet machine remove {request.name}`."
        )
    delete_request(root, request)


def delete_request(root: str, request: JoinRequest) -> None:
    git.run_git_remote(root, _require_remote(root), ["push", "--quiet"], f":{request.ref}")
    update_refs(root, {request.ref: None})


def read_own_request(root: str) -> JoinRequest | None:
    return _read_request(root, OWN_REQUEST_REF)
