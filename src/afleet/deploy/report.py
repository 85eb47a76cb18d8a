"""Format a machine's deploy result as text."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from afleet.deploy.result import INSTALL, NOTE, Options, Result
from afleet.pack.converge import compare
from afleet.pack.converge.messages import Change
from afleet.pack.paths import MachinePaths, get_local_paths
lazy from afleet.render.builder import is_generated_source

type Colorizer = Callable[[str, str], str]  # (text, colour) -> text to print


class ActionStyle(NamedTuple):
    colour: str
    past_tense: str


class ChangeDescription(NamedTuple):
    action: str
    subject: str  # a path and any key, or a count of files
    note: str = ""


ACTION_STYLES = {
    compare.CREATE: ActionStyle("green", "created"),
    compare.RESTORE: ActionStyle("green", "restored"),
    compare.UPDATE: ActionStyle("yellow", "updated"),
    compare.REPLACE: ActionStyle("yellow", "replaced"),
    compare.OVERWRITE: ActionStyle("yellow", "overwritten"),
    compare.REMOVE: ActionStyle("red", "removed"),
    INSTALL: ActionStyle("green", "installed"),
    compare.PENDING: ActionStyle("yellow", "pending"),
    compare.EDITED: ActionStyle("magenta", "edited locally and kept"),
    compare.ERROR: ActionStyle("red", "failed"),
    NOTE: ActionStyle("cyan", "noted"),
}
ACTION_COLUMN_WIDTH = 9
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
EDIT_ADVICE = (
    "To keep an edit, run `afleet adopt PATH` on that machine. To drop it, use {}, which backs it up."
)
GENERATED_EDIT_ADVICE = "afleet generates these files. To drop an edit, use {}, which backs it up."
REPAIR_ADVICE = "`afleet deploy --force` replaces and recompiles the hooks' files."
PACK_DIRECTORY = "/skills/fleet/pack/"


def format_result(
    result: Result, options: Options, colorize: Colorizer = lambda text, colour: text
) -> list[str]:
    """Return the lines that describe `result`: a headline, the changes, and any errors and advice."""
    name = colorize(result.machine, "bold")
    change_lines: list[str] = []
    for change in result.changes:
        if not _is_pack_change(change):
            change_lines += _format_change(change, colorize)
    if result.error:
        error_lines = [f"  {line}" for line in result.error.splitlines()]
        return [f"{name}: {colorize('failed', 'red')}", *change_lines, *error_lines]

    headline = summarize_changes(result.changes, options.dry_run)
    if result.hook_problems:
        warning = colorize("the hooks are not in force", "red")
        headline = f"{headline}; {warning}" if result.changes else warning
    output = [f"{name}: {headline}"]
    for action, subject, _ in _describe_pack_changes(result.changes):
        output.append(f"  {_format_action(action, colorize)} {subject}")
    output += change_lines
    output += [f"  {advice}" for advice in list_edit_advice(result, options)]
    for problem in result.hook_problems:
        output.append(f"  {colorize('hooks'.ljust(ACTION_COLUMN_WIDTH), 'red')} {colorize(problem, '')}")
    return output + [f"  {advice}" for advice in list_repair_advice(result, options)]


def describe_changes(changes: list[Change]) -> list[ChangeDescription]:
    other_changes = [_describe_change(change) for change in changes if not _is_pack_change(change)]
    return _describe_pack_changes(changes) + other_changes


def list_edit_advice(result: Result, options: Options) -> list[str]:
    """Return how to keep or drop the local edits in `result`, if it has any outside the hooks' code."""
    edits = [edit for edit in _select_edits(result) if PACK_DIRECTORY not in edit["path"]]
    if not edits:
        return []
    advice = GENERATED_EDIT_ADVICE if all(map(_is_generated_file, edits)) else EDIT_ADVICE
    return [advice.format("`afleet deploy --force`" if options.check_hooks else "--force")]


def list_repair_advice(result: Result, options: Options) -> list[str]:
    is_pack_edited = any(PACK_DIRECTORY in edit["path"] for edit in _select_edits(result))
    is_damaged = is_pack_edited or (result.hooks and result.hooks["is_damaged"])
    return [REPAIR_ADVICE] if is_damaged and not (options.force and result.applied) else []


def summarize_changes(changes: list[Change], dry_run: bool) -> str:
    """Return the count of each action in `changes`, such as "2 created", or "2 to create" if `dry_run`."""
    counts = Counter(change["action"] for change in changes)
    parts = []
    for action, style in ACTION_STYLES.items():
        if not counts[action] or action == NOTE:
            continue
        if dry_run and action not in (*compare.BLOCKED_ACTIONS, compare.PENDING):
            parts.append(f"{counts[action]} to {action}")
        else:
            parts.append(f"{counts[action]} {style.past_tense}")
    return ", ".join(parts) or "up to date"


@functools.cache
def _get_cached_paths() -> MachinePaths:
    return get_local_paths()


def _is_pack_change(change: Change) -> bool:
    """Return whether `change` is a routine one to afleet's hook code. Those are counted, not listed."""
    is_routine = change["action"] in (compare.CREATE, compare.UPDATE, compare.REMOVE)
    return is_routine and PACK_DIRECTORY in change["path"]


def _is_generated_file(change: Change) -> bool:
    """Return whether `change` is to a whole file that has no source file, which `adopt` refuses."""
    return not change.get("key") and is_generated_source(change["source"])


def _format_action(action: str, colorize: Colorizer) -> str:
    return colorize(action.ljust(ACTION_COLUMN_WIDTH), ACTION_STYLES[action].colour)


def _select_edits(result: Result) -> list[Change]:
    return [change for change in result.changes if change["action"] == compare.EDITED]


def _describe_pack_changes(changes: list[Change]) -> list[ChangeDescription]:
    counts = Counter(change["action"] for change in changes if _is_pack_change(change))
    return [
        ChangeDescription(action, f"afleet's hook code ({count} files)") for action, count in counts.items()
    ]


def _describe_change(change: Change) -> ChangeDescription:
    subject = f"{_get_cached_paths().shorten_path(change['path'])} {change.get('key', '')}".rstrip()
    note = change.get("note", "")
    if not note and change["action"] == compare.EDITED:
        note = f"source: {change['source']}"
    return ChangeDescription(change["action"], subject, note)


def _format_change(change: Change, colorize: Colorizer) -> Iterator[str]:
    action, subject, note = _describe_change(change)
    suffix = f": {note}" if note else ""
    yield f"  {_format_action(action, colorize)} {colorize(subject, '')}{suffix}"
    for line in change.get("diff", "").splitlines():
        yield "      " + colorize(line, DIFF_COLOURS.get(line[:1], ""))
