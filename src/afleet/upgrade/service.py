"""The version pin in fleet.yaml: change it, and run the afleet that it names."""

import os
import re
import sys
from collections.abc import Callable

from afleet import __version__
from afleet.pack import files
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.paths import get_local_paths
lazy from afleet.deploy.software import wheel
lazy from afleet.repo import inventory, settings
lazy from afleet.repo.edit import open_edit
lazy from afleet.upgrade import installation

FOLLOWED_VARIABLE = "AFLEET_FOLLOWED"  # set for the pinned afleet, so that the exec cannot loop

Pin = dict[str, str]  # "source" and "version"; `afleet upgrade` adds "digest" and, for git, "commit"


def read_pin(root: str, committed: bool = False) -> Pin | None:
    # A cached deploy parses no YAML, so skip the parser if the file cannot contain a pin.
    if not committed and not re.search(
        rb"(?m)^[^#\n]*afleet", files.read_file(root + "/inventory/fleet.yaml") or b""
    ):
        return None
    pin: Pin | None = settings.read_setting(root, "afleet", inventory.PIN, committed)
    return pin


def follow_pin(root: str, report_progress: Callable[[str], None], committed: bool = False) -> None:
    """Unless this is the pinned afleet, install that one and run the same command in it."""
    pin = read_pin(root, committed)
    if not pin or os.environ.pop(FOLLOWED_VARIABLE, "") or _is_running(pin):
        return
    venv = get_local_paths().data + "/venv"
    with installation.lock_installation():
        if not _matches_pin(pin, installation.try_inspect_environment(venv)):
            report_progress(f"Installing afleet {pin['version']}, which inventory/fleet.yaml pins.")
            with installation.build_environment(
                _format_requirement(root, pin), interactive=not committed
            ) as (
                directory,
                installed,
            ):
                if not _matches_pin(pin, installed):
                    raise AfleetError(
                        f"{pin['source']} now holds another afleet ({installed['version']}) than pinned, "
                        f"so {__version__} stays. Run `afleet upgrade` to pin what it holds."
                    )
                installation.switch_environment(directory)
    sys.stdout.flush()
    os.execve(
        venv + "/bin/afleet", [venv + "/bin/afleet", *sys.argv[1:]], os.environ | {FOLLOWED_VARIABLE: "1"}
    )


def follow_pin_for_deploy(root: str, files_only: bool) -> None:
    """Follow the pin. A failure stops a full deploy, which would install the wrong afleet elsewhere."""
    try:
        pin = read_pin(root)
    except AfleetError:
        return  # the deploy reports this along with the repo's other problems
    try:
        if pin:
            follow_pin(root, lambda line: print(line, file=sys.stderr))
    except AfleetError as error:
        if not files_only:
            raise AfleetError(f"{error}\n`afleet deploy --files-only` goes on without it.") from None
        print(error, file=sys.stderr)


def upgrade_fleet(root: str, source: str | None) -> tuple[Pin, bool]:
    """Install and pin the afleet from `source`. Return the pin, and whether it changed."""
    previous_pin = read_pin(root)
    source = _normalize_source(root, source) if source else (previous_pin or {}).get("source")
    if not source:
        raise UsageError("afleet is not pinned yet. Name its git URL or wheel: afleet upgrade SOURCE")
    for _, message in inventory.REMOTE(source.removeprefix("git+"), ("The source",)):
        raise UsageError(message)
    with (
        installation.lock_installation(),
        installation.build_environment(_format_requirement(root, {"source": source})) as (
            directory,
            installed,
        ),
    ):
        installation.check_repo_readable(directory, root)
        pin = {"source": source, **installed}
        with open_edit(root, f"Pin afleet {pin['version']}") as edit:
            if pin != previous_pin:
                edit.set_key(inventory.SETTINGS_PATH, ["afleet"], pin)
        installation.switch_environment(directory)
    return pin, pin != previous_pin


def _is_running(pin: Pin) -> bool:
    return pin["version"] == __version__ and (
        not pin.get("digest") or pin["digest"] == wheel.compute_digest()
    )


def _matches_pin(pin: Pin, installed: Pin) -> bool:
    return all(pin[key] == installed.get(key) for key in ("version", "digest") if pin.get(key))


def _normalize_source(root: str, source: str) -> str:
    """Return `source` in a form that uv accepts and that other machines can resolve."""
    if os.path.exists(source):
        return os.path.abspath(source).removeprefix(root + "/")
    if scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(?!//)(.+)", source):
        return f"git+ssh://{scp[1]}/{scp[2].lstrip('/')}"
    if "://" not in source:
        raise UsageError(f"{source} is not a file, a directory or a URL. Name afleet's git URL, or a wheel.")
    is_archive = source.partition("#")[0].partition("?")[0].endswith((".whl", ".tar.gz", ".zip"))
    return source if is_archive or source.startswith("git+") else "git+" + source


def _format_requirement(root: str, pin: Pin) -> str:
    """Return a URL or an absolute path, never a name: a package index may have another project's "afleet"."""
    source = pin["source"]
    if "://" not in source:
        return os.path.join(root, os.path.expanduser(source))
    if pin.get("commit") and (match := re.match(r"git\+\w+://[^/]*/[^@#]*", source)):
        return f"{match[0]}@{pin['commit']}" + "".join(source.partition("#")[1:])
    return source
