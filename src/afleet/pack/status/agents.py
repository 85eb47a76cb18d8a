"""The agents topic: which agents should be running, and the status of each.

    agents.set      {id, FIELD: value, ...}; the newest value of each field wins
    agents.status   {id, state, note, session}; overwritten, and its time is the heartbeat
    agents.task     {id, project}: the message `id` is a squad's task in that project

A record can come from any machine, so the supervisor validates it again before it runs anything.
"""

from __future__ import annotations

import json

from ..errors import AfleetError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from sqlite3 import Connection

    from ..ledger.events import Event
    from ..ledger.store import Ledger
    from .records import AgentFields, AgentRecord

SET = "agents.set"
STATUS = "agents.status"
TASK = "agents.task"
RANKS = ("lead", "manager", "child")
FAILED_STATES = ("crashed", "unplaced")  # states that last until someone starts the agent again
MAX_NOTE_LENGTH = 600
MAX_SCANNED_NOTE_LENGTH = 2000  # a note is masked before it is truncated to MAX_NOTE_LENGTH
DEFAULTS: AgentFields = {
    "name": "",
    "backend": "",
    "command": "",
    "project": "",
    "workdir": "",
    "model": "",
    "machine": "",
    "parent": "",
    "squad": "",
    "role": "",
    "charter": "",
    "resume": "",
    "label": "",
    "any_machine": False,
    "labels": [],
    "refusals": [],
    "worktree": False,
    "interactive": False,
    "rank": "child",
    "desired": "stopped",
    "created": 0.0,
    "run": "",
    "interrupt": "",
    "ping": "",
    "pong": "",
    "hand": "",
}
SCHEMA = (
    "CREATE TABLE agents (id TEXT PRIMARY KEY, name TEXT COLLATE NOCASE, machine TEXT, desired TEXT, body)",
    "CREATE INDEX agents_by_name ON agents (name)",
    "CREATE TABLE agents_fields (id TEXT, field TEXT, rank TEXT, value TEXT, PRIMARY KEY (id, field))",
    "CREATE TABLE agents_status (id TEXT PRIMARY KEY, rank TEXT, time REAL, state, note, session)",
    "CREATE TABLE agents_tasks (id TEXT PRIMARY KEY, project TEXT) WITHOUT ROWID",
)
MACHINE_AGENT_IDS_QUERY = "SELECT id FROM agents WHERE machine = ?"
SUPERVISOR_ARGUMENTS = ["agent", "supervise", "--on-demand"]
SUPERVISOR_SERVICE_LOCK = "/agents/service.lock"  # below the state directory; the service holds it
AGENTS_QUERY = """SELECT id, body, time, state, note, session, coalesce(count, 0) FROM agents
    LEFT JOIN agents_status USING (id) LEFT JOIN mail_waiting ON recipient = 'agent:' || id"""


def fold_event(db: Connection, event: Event) -> None:
    body = event.body
    agent_id = body["id"]
    if not (isinstance(agent_id, str) and agent_id.isascii() and agent_id.isalnum()):
        return  # the id becomes the name of a directory and of a tmux session
    if event.kind == STATUS:
        db.execute(
            """INSERT INTO agents_status VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
            SET rank = excluded.rank, time = excluded.time, state = excluded.state, note = excluded.note,
            session = excluded.session WHERE excluded.rank > rank""",
            (agent_id, event.rank, event.time, *(str(body[key]) for key in ("state", "note", "session"))),
        )
    elif event.kind == TASK:
        db.execute("INSERT OR IGNORE INTO agents_tasks VALUES (?, ?)", (agent_id, str(body["project"])))
    elif event.kind == SET:
        db.executemany(
            """INSERT INTO agents_fields VALUES (?, ?, ?, ?) ON CONFLICT (id, field) DO UPDATE
            SET rank = excluded.rank, value = excluded.value WHERE excluded.rank > rank""",
            [
                (agent_id, key, event.rank, json.dumps(body[key]))
                for key in body
                if _is_valid_field(key, body[key])
            ],
        )
        rows = db.execute("SELECT field, value FROM agents_fields WHERE id = ? ORDER BY field", (agent_id,))
        agent = {**DEFAULTS, **{field: json.loads(value) for field, value in rows}}
        if agent["name"]:  # empty if a change arrived before the event that creates the agent
            row = (agent_id, agent["name"], agent["machine"], agent["desired"], json.dumps(agent).encode())
            db.execute("REPLACE INTO agents VALUES (?, ?, ?, ?, ?)", row)


def _is_valid_field(field: str, value: object) -> bool:
    if field in ("labels", "refusals"):
        return isinstance(value, list) and all(isinstance(label, str) for label in value)
    return field in DEFAULTS and isinstance(value, type(DEFAULTS.get(field)))


def set_fields(ledger: Ledger, agent_id: str, **fields: object) -> None:
    ledger.append(SET, {"id": agent_id, **fields})


def record_task_project(ledger: Ledger, message_id: str, project_id: str) -> None:
    ledger.append(TASK, {"id": message_id, "project": project_id})


def find_task_project_id(ledger: Ledger, message_id: str) -> str:
    row = ledger.db.execute("SELECT project FROM agents_tasks WHERE id = ?", (message_id,)).fetchone()
    return row[0] if row else ""


