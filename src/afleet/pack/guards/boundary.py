"""The boundary guard, which denies writes to other projects and to deployed files."""

from __future__ import annotations

import os

from ..projects import Checkout, is_within, restore_case
from .symlinks import get_real_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..effects import Effects
    from ..hook_protocol import HookRequest
    from . import Verdict

# How a modified path relates to a project, as worded in the denial.
IS_IN = "is in"
CONTAINS = "contains"


def check_tool_call(effects: Effects, request: HookRequest) -> Verdict | None:
    if any(command.argv[:2] == ["afleet", "allow"] for command in effects.commands):
        from .allowances.approval import parse_requested_projects, request_allowance

        project_names = parse_requested_projects(request)
        if not all(may_write_project(request, name) for name in project_names):
            return request_allowance(request, project_names)
    return _check_modified_paths(effects, request) or _check_unknown_programs(effects, request)


def _check_unknown_programs(effects: Effects, request: HookRequest) -> Verdict | None:
    commands = [command for command in effects.commands if command.may_write_outside(request.start_directory)]
    if not commands:
        return None
    from .unknown_programs import find_unknown_program

    def is_writable(path: str, checkout: Checkout) -> bool:
        return may_write_project(request, checkout.name) or _is_shared_path(path, checkout, request)

    return find_unknown_program(commands, request, is_writable)


def _check_modified_paths(effects: Effects, request: HookRequest) -> Verdict | None:
    if not effects.modifies_files:
        return None
    from .deployed_files import find_denial_reason

    if reason := find_denial_reason(request, effects.writes, effects.trees):
        return "deny", reason
    session_project = request.project.name if request.project else None
    for path, relation, checkout in _iter_modified_checkouts(effects, request):
        if not may_write_project(request, checkout.name) and not _is_shared_path(path, checkout, request):
            return "deny", _format_denial(path, relation, checkout, session_project)
    return None


def may_write_project(request: HookRequest, project_name: str) -> bool:
    """Return whether `project_name` is the session's own project, or one that the operator lets it write."""
    if request.project:
        own_name = request.project.name
        # The key is absent from a machine.json that an interrupted upgrade left.
        if project_name in (own_name, *request.config["projects"][own_name].get("may_write", ())):
            return True
    from .allowances.store import load_allowances

    allowances = load_allowances(request.paths["state"], request.session_id)
    return (
        allowances is not None
        and project_name in request.config["projects"]
        and request.get_project_id(project_name) in allowances["projects"]
    )


def _iter_modified_checkouts(effects: Effects, request: HookRequest) -> Iterator[tuple[str, str, Checkout]]:
    """Yield (path, IS_IN or CONTAINS, checkout) for each checkout that the call would modify."""
    for path in dict.fromkeys(effects.writes + effects.trees + effects.builds):
        # If a path is still a symlink, the call does not follow it, and only its directory changes.
        modified_path = os.path.dirname(path) if os.path.islink(path) else path
        if checkout := request.projects.find(modified_path):
            yield path, IS_IN, checkout
    directories = [tree for tree in effects.trees if os.path.isdir(tree) and not os.path.islink(tree)]
    if not directories:
        return
    for checkout in _iter_checkouts(request):
        for directory in directories:
            if is_within(checkout.root, directory) and os.path.exists(checkout.root):
                yield directory, CONTAINS, checkout


def _iter_checkouts(request: HookRequest) -> Iterator[Checkout]:
    """Yield the main checkout and the linked worktrees of every project."""
    for name, directory in request.projects.directories.items():
        yield Checkout(name, restore_case(get_real_path(directory)) or "/")
        worktrees_directory = directory + "/.git/worktrees"
        if not os.access(worktrees_directory, os.R_OK):
            continue
        for worktree_id in os.listdir(worktrees_directory):
            metadata_directory = f"{worktrees_directory}/{worktree_id}"
            try:
                with open(metadata_directory + "/gitdir", "rb") as file:
                    git_file = os.path.join(metadata_directory, os.fsdecode(file.read()).strip())
            except OSError:
                continue
            if checkout := request.projects.find(os.path.dirname(git_file)):
                yield checkout


def _is_shared_path(path: str, checkout: Checkout, request: HookRequest) -> bool:
    """Return whether any session may write `path` although it is in `checkout`, such as a dotfiles repo."""
    shared_directories = [get_real_path(directory) for directory in request.shared_directories]
    if request.fleet_repo:
        shared_directories.append(request.fleet_repo)  # the clearance guard protects it
    return any(
        is_within(path, directory) and is_within(directory, checkout.root) for directory in shared_directories
    )


def _format_denial(path: str, relation: str, checkout: Checkout, session_project: str | None) -> str:
    scope = (
        f'belongs to project "{session_project}"' if session_project else "was started outside any project"
    )
    hint = " Name only the paths that you mean." if relation == CONTAINS else ""
    return (
        f'afleet: {path} {relation} project "{checkout.name}", and this session {scope}.{hint} '
        "You may read there, but not write, by any tool. "
        f"If the task needs it, run `afleet allow {checkout.name}`, which asks the operator "
        "(`may_write` in projects.yaml is their standing exception). "
        f"Or a session started in {checkout.root} can make the change. "
        "Ask for it with this command, adding what should change and why:\n"
        + _format_send_command(path, checkout)
    )


def _format_send_command(path: str, checkout: Checkout) -> str:
    """Return an `afleet send` command line that requests a change to `path`."""
    relative_path = os.path.relpath(path, checkout.root) if is_within(path, checkout.root) else "."
    target = "this project" if relative_path == "." else relative_path
    # A path may contain shell metacharacters, while a project name cannot.
    escaped_target = target.replace("\n", " ").replace("'", "'\\''")
    return f"afleet send project:{checkout.name} 'Please change {escaped_target}'"
