"""Find the source file that produced a deployed file or key."""

import os
import re
from typing import NamedTuple

from afleet.deploy import local, originals
from afleet.deploy.planner import DeployPlanner
from afleet.deploy.result import Options
from afleet.pack.converge import slots
from afleet.pack.credentials import mask_credentials
from afleet.pack.errors import AfleetError
from afleet.render.builder import GENERATED_SOURCE, BundleBuilder
from afleet.render.facts import parse_facts
from afleet.render.layers import list_skill_origins
from afleet.repo import tree


class Explanation(NamedTuple):
    """The source of one deployed file or key. The fields are the keys of `afleet explain --json`."""

    path: str
    key: str
    source: str
    overlay: str | None
    built_in: bool
    file: str | None  # the source's absolute path; None for generated content
    edit: str | None  # the fleet repo file to change, which for a built-in source does not exist yet
    original: str | None = None  # the backup of what the deploy replaced
    merged_with: tuple[str, ...] = ()  # the other source files that contribute to it


def explain_path(root: str, path: str, key: str | None) -> list[Explanation]:
    """Return the source of each file and key that is deployed at or below `path`, or only of `key`.

    `path` can be relative to the Claude directory. If it names no deployed file, it is tried as a key.
    """
    planner = DeployPlanner(root, Options(dry_run=True))
    name = planner.this_machine or planner.select_machines([])[0]
    claude_directory = parse_facts(local.get_probe_output(), planner.fleet.machines[name]).paths.claude
    builder = planner.get_builder(name, local.get_probe_output())
    all_entries = [
        _build_explanation(root, target_path, slots.format_label(slot), entry["source"])
        for target_path, target in builder.targets.items()
        for slot, entry in target["slots"].items()
    ]
    matches = _select_below(all_entries, os.path.expanduser(path))
    if not matches:
        matches = _select_below(all_entries, os.path.join(claude_directory, path))
    if not matches and not key:
        matches = all_entries
        key = path
    if key:
        matches = [
            entry
            for entry in matches
            if matches_key(entry.key, key) or matches_key(_strip_project_key(entry.key), key)
        ]
    if not matches:
        subject = path if key in (None, path) else f"{key} in {path}"
        raise AfleetError(
            f"afleet does not manage {subject} on this machine.\n"
            f"To manage it, add it to {root}/overlays/all/: under claude/, or in settings.json or mcp.json.\n"
            "`afleet original list` shows what afleet has displaced or removed."
        )
    matches = [_resolve_merged_sources(root, builder, entry, key) for entry in matches]
    backups = {(original.path, original.key): original.copy for original in originals.list_originals()}
    masked_matches = [entry._replace(key=mask_credentials(entry.key)) for entry in matches]
    return [entry._replace(original=backups.get((entry.path, entry.key))) for entry in masked_matches]


def matches_key(managed_key: str, key: str) -> bool:
    """Return whether `key` names `managed_key`, a part of it, or the map or list that contains it."""
    return bool(managed_key) and (
        (key + ".").startswith(managed_key + ".")
        or managed_key.startswith((key + ".", key + "["))
        or managed_key.endswith(f"[{key}]")
    )


def _resolve_merged_sources(
    root: str, builder: BundleBuilder, entry: Explanation, key: str | None
) -> Explanation:
    """Return `entry` with all of its sources. If `key` is a part of it, that part's source comes first."""
    stack = builder.stack
    skill_directory, _, file_name = entry.path.removeprefix(builder.paths.plugin + "/skills/").partition("/")
    origins = []
    if entry.file and entry.key:
        document = entry.source.removesuffix(".j2").removeprefix(f"overlays/{entry.overlay}/")
        part = _strip_project_key(entry.key)
        if key and _strip_project_key(key).startswith(part + "."):
            part = _strip_project_key(key)
        if origins := stack.list_origins(document, tuple(part.split("."))):
            entry = _build_explanation(root, entry.path, entry.key, origins[-1])
    elif entry.file and skill_directory and file_name == "SKILL.md":
        origins = list_skill_origins(stack, skill_directory)
    elif entry.path in (builder.paths.plugin + "/machine.json", builder.paths.plugin + "/hooks/hooks.json"):
        origins = stack.list_origins("hooks/hooks.yaml", ())
    source_files = (_build_explanation(root, entry.path, entry.key, origin).file for origin in origins)
    return entry._replace(merged_with=tuple(file for file in source_files if file and file != entry.file))


def _strip_project_key(key: str) -> str:
    """Return `mcpServers.NAME` for the `key` of a project's server in ~/.claude.json, and otherwise `key`."""
    return re.sub(r"^projects\./.*?\.(?=mcpServers\.)", "", key)


def _select_below(entries: list[Explanation], path: str) -> list[Explanation]:
    prefix = os.path.realpath(path).rstrip("/") + "/"
    return [entry for entry in entries if (os.path.realpath(entry.path) + "/").startswith(prefix)]


def _build_explanation(root: str, path: str, key: str, source: str) -> Explanation:
    if source == GENERATED_SOURCE:
        return Explanation(path, key, source, overlay=None, built_in=True, file=None, edit=None)
    is_built_in = source.startswith(tree.BUILTIN_PREFIX)
    relative_path = source.removeprefix(tree.BUILTIN_PREFIX)
    source_root = tree.BUILTIN_DIRECTORY if is_built_in else root
    return Explanation(
        path,
        key,
        relative_path,
        overlay=relative_path.split("/")[1] if relative_path.startswith("overlays/") else None,
        built_in=is_built_in,
        file=f"{source_root}/{relative_path}",
        edit=f"{root}/{relative_path}",
    )
