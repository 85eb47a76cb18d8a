"""Add and remove machines."""

from collections.abc import Iterable

from afleet.pack.errors import AfleetError, UsageError
from afleet.repo import formats, machine_config, schema
from afleet.repo.edit import RepoEdit, open_edit
from afleet.repo.inventory import MACHINES_PATH, PROJECTS_PATH
from afleet.repo.model import Machine
lazy from afleet.vault import fleet_key, store


def check_name(kind: str, name: str) -> None:
    for _, message in schema.NAME(name, (f"The {kind}'s name",)):
        raise UsageError(message)


def require_name(kind: str, name: str, existing_names: Iterable[str]) -> None:
    if name not in existing_names:
        suggestion = schema.format_suggestion(name, existing_names)
        raise AfleetError(f'There is no {kind} "{name}".{suggestion} `afleet {kind} list` shows them.')


def _list_machine_names(edit: RepoEdit) -> list[str]:
    """Return the names in machines.yaml. Unlike `fleet.machines`, this is empty if the file lists none."""
    content = formats.parse_yaml(edit.tree[MACHINES_PATH].data) if MACHINES_PATH in edit.tree else None
    return list((content or {}).get("machines") or {})


def ensure_machine_entry(edit: RepoEdit, name: str, guessed: bool = False) -> None:
    """Add `name` to machines.yaml if it is missing. A `guessed` name is refused if the file lists others."""
    machine_names = _list_machine_names(edit)
    if guessed and machine_names and name not in machine_names:
        raise AfleetError(
            f'{MACHINES_PATH} has no machine "{name}". Known machines: {", ".join(machine_names)}.\n'
            "Use --machine NAME to say which one this is, or to add it."
        )
    if name not in machine_names:
        edit.set_key(MACHINES_PATH, ["machines", name], {})


def ensure_machine_entries(edit: RepoEdit, name: str) -> None:
    """Add `name` to machines.yaml, and this machine too if the file is empty and so implies it."""
    if not _list_machine_names(edit):
        ensure_machine_entry(edit, machine_config.get_machine_name())
    ensure_machine_entry(edit, name)


def add_machine(root: str, name: str, ssh: str | None, overlays: list[str], claude_dir: str | None) -> None:
    check_name("machine", name)
    with open_edit(root, f"Add machine {name}") as edit:
        if name in _list_machine_names(edit):
            raise AfleetError(
                f'{MACHINES_PATH} already has a machine "{name}". Edit it there, or choose another name.'
            )
        ensure_machine_entries(edit, name)
        edit.set_key(
            MACHINES_PATH,
            ["machines", name],
            drop_unset_fields(ssh=ssh, overlays=overlays, claude_dir=claude_dir),
        )


def get_removable_machine(edit: RepoEdit, name: str) -> Machine:
    """Return the machine `name`. Raise if it is unknown, or is the local machine."""
    require_name("machine", name, edit.fleet.machines)
    if name == machine_config.get_machine_name():
        raise AfleetError(f'"{name}" is this machine. Remove it from another one, or run `afleet uninstall`.')
    return edit.fleet.machines[name]


def check_machine_removal(root: str, name: str, should_uninstall: bool) -> tuple[Machine, str | None]:
    """Raise unless the machine `name` can be removed. Return it, and any other name of its account."""
    edit = RepoEdit(root)
    machine = get_removable_machine(edit, name)
    others = (other for other in edit.fleet.machines.values() if other.name != name)
    alias = next((other.name for other in others if machine.key and other.key == machine.key), None)
    if alias and should_uninstall:
        raise AfleetError(
            f'"{name}" has the same key as "{alias}", which an uninstall would leave without files or a key. '
            "Nothing was changed. Run the command with --no-uninstall."
        )
    return machine, alias


def remove_machine(root: str, name: str) -> tuple[list[str], list[str]]:
    """Return the names of the secrets to replace, and a message for each secret whose rekey is pending."""
    with open_edit(root, f"Remove machine {name}") as edit:
        get_removable_machine(edit, name)
        edit.delete_key(MACHINES_PATH, ["machines", name])
        for project in edit.fleet.projects.values():
            if name in project.paths:
                key_path = ["projects", project.name, "paths"]
                has_other_paths = len(project.paths) > 1
                edit.delete_key(PROJECTS_PATH, [*key_path, name] if has_other_paths else key_path)
        exposed = [
            secret
            for secret in store.remove_machine_from_scopes(edit, name)
            if not fleet_key.is_fleet_key(secret)
        ]
        fleet_key.rotate_key(edit)
        return exposed, store.rekey_secrets(edit).pending


def drop_unset_fields(**fields: object) -> dict[str, object]:
    return {
        key: value
        for key, value in fields.items()
        if value is not None and value is not False and value != []
    }
