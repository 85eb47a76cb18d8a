"""Decide whether a machine has every commit that affects it, and what brings it up to date."""

import re
import shlex
import time
from typing import NamedTuple
lazy from collections.abc import Iterable

from afleet.deploy.status import BEHIND, CURRENT, UNKNOWN, MachineStatus
from afleet.formatting import format_age, format_count
from afleet.pack.status.machines import MIN_REPEAT_INTERVAL_SECONDS
from afleet.repo import git, machine_config, remote_refs, secret_names, tree
from afleet.repo.model import PLATFORMS, Fleet, Machine
lazy from afleet.deploy.result import Result

# A machine that syncs repeats its report every hour, so an older one means that it has stopped.
MAX_REPORT_AGE_SECONDS = 2 * MIN_REPEAT_INTERVAL_SECONDS
ATTENDED_ONLY_PATHS = re.compile(r"deploy/|overlays/[^/]+/packages\.yaml")  # an unattended sync skips these
UNCOMMITTED_NOTE = "Uncommitted changes are not published. Commit them, then run `afleet deploy`."


class Freshness(NamedTuple):
    state: str
    advice: str = ""  # why the machine is not current, and the next step


class FleetComparison:
    """Compares machines with HEAD of the clone at `root`, and that with the remote as last fetched."""

    def __init__(self, root: str, fleet: Fleet) -> None:
        self.root = root
        self.fleet = fleet
        self.url = fleet.settings.get("remote")
        self.divergence = remote_refs.Divergence()
        if self.url:
            self.divergence = remote_refs.measure_divergence(root, self.url)

    def assess_machines(
        self, statuses: Iterable[MachineStatus], results: Iterable[Result]
    ) -> dict[str, Freshness]:
        """Return each machine's freshness. `results` has the dry run of those that were contacted."""
        changed_names = {result.machine for result in results if result.changes}
        return {
            status.machine: self._assess_plan(status, status.machine in changed_names)
            if status.reached
            else self.assess_report(status)
            for status in statuses
        }

    def assess_report(self, status: MachineStatus) -> Freshness:
        """Return the freshness of a machine that was not reached, from its last report."""
        machine = self.fleet.machines[status.machine]
        if not (status.last_contact and status.commit):
            cause = "has nothing deployed" if status.last_contact else "has never reported a deploy"
            return Freshness(UNKNOWN, f"{cause}. {self._format_first_step(machine)}")
        age = f"(last report {format_age(status.last_contact)})"
        paths = self._list_affecting_paths(machine, status.commit)
        if paths is None:
            advice = "Run `afleet sync` here, then there." if self.url else self._format_first_step(machine)
            return Freshness(UNKNOWN, f"deployed a commit that this clone lacks {age}. {advice}")
        if paths:
            count = format_count(remote_refs.count_commits(self.root, "HEAD", f"^{status.commit}"), "commit")
            step = self._format_catch_up(machine, status, paths)
            return Freshness(BEHIND, f"{count} behind{_format_secret_names(paths)} {age}. {step}")
        if status.dirty:
            advice = "Commit or undo them there, then run `afleet sync` there."
            return Freshness(UNKNOWN, f"deployed uncommitted changes {age}. {advice}")
        if status.drift:
            count = format_count(status.drift, "change")
            location = "" if machine.ssh else " there"
            return Freshness(BEHIND, f"could not apply {count} {age}. `afleet status`{location} shows why.")
        return Freshness(CURRENT)

    def _assess_plan(self, status: MachineStatus, has_changes: bool) -> Freshness:
        machine = self.fleet.machines[status.machine]
        is_local = machine.name == machine_config.get_machine_name()
        if self.url and self.divergence.unpulled_count:
            tips = remote_refs.list_remote_tips(self.root, self.url)
            if paths := [
                path for tip in tips for path in self._list_affecting_paths(machine, "HEAD", tip) or []
            ]:
                step = "`afleet sync` here" + ("" if is_local else ", then `afleet deploy`")
                return Freshness(BEHIND, f"behind the remote{_format_secret_names(paths)}. Run {step}.")
        if status.drift is None:
            return Freshness(UNKNOWN)  # its plan failed, and has the error
        if has_changes:
            return Freshness(BEHIND)  # its plan lists the differences
        if status.commit and not is_local:
            # No plan covers the secrets that `secret exec` reads from the machine's own clone.
            names = _format_secret_names(self._list_affecting_paths(machine, status.commit) or [])
            if names:
                return Freshness(BEHIND, f"behind{names}. Run `afleet deploy`.")
        return Freshness(CURRENT)

    def _format_first_step(self, machine: Machine) -> str:
        if machine.ssh:
            return f"Run `afleet deploy {machine.name}` when it is reachable."
        if not self.url:
            return f"It has no `ssh:`, and the fleet has no remote. {format_remote_advice(self.root)}"
        prefix = "Run `afleet deploy` here, then" if self.divergence.unpublished_count else "Run"
        if not machine.key:
            return f"{prefix} `{format_join_command(self.url, machine.name)}` there."
        return f"{prefix} `afleet sync` there."

    def _format_catch_up(self, machine: Machine, status: MachineStatus, paths: list[str]) -> str:
        """Return whether `machine`, which lacks the changes to `paths`, gets them without the user."""
        if machine.ssh or not self.url:
            return self._format_first_step(machine)
        if self.divergence.unpublished_count:
            return "It cannot get unpublished commits. Run `afleet deploy` here."
        if status.dirty:
            return (
                "It will not catch up by itself, because it deployed uncommitted changes. "
                "Commit or undo them there, then run `afleet sync` there."
            )
        if git.get_head(self.root) in (status.rolled_back or []):
            return (
                "It will not catch up by itself, because it rolled this commit back. Run `afleet sync` there."
            )
        if status.sync_failed:
            return "It may not catch up by itself, because its last sync failed. Run `afleet sync` there."
        if any(map(ATTENDED_ONLY_PATHS.match, paths)):
            return (
                "Only its files catch up by themselves. For packages and operations, run `afleet sync` there."
            )
        if is_report_stale(status.last_contact):
            return "It is off, or not syncing. Start a session or run `afleet sync` there."
        return "It catches up by itself at its next automatic sync, or run `afleet sync` there."

    def _list_affecting_paths(
        self, machine: Machine, deployed: str, target: str = "HEAD"
    ) -> list[str] | None:
        """Return the changes for `machine` that `target` has and `deployed` lacks, or None if unknown."""
        if not re.fullmatch(r"[0-9a-f]{40,64}", deployed) and deployed != "HEAD":  # from another machine
            return None
        options = ("--name-only", "--no-renames", "--relative", "-z")
        directories = (*tree.SOURCE_DIRECTORIES, "deploy")
        output = git.try_run_git(self.root, "diff", *options, f"{deployed}...{target}", "--", *directories)
        if output is None:
            return None
        paths = [path for path in output.split("\0") if path]
        readable_names: set[str] = set()
        if machine.key and any(map(_get_secret_name, paths)):
            arguments = ("-lF", "-e", machine.key, deployed, target, "--", secret_names.DIRECTORY)
            matches = (git.try_run_git(self.root, "grep", *arguments) or "").splitlines()
            readable_names = {_get_secret_name(match.partition(":")[2]) for match in matches}
        # A machine's platform is not in its report, so every platform's overlay counts.
        overlays = {"all", machine.name, *machine.overlays, *PLATFORMS}

        def affects_machine(path: str) -> bool:
            if name := _get_secret_name(path):
                return name in readable_names
            return not path.startswith("overlays/") or path.split("/")[1] in overlays

        return list(filter(affects_machine, paths))


def is_report_stale(report_time: float | None) -> bool:
    """Return whether a report is missing or old. A time far in the future says nothing about its age."""
    return abs(time.time() - (report_time or 0)) > MAX_REPORT_AGE_SECONDS


def format_join_command(url: str, machine_name: str) -> str:
    return shlex.join(["afleet", "join", url, "--machine", machine_name])


def format_remote_advice(root: str) -> str:
    return f"Run `afleet init {shlex.quote(root)} --remote URL`, then `afleet deploy`."


def _get_secret_name(path: str) -> str:
    """Return the name of the secret whose ciphertext or sidecar is at `path`, or an empty string."""
    directory, _, filename = path.partition("/")
    return filename.rpartition(".")[0] if directory == secret_names.DIRECTORY else ""


def _format_secret_names(paths: list[str]) -> str:
    names = sorted(
        {name for name in map(_get_secret_name, paths) if re.fullmatch(secret_names.NAME_PATTERN, name)}
    )
    # Without "named", the console would mask a name such as a fleet key's as the value of a secret.
    return (
        f", without the change to the {'secret' if len(names) == 1 else 'secrets'} named {', '.join(names)}"
        if names
        else ""
    )
