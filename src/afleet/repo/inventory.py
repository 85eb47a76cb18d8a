"""Load and validate inventory/: the machines, the projects and the fleet settings."""

import os
from typing import cast

from afleet.repo import packages, schema, secret_names
from afleet.repo.model import APPS, PLATFORMS, Fleet, Machine, Project
from afleet.repo.schema import (
    BOOLEAN,
    NAME,
    KeyPath,
    Validator,
    format_suggestion,
    make_list_validator,
    make_map_validator,
    make_pattern_validator,
    make_record_validator,
)
from afleet.repo.tree import Tree
from afleet.repo.validation import ValidationErrors
lazy from afleet.pack.json_types import JsonObject
lazy from afleet.repo.settings_types import FleetSettings

FORMAT = 1
DEFAULT_PRIORITY = 3
RESERVED_MACHINE_NAMES = {"all", "hosts", "operator"}  # pyinfra's groups, and the operator's mail address
SETTINGS_PATH = "inventory/fleet.yaml"
MACHINES_PATH = "inventory/machines.yaml"
PROJECTS_PATH = "inventory/projects.yaml"
RULES_PATH = "inventory/rules.yaml"
OTHER_FILES = ("inventory/hosts.py", "inventory/imported.json")  # pyinfra and `afleet import` read these

