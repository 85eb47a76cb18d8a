"""Install another afleet beside the current one, and switch to it only after it has started."""

import contextlib
import glob
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from afleet.pack import files
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo import git, tree

TIMEOUT_SECONDS = 900
SCRIPT_PRELUDE = 'set -eu; . "$1/scripts/bootstrap.sh"; . "$1/scripts/install.sh"; '


def lock_installation() -> files.Lock:
    return files.Lock(get_local_paths().state + "/install.lock")


@contextlib.contextmanager
def build_environment(requirement: str, interactive: bool = True) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield a new environment's directory and properties. Delete it unless the block switches to it."""
    data = get_local_paths().data
    os.makedirs(data + "/versions", exist_ok=True)
    directory = tempfile.mkdtemp(prefix="venv-", dir=data + "/versions")
    try:
        try:
            _run_install_script('build_venv "$2" "$3"', directory, requirement, interactive=interactive)
            properties = _inspect_environment(directory)
        except AfleetError as error:
            raise AfleetError(
                mask_credentials(f"The afleet from {requirement} does not install or start:\n{error}\n")
                + "The one in use stays. Check the source and the network, then try again."
            ) from None
        yield directory, properties
    finally:
        if os.path.realpath(data + "/venv") != os.path.realpath(directory):
            shutil.rmtree(directory, ignore_errors=True)


def install_driver() -> None:
    """Install psycopg, and create the marker file that makes each later environment include it."""
    install_extra("postgresql")
    files.write_private(get_local_paths().data + "/with-postgresql", b"")


def install_extra(name: str) -> None:
    """Add the libraries of the extra `name` to the environment that this process runs from."""
    script = 'ensure_uv "$data/uv"; install_extra "$2" "$1/pyproject.toml" "$3"'
    with lock_installation():
        try:
            _run_install_script(script, sys.executable, name)
        except AfleetError as error:
            raise AfleetError(
                mask_credentials(f"Could not install afleet[{name}] for {sys.executable}:\n{error}\n")
                + "Check the network and the package index, then run the command again."
            ) from None
    importlib.invalidate_caches()


def try_inspect_environment(venv: str) -> dict[str, str]:
    try:
        return _inspect_environment(venv)
    except AfleetError:
        return {}


def check_repo_readable(venv: str, root: str) -> None:
    try:
        _run_command([venv + "/bin/afleet", "--repo", root, "machine", "list"])
    except AfleetError as error:
        raise AfleetError(f"The new afleet cannot read {root}, so the pin stays:\n{error}") from None


def switch_environment(directory: str) -> None:
    """Link `venv` to `directory`. The previous environment stays, since a process may still run from it."""
    _run_install_script('switch_venv "$2"; link_commands', directory)


def _inspect_environment(venv: str) -> dict[str, str]:
    """Run the afleet in `venv`, and return its version, its digest and any git commit."""
    properties = {
        "version": _run_command([venv + "/bin/afleet", "--version"]).removeprefix("afleet "),
        "digest": _run_command([venv + "/bin/python", "-I", "-m", "afleet", "digest"]),
    }
    for path in glob.glob(glob.escape(venv) + "/lib/*/site-packages/afleet-*.dist-info/direct_url.json"):
        if commit := json.loads(files.read_file(path) or b"{}").get("vcs_info", {}).get("commit_id"):
            properties["commit"] = commit
    return properties


def _run_install_script(script: str, *arguments: str, interactive: bool = True) -> None:
    _run_command(
        ["/bin/sh", "-c", SCRIPT_PRELUDE + script, "afleet", tree.BUILTIN_DIRECTORY, *arguments], interactive
    )


def _run_command(command: list[str], interactive: bool = True) -> str:
    is_detached = not (interactive and sys.stdin.isatty())
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in (*git.REPOSITORY_VARIABLES, "PYTHONPATH")
    }
    try:
        process = subprocess.Popen(
            command,
            cwd="/",
            env=env | git.NO_PROMPT_ENV if is_detached else env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=is_detached,
        )
    except OSError as error:
        raise AfleetError(f"{command[0]}: {error.strerror}") from None
    output, errors = git.wait_for_process(process, TIMEOUT_SECONDS if is_detached else None)
    if process.returncode != 0:
        raise AfleetError("\n".join(errors.strip().splitlines()[-8:]))
    return output.strip()
