"""Probe the registered hooks, and describe each one that does not work."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Optional

from ..files import read_file, read_json_object
from ..hook_protocol import PROBE_KEY
from .registered import Hook, Probe, ProbeError, find_hooks
from .switches import MANIFEST, PLUGIN_NAME

if TYPE_CHECKING:
    from ..json_types import JsonObject
    from ..targets import Target

GUARD_HOOK = "PreToolUse"
PROBE_VERSION = 1  # stored in machine.json; an older pack would treat a probe as a real event
# These paths never exist. They make the check possible on a machine with no projects.
OWN_PROJECT = "/afleet-probe/own"
OTHER_PROJECT = "/afleet-probe/other"
PROBE_PROJECTS = {"afleet-probe-own": OWN_PROJECT, "afleet-probe-other": OTHER_PROJECT}
# A command over SSH or from a timer reads no shell profile, so its PATH lacks these directories.
INSTALLER_DIRECTORIES = (
    "/opt/homebrew/bin",
    "/usr/local/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "~/bin",
    "~/.*/bin",
    "~/.*/shims",
    "~/.local/share/mise/shims",
    "~/.nvm/versions/node/*/bin",
    "~/.local/share/fnm/aliases/default/bin",
    "~/.local/share/pnpm",
    "~/go/bin",
)

Problems = dict[str, str]  # hook name -> the text that completes "the NAME hook ..."
PendingCheck = Callable[[], Optional[Problems]]


def supports_probes(config: JsonObject) -> bool:
    """Return whether the pack that was deployed with `config`, its machine.json, recognizes probes."""
    return config.get("probe") == PROBE_VERSION


def check_manifest(plugin: str) -> str:
    if read_json_object(plugin + MANIFEST).get("name") == PLUGIN_NAME:
        return ""
    return f"is not loaded, because {plugin}{MANIFEST} is missing or damaged"


def find_guard_hook(hooks: Iterable[Hook]) -> Hook | None:
    return next((hook for hook in hooks if hook.is_builtin and hook.name == GUARD_HOOK), None)


def check_hooks(
    plugin: str, targets: dict[str, Target] | None = None, *, guards_only: bool = False
) -> Problems | None:
    """Probe the hooks in a receipt's `targets`. Return None if the deployed pack does not support probes."""
    return start_check(plugin, targets or {}, guards_only=guards_only)()


def start_check(plugin: str, targets: dict[str, Target], *, guards_only: bool) -> PendingCheck:
    """Start the probes of `check_hooks`, and return a function that completes the check."""
    config = read_json_object(plugin + "/machine.json")
    if not {"guards", "projects"} <= config.keys():
        return lambda: {GUARD_HOOK: f"cannot read {plugin}/machine.json"}
    if not supports_probes(config):
        return lambda: None
    if problem := check_manifest(plugin):
        return lambda: {GUARD_HOOK: problem}
    hooks = find_hooks(plugin, targets)
    problems: Problems = {}
    probes: list[tuple[Probe, str | None]] = []
    guard_hook = find_guard_hook(hooks)
    if guard_hook and guard_hook.matches_tool("Write") and guard_hook.matches_tool("Bash"):
        cases = _build_guard_cases(config["guards"])
        if guards_only:
            cases = cases[:1]
        for payload, expected in cases:
            probes.append((Probe(guard_hook, payload, projects=PROBE_PROJECTS), expected))
    elif config["guards"]:
        problems[GUARD_HOOK] = f"is not registered for Write and Bash in {plugin}/hooks/hooks.json"
    for hook in hooks:
        if hook.is_builtin and hook is not guard_hook and not guards_only:
            payload = {"tool_name": "Bash", "tool_input": {"command": "true"}}
            probes.append((Probe(hook, payload, import_all=hook.name == "SessionStart"), None))

    return functools.partial(_complete_check, plugin, targets, hooks, probes, problems)


def _complete_check(
    plugin: str,
    targets: dict[str, Target],
    hooks: list[Hook],
    probes: list[tuple[Probe, str | None]],
    problems: Problems,
) -> Problems:
    """Add to `problems` those of the user's scripts, of the probes' replies and of machine.json."""
    for hook in hooks:
        if not hook.is_builtin and (problem := _check_user_script(hook)):
            problems[hook.name] = problem
    for probe, expected in probes:
        if problem := _check_reply(probe, expected):
            problems.setdefault(probe.hook.name, problem + _describe_stray_modules(plugin, targets))
    if problem := _check_config(plugin + "/machine.json", targets):
        problems.setdefault(GUARD_HOOK, problem)
    return problems


