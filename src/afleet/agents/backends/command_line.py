"""The command line of an interactive agent."""

import shlex

from afleet.pack.errors import AfleetError
lazy from afleet.pack.status.records import AgentRecord

BYPASS_ARGUMENTS = {
    "claude": ["--permission-mode", "bypassPermissions"],
    "codex": ["--dangerously-bypass-approvals-and-sandbox"],
    "agy": ["--dangerously-skip-permissions"],
}
# A session id follows each of these.
RESUME_ARGUMENTS = {"claude": ["--resume"], "codex": ["resume"], "agy": ["--conversation"]}
FORK_ARGUMENTS = {**RESUME_ARGUMENTS, "claude": ["--fork-session", "--resume"], "codex": ["fork"]}


def build_command_line(agent: AgentRecord, session_id: str, *, bypass: bool) -> list[str]:
    """Return the argv that continues `session_id`, or that starts a new session if that is empty.

    The caller must have validated the agent's `command`.
    """
    backend = agent["backend"]
    if backend == "command":
        return shlex.split(agent["command"])
    if backend not in RESUME_ARGUMENTS:
        raise AfleetError(f"The {backend} backend has no terminal. Start the agent with --headless.")
    argv = [backend]
    if session_id:
        # A conversation that was taken over is forked, since its app may still have it open.
        arguments = FORK_ARGUMENTS if session_id == agent["resume"] else RESUME_ARGUMENTS
        argv += [*arguments[backend], session_id]
    if backend == "codex":
        # Codex's shared daemon outlives the terminal, and would run hooks as whichever agent started it.
        argv.append("--no-daemon")
    if agent["model"]:
        argv.append(f"--model={agent['model']}")
    if bypass:
        argv += BYPASS_ARGUMENTS[backend]
    return argv
