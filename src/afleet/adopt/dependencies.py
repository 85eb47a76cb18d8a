"""Decide which referenced files are adopted along with their referrer."""

import os
from collections.abc import Iterable

from afleet.adopt import runtime_state
from afleet.adopt.proposal import Proposal
from afleet.adopt.references import Reference
from afleet.pack.converge.compare import is_in_managed_directory
from afleet.pack.projects import is_within

# A file of another type may be a bare password, which has no label for the credential detector to match.
ASSET_SUFFIXES = (".aiff", ".json", ".md", ".mp3", ".ogg", ".png", ".toml", ".wav", ".yaml", ".yml")
SHARED_DOCUMENTS = {"settings.json", "settings.local.json", "mcp.json", ".mcp.json"}


class Dependencies:
    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.writers: dict[str, str] = {}  # by output path
        self.referrers: dict[str, str] = {}  # by the path of a file that is not adopted as a dependency

    def select_paths(self, referrer: str, references: Iterable[Reference]) -> list[str]:
        """Return the paths to adopt with `referrer`, and record the other `references`."""
        paths = self.proposal.paths
        selected_paths = []
        is_markdown = referrer.endswith(".md")
        for path, is_output, is_import in references:
            name = os.path.relpath(path, paths.claude)
            if is_in_managed_directory(path) or name == "settings.json" or path == paths.claude_json:
                continue
            is_script = runtime_state.is_script(path)
            if not is_within(path, paths.claude):
                if is_import:
                    display_path = paths.shorten_path(path)
                    self.proposal.add_note(
                        f"{referrer} imports {display_path}, which other machines will lack."
                    )
                elif (is_script or not is_markdown) and not is_output and not self._is_afleet_file(path):
                    self.referrers.setdefault(path, referrer)
            elif not os.path.isfile(path):
                continue
            elif runtime_state.is_client_state(name):
                if is_script or is_import:
                    self.referrers.setdefault(path, referrer)
            elif is_output and not is_script and name != "CLAUDE.md":
                self.writers.setdefault(path, referrer)
            elif is_script or _is_adoptable_data(name, is_import, is_markdown):
                selected_paths.append(path)
            else:
                self.referrers.setdefault(path, referrer)
        return selected_paths

    def report_unadopted(self) -> None:
        """Record each referenced file that was not adopted as skipped, with its referrer."""
        proposal = self.proposal
        for path, referrer in (self.writers | self.referrers).items():
            if path in proposal.examined_paths or path in proposal.deployed_targets:
                continue
            reason = f"{referrer} refers to it, but {self._describe_exclusion(path)}"
            proposal.skipped_items.setdefault(proposal.paths.shorten_path(path), reason)

    def _describe_exclusion(self, path: str) -> str:
        paths = self.proposal.paths
        if not is_within(path, paths.claude):
            return "it is outside the Claude directory, so other machines will lack it"
        if reason := runtime_state.describe_definite_state(os.path.relpath(path, paths.claude)):
            return reason
        if path in self.writers:
            return "it is runtime state"
        return f"it is not a script. `afleet adopt {paths.shorten_path(path)}` adopts it"

    def _is_afleet_file(self, path: str) -> bool:
        paths = self.proposal.paths
        directories = (paths.config, paths.data, paths.state)
        return os.path.basename(path) == "afleet" or any(
            is_within(path, directory) for directory in directories
        )


def _is_adoptable_data(name: str, is_import: bool, is_markdown_referrer: bool) -> bool:
    """Return whether `name`, which is not a script, is an imported page or an asset that a program reads."""
    if is_import:
        return name.endswith(".md")
    if is_markdown_referrer:
        return False
    return name.lower().endswith(ASSET_SUFFIXES) and name not in SHARED_DOCUMENTS