def _check_config(path: str, targets: dict[str, Target]) -> str:
    """Compare machine.json with its deployed digest. Probes trust that file, so they miss an edit to it."""
    if path not in targets:
        return ""
    import hashlib

    expected_digest = targets[path]["slots"][""]["value"][0]
    if hashlib.sha256(read_file(path) or b"").hexdigest() == expected_digest:
        return ""
    return f"takes its guards from {path}, which was edited on this machine"


def _describe_stray_modules(plugin: str, deployed: Collection[str]) -> str:
    """Name a module that is not in `deployed`. It can shadow one of the pack's, and no deploy removes it."""
    if not deployed:
        return ""
    for directory, _, names in os.walk(plugin + "/pack"):
        for name in names:
            if name.endswith(".py") and f"{directory}/{name}" not in deployed:
                return f"; remove {directory}/{name}, which afleet did not write"
    return ""


def _build_guard_cases(guards: list[str]) -> list[tuple[JsonObject, str | None]]:
    """Return tool call payloads, each with its expected decision: "" for no objection, and None for any."""
    expected = "deny" if "boundary" in guards else None
    calls: list[tuple[str, dict[str, str], str | None]] = [
        ("Write", {"file_path": OTHER_PROJECT + "/file"}, expected),
        ("Bash", {"command": f"echo text | tee {OTHER_PROJECT}/file"}, expected),
        # The operator's own clearance paths can match any file, so only this call's decision is known.
        ("Bash", {"command": "true"}, ""),
    ]
    return [
        ({"cwd": OWN_PROJECT, "tool_name": tool, "tool_input": arguments}, decision)
        for tool, arguments, decision in calls
    ]


def _check_reply(probe: Probe, expected: str | None) -> str:
    try:
        response = probe.read_reply()
    except ProbeError as error:
        return str(error)
    details = response[PROBE_KEY]
    decision = response.get("hookSpecificOutput", {}).get("permissionDecision", "")
    if details["failures"]:
        return f"is damaged: {details['failures'][0][:300]}"
    if expected == "deny" and (decision != "deny" or "boundary" not in details["reasons"]):
        return "did not deny a write into another project"
    if expected == "" and decision:
        return f"answered {decision} to a command that does nothing"
    if details["broken_python"]:
        return f"falls back to afleet's own Python, because {details['broken_python']} does not start"
    return ""


def _check_user_script(hook: Hook) -> str:
    """Check that the script can start. It is not run, because a synthetic event could have side effects."""
    program = hook.argv[0]
    if not os.access(program, os.X_OK):
        return f"cannot start {program}, which is missing or not executable"
    try:
        with open(program, "rb") as file:
            first_line = file.readline(256)
    except OSError:
        return ""  # an interpreter can be executable without being readable
    if first_line.startswith(b"#!") and first_line.endswith(b"\r\n"):
        return "cannot start, because its #! line ends in CRLF; save the script with LF line endings"
    words = os.fsdecode(first_line[2:]).split() if first_line.startswith(b"#!") else []
    if missing := _find_missing_interpreter(words):
        return f"cannot start, because its #! line names {missing}, which is not on this machine"
    return ""


def _find_missing_interpreter(words: list[str]) -> str:
    """Return the interpreter in the #! line `words` if it is known to be missing, or an empty string."""
    if not words:
        return ""
    if not os.access(words[0], os.X_OK):
        return words[0]
    if os.path.basename(words[0]) != "env":
        return ""
    for word in words[1:]:
        is_option = word.startswith("-") and word != "-S"
        has_expansion = any(character in word for character in "$'\"\\")
        if word.startswith("PATH=") or is_option or has_expansion:
            return ""  # env's other options and its expansions change which program runs
        if word != "-S" and "=" not in word:
            return "" if _is_installed(word) else word
    return ""


def _is_installed(program: str) -> bool:
    import glob
    import shutil

    if shutil.which(program):
        return True
    home = glob.escape(os.path.expanduser("~"))
    patterns = (pattern.replace("~", home, 1) for pattern in INSTALLER_DIRECTORIES)
    return any(
        shutil.which(program, path=directory) for pattern in patterns for directory in glob.glob(pattern)
    )
