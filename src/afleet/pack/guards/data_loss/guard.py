"""Save the losses of a tool call in a snapshot, and ask about those that cannot be saved."""

from __future__ import annotations

import os
import time
from functools import partial

from ... import files
from ...snapshots.capture import Capture, SizeLimitError, describe_work
from ...snapshots.git import GitError
from ...snapshots.store import SnapshotStore
from .file_commands import add_file_losses
from .losses import FileLimitError, Losses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ...effects import Effects
    from ...hook_protocol import HookRequest
    from .. import Verdict
    from .losses import Cause

MAX_SNAPSHOT_MEGABYTES = 100
MAX_QUESTION_COUNT = 4
MAX_NAMED_PATHS = 3
LOCK_POLL_SECONDS = 0.01


def check_tool_call(effects: Effects, request: HookRequest) -> Verdict | None:
    if request.is_denied:
        return None
    losses = _find_losses(effects, request)
    if losses.item_count:
        try:
            _save_losses(losses, request)
        except OSError as error:
            _ask_about_unsaved([(name, cause) for name, cause, _ in _iter_items(losses)], error, losses)
    if not losses.questions:
        return None
    questions = list(dict.fromkeys(losses.questions))
    omitted_count = len(questions) - MAX_QUESTION_COUNT
    remainder = [f"There are {omitted_count} more such losses."] if omitted_count > 0 else []
    return "ask", " ".join(["afleet:", *questions[:MAX_QUESTION_COUNT], *remainder])


def _find_losses(effects: Effects, request: HookRequest) -> Losses:
    losses = Losses(request)
    losses.changes_ignore_rules = any(change.path.endswith("/.gitignore") for change in effects.changes)
    try:
        if any(command.program == "git" for command in effects.commands):
            from .git_commands import add_git_losses

            add_git_losses(effects.commands, losses)
        add_file_losses(effects, losses)
    except FileLimitError as error:
        losses.questions.append(str(error))
    except TimeoutError:
        losses.questions.append("The command may discard work that no commit holds, and the check timed out.")
    return losses


def _save_losses(losses: Losses, request: HookRequest) -> None:
    store = None if request.is_probe else SnapshotStore(request.paths["state"])
    lock_descriptor = _wait_for_lock(store.lock_path, request.deadline) if store else None
    try:
        capture = Capture(store, MAX_SNAPSHOT_MEGABYTES << 20, request.deadline)
        causes = _capture_items(losses, capture)
        summary = describe_work(capture.work)
        if summary and not store:
            request.notes.append(f"afleet would first save {summary} in a snapshot.")
        elif summary and store:
            workspace = causes[0].workspace
            names = ", ".join(dict.fromkeys(cause.name for cause in causes))
            snapshot_id = store.add_snapshot(
                capture.work,
                workspace.project and request.get_project_id(workspace.project),
                workspace.root,
                request.session_id,
                names,
            )
            request.notes.append(
                f"afleet saved {summary} that no commit holds, before this command. "
                f"If you discarded them by mistake: `afleet snapshot restore {snapshot_id} --yes`"
            )
    finally:
        if lock_descriptor is not None:
            os.close(lock_descriptor)


def _capture_items(losses: Losses, capture: Capture) -> list[Cause]:
    """Add every item that fits to `capture`, ask about the others, and return the causes of those added."""
    causes = []
    unsaved_items = []
    first_error = None
    for name, cause, add_item in _iter_items(losses):
        try:
            add_item(capture)
            causes.append(cause)
        except FileNotFoundError:
            continue  # another process removed it
        except (OSError, GitError) as error:
            unsaved_items.append((name, cause))
            first_error = first_error or error
    if first_error:
        _ask_about_unsaved(unsaved_items, first_error, losses)
    return causes


def _iter_items(losses: Losses) -> Iterator[tuple[str, Cause, Callable[[Capture], None]]]:
    """Yield the name and cause of each loss, and a function that adds it. Small files come first."""
    for ref, cause in losses.refs:
        yield (
            ref.name,
            cause,
            partial(
                Capture.add_ref,
                work_tree=ref.work_tree,
                name=ref.name,
                commit=ref.commit,
                subject=ref.subject,
                bases=ref.bases,
            ),
        )
    for path, (work_tree, mode, blob, cause) in losses.staged_versions.items():
        yield (
            path,
            cause,
            partial(Capture.add_staged_version, work_tree=work_tree, path=path, mode=mode, blob=blob),
        )
    for path in sorted(losses.files, key=lambda path: ((files.get_stat_signature(path) or (0, 0))[1], path)):
        cause = losses.files[path]
        yield path, cause, partial(Capture.add_file, path=path, root=cause.workspace.root)


def _ask_about_unsaved(items: list[tuple[str, Cause]], error: Exception, losses: Losses) -> None:
    # Logs are saved if they fit, but are not worth a question.
    names = [name for name, cause in items if cause.is_certain and not name.endswith(".log")]
    if not names:
        return
    if isinstance(error, SizeLimitError):
        reason = f"a snapshot holds at most {MAX_SNAPSHOT_MEGABYTES} MB"
    elif isinstance(error, TimeoutError):
        reason = "saving timed out"
    else:
        reason = str(error)
    remainder = f" and {len(names) - MAX_NAMED_PATHS:,} more" if len(names) > MAX_NAMED_PATHS else ""
    losses.questions.append(
        f"The command would discard {', '.join(names[:MAX_NAMED_PATHS])}{remainder}, "
        f"which no commit holds and which could not be saved: {reason}."
    )


def _wait_for_lock(path: str, deadline: float) -> int:
    while (descriptor := files.try_lock(path)) is None:
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(LOCK_POLL_SECONDS)
    return descriptor
