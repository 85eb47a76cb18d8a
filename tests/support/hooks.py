"""Runs deployed hooks the way Claude Code does: the registered command, under /bin/sh."""

import json


def read_registrations(machine):
    return json.loads((machine.plugin / "hooks/hooks.json").read_text())["hooks"]


def list_hook_commands(machine, event):
    return [hook["command"] for entry in read_registrations(machine)[event] for hook in entry["hooks"]]


def run_hook(machine, event, project_directory, expected_exit_code=0, **fields):
    """Run each command that is registered for `event`, and return the completed processes."""
    payload = json.dumps({"hook_event_name": event, "cwd": project_directory, **fields}, default=str)
    env = {"CLAUDE_PROJECT_DIR": str(project_directory)}
    return [
        machine.run("/bin/sh", "-c", command, input=payload, env=env, expected_exit_code=expected_exit_code)
        for command in list_hook_commands(machine, event)
    ]


def get_hook_contexts(machine, event, project_directory):
    """Return the context that each hook adds for the model."""
    replies = [
        json.loads(result.stdout) for result in run_hook(machine, event, project_directory) if result.stdout
    ]
    return [reply["hookSpecificOutput"]["additionalContext"] for reply in replies]


def get_denial_reason(machine, project_directory, path, tool="Write", **fields):
    """Return the reason for which a write to `path` is denied, or None if the hook printed nothing."""
    arguments = {"notebook_path" if tool == "NotebookEdit" else "file_path": path}
    [result] = run_hook(
        machine, "PreToolUse", project_directory, tool_name=tool, tool_input=arguments, **fields
    )
    if not result.output:
        return None
    reply = json.loads(result.stdout)["hookSpecificOutput"]
    assert (reply["hookEventName"], reply["permissionDecision"]) == ("PreToolUse", "deny")
    return reply["permissionDecisionReason"]
