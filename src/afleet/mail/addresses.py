"""Resolve the addresses that mail can be sent to, and identify the sender."""

from functools import cached_property

from afleet.cache import get_or_compute
from afleet.pack import files, session
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.minimal_config import create_minimal_config, create_project_config
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import agent_inbox
from afleet.pack.mail import queries as mail_queries
from afleet.pack.mail.topic import AGENT_PREFIX, OPERATOR, POOL_PREFIXES
from afleet.pack.paths import get_local_paths
from afleet.pack.project_names import ProjectNames
from afleet.repo import machine_config
lazy from afleet.pack.status import agents
lazy from afleet.pack.status.records import AgentRecord
lazy from afleet.repo import inventory, loader
lazy from afleet.repo.schema import format_suggestion


class AddressResolver:
    """Resolves names against the ledger's agents and the inventory, so a new project needs no deploy."""

    def __init__(self, repo: str | None, ledger: Ledger | None = None) -> None:
        self.root = machine_config.find_repo(repo)
        self.ledger = ledger or ledger_connection.open_ledger()
        self.machine = machine_config.get_machine_name()
        self.machines, self.projects = _load_inventory_names(self.root, self.machine)
        self.ledger.project_names = ProjectNames(
            {name: project_id for name, (project_id, _) in self.projects.items()}
        )

    @cached_property
    def agents(self) -> dict[str, AgentRecord]:
        """The agents that are not retired, by address."""
        return {
            AGENT_PREFIX + agent["id"]: agent
            for agent in agents.list_agents(self.ledger)
            if agent["desired"] != "retired"
        }

    def list_addresses(self) -> list[str]:
        """Return every address except those of roles, labels and tokens."""
        projects = (f"project:{project_id}" for project_id, _ in self.projects.values())
        return [OPERATOR, *projects, *(f"machine:{name}" for name in self.machines), *self.agents]

    @cached_property
    def pools(self) -> dict[str, list[str]]:
        """The members of each role and label."""
        members_by_pool: dict[str, list[str]] = {}
        for address, agent in self.agents.items():
            for pool in dict.fromkeys(agent_inbox.list_pool_addresses(agent)):
                members_by_pool.setdefault(pool, []).append(address)
        return members_by_pool

    def list_members(self, pool: str) -> list[str]:
        return self.pools.get(pool, [])

    def is_known(self, address: str) -> bool:
        if address.startswith("token:"):  # a token's address exists once it has sent a message
            return bool(mail_queries.list_sent(self.ledger, address, 1))
        return (
            bool(self.list_members(address))
            if address.startswith(POOL_PREFIXES)
            else address in self.list_addresses()
        )

    def format_address(self, address: str) -> str:
        """Return `address` in the form that users write, with a name in place of an id."""
        return mail_queries.format_address(self.ledger, address)

    def resolve(self, text: str) -> str:
        """Return the full address for `text`, such as `shop`, `agent:ada` or `role:coder`, in any case."""
        normalized = text.strip().lower()
        if normalized == OPERATOR:
            return OPERATOR
        if normalized.startswith(POOL_PREFIXES):
            return self._resolve_pool(normalized)
        if normalized.startswith("token:") and self.is_known(text.strip()):
            return text.strip()
        candidates = [
            (self.format_address(address) if address.startswith("project:") else address, address)
            for address in self.list_addresses()
        ]
        candidates += [(AGENT_PREFIX + agent["name"], address) for address, agent in self.agents.items()]
        matches = {
            address: name
            for name, address in candidates
            if normalized in (name.lower(), name.lower().partition(":")[2])
        }
        if normalized and len(matches) == 1:
            return next(iter(matches))
        if len(matches) > 1:
            has_distinct_names = len(set(matches.values())) == len(matches)
            alternatives = matches.values() if has_distinct_names else matches.keys()
            raise AfleetError(f'"{text}" has two meanings. Write {" or ".join(alternatives)}.')
        if retired_agent := self.find_retired_agent(text):
            raise AfleetError(
                f'Agent "{retired_agent["name"]}" is retired, so it cannot send or receive mail. '
                "See `afleet agent list`."
            )
        names = [name if ":" in normalized else name.rpartition(":")[2] for name, _ in candidates]
        hint = format_suggestion(normalized, names)
        raise AfleetError(
            f'"{text}" is not a project, a machine, an agent or "operator".{hint} '
            "See `afleet project list`, `afleet machine list` and `afleet agent list`."
        )

    def resolve_sender(self, text: str) -> str:
        """Like `resolve`, but also accept a token that has sent nothing yet."""
        return text if text.startswith("token:") else self.resolve(text)

    def resolve_current_or_former(self, text: str) -> str:
        """Like `resolve`, but also accept a retired agent, and any removed address that has mail."""
        try:
            return self.resolve(text)
        except AfleetError:
            name = text.strip()
            project_id = self.ledger.project_names.get_id(name.removeprefix("project:"))
            for address in (name, f"project:{project_id}", f"machine:{name}"):
                if not self.is_known(address) and mail_queries.list_timeline(self.ledger, address, 1):
                    return address
            if agent := self.find_retired_agent(name):
                return AGENT_PREFIX + agent["id"]
            raise

    def find_retired_agent(self, text: str) -> AgentRecord | None:
        agent = agents.find_agent(self.ledger, text)
        return agent if agent and agent["desired"] == "retired" else None

    def _resolve_pool(self, pool: str) -> str:
        if self.list_members(pool):
            return pool
        kind, _, name = pool.partition(":")
        hint = format_suggestion(pool, self.pools)
        raise AfleetError(f'No agent has the {kind} "{name}".{hint} See `afleet agent list`.')

    def identify_caller(self) -> tuple[str, str]:
        """Return this process's address and session id.

        Outside any project, the address is the machine's in an agent session, and otherwise the operator's.
        """
        config = create_minimal_config({"state": get_local_paths().state})
        config["projects"] = {
            name: create_project_config(project_id, directory)
            for name, (project_id, directory) in self.projects.items()
        }
        session_id, project = session.get_current_session(config)
        if agent := session.get_agent_id(config):
            return AGENT_PREFIX + agent, session_id
        if project:
            return f"project:{project}", session_id
        if session.is_in_agent_session():
            return f"machine:{self.machine}", session_id
        return OPERATOR, session_id


def _load_inventory_names(root: str, machine: str) -> tuple[list[str], dict[str, tuple[str, str]]]:
    """Return the machine names, and each project's id and directory on `machine`.

    The cache key is two files, so that mail is not slowed or blocked by edits to the rest of the fleet repo.
    """
    paths = get_local_paths()

    def read_names() -> tuple[list[str], dict[str, tuple[str, str]]]:
        fleet, problems = loader.load_partial_fleet(root)
        if problems.list_errors("inventory", inventory.MACHINES_PATH, inventory.PROJECTS_PATH):
            problems.raise_if_errors()
        projects = {
            name: (project.id, paths.expand_path(project.get_path(machine)))
            for name, project in fleet.projects.items()
        }
        return list(fleet.machines), projects

    sources = [files.read_file(f"{root}/inventory/{name}.yaml") for name in ("machines", "projects")]
    return get_or_compute("recipients", [machine, paths.home, *sources], read_names)