def report_status(ledger: Ledger, agent_id: str, state: str, note: str = "", session: str = "") -> None:
    """Record a status. An empty `session` keeps the previous one, so that a restart can resume it."""
    from ..credentials import mask_credentials

    query = "SELECT state, note, session FROM agents_status WHERE id = ?"
    with ledger:
        previous = ledger.db.execute(query, (agent_id,)).fetchone()
        if note:
            masked_note = mask_credentials(note[:MAX_SCANNED_NOTE_LENGTH])
            note = " ".join(masked_note.split())[:MAX_NOTE_LENGTH]
        if not session and previous:
            session = previous["session"]
        ledger.write_checkpoint(
            STATUS, agent_id, {"id": agent_id, "state": state, "note": note, "session": session}
        )


def renew_heartbeat(ledger: Ledger, agent_id: str) -> None:
    """Record the agent's current status again, with the current time."""
    with ledger:
        agent = get_agent(ledger, agent_id)
        report_status(ledger, agent_id, agent["state"], agent["note"])


def run_post_commit_effects(ledger: Ledger, events: list[Event]) -> None:
    """Start this machine's supervisor if another machine changed one of this machine's agents."""
    remote_changes = (event for event in events if event.kind == SET and event.machine != ledger.machine)
    changed_ids = {str(event.body.get("id")) for event in remote_changes}
    if changed_ids and any(
        row[0] in changed_ids for row in ledger.db.execute(MACHINE_AGENT_IDS_QUERY, (ledger.machine,))
    ):
        from .. import background
        from ..ledger.exchange_trigger import load_command_config

        background.run_afleet(load_command_config(), "supervisor", SUPERVISOR_ARGUMENTS, 0)


def find_agent(ledger: Ledger, name_or_id: str) -> AgentRecord | None:
    """Return the agent with this id or name, or None. An active agent takes precedence over a retired one."""
    key = name_or_id.strip().removeprefix("agent:")
    matches = _select_agents(ledger, "id = ?", key) or _select_agents(ledger, "name = ?", key)
    active = [agent for agent in matches if agent["desired"] != "retired"]
    if len(active) > 1:  # two machines assigned the name before they exchanged events
        ids = " or ".join(agent["id"] for agent in active)
        raise AfleetError(f'More than one agent is named "{key}". Write {ids}, or use `afleet agent rename`.')
    if active:
        return active[0]
    return matches[-1] if matches else None


def get_agent(ledger: Ledger, name_or_id: str) -> AgentRecord:
    agent = find_agent(ledger, name_or_id)
    if agent is None:
        raise AfleetError(f'No agent is named "{name_or_id}". See `afleet agent list`.')
    return agent


def list_agents(
    ledger: Ledger, *, include_retired: bool = False, include_retiring: bool = False
) -> list[AgentRecord]:
    """Return the agents, oldest first. An agent is retiring until its machine reports it as retired."""
    condition = "? OR desired != 'retired' OR ? AND state IS NOT 'retired'"
    return _select_agents(ledger, condition, include_retired, include_retiring)


def count_running_by_machine(ledger: Ledger) -> dict[str, int]:
    query = "SELECT machine, count(*) FROM agents WHERE desired = 'running' GROUP BY machine"
    return dict(map(tuple, ledger.db.execute(query)))


def _select_agents(ledger: Ledger, condition: str, *values: object) -> list[AgentRecord]:
    agents: list[AgentRecord] = []
    rows = ledger.db.execute(f"{AGENTS_QUERY} WHERE {condition}", values)
    for agent_id, body, heartbeat, state, note, session, waiting_count in rows:
        fields: AgentFields = json.loads(body)
        agents.append(
            {
                "id": agent_id,
                **fields,
                "project": ledger.project_names.get_name(fields["project"]),
                "labels": list(dict.fromkeys(label.lower() for label in fields["labels"])),
                "project_id": fields["project"],
                "state": state or "starting",
                "note": note or "",
                "session": session or "",
                "heartbeat": heartbeat,
                "waiting": waiting_count,
            }
        )
    return sorted(agents, key=lambda agent: (agent["created"], agent["id"]))


def is_supervised(agent: AgentRecord) -> bool:
    """Return whether a supervisor is responsible for keeping `agent` running."""
    return agent["desired"] == "running" and not agent["hand"] and agent["state"] not in FAILED_STATES


def format_introduction(agent: AgentRecord) -> str:
    """Return the text that gives a session the name, role and charter of `agent`."""
    role = f', in the role "{agent["role"]}"' if agent["role"] else ""
    return f'afleet: you are the agent "{agent["name"]}"{role}.\n{agent["charter"]}'.strip()


def find_prunable_events(ledger: Ledger, events: Iterable[Event], before: float) -> list[str]:
    """Return the ids of the superseded status events, and of the task events whose message was pruned."""
    current = {row[0] for row in ledger.db.execute("SELECT rank FROM agents_status")}
    query = "SELECT id FROM agents_tasks WHERE NOT EXISTS (SELECT 1 FROM mail WHERE id = agents_tasks.id)"
    pruned_ids = {row[0] for row in ledger.db.execute(query)}
    return [
        event.id
        for event in events
        if (event.kind == STATUS and event.rank not in current)
        or (event.kind == TASK and str(event.body.get("id")) in pruned_ids)
    ]
