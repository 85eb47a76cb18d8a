"""Probe the layout of each project that has local configuration, on this machine or over SSH."""

import json
import shlex

from afleet.deploy.probe import ProbeOutput, read_script
from afleet.deploy.real_paths import make_home_relative
from afleet.pack import project_layouts, projects
from afleet.pack.paths import MachinePaths
from afleet.render.facts import PROJECT_LAYOUTS_KEY
from afleet.repo.model import Fleet

# Its arguments are the home directory, and a JSON list of the modules, project paths and project names.
REMOTE_PROGRAM = f"""import json, os, sys, types
home, (sources, paths, names) = sys.argv[1], json.loads(sys.argv[2])
for name, source in sources.items():
    module = sys.modules[name] = types.ModuleType(name)
    module.__package__ = "pack"
    exec(source, vars(module))
directories = {{name: os.path.normpath(os.path.join(home, path)) for name, path in paths.items()}}
print("{PROJECT_LAYOUTS_KEY}=" + json.dumps(module.describe_layouts(home, directories, names)))"""


def probe_locally(fleet: Fleet, machine: str, names: list[str], probe_output: ProbeOutput) -> ProbeOutput:
    """Return the fact that `build_probe_script` prints on an SSH machine."""
    paths = MachinePaths(probe_output)
    directories = {name: paths.expand_path(entry.get_path(machine)) for name, entry in fleet.projects.items()}
    return {PROJECT_LAYOUTS_KEY: json.dumps(project_layouts.describe_layouts(paths.home, directories, names))}


def build_probe_script(fleet: Fleet, machine: str, names: list[str]) -> str:
    """Return a script that prints the layouts of the projects `names`. It must follow probe.sh."""
    sources = {
        "pack": "",
        "pack.projects": read_script(projects.__file__),
        "pack.project_layouts": read_script(project_layouts.__file__),
    }
    paths = {name: make_home_relative(project.get_path(machine)) for name, project in fleet.projects.items()}
    argument = shlex.quote(json.dumps([sources, paths, names]))
    return f'[ -z "$python" ] || "$python" -I -S -c {shlex.quote(REMOTE_PROGRAM)} "$HOME" {argument}'
