"""Create a fleet repo, or configure this machine to use an existing one."""

import contextlib
import os
import re
import shutil
import socket
from collections.abc import Iterator

from afleet.inventory.service import check_name, ensure_machine_entry
from afleet.pack import files
from afleet.pack.errors import AfleetError
from afleet.pack.machine_config import DEFAULT_MACHINE_NAME
from afleet.pack.paths import is_fleet_repo
from afleet.repo import git, interrupted, inventory, machine_config, pre_commit_hook, tree
from afleet.repo.edit import open_edit
from afleet.repo.transaction import guard_git_locks, lock_repo, open_transaction
from afleet.repo.workspace import open_workspace
from afleet.secrets import service as secret_service
from afleet.vault import keys

VAGRANTFILE = "Vagrantfile"
SUITE_DIRECTORY = "acceptance"
TEST_PATHS = (VAGRANTFILE, f"{SUITE_DIRECTORY}/checks.py", f"{SUITE_DIRECTORY}/test_machine.py")
VAGRANT_IGNORE_LINE = b".vagrant/\n"  # the directory has the boxes' private keys
SKELETON_PATHS = (
    *TEST_PATHS,
    "inventory/hosts.py",
    "deploy/site.py",
    "hooks/hooks.yaml",
    inventory.SETTINGS_PATH,
    inventory.MACHINES_PATH,
    inventory.PROJECTS_PATH,
)
README = """\
# Fleet repo

This repository says how Claude Code is set up on each machine. `afleet deploy` makes the machines match it.

| Directory | Contents |
|---|---|
| `inventory/` | The machines, the projects, and the fleet's own settings. |
| `layers/` | Instructions: `global/`, `foundation/`, `domains/`, `references/`, `project/`. |
| `overlays/` | `settings.json`, `mcp.json` and `claude/`, for all machines or for some. |
| `hooks/` | `hooks.yaml` and your own hook scripts. |
| `secrets/` | Encrypted secrets, from `afleet secret set`. |
| `deploy/` | `site.py`, for your own pyinfra operations. |
| `acceptance/` | The testinfra suite that `afleet test` runs on the boxes of the `Vagrantfile`. |

afleet has defaults for `layers/`, `overlays/` and `hooks/`. A file here replaces the default of that path.
`afleet explain PATH` names the source of any deployed file. `afleet check` validates this repo.
"""
# Deployed files keep their bytes, whichever machine checks them out.
GIT_ATTRIBUTES = "* -text -ident -filter -working-tree-encoding\n"


def init_fleet_repo(
    directory: str, machine: str | None, remote: str | None
) -> tuple[machine_config.MachineConfig, bool]:
    """Return this machine's configuration, and whether the repo in `directory` is new."""
    interrupted.recover_if_needed(directory)
    root = os.path.abspath(directory)
    is_new = not is_fleet_repo(directory)
    existing_config = None if machine else machine_config.load_machine_config()
    name = machine or (existing_config.machine if existing_config else get_default_machine_name())
    check_name("machine", name)
    config = machine_config.MachineConfig(name, root)
    with contextlib.ExitStack() as stack:
        skeleton = stack.enter_context(_prepare_directory(root, remote)) if is_new else {}
        try:
            machine_config.load_machine_config()
        except AfleetError:  # the file is damaged, and the edit cannot start while it exists
            files.remove_file(machine_config.get_config_path())
        # Before the edit, so that a kill leaves nothing to do after its commit.
        had_hook = pre_commit_hook.is_hook_installed(root)
        is_new_hook = pre_commit_hook.install_hook(root) and not had_hook
        is_enrolled = not is_new and machine_config.load_machine_config() == config
        message = "Set the remote" if remote and is_enrolled else f"Add machine {name}"
        with open_edit(root, message, verify=not is_new_hook) as edit:
            for path, data in skeleton.items():
                edit.write_file(path, data)
            ensure_machine_entry(edit, name, guessed=not machine and not is_new)
            if (
                not edit.validate_inventory().machines[name].key
            ):  # a mistyped --machine must not replace another's key
                secret_service.admit_machine(edit, name, keys.ensure_machine_key())
            if remote:
                edit.set_key(inventory.SETTINGS_PATH, ["remote"], remote)
            edit.write_external_file(
                machine_config.get_config_path(), machine_config.encode_with_local_home(config)
            )
    if remote and not git.try_run_git(root, "remote"):
        with guard_git_locks(root, "config"):
            git.run_git(root, "remote", "add", "origin", remote)
    return config, is_new


