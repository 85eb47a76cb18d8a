"""The entry point of the test-first guard: source is writable only while a test fails or in a refactoring."""

from __future__ import annotations

import os

from .source_files import find_modified_sources, is_git_ignored

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...effects import Effects
    from ...hook_protocol import HookRequest
    from .. import Verdict

ECHO_DECLARATION_PREFIX = "echo afleet refactor "  # for a machine that has the pack but no afleet command


def check_tool_call(effects: Effects, request: HookRequest) -> Verdict | None:
    declarations = _find_refactor_declarations(effects, request)
    modified_sources = list(find_modified_sources(effects, request))
    if not (declarations or modified_sources) or (declarations and request.is_probe):
        return None
    from .state import declare_refactor, load_session_state, mark_refactor_begun

    state_directory = request.paths["state"]
    session_id = str(request.payload.get("session_id"))
    for cwd, reason in declarations:
        # `afleet refactor` records this too, but a sandbox may deny it access to the state directory.
        if project := request.projects.find(cwd) or request.project:
            declare_refactor(state_directory, session_id, project.name, reason, request)

    project_states = load_session_state(state_directory, session_id)["projects"]
    for project_name, path in modified_sources:
        project_state = project_states.get(request.get_project_id(project_name), {})
        outcome = project_state.get("outcome")
        if project_state.get("refactor"):
            if not project_state.get("begun") and not request.is_probe:
                project_state["begun"] = True
                mark_refactor_begun(state_directory, session_id, request.get_project_id(project_name))
        elif outcome != "failed" and not is_git_ignored(path):
            return "deny", _format_denial(project_name, path, outcome == "passed", request)
    return None


def _find_refactor_declarations(effects: Effects, request: HookRequest) -> list[tuple[str, str]]:
    """Return (working directory, reason) for each `afleet refactor` command in the call."""
    declarations = [
        (command.cwd, " ".join(command.argv[2:]).replace("\0", "").strip())
        for command in effects.commands
        if command.argv[1:2] == ["refactor"]
        and command.program == "afleet"
        and not {"-h", "--help"}.intersection(command.argv)
    ]
    command_line = str(request.payload["tool_input"].get("command"))
    if command_line.startswith(ECHO_DECLARATION_PREFIX):
        arguments = command_line.removeprefix(ECHO_DECLARATION_PREFIX).partition("\n")[0]
        declarations.append((request.cwd, arguments.strip("\"' ")))
    return [(cwd, reason) for cwd, reason in declarations if reason]


def _format_denial(project: str, path: str, tests_passed: bool, request: HookRequest) -> str:
    status = "its tests last passed" if tests_passed else "no failing test has been seen in this session"
    test_command = request.config["projects"][project]["test_command"]
    command_hint = f" (`{test_command}`)" if test_command else ""
    search_path = os.environ.get("PATH", "").split(":")
    has_afleet = any(os.path.exists(directory + "/afleet") for directory in search_path)
    declaration_prefix = "afleet refactor " if has_afleet else ECHO_DECLARATION_PREFIX
    return (
        f'afleet: {path} is source in test-first project "{project}", and {status}. '
        f"Write a test for the change and run it{command_hint} in the foreground, as a separate call. "
        "Once it has failed, source is writable until the tests pass. "
        f'For a change that preserves behaviour, first run `{declaration_prefix}"your reason"`. '
        "Tests, docs and config are always writable."
    )
