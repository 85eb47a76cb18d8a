"""Measure the context cost of this machine's instructions, by layer and by project."""

from afleet.context_cost.instruction_files import InstructionFile, InstructionFiles
from afleet.context_cost.loading import ContextLoader, LoadedFile
from afleet.context_cost.records import ContextCost, FileCost, GroupCost
from afleet.deploy import local
from afleet.pack.hooks.handlers.project_layer import PROJECT_RULES_DIRECTORY
from afleet.pack.paths import MachinePaths
from afleet.pack.projects import iter_ancestors
from afleet.render import layers
from afleet.render.builder import GENERATED_SOURCE, BundleBuilder, ProjectRule
from afleet.render.bundle import Renderer
from afleet.render.facts import parse_facts
from afleet.repo import inventory, machine_config, tree

SHARED_LAYERS = ("global", "foundation", "domains", "references")
OVERLAY_GROUP = "overlays"  # the files in an overlay's claude/
UNMANAGED_GROUP = "unmanaged"
LABEL_GROUP = "labels"  # the paths and names that Claude Code sends with the texts
PROJECT_LAYER = "project"


def render_local_machine(root: str) -> BundleBuilder:
    local_machine = machine_config.get_machine_name()
    renderer = Renderer(tree.read_tree(root), tree.read_pack(), local_machine)
    renderer.problems.discard_errors(inventory.RULES_PATH)  # no session loads the message rules
    renderer.problems.raise_if_errors()
    machine = renderer.fleet.machines.get(local_machine) or next(iter(renderer.fleet.machines.values()))
    builder = renderer.render(machine, parse_facts(local.get_probe_output(), machine), renderer.problems)
    renderer.problems.raise_if_errors()
    return builder


def measure_context(builder: BundleBuilder, project_name: str | None = None) -> ContextCost:
    """Return the cost after a deploy of `builder`, with all projects or only `project_name`."""
    files = InstructionFiles(builder)
    shared_files = _load_shared_files(builder, files)
    groups: dict[str, list[LoadedFile]] = {
        name: [] for name in (*SHARED_LAYERS, OVERLAY_GROUP, UNMANAGED_GROUP)
    }
    for loaded in shared_files.values():
        groups[_get_group_name(loaded.file)].append(loaded)
    shared_layers = [_sum_costs(name, group, builder.paths) for name, group in groups.items()]
    label_size = sum(loaded.label_size for loaded in shared_files.values())
    shared_layers.append(GroupCost(name=LABEL_GROUP, always=label_size, on_demand=0, files=[]))

    rules_by_project = builder.project_layers
    projects = []
    for project, directory in builder.iter_projects():
        if project_name in (None, project.name):
            loader = _load_project_files(builder, files, directory, rules_by_project[project.name])
            if group := [loaded for path, loaded in loader.loaded.items() if path not in shared_files]:
                cost = _sum_costs(project.name, group, builder.paths)
                cost["always"] += sum(loaded.label_size for loaded in group)
                projects.append(cost)
    projects.sort(key=lambda project: (-project["always"], project["name"]))
    # A session is in one project, so the largest is the upper bound.
    project_layer = (projects[0] if projects else _sum_costs("", [], builder.paths)).copy()
    project_layer["name"] = PROJECT_LAYER
    return {
        "machine": builder.machine.name,
        "always": sum(layer["always"] for layer in shared_layers),
        "on_demand": sum(layer["on_demand"] for layer in shared_layers),
        "layers": [*shared_layers, project_layer],
        "projects": projects,
    }


def _load_shared_files(builder: BundleBuilder, files: InstructionFiles) -> dict[str, LoadedFile]:
    """Return the files that are available to every session, by path."""
    plugin = builder.paths.plugin
    loader = ContextLoader(files, builder.paths.home)
    loader.load_directory(builder.paths.claude)
    loader.load_skills(plugin + "/skills", "fleet:")
    for path in files.list_rendered_paths(plugin + "/skills") + files.list_rendered_paths(
        plugin + "/references"
    ):
        source = builder.get_file(path)
        supporting_file = LoadedFile(InstructionFile(path, source.data, source.origin), 0, len(source.data))
        loader.loaded.setdefault(path, supporting_file)
    return loader.loaded


def _load_project_files(
    builder: BundleBuilder, files: InstructionFiles, directory: str, rules: list[ProjectRule]
) -> ContextLoader:
    loader = ContextLoader(files, builder.paths.home, directory)
    for ancestor in iter_ancestors(directory):
        for name in ("CLAUDE.md", "CLAUDE.local.md"):
            loader.load_rule_file(f"{ancestor.rstrip('/')}/{name}")
    loader.load_rule_file(directory + "/.claude/CLAUDE.md")
    if not loader.loaded:
        loader.load_rule_file(directory + "/AGENTS.md")
    loader.load_directory(directory + "/.claude")
    for rule in rules:  # a hook supplies those that have no copy in the project
        if (path := directory + PROJECT_RULES_DIRECTORY + rule.name) not in loader.loaded:
            loader.load_rule(InstructionFile(path, rule.hook_text.encode(), rule.origin))
    return loader


def _get_group_name(file: InstructionFile) -> str:
    if file.source is None:
        return UNMANAGED_GROUP
    if file.source == GENERATED_SOURCE:
        return "references" if f"/skills/{layers.REFERENCES_SKILL}/" in file.path else "foundation"
    layer = file.source.partition("layers/")[2].partition("/")[0]
    return layer if layer in SHARED_LAYERS else OVERLAY_GROUP


def _sum_costs(name: str, group: list[LoadedFile], paths: MachinePaths) -> GroupCost:
    file_costs = [
        FileCost(
            name=paths.shorten_path(loaded.file.path),
            source=loaded.file.source,
            always=loaded.always,
            on_demand=loaded.on_demand,
        )
        for loaded in group
    ]
    return {
        "name": name,
        "always": sum(loaded.always for loaded in group),
        "on_demand": sum(loaded.on_demand for loaded in group),
        "files": file_costs,
    }
