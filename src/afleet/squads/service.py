"""Make a squad's agents match its blueprint. A squad has no state besides its members' records."""

import itertools
from collections.abc import Iterator, Mapping
from contextlib import closing

from afleet.formatting import format_count
from afleet.pack import files
from afleet.pack.errors import AfleetError, UsageError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import commands as mail_commands
from afleet.pack.mail.topic import OPERATOR
from afleet.pack.status import agents
from afleet.pack.status.records import AgentRecord
from afleet.repo import machine_config, squads
from afleet.repo.schema import format_suggestion
from afleet.squads.records import MemberOutcome, PendingHandoff, SquadStatus, SquadSummary
lazy from afleet.agents import backends, observation, placement, squad_mail
lazy from afleet.agents import service as agent_service
lazy from afleet.agents.records import AgentSpec
lazy from afleet.mail.mailbox import Mailbox
lazy from afleet.repo import edit, loader
lazy from afleet.repo.model import Fleet
lazy from afleet.squads import handoffs, status

LOCK = "/squads.lock"  # below the state directory
# The options of a role that cannot change for a member that has started.
START_OPTIONS = ("backend", "model", "command", "machine", "label", "worktree", "interactive")


def list_squads(repo: str | None) -> list[SquadSummary]:
    blueprints: dict[str, squads.Blueprint | None] = {}
    descriptions = {}
    for name in squads.read_blueprint_sources(machine_config.find_repo(repo)):
        try:
            blueprint = blueprints[name] = _load_blueprint(repo, name)
            descriptions[name] = blueprint.description
        except AfleetError as error:
            blueprints[name] = None
            descriptions[name] = str(error).splitlines()[0]
    with closing(ledger_connection.open_ledger()) as ledger:
        return [
            {
                "name": squad["name"],
                "state": squad["state"],
                "members": status.count_members(squad),
                "description": descriptions.get(squad["name"], status.MISSING_BLUEPRINT),
            }
            for squad in status.list_squad_statuses(ledger, blueprints)
        ]


def get_squad_status(repo: str | None, name: str) -> SquadStatus:
    blueprint = _load_blueprint(repo, name)
    with closing(ledger_connection.open_ledger()) as ledger:
        statuses = status.list_squad_statuses(ledger, {name: blueprint})
    return next(squad for squad in statuses if squad["name"] == name)


def list_pending_handoffs() -> list[PendingHandoff]:
    """Return the hand-offs of every squad that wait for approval."""
    with closing(ledger_connection.open_ledger()) as ledger:
        return handoffs.list_pending_handoffs(ledger)


def start_squad(repo: str | None, name: str, project: str = "", task: str = "") -> list[MemberOutcome]:
    """Start the missing members and retire the surplus. Repeating the call completes an interrupted one."""
    blueprint = _load_blueprint(repo, name)
    with closing(ledger_connection.open_ledger()) as ledger, files.Lock(ledger.state + LOCK):
        fleet = loader.load_fleet(machine_config.find_repo(repo))
        members = handoffs.list_members(ledger, name)
        project = _choose_project(fleet, ledger.machine, blueprint, members, project)
        project_id = fleet.projects[project].id
        outcomes = []
        former_members = [] if members else handoffs.list_members(ledger, name, include_retired=True)
        if former_members and former_members[-1]["project_id"] != project_id:
            outcomes += _dismiss_open_work(ledger, name)  # its members were not retired by `squad down`
        # Two machines can start a squad in different projects before they exchange events.
        kept_members = [
            member
            for member in members
            if member["role"] in blueprint.roles and member["project_id"] == project_id
        ]
        outcomes += [_retire_member(repo, member) for member in members if member not in kept_members]
        try:
            for role in blueprint.roles:
                role_members = [member for member in kept_members if member["role"] == role]
                outcomes += _reconcile_role(repo, ledger, blueprint, role, project, role_members)
        except AfleetError as error:
            if not handoffs.list_members(ledger, name):
                raise
            raise AfleetError(
                f"Squad {name} is only partly started{', and the task was not sent' if task else ''}. "
                f"Its {role} failed: {error} Then start the squad again, or take it down."
            ) from error
        if task:
            first_role = next(iter(blueprint.roles))
            with closing(Mailbox(repo)) as mailbox:
                handoffs.send_task(mailbox, handoffs.format_role_address(name, first_role), task, project_id)
    ledger_connection.schedule_exchange()
    return outcomes


def scale_role(repo: str | None, name: str, role: str, count: int) -> list[MemberOutcome]:
    """Commit `count` to the blueprint, so that `squad up` keeps it, and apply it if the squad is running."""
    blueprint = _load_blueprint(repo, name)
    if role not in blueprint.roles:
        hint = format_suggestion(role, blueprint.roles) or f" Its roles are {', '.join(blueprint.roles)}."
        raise AfleetError(f'Squad {name} has no role "{role}".{hint}')
    if not 0 <= count <= squads.MAX_MEMBERS_PER_ROLE:
        raise UsageError(f"A role has 0 to {squads.MAX_MEMBERS_PER_ROLE} members, not {count}.")
    path = squads.get_blueprint_path(name)
    with edit.open_edit(machine_config.find_repo(repo), f"Scale {role} of squad {name} to {count}") as change:
        if path not in change.tree:  # a built-in blueprint
            change.write_file(path, blueprint.source.data)
        change.set_key(path, ("roles", role, "count"), count)
    with closing(ledger_connection.open_ledger()) as ledger:
        is_running = bool(handoffs.list_members(ledger, name))
    return start_squad(repo, name) if is_running else []


