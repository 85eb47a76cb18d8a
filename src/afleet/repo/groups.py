"""Overlays and labels as groups of machines, for `--limit` and pyinfra's `host.groups`."""

import os
from collections.abc import Collection, Mapping
from fnmatch import fnmatch

from afleet.pack.errors import AfleetError
from afleet.repo.model import PLATFORMS, Machine
from afleet.repo.schema import format_suggestion


class Groups:
    """The groups of the fleet repo at `root`, including machines that cannot be reached from here."""

    def __init__(self, root: str, machines: Mapping[str, Machine]) -> None:
        self.machine_names = list(machines)
        directories = _list_overlay_directories(root)
        # Each machine's groups, in ascending precedence of their group data.
        self.groups_by_machine: dict[str, list[str]] = {}
        # The machines that each `--limit` name selects.
        self.members: dict[str, list[str]] = {}

        # An overlay that no machine lists is an empty group, which is a different error from a typo.
        for overlay in directories - set(PLATFORMS):
            self.members[overlay] = []
            self.members[f"overlay:{overlay}"] = []
        for machine in machines.values():
            machine_overlay = [machine.name] if machine.name in directories else []
            overlays = ["all", *machine.overlays, *machine_overlay]
            self.groups_by_machine[machine.name] = list(dict.fromkeys(["all", *machine.labels, *overlays]))
            # A platform overlay also applies to machines that do not list it, so its members are unknown.
            selectable = [overlay for overlay in overlays if overlay not in PLATFORMS]
            selectors = {*selectable, *machine.labels}
            selectors |= {f"overlay:{overlay}" for overlay in selectable}
            selectors |= {f"label:{label}" for label in machine.labels}
            for selector in selectors:
                self.members.setdefault(selector, []).append(machine.name)
        # A machine's name never selects another machine. The prefixed name still selects the group.
        for name in machines:
            self.members.pop(name, None)

    def select_machines(self, pattern: str, option: str, other_names: Collection[str] = ()) -> list[str]:
        """Return the machines that `pattern` selects: a group, a machine name or a glob of machine names.

        `option` is the command-line option to name in an error. `other_names` are further suggestions.
        """
        if pattern in self.members:
            return self.members[pattern]
        if names := [name for name in self.machine_names if fnmatch(name, pattern)]:
            return names
        if pattern.removeprefix("overlay:") in PLATFORMS:
            raise AfleetError(
                f"{option} {pattern}: a machine's platform is known only after connecting to it.\n"
                "Give those machines a label in inventory/machines.yaml, and select that."
            )
        groups = [name for name in self.members if (":" in name) == (":" in pattern)]
        known_names = sorted({*self.machine_names, *groups, *other_names})
        hint = format_suggestion(pattern, known_names) or f" Known names: {', '.join(known_names)}."
        raise AfleetError(f'{option}: there is no machine or group "{pattern}".{hint}')

    def select_reachable_machines(
        self, pattern: str, reachable: Collection[str], other_names: Collection[str] = ()
    ) -> list[str]:
        """Return the machines that `--limit pattern` selects. At least one must be in `reachable`."""
        names = self.select_machines(pattern, "--limit", other_names)
        if not names:
            raise AfleetError(f"--limit {pattern}: no machine in inventory/machines.yaml lists this overlay.")
        if not any(name in reachable for name in names):
            raise AfleetError(
                f"--limit {pattern} selects only machines with no `ssh:` in inventory/machines.yaml: "
                f"{', '.join(names)}. Add one, or run `afleet deploy` and then `afleet sync` there."
            )
        return names


def _list_overlay_directories(root: str) -> set[str]:
    try:
        with os.scandir(f"{root}/overlays") as entries:
            return {entry.name for entry in entries if entry.is_dir() and not entry.name.startswith(".")}
    except FileNotFoundError, NotADirectoryError:
        return set()
