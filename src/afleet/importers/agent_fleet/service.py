"""Import a shell-script Agent Fleet repo."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from afleet.importers.agent_fleet import inbox, ledger_writer, openssl_vault, sessions
from afleet.importers.agent_fleet.instructions import InstructionImporter
from afleet.importers.agent_fleet.markdown import make_name_key
from afleet.importers.agent_fleet.reader import SourceReader
from afleet.importers.agent_fleet.registry import (
    Registry,
    RegistryProject,
    read_registry,
    resolve_machine_name,
)
from afleet.importers.agent_fleet.repo_writer import RepoWriter
from afleet.importers.dry_run import open_ledger_copy
from afleet.importers.report import ImportReport
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.repo import machine_config
from afleet.repo.edit import RepoEdit, open_edit
from afleet.repo.inventory import list_entry_names
from afleet.repo.model import Fleet

MARKER_NAMES = ("registry.md", "global", "cross-project")  # an Agent Fleet repo has at least one

logger = logging.getLogger(__name__)


def import_agent_fleet(
    root: str, source: str, get_passphrase: openssl_vault.PassphraseCallback, rounds: int, dry_run: bool
) -> ImportReport:
    """Import the Agent Fleet repo at `source` into the fleet repo at `root`, and then into the ledger."""
    report = ImportReport()
    reader = SourceReader(Path(source).resolve(), report)
    if not any(reader.find_path(reader.root, name).exists() for name in MARKER_NAMES):
        raise AfleetError(
            f"{source} has none of {', '.join(MARKER_NAMES)}. Name the root directory of an Agent Fleet repo."
        )
    if Path(root).resolve().is_relative_to(reader.root):
        raise AfleetError(f"The fleet repo is inside {source}, which an import must not change. Move it out.")
    vault_entries = openssl_vault.read_vault(reader, get_passphrase, rounds)

    logger.debug("importing %s into the fleet repo", reader.root)
    transaction = (
        contextlib.nullcontext(RepoEdit(root)) if dry_run else open_edit(root, "Import from Agent Fleet")
    )
    with transaction as edit:
        writer = RepoWriter(edit, report)
        reader.secret_values = openssl_vault.list_values_to_redact(writer, vault_entries)
        registry = _import_into_repo(reader, writer)
        openssl_vault.write_secrets(writer, vault_entries, dry_run)
        writer.save_record()
        fleet = edit.validate_inventory()

    logger.debug("importing %s into the ledger", reader.root)
    with open_ledger_copy() if dry_run else _open_ledger_transaction() as ledger:
        _import_into_ledger(ledger, reader, fleet, registry)
    if not dry_run:
        ledger_connection.schedule_exchange()

    for path in reader.find_unhandled_paths():
        suffix = "/" if path.is_dir() else ""
        report.add_skipped(
            reader.format_path(path) + suffix,
            None,
            "afleet has no equivalent for this, so it is not imported.",
        )
    report.skipped = sorted(set(report.skipped), key=lambda item: (item.file, item.line or 0, item.reason))
    return report


@contextlib.contextmanager
def _open_ledger_transaction() -> Iterator[Ledger]:
    ledger = ledger_connection.open_ledger()
    with contextlib.closing(ledger), ledger:
        yield ledger


def _import_into_repo(reader: SourceReader, writer: RepoWriter) -> Registry:
    """Write the instructions, machines and projects. Return the registry, with resolved directories."""
    fleet = writer.edit.fleet
    local_machine = machine_config.get_machine_name()
    registry = read_registry(reader, fleet, local_machine)
    instructions = InstructionImporter(reader, writer)
    instructions.plan_shared_files()
    described_machines = instructions.plan_machine_files()
    if described_machines and local_machine not in described_machines:
        reason = (
            f"No file here is named for this machine. If one describes it, rename it to {local_machine}.md."
        )
        reader.report.add_skipped("global/machines/", None, reason)
    for name in registry.machine_names:
        writer.add_machine(resolve_machine_name(name, fleet), "registry.md")

    projects = [_resolve_directory(project, reader.root) for project in registry.projects]
    domains_by_project = {project.name: instructions.plan_project_files(project) for project in projects}
    instructions.write_files()
    existing_domains = list_entry_names(writer.edit.tree, "layers/domains/")
    for project in projects:
        # An earlier import may have run on a machine that has the project's directory, and found more.
        earlier_domains = writer.record["projects"].get(project.name, {}).get("domains", [])
        new_domains = [name for name in domains_by_project[project.name] if name in existing_domains]
        fields = project.fields.copy()
        if domains := list(dict.fromkeys(earlier_domains + new_domains)):
            fields["domains"] = domains
        writer.write_project(project.name, fields, project.location)
    return registry._replace(projects=projects)


def _resolve_directory(project: RegistryProject, source_root: Path) -> RegistryProject:
    """Resolve the directory of `project`. The imported repo lists itself, but may be a clone elsewhere."""
    has_source_name = make_name_key(source_root.name) in (
        make_name_key(project.name),
        make_name_key(project.directory.name),
    )
    if has_source_name and not project.directory.is_dir():
        return project._replace(directory=source_root)
    return project._replace(directory=project.directory.resolve())


def _import_into_ledger(ledger: Ledger, reader: SourceReader, fleet: Fleet, registry: Registry) -> None:
    """Write the history of each project that is on this machine, and the inbox."""
    projects = [project for project in registry.projects if project.name in fleet.projects]
    machines_by_key = {make_name_key(name.removesuffix("-machine")): name for name in fleet.machines}
    addresses = _build_addresses(fleet, projects, machines_by_key)
    removed_keys = registry.removed_keys - addresses.keys()
    addresses = _build_parent_addresses(addresses, registry.parent_keys, removed_keys) | addresses
    messages = list(inbox.read_inbox(reader, addresses, removed_keys))
    for project in projects:
        if not project.directory.is_dir():
            reason = f"{project.fields['path']} is not on this machine. For its history, import where it is."
            reader.report.add_skipped(*project.location, reason)
            continue
        entries = [
            entry._replace(machine=machines_by_key.get(make_name_key(entry.machine), entry.machine))
            for entry in sessions.read_project_history(reader, project.directory)
        ]
        ledger_writer.write_memories(ledger, reader, fleet.projects[project.name], entries)
        messages += sessions.read_pending_files(reader, project.directory, f"project:{project.name}")

    # An item that is listed as both done and open was requested again, so it stays open.
    open_items = {(message.to, message.text) for message in messages if not message.is_done}
    for message in messages:
        if not message.is_done or (message.to, message.text) not in open_items:
            ledger_writer.write_message(ledger, reader, message)


def _build_addresses(
    fleet: Fleet, projects: list[RegistryProject], machines_by_key: dict[str, str]
) -> dict[str, str]:
    """Map the key of each name that an inbox item may use to a full address."""
    # In increasing order of precedence.
    addresses = {name_key: f"machine:{name}" for name_key, name in machines_by_key.items()}
    addresses |= {make_name_key(project.directory.name): f"project:{project.name}" for project in projects}
    addresses |= {make_name_key(name): f"project:{name}" for name in fleet.projects}
    addresses |= {make_name_key(project.registry_name): f"project:{project.name}" for project in projects}
    addresses.pop("", None)
    return addresses


def _build_parent_addresses(
    addresses: dict[str, str], parent_keys: dict[str, str], removed_keys: set[str]
) -> dict[str, str]:
    """Map each `parent/child` to the child's address, and each removed project to its nearest ancestor's."""
    parent_addresses = {
        f"{parent}-{child}": addresses[child] for child, parent in parent_keys.items() if child in addresses
    }
    for removed_key in removed_keys:
        ancestor = removed_key
        visited = set()
        while ancestor in removed_keys and ancestor not in visited:
            visited.add(ancestor)
            ancestor = parent_keys.get(ancestor, "")
        if ancestor in addresses:
            parent_addresses[removed_key] = addresses[ancestor]
    return parent_addresses
