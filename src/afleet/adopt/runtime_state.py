"""Classify entries of the Claude directory as configuration or runtime state.

A change to a deployed file counts as a local edit, so a file that programs write to must not be adopted.
Each `name` is relative to the Claude directory.
"""

import fnmatch
import os
import re

from afleet.repo import tree

# Top-level entries that the preview omits. A test compares both lists with docs/adopt.md.
CLIENT_STATE = [
    ".claude.json*",
    ".credentials.json",
    ".last*",
    ".update.lock",
    "backups",
    "cache",
    "chrome",
    "daemon",
    "debug",
    "downloads",
    "file-history",
    "history.jsonl",
    "ide",
    "image-cache",
    "jobs",
    "local",
    "mcp-needs-auth-cache.json",
    "paste-cache",
    "plans",
    "plugins",
    "policy-limits.json",
    "projects",
    "remote-settings.json",
    "session-env",
    "sessions",
    "shell-snapshots",
    "stats-cache.json",
    "statsig",
    "tasks",
    "teams",
    "telemetry",
    "todos",
    "usage-data",
]
IGNORED_NAMES = tree.IGNORED_ENTRY_NAMES - {".git"}

MEMORY_DIRECTORIES = {"agent-memory", "agent-memory-local"}
TOOL_CACHES = {".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
STATE_DIRECTORIES = {"cache", "log", "logs", "state", "tmp"}
PACKAGE_LOCKS = re.compile(
    r"(?i)(bun|cargo|composer|deno|flake|gemfile|pdm|pipfile|pixi|poetry|uv|yarn)\.lock"
)
TRANSIENT_FILE = re.compile(r"(?i).*\.(log(\.(\d+|old|gz))*|lock|pid|sock|tmp)")
DATABASE_FILE = re.compile(r"(?i).*\.(db|sqlite3?)(-wal|-shm|-journal)?")
STATE_FILE = re.compile(r"(?i).*\.(jsonl|ndjson)|(.*[._-])?(cache|state)([._-].*)?")
SCRIPT_SUFFIXES = (
    ".applescript",
    ".awk",
    ".bash",
    ".cjs",
    ".fish",
    ".jq",
    ".js",
    ".lua",
    ".mjs",
    ".mts",
    ".nu",
    ".php",
    ".pl",
    ".ps1",
    ".py",
    ".rb",
    ".sh",
    ".ts",
    ".zsh",
)


def is_script(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    if path.lower().endswith(SCRIPT_SUFFIXES):
        return True
    try:
        with open(path, "rb") as stream:
            return stream.read(2) == b"#!"
    except OSError:
        return False


def is_client_state(name: str) -> bool:
    top_level_name = name.partition("/")[0].lower()
    return any(fnmatch.fnmatchcase(top_level_name, pattern) for pattern in CLIENT_STATE)


def describe_definite_state(name: str) -> str | None:
    """Return why `name` is never adopted, or None if it may be."""
    parts = name.split("/")
    if is_client_state(name):
        return "it is Claude Code's runtime state or login data, which stays on this machine"
    if parts[0] in MEMORY_DIRECTORIES:
        return "it is runtime state: agents write their memory there"
    if TOOL_CACHES.intersection(parts):
        return "it is runtime state: a tool's cache"
    if TRANSIENT_FILE.fullmatch(parts[-1]) and not PACKAGE_LOCKS.fullmatch(parts[-1]):
        return "it is runtime state: a log, lock or temporary file"
    return None


def is_probable_state(name: str, path: str) -> bool:
    """Return whether the file at `path` is named like state. Scripts and Markdown never are."""
    *directories, file_name = name.lower().split("/")
    if file_name.endswith(".md") or is_script(path):
        return False
    # A skill's name is arbitrary, and a skill commonly ships example data.
    in_skill = directories[:1] == ["skills"]
    if STATE_DIRECTORIES.intersection(directories[2:] if in_skill else directories):
        return True
    return bool(DATABASE_FILE.fullmatch(file_name) or (not in_skill and STATE_FILE.fullmatch(file_name)))
