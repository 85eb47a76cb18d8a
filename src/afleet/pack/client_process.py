"""Track whether a session's agent client is still running. No hook fires when a client is killed."""

from __future__ import annotations

import os

SHELLS = ("sh", "dash", "bash", "zsh", "ash", "busybox")


class _ProcessStatus:
    """Fields of /proc/PID/stat. All are empty if that file cannot be read."""

    def __init__(self, pid: int) -> None:
        pid_and_name, _, remaining_text = _read_text(f"/proc/{pid}/stat").rpartition(")")
        fields = remaining_text.split()
        self.name = pid_and_name.partition("(")[2] if fields else ""
        self.state = fields[0] if fields else ""
        self.parent_pid = fields[1] if fields else ""
        self.start_time = fields[19] if fields else ""


def get_client_id() -> str:
    """Return `PID START_TIME BOOT_ID PID_NAMESPACE` of the client that runs this hook. Empty if unknown."""
    claude_pid = os.environ.get("CLAUDE_PID", "")
    pid = int(claude_pid) if claude_pid.isdecimal() else _find_non_shell_ancestor()
    if pid <= 1:
        return ""
    return f"{pid} {_ProcessStatus(pid).start_time} {_read_boot_id()} {_read_pid_namespace()}"


def is_running(client_id: str) -> bool | None:
    """Return whether the client is running, or None if that is unknown, as it is inside a sandbox."""
    if not client_id:
        return None
    pid, start_time, boot_id, namespace = client_id.split(" ")
    current_boot_id = _read_boot_id()
    if boot_id and current_boot_id and boot_id != current_boot_id:
        return False
    if namespace != _read_pid_namespace():
        return None
    if start_time:
        status = _ProcessStatus(int(pid))
        return status.start_time == start_time and status.state != "Z"
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # a sandbox forbids the signal, or another user has the pid
        return None
    return None  # without /proc, the pid may have been reused


def list_ancestor_pids() -> list[int]:
    """Return the pids of this process's ancestors, nearest first, without init."""
    pids = []
    pid = os.getppid()
    while pid > 1 and pid not in pids:
        pids.append(pid)
        pid = int(_get_name_and_parent(pid)[1] or 0)
    return pids


def _find_non_shell_ancestor() -> int:
    """Return the pid of the nearest ancestor process that is not a shell, or 0 if it is unknown."""
    pid = os.getppid()
    name, parent_pid = _get_name_and_parent(pid)
    while name in SHELLS:
        pid = int(parent_pid)
        name, parent_pid = _get_name_and_parent(pid)
    return pid if name else 0


def _get_name_and_parent(pid: int) -> tuple[str, str]:
    """Return the program name and the parent's pid, which are empty if unknown. macOS has only `ps`."""
    status = _ProcessStatus(pid)
    if status.name or _read_boot_id():
        return status.name, status.parent_pid

    import subprocess

    command = ["/bin/ps", "-o", "ppid=", "-o", "comm=", "-p", str(pid)]
    try:
        output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    except OSError:
        return "", ""
    parent_pid, _, program = os.fsdecode(output).strip().partition(" ")
    return os.path.basename(program.strip()).lstrip("-"), parent_pid  # a login shell's name starts with "-"


def _read_boot_id() -> str:
    return _read_text("/proc/sys/kernel/random/boot_id").strip()


def _read_pid_namespace() -> str:
    try:
        return os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def _read_text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
