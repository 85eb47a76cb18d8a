"""The terminals of interactive agents: one tmux session each, on a server private to the state directory."""

import hashlib
import os
import shlex
import signal
import subprocess
from contextlib import suppress
from typing import NamedTuple

from afleet.agents import daemons, local_state
from afleet.pack import files, session
from afleet.pack.errors import AfleetError

# A shell reads this as a comment, and it answers no confirmation prompt.
MAIL_ANNOUNCEMENT = "# afleet: mail is waiting. Read it with: afleet inbox"
TMUX_CONFIG = b"set -g remain-on-exit on\nset -g history-limit 10000\nset -g status-left-length 70\n"
PANE_FORMAT = "#{@agent} #{session_name} #{pid} #{pane_pid} #{pane_dead} #{pane_dead_status}"
LAST_SCREEN = "screen.txt"  # in the agent's directory


class Pane(NamedTuple):
    server_pid: int
    pid: int
    exit_status: str  # empty while the program runs, and then its exit code or "signal"


def build_tmux_command(state_directory: str, *arguments: str) -> list[str]:
    # A socket's path must be short, so it is in tmux's default directory, which only the user can enter.
    socket_name = "afleet-" + hashlib.sha256(state_directory.encode()).hexdigest()[:12]
    return ["env", "-u", "TMUX_TMPDIR", "-u", "TMUX", "tmux", "-u", "-L", socket_name, *arguments]


def _run_tmux(state_directory: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        build_tmux_command(state_directory, *arguments),
        env=daemons.build_child_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def _format_pane_target(agent_id: str) -> str:
    return f"={agent_id}:^.{{top-left}}"


def list_panes(state_directory: str, reaped_pids: frozenset[int] = frozenset()) -> dict[str, Pane]:
    """Return each agent's pane by agent id, without the panes that the operator has added.

    `reaped_pids` are processes that no longer existed before this call, so their status is final.
    """
    panes = {}
    for line in _run_tmux(state_directory, "list-panes", "-a", "-F", PANE_FORMAT).stdout.splitlines():
        if not line.startswith("yes "):
            continue
        agent_id, server_pid, pid, is_dead, exit_status = line.removeprefix("yes ").rsplit(" ", 4)
        if int(pid) in reaped_pids:
            exit_status = exit_status or "signal"
        elif not exit_status and is_dead == "1" and not daemons.process_exists(int(pid)):
            # tmux marks a pane as dead before it collects the exit status, which it may have done just now.
            return list_panes(state_directory, reaped_pids | {int(pid)})
        panes[agent_id] = Pane(int(server_pid), int(pid), exit_status)
    return panes


def request_reap(server_pid: int) -> None:
    """Send SIGCHLD to the tmux server. It can miss that signal, and then reports a zombie as running."""
    with suppress(OSError):
        os.kill(server_pid, signal.SIGCHLD)


def start_session(state_directory: str, agent_id: str, argv: list[str], directory: str) -> None:
    # tmux limits a command's length and interprets ";" and "#" in its arguments, so `argv` goes in a script.
    script_path = local_state.get_agent_path(state_directory, agent_id, "start.sh")
    export = f"export {session.AGENT_ID_VARIABLE}={agent_id}"
    script = f"cd {shlex.quote(directory)} && {export} && exec {shlex.join(argv)}\n"
    files.write_private(script_path, script.encode())
    config_path = state_directory + "/agents/tmux.conf"
    files.write_private(config_path, TMUX_CONFIG)
    new_session = ["new-session", "-d", "-s", agent_id, "-x", "160", "-y", "48", "/bin/sh", script_path]
    mark_pane = ["set", "-p", "@agent", "yes"]
    result = _run_tmux(state_directory, "-f", config_path, *new_session, ";", *mark_pane)
    if result.returncode:
        raise AfleetError(f"`tmux new-session` failed: {result.stderr.strip()}")


def read_screen(state_directory: str, agent_id: str) -> str:
    """Return the terminal's contents with its scrollback, or the saved copy if the session is closed."""
    result = _run_tmux(
        state_directory, "capture-pane", "-p", "-J", "-S", "-", "-t", _format_pane_target(agent_id)
    )
    if result.returncode:
        saved_screen = files.read_file(local_state.get_agent_path(state_directory, agent_id, LAST_SCREEN))
        return (saved_screen or b"").decode()
    return "\n".join(line.rstrip() for line in result.stdout.splitlines() if line.strip())


def read_visible_screen(state_directory: str, agent_id: str) -> str:
    return _run_tmux(state_directory, "capture-pane", "-p", "-J", "-t", _format_pane_target(agent_id)).stdout


def close_session(state_directory: str, agent_id: str) -> None:
    """Save the terminal's contents, and kill its session."""
    screen = read_screen(state_directory, agent_id)
    files.write_private(local_state.get_agent_path(state_directory, agent_id, LAST_SCREEN), screen.encode())
    _run_tmux(state_directory, "kill-session", "-t", "=" + agent_id)


def announce_mail(state_directory: str, agent_id: str) -> None:
    """Type MAIL_ANNOUNCEMENT and Enter into the agent's terminal."""
    target = _format_pane_target(agent_id)
    set_buffer = ["set-buffer", "-b", "wake", MAIL_ANNOUNCEMENT]
    paste_buffer = ["paste-buffer", "-p", "-d", "-b", "wake", "-t", target]
    send_enter = ["send-keys", "-t", target, "Enter"]
    # In one command list, Enter is sent only if the paste succeeded. Alone, it would approve an open prompt.
    _run_tmux(state_directory, *set_buffer, ";", *paste_buffer, ";", *send_enter)


def send_key(state_directory: str, agent_id: str, key: str) -> None:
    _run_tmux(state_directory, "send-keys", "-t", _format_pane_target(agent_id), key)
