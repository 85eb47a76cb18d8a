"""Render each project's settings, MCP servers, skills, agents and commands at Claude Code's local scope."""

from afleet.pack.converge import slots
from afleet.pack.converge.compare import PENDING
from afleet.pack.converge.messages import Change
from afleet.pack.hooks.handlers.project_layer import MANIFEST_DIRECTORY
from afleet.pack.project_layouts import COMPONENT_DIRECTORIES, ProjectLayout
from afleet.pack.verify.prerequisites import LOCAL_SETTINGS_FILE
from afleet.render import claude, layers, secrets
from afleet.render.builder import BundleBuilder
from afleet.repo.project_files import LAYER_DIRECTORY, get_document_name

SERVERS_FILE = "/.mcp.json"  # below a project's directory


def render_projects(builder: BundleBuilder) -> None:
    names = builder.stack.configured_projects
    for project, directory in builder.iter_projects():
        if project.name in names:
            _ProjectRenderer(builder, project.name, directory).render()


def make_server_slot(server_key: str, name: str) -> str:
    """Return the slot in ~/.claude.json of the server `name` of the project entry `server_key`."""
    return slots.make_key_slot(["projects", server_key, "mcpServers", name])


class _ProjectRenderer:
    def __init__(self, builder: BundleBuilder, name: str, directory: str) -> None:
        self.builder = builder
        self.stack = builder.stack
        self.name = name
        self.directory = directory
        # Validation renders machines that were not probed.
        default_layout = ProjectLayout(server_key=directory, worktrees={}, conflicts={})
        self.layout = builder.facts.project_layouts.get(name, default_layout)

    def render(self) -> None:
        # This also makes the stat cache watch for the directory and its repository.
        self.builder.excludes.setdefault(self.directory, "")
        self._render_settings()
        self._render_servers()
        for part in COMPONENT_DIRECTORIES:
            self._render_directory(part)
        self._render_manifest()

    def _render_manifest(self) -> None:
        """List the files that the project_layer hook reports if a new worktree lacks them."""
        prefix = self.directory + "/.claude/"
        names = [
            path.removeprefix(prefix)
            for path, target in self.builder.targets.items()
            if "checkout" in target and target["needs"] == self.directory and path.startswith(prefix)
        ]
        names = [name for name in names if not name.startswith("skills/") or name.endswith("/SKILL.md")]
        self.builder.add_json_file(f"{self.builder.paths.plugin}{MANIFEST_DIRECTORY}{self.name}.json", names)

    def _list_destinations(self, part: str, source: str) -> list[str]:
        """Return the directories that need `part`. Report it as withheld if it would load elsewhere too."""
        if not self.layout:
            return []
        if conflict := self.layout["conflicts"].get(part):
            note = (
                f"not deployed, because Claude Code would also load it in {conflict}. "
                "Move it to the user scope, or register directories that do not overlap"
            )
            self.builder.withheld.append(
                Change(action=PENDING, path=self.directory, key=part, source=source, note=note)
            )
            return []
        return [self.directory, *(path for path, parts in self.layout["worktrees"].items() if part in parts)]

    def _mark_target(self, path: str, directory: str) -> None:
        target = self.builder.targets[path]
        target["needs"] = directory
        target["checkout"] = "main" if directory == self.directory else "worktree"

    def _add_slot(self, directory: str, file_name: str, slot: str, value: object, origin: str) -> None:
        self.builder.add_slot(directory + file_name, slot, value, origin)
        self._mark_target(directory + file_name, directory)

    def _render_settings(self) -> None:
        document = get_document_name(self.name, "settings.json")
        if not self.stack.documents.get(document):
            return
        entries = list(claude.iter_document_slots(self.stack, document))
        for directory in self._list_destinations("settings", self.stack.find_origin(document, ())):
            for slot, value, origin in entries:
                self._add_slot(directory, LOCAL_SETTINGS_FILE, slot, value, origin)

    def _render_servers(self) -> None:
        builder = self.builder
        document = get_document_name(self.name, "mcp.json")
        servers = self.stack.documents.get(document, {}).get("mcpServers")
        if not servers:
            return
        claude.check_servers(self.stack, document)
        directories = self._list_destinations("servers", self.stack.find_origin(document, ()))
        if not self.layout or not directories:
            return
        for name, server in servers.items():
            if not secrets.are_secrets_readable(builder, server):
                continue
            entry = secrets.resolve_server_secrets(builder, server)
            origin = self.stack.find_origin(document, ("mcpServers", name))
            if server_key := self.layout["server_key"]:
                builder.add_slot(builder.paths.claude_json, make_server_slot(server_key, name), entry, origin)
                continue
            # ~/.claude.json has one entry for a whole repository, and this project is only a part of one.
            for directory in directories:
                self._add_slot(
                    directory, SERVERS_FILE, slots.make_key_slot(["mcpServers", name]), entry, origin
                )
                approval = slots.make_item_slot(["enabledMcpjsonServers"], name)
                self._add_slot(directory, LOCAL_SETTINGS_FILE, approval, name, origin)

    def _render_directory(self, part: str) -> None:
        prefix = f"{LAYER_DIRECTORY}{self.name}/{part}/"
        files = dict(layers.iter_layer_files(self.stack, prefix))
        for directory in self._list_destinations(part, prefix) if files else ():
            for name, source in files.items():
                path = f"{directory}/.claude/{part}/{name}"
                data = (
                    layers.normalize_page(self.builder, source.data) if name.endswith(".md") else source.data
                )
                self.builder.add_file(path, data, source.origin, source.mode)
                self._mark_target(path, directory)
