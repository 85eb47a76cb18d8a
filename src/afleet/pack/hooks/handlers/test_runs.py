"""After a Bash call that ran tests: record the result for the test-first guard."""

from __future__ import annotations

from ...guards.test_first.runners import classify_test_command, may_run_tests, normalize_command
from ...hook_protocol import HookRequest, HookResponse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...effects import Command

# These are assumed not to fail, so they do not hide that a nonzero exit status came from the tests.
NON_FAILING_PROGRAMS = ("tail", "head", "tee", "cat", "mkdir", "date")


class _TestRun:
    def __init__(self, command: Command, project: str, kind: str) -> None:
        self.command = command
        self.project = project
        self.kind = kind


def handle_event(request: HookRequest, response: HookResponse) -> None:
    script = request.payload["tool_input"].get("command") or ""
    test_commands = {project["test_command"] or "" for project in request.config["projects"].values()}
    if _is_unfinished(request) or not may_run_tests(script, " ".join(test_commands)):
        return
    from ...guards.tools import compute_command_effects

    commands = compute_command_effects(script, request.cwd, request).commands
    runs = [run for command in commands if (run := _classify_command(command, request))]
    if not runs:
        return
    from ...guards.test_first.output import parse_test_outcome

    # `commands` includes the commands inside called scripts, whose exit status is that of their script.
    direct_commands = [command for command in commands if normalize_command(command.argv)[0] in script]
    direct_runs = [run for run in runs if run.command in direct_commands]
    last_run = (direct_runs or runs)[-1]
    output, exit_status = _get_tool_result(request)
    if exit_status:
        run_commands = [run.command for run in runs]
        is_test_status = all(
            command in run_commands or command.argv[0] in NON_FAILING_PROGRAMS for command in direct_commands
        )
    else:
        is_test_status = _determines_success(last_run.command, script)
    prints_status = "$?" in script or "PIPESTATUS" in script
    if result := parse_test_outcome(
        output, exit_status if is_test_status else None, last_run.kind, prints_status
    ):
        _record_result(direct_runs or runs, *result, output, request)


def _record_result(
    runs: list[_TestRun], outcome: str, summary: str, output: str, request: HookRequest
) -> None:
    from ...guards.test_first.output import normalize_output
    from ...guards.test_first.selection import Selection
    from ...guards.test_first.state import record_test_run

    last_run = runs[-1]
    test_command = request.config["projects"][last_run.project]["test_command"]
    selections = [
        Selection(run.command.argv, is_project_command=" ".join(run.command.argv) == test_command)
        for run in runs
        if run.project == last_run.project
    ]
    failing_tests = []
    if outcome == "failed":
        text = normalize_output(output)
        if selections[-1].is_misspelled(text, last_run.command.cwd):
            return
        failing_tests = selections[-1].list_failing_tests(text)
        if len(selections) > 1:  # any of the runners may have failed
            for test in failing_tests:
                test["language"] = ""
    command_text = " ".join(last_run.command.argv).replace("\0", "...")
    session_id = str(request.payload.get("session_id"))
    record_test_run(
        request.paths["state"],
        session_id,
        request.get_project_id(last_run.project),
        outcome,
        command_text,
        summary,
        selections,
        failing_tests,
    )


def _is_unfinished(request: HookRequest) -> bool:
    """Return whether the command was interrupted or is still running in the background."""
    if request.app != "claude":
        return False
    tool_response = request.payload.get("tool_response") or {}
    is_interrupted = tool_response.get("interrupted") or request.payload.get("is_interrupt")
    return bool(is_interrupted or tool_response.get("backgroundTaskId"))


def _determines_success(command: Command, script: str) -> bool:
    """Return whether an exit status of 0 from `script` implies that `command` succeeded."""
    last_statement = script.strip().replace("\n", ";").replace("|", ";").rpartition(";")[2]
    return (
        normalize_command(command.argv)[0] in last_statement
        and "||" not in script
        and not last_statement.endswith("&")
    )


def _classify_command(command: Command, request: HookRequest) -> _TestRun | None:
    """Return `command` as a test run, or None if it runs no project's tests."""
    from ...guards.tools import compute_command_effects

    project = request.projects.find(command.cwd) or request.project
    if not project:
        return None
    configured_argv: list[str] = []  # the last command in the project's test_command that can fail
    if test_command := request.config["projects"][project.name]["test_command"]:
        for step in compute_command_effects(test_command, project.root, request).commands:
            argv = normalize_command(step.argv)
            if argv[0] in test_command and argv[0] not in NON_FAILING_PROGRAMS:
                configured_argv = argv
    kind = classify_test_command(command.argv, configured_argv)
    return _TestRun(command, project.name, kind) if kind else None


def _get_tool_result(request: HookRequest) -> tuple[str, int | None]:
    """Return the command's output and its exit status, which is None if unknown."""
    if request.app == "codex":
        from ...memory.transcripts import find_codex_exit_code

        transcript_path = str(request.payload.get("transcript_path"))
        tool_use_id = str(request.payload.get("tool_use_id"))
        return str(request.payload.get("tool_response") or ""), find_codex_exit_code(
            transcript_path, tool_use_id
        )
    if request.event == "PostToolUse":
        tool_response = request.payload.get("tool_response") or {}
        return (tool_response.get("stdout") or "") + (tool_response.get("stderr") or ""), 0
    # Claude Code reports a failure's exit status only as the first line of the error text.
    first_line, _, output = str(request.payload.get("error")).partition("\n")
    exit_status = first_line.removeprefix("Exit code ")
    return (output, int(exit_status)) if exit_status.isdecimal() else ("", None)
