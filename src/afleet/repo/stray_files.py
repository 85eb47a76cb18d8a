"""Find files with no effect in the parts of a fleet repo that a render does not read."""

import os
import re
from collections.abc import Iterator

from afleet.pack import files
from afleet.repo import tree

NO_EFFECT = "has no effect."
METADATA = re.compile(r"(?i)(readme|licen[cs]e)(\.\w+)?|\.(git\w*|keep|editorconfig)")
OVERLAY_NAMES = ("settings.json", "mcp.json", "packages.yaml", "remove.yaml", "secrets.yaml", "claude")
# Names that have no effect at the repo root, and the path where each belongs. Other names are allowed.
MISPLACED_DESTINATIONS = {
    **{name: f"overlays/all/{name}" for name in OVERLAY_NAMES},
    **{name: f"inventory/{name}" for name in ("machines.yaml", "projects.yaml", "rules.yaml")},
    **{name: f"{name}s" for name in ("layer", "overlay", "hook", "kit")},
    "hooks.yaml": "hooks/hooks.yaml",
}


def is_repo_metadata(path: str) -> bool:
    """Return whether `path` is a git, editor, README or license file."""
    return bool(METADATA.fullmatch(os.path.basename(path)))


def list_inputs(root: str) -> set[str]:
    """Return the paths on which `find_stray_files` depends. A directory ends in a slash."""
    directories = {f"{root}/{name}/" for name in ("deploy", "kits")}
    paths = directories | {f"{root}/{name}" for name in MISPLACED_DESTINATIONS}
    for directory in directories:
        for entry in _list_entries(directory):
            paths.add(entry.path + "/" if entry.is_dir() else entry.path)
    return paths


def find_stray_files(root: str) -> Iterator[str]:
    for name, destination in MISPLACED_DESTINATIONS.items():
        if os.path.exists(f"{root}/{name}"):
            yield f"{name}: {NO_EFFECT} Move it to {destination}."
    for entry in _list_entries(f"{root}/kits"):
        if not entry.is_dir() and not is_repo_metadata(entry.name):
            yield f"kits/{entry.name}: {NO_EFFECT} Move it into a kit, such as kits/python-uv/."
    entries = _list_entries(f"{root}/deploy")
    scripts = [entry.path for entry in entries if entry.name.endswith(".py") and entry.is_file()]
    for entry in entries:
        if entry.name == "site.py" or is_repo_metadata(entry.name) or entry.name == "group_data":
            continue
        module_name = os.fsencode(entry.name.removesuffix(".py"))
        if not any(
            module_name in (files.read_file(script) or b"") for script in scripts if script != entry.path
        ):
            yield f"deploy/{entry.name}: {NO_EFFECT} A deploy runs only deploy/site.py, so include it there."


def _list_entries(directory: str) -> list[os.DirEntry[str]]:
    return tree.list_entries(directory.rstrip("/")) if os.path.isdir(directory) else []