ABSOLUTE_PATH = make_pattern_validator(
    r"(~|\$HOME|\$\{HOME\})(/[^\0\n]*)?|/[^\0\n]*", 'a path that starts with "/" or "~/"'
)
MACHINE = make_record_validator(
    {
        "ssh": make_pattern_validator(
            r"[^\s-]\S*", "user@host, user@host:port or an alias from ~/.ssh/config"
        ),
        "overlays": make_list_validator(NAME),
        "labels": make_list_validator(NAME),
        "vars": make_map_validator(schema.ANY_VALUE),
        "claude_dir": ABSOLUTE_PATH,
        "codex_dir": ABSOLUTE_PATH,
        "windows_home": ABSOLUTE_PATH,
        "apps": make_list_validator(schema.make_enum_validator(*APPS)),
        "key": schema.PUBLIC_KEY,
    }
)
PROJECT = make_record_validator(
    {
        "id": make_pattern_validator(r"\w[\w.-]*(@[0-9a-f]+)?", "a former name, or an id that afleet wrote"),
        "path": ABSOLUTE_PATH,
        "paths": make_map_validator(ABSOLUTE_PATH),
        "priority": schema.make_range_validator(0, 5),
        "domains": make_list_validator(NAME),
        "test_first": BOOLEAN,
        "share": BOOLEAN,
        "may_write": make_list_validator(NAME),
        "test_command": make_pattern_validator(r"\S[^\0\n]*", "a command on one line, such as ./check.sh"),
        "repo": schema.make_git_url_validator("owner/name on GitHub, or a git URL"),
        "template": NAME,
    },
    required=["path"],
)
REMOTE = schema.make_git_url_validator("a git URL")
PIN = make_record_validator(
    {
        "source": schema.make_git_url_validator("a git URL, or the URL or path of a wheel"),
        "version": make_pattern_validator(r"[\w.!+-]+", 'a version in quotes, such as "1.2"'),
        "digest": make_pattern_validator(r"[\w-]+", "as `afleet upgrade` wrote it"),
        "commit": make_pattern_validator(r"[0-9a-f]{40,64}", "a full commit id"),
    },
    required=["source", "version"],
)
ENDPOINT = make_record_validator(
    {
        "url": make_pattern_validator(
            r"https?://[^\s@?#]+", "an http or https URL that holds no password or query"
        ),
        "secret": NAME,
        "model": schema.STRING,
    },
    required=["url"],
)
AGENTS = make_record_validator(
    {
        "endpoints": make_map_validator(ENDPOINT, key=NAME),
        "max_turns": schema.make_range_validator(1, 1_000_000),
        "commands": make_map_validator(
            make_pattern_validator(r"\S[^\0\n]*", "a command on one line"), key=NAME
        ),
        "bypass": BOOLEAN,
        "max_agents": schema.make_range_validator(1, 1000),
        "max_depth": schema.make_range_validator(1, 10),
    }
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
# Plain HTTP is allowed only for loopback addresses, because requests contain a token.
API_URL_PATTERN = r"(https://[\w.-]+|http://(localhost|127\.0\.0\.1))(:\d{1,5})?(/[\w./-]*)?"
TICK = make_record_validator(
    {
        "machine": NAME,
        "day": schema.make_enum_validator(*WEEKDAYS),
        "hour": schema.make_range_validator(0, 23),
        "triage": BOOLEAN,
        "api_url": make_pattern_validator(
            API_URL_PATTERN, "an https URL, such as https://github.example.com/api/v3"
        ),
        "model": schema.STRING,
    }
)


def _validate_secret_reference(value: object, key_path: KeyPath) -> schema.Mismatches:
    if not (isinstance(value, str) and secret_names.REFERENCE.fullmatch(value)):
        # The message omits `value`, which may be the secret itself.
        advice = "Store the value with `afleet secret set NAME`."
        yield key_path, f"{schema.format_key_path(key_path)} must be ${{secret:NAME}}. {advice}"


NOTIFY = make_record_validator(
    {
        "machine": NAME,
        "url": _validate_secret_reference,
        "format": schema.make_enum_validator("ntfy", "slack"),
        "include_text": BOOLEAN,
    },
    required=["machine", "url", "format"],
)
ADDRESS_PATTERN = make_pattern_validator(
    r"\*|((label|role|agent|project|machine|token):)?\w[\w.-]*",
    'a label, an address such as role:coder, or "*"; or a list of them',
)


def _validate_addresses(value: object, key_path: KeyPath) -> schema.Mismatches:
    validator = make_list_validator(ADDRESS_PATTERN) if isinstance(value, list) else ADDRESS_PATTERN
    return validator(value, key_path)


RULE = make_record_validator(
    {"from": _validate_addresses, "to": _validate_addresses}, required=["from", "to"]
)
VALIDATORS: dict[str, Validator] = {
    RULES_PATH: make_record_validator({"allow": make_list_validator(RULE)}),
    SETTINGS_PATH: make_record_validator(
        {
            "format": schema.make_validator(
                f"{FORMAT}; a higher one needs a newer afleet", lambda value: value == FORMAT
            ),
            "remote": REMOTE,
            "recovery_key": schema.PUBLIC_KEY,
            "adopted_from": schema.NAME,
            "afleet": PIN,
            "agents": AGENTS,
            "tick": TICK,
            "notify": NOTIFY,
            "apps": make_list_validator(schema.make_enum_validator(*APPS)),
            "mcp": BOOLEAN,
            "claude_code": packages.CLAUDE_CODE,
            "vars": make_map_validator(schema.ANY_VALUE),
        }
    ),
    MACHINES_PATH: make_record_validator({"machines": make_map_validator(MACHINE, key=NAME)}),
    PROJECTS_PATH: make_record_validator({"projects": make_map_validator(PROJECT, key=NAME)}),
}


def load_inventory(tree: Tree, problems: ValidationErrors, local_machine_name: str) -> Fleet:
    """Return the inventory in `tree`, without its invalid values, which are added to `problems`.

    If machines.yaml lists no machine, the fleet consists of `local_machine_name`.
    """
    documents = {path: _load_document(tree, path, problems) for path in VALIDATORS}
    _check_unknown_files(tree, problems)
    machine_entries = documents[MACHINES_PATH].get("machines") or {local_machine_name: None}
    machines = {name: _parse_machine(name, entry or {}) for name, entry in machine_entries.items()}
    projects = parse_projects(documents[PROJECTS_PATH])
    settings = {key: value for key, value in documents[SETTINGS_PATH].items() if value is not None}
    fleet = Fleet(machines, projects, cast("FleetSettings", settings))
    _check_machines(fleet, tree, problems)
    _check_projects(fleet, tree, problems)
    _check_service_machines(fleet, problems)
    return fleet


def _load_document(tree: Tree, path: str, problems: ValidationErrors) -> JsonObject:
    return problems.load_cached_document(tree[path], lambda: VALIDATORS[path]) if path in tree else {}


def _parse_machine(name: str, entry: JsonObject) -> Machine:
    return Machine(
        name=name,
        ssh=entry.get("ssh"),
        overlays=entry.get("overlays") or [],
        vars=entry.get("vars") or {},
        claude_dir=entry.get("claude_dir"),
        key=entry.get("key"),
        apps=entry.get("apps"),
        codex_dir=entry.get("codex_dir"),
        windows_home=entry.get("windows_home"),
        labels=tuple(entry.get("labels") or ()),
    )


def parse_projects(document: JsonObject) -> dict[str, Project]:
    """Return the projects in `document`, the validated content of projects.yaml."""
    entries = document.get("projects") or {}
    return {name: _parse_project(name, entry) for name, entry in entries.items() if entry and "path" in entry}


def _parse_project(name: str, entry: JsonObject) -> Project:
    return Project(
        name=name,
        path=entry["path"],
        paths=entry.get("paths") or {},
        priority=DEFAULT_PRIORITY if entry.get("priority") is None else entry["priority"],
        domains=entry.get("domains") or [],
        test_first=bool(entry.get("test_first")),
        test_command=entry.get("test_command"),
        repo=entry.get("repo"),
        share=entry.get("share") is not False,
        template=entry.get("template"),
        may_write=tuple(entry.get("may_write") or ()),
        recorded_id=entry.get("id"),
    )


def list_entry_names(tree: Tree, parent: str) -> set[str]:
    """Return the names of the directories and Markdown files in `parent`, in the repo or in any overlay."""
    paths = [path for path in tree if parent in path]
    if parent != "overlays/":
        paths = [path.split("/", 2)[-1] if path.startswith("overlays/") else path for path in paths]
    names = {path[len(parent) :].partition("/")[0] for path in paths if path.startswith(parent)}
    return {name.removesuffix(".j2").removesuffix(".md") for name in names}


def _check_unknown_files(tree: Tree, problems: ValidationErrors) -> None:
    for path in tree:
        if path.startswith("inventory/squads/") and path.endswith(".yaml") and path.count("/") == 2:
            continue  # a blueprint is validated on use, so that an invalid one does not block a deploy
        if (
            path.startswith("inventory/")
            and path.lower().endswith((".yaml", ".yml"))
            and path not in VALIDATORS
        ):
            hint = format_suggestion(path, VALIDATORS) or " Move it out of inventory/."
            problems.add(path, f"afleet does not read this file.{hint}")


def _format_machine_hint(name: str, fleet: Fleet) -> str:
    return format_suggestion(name, fleet.machines) or f" Machines: {', '.join(fleet.machines)}."


def _check_case_conflicts(kind: str, names: list[str], path: str, problems: ValidationErrors) -> None:
    names_by_lowercase: dict[str, str] = {}
    for name in names:
        first_name = names_by_lowercase.setdefault(name.lower(), name)
        if first_name != name:
            message = f'{kind}s "{first_name}" and "{name}" differ only in letter case. Rename one.'
            problems.add(path, message, (kind + "s", name))


def _check_machines(fleet: Fleet, tree: Tree, problems: ValidationErrors) -> None:
    overlays = list_entry_names(tree, "overlays/") | {"all", *PLATFORMS}
    _check_case_conflicts("machine", list(fleet.machines), MACHINES_PATH, problems)
    for name in fleet.machines.keys() & RESERVED_MACHINE_NAMES:
        problems.add(
            MACHINES_PATH, f'"{name}" cannot name a machine. Choose another name.', ("machines", name)
        )
    for machine in fleet.machines.values():
        for index, name in enumerate(machine.overlays):
            if name not in overlays:
                suggestion = format_suggestion(name, overlays)
                hint = f"{suggestion} Overlays are the non-empty directories in overlays/.".lstrip()
                message = f'machine "{machine.name}" lists overlay "{name}", which does not exist.\n{hint}'
                problems.add(MACHINES_PATH, message, ("machines", machine.name, "overlays", index))


def _check_service_machines(fleet: Fleet, problems: ValidationErrors) -> None:
    tick = fleet.settings.get("tick") or {}
    notify = fleet.settings.get("notify")
    for key, name in (("tick", tick.get("machine")), ("notify", notify.get("machine") if notify else None)):
        if name and name not in fleet.machines:
            message = (
                f'{key} names machine "{name}", which does not exist.{_format_machine_hint(name, fleet)}'
            )
            problems.add(SETTINGS_PATH, message, (key, "machine"))
    if not tick.get("machine") and tick.keys() - {"model", "api_url"}:
        message = "tick has a schedule, and no machine to run it. Add `machine`."
        problems.add(SETTINGS_PATH, f"{message} Machines: {', '.join(fleet.machines)}.", ("tick",))


def _check_projects(fleet: Fleet, tree: Tree, problems: ValidationErrors) -> None:
    domains = list_entry_names(tree, "layers/domains/")
    _check_case_conflicts("project", list(fleet.projects), PROJECTS_PATH, problems)
    owners: dict[tuple[str, str], str] = {}  # the project in each directory, by machine and directory

    def add_problem(project: Project, message: str, *keys: str | int) -> None:
        problems.add(PROJECTS_PATH, f'project "{project.name}" {message}', ("projects", project.name, *keys))

    names_by_id: dict[str, str] = {}
    for project in sorted(fleet.projects.values(), key=lambda project: not project.recorded_id):
        owner = names_by_id.setdefault(project.id, project.name)
        if owner != project.name:
            add_problem(
                project,
                f'would share the memory and mail of project "{owner}", whose id is "{project.id}". '
                "Give the newer one an unused `id`, or add it with `afleet project add`.",
            )
    for project in fleet.projects.values():
        for index, name in enumerate(project.domains):
            if name not in domains:
                suggestion = format_suggestion(name, domains)
                hint = f"{suggestion} Domains are the directories in layers/domains/.".lstrip()
                add_problem(
                    project, f'lists domain "{name}", which does not exist.\n{hint}', "domains", index
                )
        for index, name in enumerate(project.may_write):
            if name not in fleet.projects:
                hint = format_suggestion(name, fleet.projects) or f" Projects: {', '.join(fleet.projects)}."
                message = f'has "{name}" in may_write, but there is no such project.{hint}'
                add_problem(project, message, "may_write", index)
        for name in project.paths.keys() - fleet.machines.keys():
            message = f'has a path for machine "{name}", which does not exist.'
            add_problem(project, message + _format_machine_hint(name, fleet), "paths", name)
        for name in fleet.machines:
            directory = os.path.normpath(project.get_path(name))
            owner = owners.setdefault((name, directory), project.name)
            if owner != project.name:
                add_problem(
                    project, f'has the same directory as project "{owner}". Keep one of them.', "path"
                )
