"""Render every machine on each of its platforms, and report each problem once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from afleet.check.platforms import has_known_platform, list_platforms, simulate_facts
from afleet.check.problems import Problem, Severity, parse_problem
from afleet.render import secrets
from afleet.render.builder import BundleBuilder
from afleet.render.bundle import Renderer
from afleet.repo.model import PLATFORMS, Fleet
from afleet.repo.project_files import get_document_project
from afleet.repo.schema import WarningMessage
from afleet.repo.validation import ValidationErrors

type Target = tuple[str, str]  # a machine and a platform

SECRET_CONSUMERS = ((secrets.MCP_DOCUMENT, "mcpServers"), (secrets.SECRETS_DOCUMENT, "files"))
# These hints list one machine's vars or scripts, so they differ between occurrences of one problem.
HINT = re.compile(r" (Did you mean|Templates can use|Add it, or remove) .*")


@dataclass
class _Occurrences:
    severity: Severity
    text: str
    targets: set[Target] = field(default_factory=set)
    is_static: bool = False  # found without a render; such an error stops every deploy


class _Collector:
    def __init__(self) -> None:
        self.entries: dict[str, _Occurrences] = {}

    def add_problems(self, problems: ValidationErrors, target: Target | None = None) -> None:
        for text in problems.errors:
            self._add_problem("error", text, target)
        for text in problems.warnings:
            self._add_problem("warning", text, target)

    def _add_problem(self, severity: Severity, text: str, target: Target | None) -> None:
        if target:
            subject = f'machine "{target[0]}"'
            text = text.replace(f" on {subject}", "").replace(subject, "the machine")
        entry = self.entries.setdefault(HINT.sub("", text) if target else text, _Occurrences(severity, text))
        if target:
            entry.targets.add(target)
        else:
            entry.is_static = True

    def merge_static_problems(self) -> list[_Occurrences]:
        """Return the entries, with one for each text that both a render and the static validation report."""
        merged: dict[str, _Occurrences] = {}
        for entry in self.entries.values():
            first = merged.setdefault(entry.text, entry)
            first.targets |= entry.targets
            first.is_static |= entry.is_static
        return list(merged.values())


def check_renders(renderer: Renderer) -> list[Problem]:
    fleet = renderer.fleet
    has_valid_inventory = not any(text.startswith("inventory/") for text in renderer.problems.errors)
    collector = _Collector()
    for machine in fleet.machines.values():
        for platform in list_platforms(machine):
            problems = ValidationErrors()
            problems.sources = dict(renderer.problems.sources)  # for the line numbers of inventory/
            _check_recipients(renderer.render(machine, simulate_facts(machine, platform), problems))
            collector.add_problems(problems, (machine.name, platform))
    renderer.validate_overlays()
    if has_valid_inventory:  # otherwise the files of a dropped machine or project would count as unused
        renderer.collect_warnings()
    collector.add_problems(renderer.problems)
    entries = collector.merge_static_problems()
    return [_build_problem(entry, entries, fleet) for entry in entries]


def _check_recipients(builder: BundleBuilder) -> None:
    """Report each server or file that a deploy would withhold, because a secret awaits a rekey."""
    stack, machine = builder.stack, builder.machine
    consumers = [(name, section) for kind, section in SECRET_CONSUMERS for name in stack.list_documents(kind)]
    for document, section in consumers:
        for key, consumer in stack.documents[document].get(section, {}).items():
            for name in secrets.list_referenced_secrets(consumer):
                secret = stack.secrets.get(name)
                if not secret or not secret.scope.includes_machine(machine) or secret.is_readable_by(machine):
                    continue
                advice = "run `afleet machine key` with its name"
                if machine.key:
                    advice = secret.format_rekey_advice(builder.fleet)
                message = f'"{key}" needs secret "{name}", which is not encrypted to the machine; {advice}.'
                if get_document_project(document):  # the machine may not have that project
                    message = WarningMessage(message)
                stack.add_problem(stack.find_origin(document, (section, key)), message, (section, key))


def _build_problem(entry: _Occurrences, entries: list[_Occurrences], fleet: Fleet) -> Problem:
    targets = entry.targets
    if not targets and entry.severity == "error":
        names = [name for name in fleet.machines if f'machine "{name}"' in entry.text] or fleet.machines
        targets = {(name, platform) for name in names for platform in list_platforms(fleet.machines[name])}
    is_conditional = entry.severity == "error" and not (entry.is_static or _is_certain(entry, entries, fleet))
    return parse_problem("warning" if is_conditional else entry.severity, entry.text)._replace(
        machines=[name for name in fleet.machines if any(name == machine for machine, _ in targets)],
        platforms=[name for name in PLATFORMS if any(name == platform for _, platform in targets)],
        is_conditional=is_conditional,
    )


def _is_certain(entry: _Occurrences, entries: list[_Occurrences], fleet: Fleet) -> bool:
    """Return whether the error `entry` does not depend on which machine has which platform."""
    for name, platform in entry.targets:
        if has_known_platform(fleet.machines[name]):
            return True
        candidates = (machine for machine in fleet.machines.values() if platform in list_platforms(machine))
        if all((machine.name, platform) in entry.targets for machine in candidates):
            return True
    return any(_fails_on_every_platform(name, entry, entries) for name in {name for name, _ in entry.targets})


def _fails_on_every_platform(name: str, entry: _Occurrences, entries: list[_Occurrences]) -> bool:
    """Return whether `entry`, alone or with other platform-specific errors, fails the machine `name`."""
    all_targets = {(name, platform) for platform in PLATFORMS}
    failed_targets = entry.targets.union(*_iter_partial_failures(entries, all_targets))
    return all_targets <= failed_targets


def _iter_partial_failures(entries: list[_Occurrences], all_targets: set[Target]) -> Iterator[set[Target]]:
    for entry in entries:
        if entry.severity == "error" and not all_targets <= entry.targets:
            yield entry.targets
