"""The changes of an adoption, which stay in memory until the user confirms them."""

import functools
from collections.abc import Mapping
from typing import NamedTuple, NotRequired, TypedDict

from afleet.adopt.templating import TemplateConverter
from afleet.deploy import local, project_layouts
from afleet.deploy.planner import DeployPlanner
from afleet.deploy.probe import ProbeOutput
from afleet.deploy.result import Options
from afleet.pack.converge import describe
from afleet.pack.converge.messages import Target
from afleet.pack.converge.receipt import ReceiptStore, create_empty_receipt
from afleet.pack.errors import UsageError
from afleet.pack.project_layouts import ProjectLayout
from afleet.render import overlays
from afleet.render.builder import BundleBuilder
from afleet.render.bundle import Renderer
from afleet.render.facts import parse_facts
from afleet.repo import tree
from afleet.repo.edit import RepoEdit
from afleet.repo.schema import format_suggestion
from afleet.repo.secrets import Scope
from afleet.repo.validation import ValidationErrors

ADOPTED_FROM_KEY = "adopted_from"  # in fleet.yaml: the machine whose setup is overlays/all


class AdoptedItem(NamedTuple):
    source: str  # the path in the fleet repo
    key: str = ""  # the part of that file, if it is not all of it


class PlaintextSecret(NamedTuple):
    value: bytes
    scope: Scope


class ProposalSummary(TypedDict):
    """The preview in the output of `afleet adopt --json`."""

    taken: list[dict[str, str]]
    secrets: list[str]
    left: dict[str, str]
    notes: list[str]
    diffs: NotRequired[dict[str, str]]


class Proposal:
    def __init__(self, root: str, overlay: str | None) -> None:
        planner = DeployPlanner(root, Options(dry_run=True))
        self.machine_name = planner.this_machine or planner.select_machines([])[0]
        self.builder = planner.get_builder(self.machine_name, local.get_probe_output())
        self.paths = self.builder.paths
        self.stack = self.builder.stack
        self.template_converter = TemplateConverter(self.paths)
        receipt = ReceiptStore(self.paths.state).load() or create_empty_receipt()
        self.deployed_targets: dict[str, Target] = receipt["targets"]
        self.edit = RepoEdit(root)
        self.original_tree = dict(self.edit.tree)
        self.adopted_items: list[AdoptedItem] = []
        self.secrets: dict[str, PlaintextSecret] = {}
        self.tokens: set[str] = set()  # every literal token in the setup, whether or not it becomes a secret
        self.skipped_items: dict[str, str] = {}  # the reason for each item that is not adopted
        self.examined_paths: set[str] = set()  # files that are adopted, skipped, or already in the fleet repo
        self.notes: dict[str, None] = {}  # an ordered set
        self.requested_overlay = overlay
        self.is_whole_setup = False
        machine_overlays = overlays.get_overlay_order(self.builder.machine, self.builder.facts)[1:]
        if overlay and overlay not in machine_overlays:
            suggestion = format_suggestion(overlay, machine_overlays)
            raise UsageError(
                f'This machine does not get overlay "{overlay}".{suggestion} '
                f"It gets {', '.join(machine_overlays)}."
            )

    @functools.cached_property
    def probe_output(self) -> ProbeOutput:
        """The local facts with the layout of every project, because any may gain configuration."""
        fleet, output = self.builder.fleet, local.get_probe_output()
        return output | project_layouts.probe_locally(fleet, self.machine_name, list(fleet.projects), output)

    def probe_projects(self) -> Mapping[str, ProjectLayout | None]:
        return parse_facts(self.probe_output, self.builder.machine).project_layouts

    def choose_overlay(self, differs_from_repo: bool) -> str:
        """Return the overlay for a new item.

        Only --overlay lets an item that differs from the fleet repo change what other machines get.
        """
        if self.requested_overlay:
            return self.requested_overlay
        is_first_machine = self.builder.fleet.settings.get(ADOPTED_FROM_KEY) in (None, self.machine_name)
        return "all" if is_first_machine and not differs_from_repo else self.machine_name

    def skip_path(self, path: str, reason: str) -> None:
        self.skipped_items[self.paths.shorten_path(path)] = reason

    def skip_unreadable_path(self, path: str, error: OSError) -> None:
        self.skip_path(path, f"{error.strerror}. Make it readable, then adopt again")

    def add_note(self, text: str) -> None:
        self.notes[text] = None

    def build_stack(self) -> overlays.OverlayStack:
        """Return this machine's merged overlays, including the changes proposed so far."""
        problems = ValidationErrors()
        builder = self.builder
        levels = overlays.split_by_overlay(self.edit.tree, problems)
        return overlays.OverlayStack(levels, builder.fleet, builder.machine, builder.facts, problems)

    def render_tree(self, repo_tree: tree.Tree) -> BundleBuilder:
        return Renderer(repo_tree, {}, self.machine_name).render(
            self.builder.machine, self.builder.facts, ValidationErrors()
        )

    def build_diffs(self) -> dict[str, str]:
        """Return the diff of each changed file of the fleet repo, by path."""
        diffs = {}
        for path, source in sorted(self.edit.changed.items()):
            old_data = self.original_tree[path].data if path in self.original_tree else b""
            new_data = source.data if source else b""
            diffs[path] = describe.format_bytes_diff(old_data, new_data)
        return diffs

    def build_summary(self, include_diffs: bool) -> ProposalSummary:
        summary = ProposalSummary(
            taken=[item._asdict() for item in self.adopted_items],
            secrets=list(self.secrets),
            left=self.skipped_items,
            notes=list(self.notes),
        )
        if include_diffs:
            summary["diffs"] = self.build_diffs()
        return summary


def get_overlay_name(origin: str) -> str:
    """Return NAME from an `origin` of the form overlays/NAME/..., which may be built in, or else BASE."""
    directory, name, *_ = origin.removeprefix(tree.BUILTIN_PREFIX).split("/")
    return name if directory == "overlays" else overlays.BASE
