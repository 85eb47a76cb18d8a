"""Write a kit into a project. Unlike a deploy, this never replaces a file that afleet did not write."""

import base64
import functools
import hashlib
import os
from collections.abc import Callable
from typing import NamedTuple

from afleet.health import kit_loader, project_metadata
from afleet.pack import files, projects
from afleet.pack.converge import compare, service
from afleet.pack.converge.messages import Bundle, Request, Target
from afleet.pack.converge.receipt import ReceiptStore, create_empty_receipt
from afleet.pack.errors import AfleetError
from afleet.pack.paths import get_local_paths
from afleet.repo.tree import SourceFile, Tree

RELEASE_MANIFEST = ".release-please-manifest.json"
UNCHANGED = "unchanged"
KEPT = "kept"
# Renovate prefers renovate.json, so creating that file would disable any of these.
OTHER_RENOVATE_CONFIGS = (
    "renovate.json5",
    "renovate.jsonc",
    ".github/renovate.json",
    ".github/renovate.json5",
    ".renovaterc",
    ".renovaterc.json",
    ".renovaterc.json5",
)


class FileResult(NamedTuple):
    path: str  # relative to the project
    action: str  # create, update, restore, remove, unchanged, kept or error
    note: str = ""


def enroll(
    directory: str | os.PathLike[str],
    template: str,
    *,
    dry_run: bool = False,
    branch: str | None = None,
    fleet_repo: str | None = None,
    state: str | os.PathLike[str] | None = None,
) -> list[FileResult]:
    """Write the kit `template` into `directory`, the root of a git repository. Return a result per file.

    `fleet_repo` supplies custom kits. The receipt is stored below `state`, by default afleet's own.
    """
    repository_root = os.path.realpath(directory)
    if not os.path.isdir(repository_root):
        raise AfleetError(
            f"{repository_root} is not on this machine. Clone the project there, then try again."
        )
    if projects.find_work_tree(repository_root) != repository_root:
        raise AfleetError(
            f"{repository_root} is not the root of a git repository, where GitHub looks for workflows."
        )
    kit = kit_loader.load_kit(template, fleet_repo)
    # Each value is computed only if the kit uses it, because computing it can fail.
    variables: dict[str, Callable[[], str]] = {
        "branch": functools.cache(lambda: project_metadata.resolve_branch(repository_root, branch)),
        "package": lambda: project_metadata.read_package_name(repository_root),
        "version": lambda: project_metadata.read_version(
            repository_root, prefer_package_json=template == "typescript-bun"
        ),
    }
    # The manifest is not in the receipt, because release-please maintains it once it exists.
    manifest = kit.pop(RELEASE_MANIFEST, None)
    initial_manifest = None
    if manifest and not os.path.lexists(f"{repository_root}/{RELEASE_MANIFEST}"):
        initial_manifest = kit_loader.fill_variables(manifest, variables)
    kit = {
        path: source._replace(data=kit_loader.fill_variables(source, variables))
        for path, source in kit.items()
    }

    state_directory = os.path.abspath(state or get_local_paths().state)
    receipt_directory = f"{state_directory}/enroll/{_compute_digest(os.fsencode(repository_root))[:32]}"
    results = _converge_kit(repository_root, kit, receipt_directory, dry_run)
    if initial_manifest is not None:
        if not dry_run:
            files.write_file(f"{repository_root}/{RELEASE_MANIFEST}", initial_manifest, 0o644)
        results.append(FileResult(RELEASE_MANIFEST, compare.CREATE))
    elif manifest:
        results.append(FileResult(RELEASE_MANIFEST, UNCHANGED, "left to release-please"))
    return sorted(results)


def _converge_kit(repository_root: str, kit: Tree, receipt_directory: str, dry_run: bool) -> list[FileResult]:
    """Make the project's files match `kit`, except those that belong to the user."""
    receipt = ReceiptStore(receipt_directory).load() or create_empty_receipt()
    managed_paths = {os.path.relpath(path, repository_root) for path in receipt["targets"]}
    results = {path: FileResult(path, UNCHANGED) for path in kit}
    targets = {f"{repository_root}/{path}": _build_target(source) for path, source in kit.items()}
    for path in {*kit, *managed_paths}:
        new_source = None if path in managed_paths else kit[path]
        if reason := _find_reason_to_keep(repository_root, path, new_source):
            results[path] = FileResult(path, KEPT, reason)
            targets[f"{repository_root}/{path}"] = Target(format="file", slots={}, skip=True)
    request = Request(
        bundle=Bundle(machine="", state=receipt_directory, pack="", python="", targets=targets, excludes={}),
        origin={"commit": None, "dirty": False},
        blobs={
            _compute_digest(source.data): base64.b64encode(source.data).decode() for source in kit.values()
        },
        apply=not dry_run,
    )
    for change in service.handle_request(request)["changes"]:
        path = os.path.relpath(change["path"], repository_root)
        if change["action"] == compare.EDITED:
            results[path] = FileResult(path, KEPT, "edited since enroll wrote it")
        else:
            results[path] = FileResult(path, change["action"], change.get("note", ""))
    return list(results.values())


def _find_reason_to_keep(repository_root: str, path: str, new_source: SourceFile | None) -> str | None:
    """Return why `path` must not be written, or None. `new_source` is None for a file in the receipt."""
    absolute_path = f"{repository_root}/{path}"
    if os.path.realpath(absolute_path) != absolute_path:
        return "its path contains a symbolic link"
    if os.path.exists(absolute_path):
        if new_source and (
            not os.path.isfile(absolute_path) or files.read_file(absolute_path) != new_source.data
        ):
            return "it existed before enroll, and differs from the kit's"
        return None
    for alternative in _list_alternative_paths(path):
        if os.path.exists(f"{repository_root}/{alternative}"):
            return f"{alternative} has the same purpose"
    return None


def _list_alternative_paths(path: str) -> tuple[str, ...]:
    if path.endswith(".yml"):
        return (path.removesuffix(".yml") + ".yaml",)
    return OTHER_RENOVATE_CONFIGS if path == "renovate.json" else ()


def _build_target(source: SourceFile) -> Target:
    mode = 0o755 if source.mode & 0o100 else 0o644
    return Target(
        format="file", slots={"": {"value": [_compute_digest(source.data), mode], "source": source.origin}}
    )


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