def get_default_machine_name() -> str:
    return (
        re.sub(r"[^\w-]+", "-", socket.gethostname().partition(".")[0].lower()).strip("-")
        or DEFAULT_MACHINE_NAME
    )


def add_test_files(root: str) -> list[str]:
    """Commit those of `TEST_PATHS` that the fleet repo `root` lacks, and return the changed paths."""
    with open_edit(root, "Add a Vagrantfile and an acceptance suite") as edit:
        for path in TEST_PATHS:
            if not os.path.lexists(f"{root}/{path}"):
                edit.write_file(path, _read_builtin_file(path))
        if git.try_run_git(root, "check-ignore", ".vagrant/machines") is None:
            lines = (files.read_file(root + "/.gitignore") or b"").splitlines()
            edit.write_file(".gitignore", b"".join(line + b"\n" for line in lines) + VAGRANT_IGNORE_LINE)
    return list(edit.changed)


def build_skeleton() -> dict[str, bytes]:
    """Return the files of a new fleet repo, by path."""
    contents = {path: _read_builtin_file(path) for path in SKELETON_PATHS}
    # The defaults' own inventory may list the machines of whoever uses the checkout as a fleet repo.
    contents |= {
        path: _extract_header_comment(contents[path])
        for path in (inventory.MACHINES_PATH, inventory.PROJECTS_PATH)
    }
    contents[inventory.SETTINGS_PATH] = (
        _extract_header_comment(contents[inventory.SETTINGS_PATH]) + b"format: %d\n" % inventory.FORMAT
    )
    contents |= {
        "README.md": README.encode(),
        ".gitattributes": GIT_ATTRIBUTES.encode(),
        ".gitignore": b"__pycache__/\n" + VAGRANT_IGNORE_LINE,
    }
    return contents


def _read_builtin_file(path: str) -> bytes:
    return files.read_file(f"{tree.BUILTIN_DIRECTORY}/{path}") or b""


@contextlib.contextmanager
def _prepare_directory(root: str, remote: str | None) -> Iterator[dict[str, bytes]]:
    """Make `root` a git repository, and yield the files that it lacks. A failure undoes that."""
    contents = build_skeleton()
    existing_names = set(os.listdir(root)) if os.path.isdir(root) else set()
    allowed_names = {
        ".git",
        "LICENSE",
        *tree.IGNORED_ENTRY_NAMES,
        *(path for path in contents if "/" not in path),
    }
    if os.path.isfile(root) or existing_names - allowed_names:
        raise AfleetError(f"{root} is not empty, and is not a fleet repo. Name a new or empty directory.")
    existed = os.path.isdir(root)
    try:
        if ".git" not in existing_names:
            _create_git_directory(root, remote)
        if not git.get_head(root):
            # deploy/ancestry.py identifies a history by its second commit, which holds a machine's key.
            with lock_repo(root), open_transaction(root, "Start the fleet repo") as transaction:
                transaction.commit({}, allow_empty=True)
        yield {path: data for path, data in contents.items() if path not in existing_names}
    except BaseException:
        if ".git" not in existing_names and not is_fleet_repo(root):
            shutil.rmtree(root + "/.git", ignore_errors=True)
            if not existed:
                with contextlib.suppress(OSError):
                    os.rmdir(root)
        raise


def _create_git_directory(root: str, remote: str | None) -> None:
    """Run `git init` with a local `remote`'s object format, or else SHA-1, which most hosts require."""
    remote_format = None
    if remote and os.path.isdir(os.path.join(root, remote)):
        remote_format = git.try_run_git(os.path.join(root, remote), "rev-parse", "--show-object-format")
    os.makedirs(root, exist_ok=True)
    with open_workspace(root) as workspace:
        git.run_git(
            workspace.path,
            "init",
            "--quiet",
            "--initial-branch=main",
            f"--object-format={remote_format or 'sha1'}",
        )
        os.rename(workspace.path + "/.git", root + "/.git")


def _extract_header_comment(data: bytes) -> bytes:
    return b"".join(re.findall(rb"\A(?:#.*\n)*", data))
