"""The forms of a project's backlog, decisions and snapshots. Each has the field `project`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import quote

from afleet.console.actions.base import Action, Form, Outcome
from afleet.console.views import projects as project_views
from afleet.console.views import snapshots as snapshot_views
from afleet.memory import backlog, decisions, entries
from afleet.memory.forget import forget_entry, format_entry_name
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.memory.topic import PRIORITIES
from afleet.snapshots import service as snapshot_service


def _get_project_name(repo: str, form: Form) -> str:
    """Return the deployed name of the form's project, which differs after a rename that is not deployed."""
    header = project_views.get_header(repo, form["project"])
    config = entries.load_config()
    name = entries.get_project_name(config, header["id"])
    if name not in config["projects"] or entries.resolve_project(config, name) != header["id"]:
        raise AfleetError(f"Project {header['name']} is not deployed on this machine. Run `afleet deploy`.")
    return name


def _get_priority(form: Form) -> str:
    if form["priority"] not in PRIORITIES:
        raise UsageError(f"The priority must be one of {', '.join(PRIORITIES)}.")
    return form["priority"]


def _add_task(repo: str, form: Form) -> Outcome:
    task, outcome = backlog.add_task(form["text"], _get_project_name(repo, form), _get_priority(form))
    return Outcome(backlog.describe_outcome(task, outcome))


def _set_task_priority(repo: str, form: Form) -> Outcome:
    project = _get_project_name(repo, form)
    [task] = backlog.update_tasks([form["subject"]], project, priority=_get_priority(form))
    return Outcome(f"Gave {format_entry_name(task)} {task['priority']} priority: {task['first_line']}")


def _set_task_done(repo: str, form: Form, *, done: bool) -> Outcome:
    [task] = backlog.update_tasks([form["subject"]], _get_project_name(repo, form), done=done)
    return Outcome(f"{'Closed' if done else 'Reopened'} {format_entry_name(task)}: {task['first_line']}")


def _record_decision(repo: str, form: Form) -> Outcome:
    """Record a decision, which supersedes the decision `subject` if the form has one."""
    decision = decisions.record_decision(
        form["text"],
        form["why"].strip(),
        _get_project_name(repo, form),
        supersedes=[form["subject"]] if form["subject"] else [],
        pin=bool(form["pin"]),
    )
    return Outcome(f"Recorded {format_entry_name(decision)}: {decision['first_line']}")


def _set_pinned(repo: str, form: Form, *, pinned: bool) -> Outcome:
    decision = decisions.set_pinned(form["subject"], _get_project_name(repo, form), pinned=pinned)
    verb = "Pinned" if pinned else "Unpinned"
    return Outcome(f"{verb} {format_entry_name(decision)}: {decision['first_line']}")


@contextmanager
def _collect_report() -> Iterator[list[str]]:
    """Yield a list for a service's output. An error includes it, because it says what was already done."""
    lines: list[str] = []
    try:
        yield lines
    except (AfleetError, OSError) as error:
        raise AfleetError("\n".join([*lines, str(error)])) from error


def _forget_entry(repo: str, form: Form) -> Outcome:
    header = project_views.get_header(repo, form["project"])
    with _collect_report() as lines:
        # The operator has confirmed. The lines before the question quote the entry, so they are dropped.
        forget_entry(form["subject"], lambda question: lines.clear(), lines.append)
    return Outcome("\n".join(lines), f"/projects/{quote(header['name'])}")


def _restore_snapshot(repo: str, form: Form) -> Outcome:
    page = snapshot_views.get_restore_page(repo, form["project"], form["subject"], form["item"])
    if page["digest"] != form["digest"]:
        raise AfleetError(
            "The files changed after you opened this page, so nothing was restored. Check again."
        )
    with _collect_report() as lines:
        snapshot_service.restore_snapshot(
            page["snapshot"]["id"], page["paths"], None, lambda question: None, lines.append
        )
    return Outcome("\n".join(lines), f"/projects/{quote(page['name'])}/snapshots")


ACTIONS = {
    "add-task": Action(_add_task, stores_text=True),
    "set-priority": Action(_set_task_priority),
    "close-task": Action(partial(_set_task_done, done=True)),
    "reopen-task": Action(partial(_set_task_done, done=False)),
    "decide": Action(_record_decision, stores_text=True),
    "pin": Action(partial(_set_pinned, pinned=True)),
    "unpin": Action(partial(_set_pinned, pinned=False)),
    "forget": Action(_forget_entry),
    "restore-snapshot": Action(_restore_snapshot),
}