def retire_squad(repo: str | None, name: str) -> list[MemberOutcome]:
    """Retire every member and dismiss the unfinished work, even if the blueprint is invalid or missing."""
    with closing(ledger_connection.open_ledger()) as ledger, files.Lock(ledger.state + LOCK):
        members = handoffs.list_members(ledger, name)
        if not members:
            _load_blueprint(repo, name)  # raises for a misspelt name
            return []
        outcomes = [_retire_member(repo, member) for member in members]
        outcomes += _dismiss_open_work(ledger, name)
    ledger_connection.schedule_exchange()
    return outcomes


def _dismiss_open_work(ledger: Ledger, name: str) -> list[MemberOutcome]:
    """Dismiss the open mail to the squad's roles, and its pending hand-offs."""
    caller_id = agent_service.get_caller_id()
    with ledger:
        members = handoffs.list_members(ledger, name, include_retired=True)
        message_ids = [message["id"] for message in squad_mail.list_open_messages(ledger, members)]
        message_ids += [handoff["id"] for handoff in handoffs.list_pending_handoffs(ledger, name)]
        for message_id in message_ids:
            actor = f"agent:{caller_id}" if caller_id else OPERATOR
            mail_commands.mark_message(ledger, message_id, "dismissed", actor)
    if not message_ids:
        return []
    summary = format_count(len(message_ids), "unfinished message")
    return [MemberOutcome(name, f"dismissed {summary}: {', '.join(message_ids)}")]


def _load_blueprint(repo: str | None, name: str) -> squads.Blueprint:
    return squads.load_blueprint(machine_config.find_repo(repo), name, backends.NAMES)


def _choose_project(
    fleet: Fleet,
    machine: str,
    blueprint: squads.Blueprint,
    members: list[AgentRecord],
    requested_project: str,
) -> str:
    name = blueprint.name
    current_project = placement.get_project_name(fleet, members[0]) if members else ""
    if requested_project and current_project and requested_project.lower() != current_project.lower():
        raise AfleetError(
            f"Squad {name} works in {current_project}. Run `afleet squad down {name}` to move it."
        )
    project = current_project or requested_project or blueprint.project
    if not project and len(fleet.projects) == 1:
        return next(iter(fleet.projects))
    try:
        return placement.resolve_location(fleet, machine, project, "")[0]
    except AfleetError:
        if project:
            raise
        raise UsageError(
            f"{blueprint.source.origin} names no project, and the current directory is not in one. "
            "Add --project NAME."
        ) from None


def _reconcile_role(
    repo: str | None,
    ledger: Ledger,
    blueprint: squads.Blueprint,
    role: str,
    project: str,
    members: list[AgentRecord],
) -> list[MemberOutcome]:
    """Retire, update and start members until `role` has the count of its blueprint."""
    count = blueprint.roles[role]["count"]
    charter = handoffs.build_charter(blueprint, role)
    members = sorted(members, key=lambda member: member["state"] != "working")  # idle ones are retired first
    outcomes = [_retire_member(repo, member) for member in members[count:]]
    outcomes += [
        _update_member(repo, ledger, member, blueprint.roles[role], charter) for member in members[:count]
    ]
    missing_count = max(0, count - len(members))
    for name in itertools.islice(_generate_free_names(ledger, f"{blueprint.name}-{role}"), missing_count):
        spec = _build_member_spec(blueprint, role, name, project, charter)
        agent_service.start_agent(repo, spec, caller_id=agent_service.get_caller_id())
        outcomes.append(MemberOutcome(name, "started"))
    return outcomes


def _generate_free_names(ledger: Ledger, prefix: str) -> Iterator[str]:
    used_names = {agent["name"].lower() for agent in agents.list_agents(ledger)}
    for number in itertools.count(1):
        name = f"{prefix}-{number}"
        if name not in used_names:
            yield name


def _build_member_spec(
    blueprint: squads.Blueprint, role: str, name: str, project: str, charter: str
) -> AgentSpec:
    options = blueprint.roles[role]
    return AgentSpec(
        name,
        backend=options.get("backend", ""),
        model=options.get("model", ""),
        command=options.get("command", ""),
        machine=options.get("machine", ""),
        label=options.get("label", ""),
        worktree=options.get("worktree", False),
        interactive=options.get("interactive", False),
        project=project,
        labels=(squad_mail.format_role_label(blueprint.name, role),),
        squad=blueprint.name,
        role=role,
        charter=charter,
    )


def _update_member(
    repo: str | None, ledger: Ledger, member: AgentRecord, options: Mapping[str, object], charter: str
) -> MemberOutcome:
    """Update the charter of `member` and restart it if necessary. Report the `options` that it lacks."""
    changes = []
    if member["charter"] != charter:
        agents.set_fields(ledger, member["id"], charter=charter)
        changes.append("has the new charter from its next start")
    state = observation.observe_agent(ledger, member)["state"]
    if member["desired"] != "running" or state in ("stopped", *observation.DOWN_STATES):
        agent_service.restart_agent(repo, member["id"], caller_id=agent_service.get_caller_id())
        changes.append("started again")
    outdated_options = [key for key in START_OPTIONS if key in options and member.get(key) != options[key]]
    if outdated_options:
        changes.append(f"keeps its old {', '.join(outdated_options)} until it is retired")
    return MemberOutcome(member["name"], "; ".join(changes) or "unchanged")


def _retire_member(repo: str | None, member: AgentRecord) -> MemberOutcome:
    agent = agent_service.retire_agent(repo, member["id"], caller_id=agent_service.get_caller_id())
    if agent["state"] != "retired":
        outcome = f"retires once {member['machine']} receives the request"
    elif agent["note"]:
        outcome = f"retired. {agent['note']}"
    else:
        outcome = "retired"
    return MemberOutcome(member["name"], outcome)
