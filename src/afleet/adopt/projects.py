"""Adopt the local settings and MCP servers of registered projects, and report those of other directories."""

import os
from collections.abc import Iterator

from afleet.adopt.entries import MCP_DOCUMENT, SETTINGS_DOCUMENT
from afleet.adopt.proposal import Proposal
from afleet.adopt.settings import DocumentAdopter, read_document
from afleet.adopt.unadopted import get_mapping
from afleet.pack.converge.project_files import find_conflict
from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject
from afleet.pack.projects import Projects
from afleet.pack.verify.prerequisites import LOCAL_SETTINGS_FILE
from afleet.repo import claude_files
from afleet.repo.project_files import get_document_name


class ProjectAdopters:
    """One `DocumentAdopter` for each local settings file and server map of this machine's projects."""

    def __init__(self, proposal: Proposal, client_config: JsonObject) -> None:
        self.proposal = proposal
        self.entries = get_mapping(client_config, "projects")
        self.directories = {
            project.name: directory for project, directory in proposal.builder.iter_projects()
        }
        self.layouts = {name: layout for name, layout in proposal.probe_projects().items() if layout}
        self.skipped_items: dict[str, str] = {}  # reported only when the whole setup is adopted
        self.settings_adopters = dict(self._iter_settings_adopters())  # by path
        self.server_adopters = list(self._iter_server_adopters())

    def _iter_settings_adopters(self) -> Iterator[tuple[str, DocumentAdopter]]:
        proposal = self.proposal
        for name, layout in self.layouts.items():
            path = self.directories[name] + LOCAL_SETTINGS_FILE
            if not os.path.isfile(path):
                continue
            document = get_document_name(name, SETTINGS_DOCUMENT)
            try:
                content = read_document(proposal, path, claude_files.LIVE_SETTINGS)
                reason = _describe_conflict(layout["conflicts"].get("settings"))
                if not reason and find_conflict(path, self.directories[name], document, {}):
                    reason = (
                        "the project's repository tracks it, or it is a link that leads out of the project"
                    )
            except AfleetError as error:
                reason = f"{str(error).splitlines()[0]} Repair it, then adopt again"
            except OSError as error:
                reason = f"{error.strerror}. Fix the cause, then adopt again"
            if reason:
                self.skipped_items[proposal.paths.shorten_path(path)] = reason
            else:
                yield path, DocumentAdopter(proposal, document, path, content)

    def _iter_server_adopters(self) -> Iterator[DocumentAdopter]:
        paths = self.proposal.paths
        names_by_key = {layout["server_key"]: name for name, layout in self.layouts.items()}
        for directory, entry in self.entries.items():
            servers = get_mapping(entry, "mcpServers")
            if name := names_by_key.get(directory):
                reason = _describe_conflict(self.layouts[name]["conflicts"].get("servers"))
            else:
                reason = self._describe_other_directory(directory) if servers else ""
            if name and not reason:
                document = get_document_name(name, MCP_DOCUMENT)
                content = {"mcpServers": servers}
                yield DocumentAdopter(
                    self.proposal, document, paths.claude_json, content, ("projects", directory)
                )
                continue
            location = f"{paths.shorten_path(paths.claude_json)} project {paths.shorten_path(directory)}"
            self.skipped_items |= {f"{location} mcpServers.{server}": reason for server in servers}

    def report_skipped_items(self) -> None:
        """Report what was left in registered projects, and the local settings of other known directories."""
        paths = self.proposal.paths
        self.proposal.skipped_items |= self.skipped_items
        registered_paths = {
            os.path.realpath(path + LOCAL_SETTINGS_FILE) for path in self.directories.values()
        }
        for directory in self.entries:
            path = directory + LOCAL_SETTINGS_FILE
            is_accounted_for = path in self.proposal.deployed_targets or os.path.dirname(path) == paths.claude
            if (
                os.path.isfile(path)
                and not is_accounted_for
                and os.path.realpath(path) not in registered_paths
            ):
                self.proposal.skip_path(path, self._describe_other_directory(directory))

    def _describe_other_directory(self, directory: str) -> str:
        """Return why the configuration of `directory`, which is not a project's own, is not adopted."""
        if not os.path.isdir(directory):
            return "its directory does not exist"
        if checkout := Projects(self.directories).find(directory):
            return (
                f'it is not the configuration of the whole of project "{checkout.name}". '
                f"If the project needs it, add it to layers/project/{checkout.name}/"
            )
        return "its directory is not a registered project. Run `afleet project add` for it, then adopt again"


def _describe_conflict(conflict: str | None) -> str:
    return f"Claude Code also loads it in {conflict}, so a deploy would withhold it" if conflict else ""
