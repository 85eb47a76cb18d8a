"""Render and validate the bundles of a fleet repo's machines."""

from afleet.render import (
    claude,
    hooks,
    layers,
    overlays,
    projects,
    secrets,
    services,
    session_permissions,
    status_line,
)
from afleet.render.apps import codex, gemini, mcp
from afleet.render.builder import BundleBuilder, ContentIndex
from afleet.render.facts import Facts, parse_facts
from afleet.render.removals import warn_about_unmatched_removals
from afleet.render.unused import warn_about_unused_files
from afleet.repo import inventory
from afleet.repo.model import PLATFORMS, Machine
from afleet.repo.tree import Tree
from afleet.repo.validation import ValidationErrors

RENDER_STEPS = (
    secrets.render_secrets,
    layers.render_layers,
    hooks.render_plugin,
    session_permissions.render_session_permissions,
    claude.render_claude_files,
    projects.render_projects,
    mcp.render_app_servers,
    status_line.render_status_line,
    services.render_services,
    codex.render_codex,  # these two come last, because they convert the rules and skills rendered above
    gemini.render_gemini_extension,
)


class Renderer:
    """Renders the machines of one fleet repo, and collects all errors and warnings."""

    def __init__(self, tree: Tree, pack: Tree, local_machine_name: str) -> None:
        self.tree = tree
        self.pack = pack
        self._contents = ContentIndex()
        self.local_machine_name = local_machine_name
        self.problems = ValidationErrors()
        self.fleet = inventory.load_inventory(tree, self.problems, local_machine_name)
        self.overlay_trees = overlays.split_by_overlay(tree, self.problems)

    def render(self, machine: Machine, facts: Facts, problems: ValidationErrors) -> BundleBuilder:
        stack = overlays.OverlayStack(self.overlay_trees, self.fleet, machine, facts, problems)
        builder = BundleBuilder(self.fleet, machine, facts, stack, self._contents)
        # The pack comes first, so that no hook is registered before its code is written.
        for path, source in self.pack.items():
            builder.add_file(f"{facts.paths.plugin}/{path}", source.data)
        for render_step in RENDER_STEPS:
            render_step(builder)
        _add_gitignore_files(builder)
        return builder

    def validate(self, probe_output: dict[str, str]) -> BundleBuilder | None:
        """Validate the repo for every machine, and return the local machine's render if it is listed."""
        local_builder = None
        for machine in self.fleet.machines.values():
            facts = parse_facts(probe_output, machine)
            if machine.name == self.local_machine_name:
                local_builder = self.render(machine, facts, self.problems)
                continue
            facts = facts._replace(project_layouts={})  # the probe describes only the local machine
            if not any(self._try_render(machine, variant) for variant in _list_platform_variants(facts)):
                self.render(machine, facts, self.problems)  # to report the errors
        self.validate_overlays()
        self.problems.raise_if_errors()
        self.collect_warnings()
        return local_builder

    def validate_overlays(self) -> None:
        for overlay_tree in self.overlay_trees.values():
            overlays.validate_overlay(overlay_tree, self.problems)

    def collect_warnings(self) -> None:
        warn_about_unused_files(self.tree, self.fleet, self.problems)
        warn_about_unmatched_removals(self.overlay_trees, self.problems)

    def _try_render(self, machine: Machine, facts: Facts) -> bool:
        """Return whether `machine` renders without errors, and keep its warnings if it does."""
        problems = ValidationErrors()
        self.render(machine, facts, problems)
        if not problems.errors:
            self.problems.warnings |= problems.warnings
        return not problems.errors


def _add_gitignore_files(builder: BundleBuilder) -> None:
    """Keep machine-specific directories out of a dotfiles repo that the user may have linked them into."""
    parents = (
        f"{builder.paths.claude}/skills",
        f"{builder.paths.claude}/rules",
        f"{builder.facts.codex}/skills",
        f"{builder.paths.home}/.gemini/extensions",
    )
    directories = tuple(parent + "/fleet/" for parent in parents)
    paths = [path for path in builder.targets if path.startswith(directories)]
    for directory in directories:
        if any(path.startswith(directory) for path in paths):
            builder.add_file(directory + ".gitignore", b"*\n")


def _list_platform_variants(facts: Facts) -> list[Facts]:
    """Return `facts` for each platform. Another machine's is unknown, so an error must occur on all."""
    variants = [facts._replace(platform=name, distribution=name) for name in PLATFORMS if name != "wsl"]
    return [facts, *variants, facts._replace(wsl=not facts.wsl)]
