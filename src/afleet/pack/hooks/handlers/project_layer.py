"""Supply the rules of a project's layer that Claude Code does not load by itself.

Claude Code limits each hook's context, so this handler is a separate hook, registered once for each part.
Other apps do not read the rule files in the project, and receive the whole layer from one hook.
"""

from __future__ import annotations

import json
import os

from ... import files
from ...client_version import get_claude_version
from ...hook_protocol import HookRequest, HookResponse
from ...projects import Checkout, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

PROJECT_RULES_DIRECTORY = "/.claude/rules/fleet/"  # below a project's directory
CODEX_GLOBAL_LAYER_FILE = "/codex-global.json"  # below the plugin directory
MAX_PART_UNITS = 9000  # of the 10,000 UTF-16 code units in a hook's context; the heading needs the remainder
MANIFEST_DIRECTORY = "/projects/local/"  # below the plugin directory; lists each project's files in .claude/
MAX_LISTING_LENGTH = 600  # it shares a hook's context with the first part
MAX_PARTS = 8
# From this version, a worktree below the main checkout loads each rule file there that it lacks itself.
RULE_INHERITANCE_VERSION = (2, 1, 359)


def handle_event(request: HookRequest, response: HookResponse, part_argument: str = "") -> None:
    """Add one part of the layer to the context. `part_argument` is its number, starting at 1."""
    if request.app == "codex" and not _has_instructions_block(request.config["apps"]["codex"]):
        response.context.append(
            json.loads(files.read_file(request.paths["plugin"] + CODEX_GLOBAL_LAYER_FILE) or b'""')
        )
    project = request.project
    if not project or not request.config["projects"][project.name]["layer"]:
        return
    layer_path = f"{request.paths['plugin']}/projects/{project.name}.json"
    with open(layer_path, "rb") as file:
        rules = json.loads(file.read())
    heading = f"Instructions for project {project.name}"
    if request.app != "claude":
        if rules:
            response.context += [heading + ":", *(rule["text"] for rule in rules)]
        return
    if part_argument == "1" and (paths := _list_unloaded_files(request, project)):
        _copy_to_worktree(request, project)
        is_copied = not _list_unloaded_files(request, project)
        remedy = "Claude Code is restarted here" if is_copied else "the next `afleet deploy`"
        listing = "\n".join(paths)[:MAX_LISTING_LENGTH]
        response.context.append(
            f"This worktree lacks part of the project's configuration until {remedy}. "
            f"Tell the user, and read a skill in the main checkout if the task needs it:\n{listing}"
        )

    loaded_files = _read_rule_files(request, project, [rule["name"] for rule in rules])
    missing_rules = [rule for rule in rules if loaded_files[rule["name"]] != rule["copy"].encode()]
    parts = split_into_parts(rule["text"] for rule in missing_rules)
    part_number = int(part_argument)
    if part_number > len(parts):
        return
    if len(parts) > 1:
        heading += f", part {part_number} of {len(parts)}"
    if any(loaded_files[rule["name"]] is not None for rule in missing_rules):
        heading += f" (they override the copy in {PROJECT_RULES_DIRECTORY[1:]})"
    response.context += [heading + ":", parts[part_number - 1]]
    if part_number == MAX_PARTS and len(parts) > MAX_PARTS:
        response.context.append(f"The later parts were left out. Read them in {layer_path}.")


def _copy_to_worktree(request: HookRequest, project: Checkout) -> None:
    """Copy the deployed parts of `project` that Claude Code does not inherit in its worktree."""
    from ...converge.new_worktree import copy_project_targets
    from ...converge.receipt import ReceiptStore
    from ...project_layouts import describe_layouts

    directories = {name: config["path"] for name, config in request.config["projects"].items()}
    layout = describe_layouts(request.paths["home"], directories, [project.name])[project.name]
    if layout and (parts := layout["worktrees"].get(project.root)):
        store = ReceiptStore(request.paths["state"], request.config["afleet"])
        copy_project_targets(store, directories[project.name], project.root, parts)


def _list_unloaded_files(request: HookRequest, project: Checkout) -> list[str]:
    """Return the deployed files in the project's directory that a session in this worktree does not load."""
    directory = os.path.realpath(request.config["projects"][project.name]["path"])
    if project.root == directory:
        return []
    manifest = files.read_file(f"{request.paths['plugin']}{MANIFEST_DIRECTORY}{project.name}.json")
    is_main_checkout = os.path.isdir(directory + "/.git")
    paths = []
    for name in json.loads(manifest or b"[]"):
        is_inherited = is_main_checkout and not os.path.isdir(f"{project.root}/.claude/{name.split('/')[0]}")
        if not is_inherited and not os.path.exists(f"{project.root}/.claude/{name}"):
            paths.append(f"{directory}/.claude/{name}")
    return list(filter(os.path.exists, paths))


def _read_rule_files(request: HookRequest, project: Checkout, names: list[str]) -> dict[str, bytes | None]:
    """Return the content that Claude Code loads for each rule file in `names`, or None if it finds none."""
    contents = {name: _try_read_file(project.root + PROJECT_RULES_DIRECTORY + name) for name in names}
    main_checkout = os.path.realpath(request.config["projects"][project.name]["path"])
    if is_within(project.root, main_checkout) and get_claude_version() >= RULE_INHERITANCE_VERSION:
        for name in names:
            if contents[name] is None:
                contents[name] = _try_read_file(main_checkout + PROJECT_RULES_DIRECTORY + name)
    return contents


def split_into_parts(texts: Iterable[str]) -> list[str]:
    """Join `texts` and split them into parts of at most MAX_PART_UNITS, at a line end if possible."""
    remaining_text = "\n\n".join(filter(None, texts))
    parts = []
    while remaining_text:
        end = MAX_PART_UNITS
        # A character outside the Basic Multilingual Plane takes two code units.
        while (excess := len(remaining_text[:end].encode("utf-16-le")) // 2 - MAX_PART_UNITS) > 0:
            end -= (excess + 1) // 2
        if end < len(remaining_text):
            last_newline = remaining_text.rfind("\n", end // 2, end)
            if last_newline >= 0:
                end = last_newline + 1
        parts.append(remaining_text[:end])
        remaining_text = remaining_text[end:]
    return parts


def _has_instructions_block(codex_home: str) -> bool:
    """Return whether the instructions file that Codex reads contains afleet's block."""
    override = (_try_read_file(codex_home + "/AGENTS.override.md") or b"").strip()
    instructions = override or _try_read_file(codex_home + "/AGENTS.md") or b""
    return b"<!-- afleet:begin -->" in instructions


def _try_read_file(path: str) -> bytes | None:
    try:
        return files.read_file(path)
    except OSError:
        return None
