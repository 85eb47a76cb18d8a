"""Resolve the symlinks in a machine's home and project paths, to determine which projects are nested."""

import json
import os
import re
import shlex

from afleet.deploy.probe import ProbeOutput
from afleet.pack.paths import MachinePaths
from afleet.render.facts import REAL_PATHS_KEY
from afleet.repo.model import Fleet

# Its arguments are the home directory, and a JSON map from each registered path to its home-relative form.
REMOTE_PROGRAM = f"""import json, os, sys
paths = json.loads(sys.argv[2])
resolve = lambda path: os.path.realpath(os.path.normpath(os.path.join(sys.argv[1], path)))
print("{REAL_PATHS_KEY}=" + json.dumps({{key: resolve(path) for key, path in paths.items()}}))"""


def list_paths(fleet: Fleet, machine: str) -> list[str]:
    """Return "~" and the unexpanded project paths on `machine`, or nothing if there is no project."""
    paths = [project.get_path(machine) for project in fleet.projects.values()]
    return ["~", *paths] if paths else []


def resolve_locally(paths: list[str], probe_output: ProbeOutput) -> ProbeOutput:
    """Return the fact that `build_probe_script` prints on an SSH machine."""
    machine_paths = MachinePaths(probe_output)
    return {
        REAL_PATHS_KEY: json.dumps(
            {path: os.path.realpath(machine_paths.expand_path(path)) for path in paths}
        )
    }


def make_home_relative(path: str) -> str:
    """Replace a leading `~` or `$HOME` in `path` with a dot."""
    return re.sub(r"^(~|\$HOME|\$\{HOME\})(?=/|$)", ".", path)


def build_probe_script(paths: list[str]) -> str:
    """Return a script that prints the real `paths`. It must follow probe.sh, which sets `$python`."""
    if not paths:
        return ""
    relative_paths = {path: make_home_relative(path) for path in paths}
    program = shlex.quote(REMOTE_PROGRAM)
    argument = shlex.quote(json.dumps(relative_paths))
    return f'[ -z "$python" ] || "$python" -I -S -c {program} "$HOME" {argument}'
