"""A sample fleet in its own home directory. Its agents are only records, on machines that do not exist."""

import json
import os
import time
from contextlib import closing

from afleet import __version__
from afleet.agents.squad_mail import format_role_label
from afleet.membership import join
from afleet.pack import files
from afleet.pack.guards import audit, clearance, requests
from afleet.pack.guards.records import RequestSummary, StoredRequest
from afleet.pack.ledger.events import Event, generate_id
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import topic as mail_topic
from afleet.pack.paths import MachinePaths
from afleet.pack.status import agents, health, machines
from afleet.repo import git, machine_config
from afleet.squads.handoffs import APPROVAL_HEADER

LOCAL_MACHINE = "laptop"  # it has no agents, so nothing starts a supervisor
JOIN_REQUEST = join.JoinRequest("spare-laptop", "age1" + "q" * 58)
HIGH_PRIORITY = 1
NORMAL_PRIORITY = 2
REPO_FILES = {
    "inventory/fleet.yaml": "format: 1\n",
    "inventory/machines.yaml": """machines:
  laptop: {}
  build-server: {labels: [linux, docker]}
  gpu-box: {labels: [linux, gpu]}
  office-mac: {labels: [macos]}
""",
    "inventory/projects.yaml": """projects:
  shop: {path: ~/code/shop, priority: 1, domains: [software]}
  billing: {path: ~/code/billing, priority: 2, domains: [software]}
  platform: {path: ~/code/platform, domains: [infrastructure]}
  handbook: {path: ~/code/handbook, priority: 4, domains: [writing]}
""",
    "inventory/rules.yaml": """allow:
  - {from: backend, to: [backend, role:reviewer, project:shop, project:billing]}
  - {from: role:reviewer, to: "*"}
  - {from: ops, to: [ops, project:platform]}
""",
    "inventory/squads/release.yaml": """description: Build a change, review it, and hand it to the operator.
project: shop
roles:
  coder: {charter: Make the change and its tests.}
  reviewer: {charter: Review the change.}
handoffs:
  - {from: coder, to: reviewer}
  - {from: reviewer, to: operator}
""",
    "layers/global/style.md": "# Style\n\nKeep commits small. Say what was tested, and what was not.\n",
    "layers/project/shop/money.md": "# Money\n\nPrices are whole cents. An open order keeps its price.\n",
}
AGENTS = (  # name, project, machine, labels, state, note
    ("release-coder-1", "shop", "build-server", "backend", "working", "Running the checkout tests"),
    ("release-reviewer-1", "shop", "build-server", "review", "idle", ""),
    ("invoice-fixer", "billing", "office-mac", "backend", "blocked", "Asks to run `make migrate`"),
    ("log-watcher", "platform", "build-server", "ops", "idle", ""),
    ("index-builder", "platform", "gpu-box", "ops", "crashed", "Exited with status 137, five times"),
    ("docs-editor", "handbook", "office-mac", "docs", "working", "Rewriting the install guide"),
)
HANDOVERS = (  # project, summary, next step
    ("shop", "Cart totals now round once, at the end", "Add a test for mixed tax rates"),
    ("billing", "Credit notes are numbered by year", "Run the migration on staging"),
    ("platform", "Backups go to the new bucket", "Try a restore"),
    ("handbook", "The install guide is half rewritten", "Cover upgrades"),
)


def enter_demo_fleet(directory: str) -> None:
    """Replace this process's environment with one whose HOME is `directory`, and create the fleet there."""
    home = os.path.realpath(directory)
    root = home + "/fleet"
    environment = {"HOME": home, "PATH": os.environ.get("PATH", os.defpath), "AFLEET_INSTALL": "no"}
    # This comes first, so that git sees neither the user's settings nor a variable such as GIT_DIR.
    os.environ.clear()
    os.environ.update(environment)
    paths = MachinePaths(environment)
    for path, text in REPO_FILES.items():
        files.write_private(f"{root}/{path}", text.encode())
    machine_config_path = paths.config + "/" + os.path.basename(machine_config.get_config_path())
    files.write_private(
        machine_config_path,
        machine_config.encode_machine_config(machine_config.MachineConfig(LOCAL_MACHINE, root)).encode(),
    )
    _create_git_repository(root)
    history = _EventHistory()
    _add_machines(history, git.run_git(root, "rev-parse", "HEAD"))
    _add_memory_entries(history)
    _add_health_reports(history)
    addresses = _add_agents(history)
    _add_mail(history, addresses)
    ledger = Ledger(paths.state, LOCAL_MACHINE)
    with closing(ledger):
        ledger.ingest_events(history.events)
    _write_guard_log(paths)


def _create_git_repository(root: str) -> None:
    identity = ("-c", "user.name=afleet", "-c", "user.email=demo@example.invalid")
    git.run_git(root, "init", "--quiet", "--initial-branch=main")
    git.run_git(root, "add", ".")
    git.run_git(root, *identity, "commit", "--quiet", "-m", "Start the sample fleet")
    request = json.dumps({"format": join.FORMAT, **JOIN_REQUEST._asdict()})
    empty_tree = git.run_git(root, "mktree")
    request_commit = git.run_git(root, *identity, "commit-tree", "-m", request, empty_tree)
    git.run_git(root, *identity, "update-ref", JOIN_REQUEST.ref, request_commit)


class _EventHistory:
    """Builds backdated ledger events."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.now = time.time()

    def add_event(
        self, minutes_ago: float, kind: str, body: dict[str, object], machine: str = "build-server"
    ) -> None:
        event_time = self.now - 60 * minutes_ago
        sequence = len(self.events) + 1
        self.events.append(
            Event("sample", sequence, generate_id(), int(event_time * 1000), event_time, machine, kind, body)
        )

    def add_message(
        self,
        minutes_ago: float,
        sender: str,
        recipient: str,
        text: str,
        priority: int = NORMAL_PRIORITY,
        reply_to: str = "",
    ) -> str:
        """Add a sent message, and return its id."""
        message_id = generate_id()
        body = {"id": message_id, "from": sender, "to": recipient, "text": text, "priority": priority}
        if reply_to:
            body |= {"thread": reply_to, "reply_to": reply_to}
        self.add_event(minutes_ago, "mail.sent", body)
        return message_id


def _add_machines(history: _EventHistory, commit: str) -> None:
    for name, minutes_ago, drift, failing_hooks in (
        ("build-server", 2, 0, []),
        ("office-mac", 35, 2, []),
        ("gpu-box", 3000, 0, ["format-on-save"]),
    ):
        deploy = {"commit": commit, "dirty": False, "drift": drift}
        hook_health = {"version": __version__, "failing_hooks": failing_hooks}
        history.add_event(
            minutes_ago, machines.CONTACT_KIND, {"name": name, "deploy": deploy, "health": hook_health}, name
        )


def _add_memory_entries(history: _EventHistory) -> None:
    def add_entry(minutes_ago: float, kind: str, project: str, text: str, **fields: str) -> None:
        body = {"project": project, "time": history.now - 60 * minutes_ago, "text": text, "first_line": text}
        history.add_event(minutes_ago, f"memory.{kind}", {**body, **fields})

    for index, (project, summary, next_step) in enumerate(HANDOVERS):
        text = f"## Done\n- {summary}.\n\n## Next steps\n- {next_step}."
        state = "unfinished" if project == "handbook" else "ended"
        add_entry(
            25 + 400 * index,
            "handover",
            project,
            text,
            first_line=summary,
            session=generate_id(),
            state=state,
        )
    add_entry(900, "decision", "shop", "Prices are whole cents", why="Floats lost a cent on large carts.")
    add_entry(4000, "decision", "shop", "An open order keeps its price", why="The customer agreed to it.")
    add_entry(2000, "decision", "billing", "An invoice is never edited", why="A credit note corrects it.")
    add_entry(300, "note", "shop", "The payment sandbox is reset every Monday.")


def _add_health_reports(history: _EventHistory) -> None:
    shop_findings = [
        {
            "check": "pulls",
            "number": 212,
            "title": "Add gift cards",
            "detail": "idle for over a week",
            "url": "",
        },
        {
            "check": "alerts",
            "number": 7,
            "title": "Slow parsing of long headers",
            "detail": "high",
            "url": "",
        },
    ]
    for project, findings in (("shop", shop_findings), ("billing", [])):
        body: dict[str, object] = {
            "project": project,
            "repo": f"example/{project}",
            "count": len(findings),
            "findings": findings,
            "unchecked": {},
            "switched_off": [],
            "summary": "",
            "issue_error": "",
        }
        history.add_event(600, health.CHECKED_EVENT, body)


def _add_agents(history: _EventHistory) -> dict[str, str]:
    """Add AGENTS, and return their addresses by name."""
    addresses = {}
    for index, (name, project, machine, label, state, note) in enumerate(AGENTS):
        agent_id = generate_id()
        fields: dict[str, object] = {
            "id": agent_id,
            "name": name,
            "project": project,
            "machine": machine,
            "backend": "claude",
            "desired": "running",
            "labels": [label],
            "created": history.now - 9000 + index,
        }
        if name.startswith("release-"):
            role = name.split("-")[1]
            fields |= {
                "squad": "release",
                "role": role,
                "labels": [label, format_role_label("release", role)],
            }
        history.add_event(150, agents.SET, fields)
        history.add_event(
            1, agents.STATUS, {"id": agent_id, "state": state, "note": note, "session": ""}, machine
        )
        addresses[name] = mail_topic.AGENT_PREFIX + agent_id
    return addresses


def _add_mail(history: _EventHistory, addresses: dict[str, str]) -> None:
    operator = mail_topic.OPERATOR
    coder = addresses["release-coder-1"]
    reviewer = addresses["release-reviewer-1"]
    task_id = history.add_message(
        120, operator, coder, "Large carts are a cent out. Find out why, and fix it."
    )
    reply_id = history.add_message(
        70, coder, operator, "Each line was rounded before the sum. I am fixing it.", reply_to=task_id
    )
    review_id = history.add_message(
        40, coder, reviewer, "The fix is on the branch round-once. Please review it."
    )
    for message_id, recipient in ((task_id, coder), (reply_id, operator), (review_id, reviewer)):
        history.add_event(20, "mail.done", {"id": message_id, "by": recipient})
    handoff = (
        APPROVAL_HEADER.format("release", "reviewer", "operator")
        + "The rounding fix is sound, and ready to merge."
    )
    history.add_message(18, reviewer, operator, handoff, HIGH_PRIORITY)
    question = "Should open orders get the corrected total, or keep the old one?"
    history.add_message(9, coder, operator, question, HIGH_PRIORITY)
    history.add_message(
        55, "project:shop", "project:billing", "Totals now round once. Invoices may move by a cent."
    )
    stuck_id = history.add_message(
        2900, "project:platform", "project:handbook", "Please document the new restore steps."
    )
    for index in range(mail_topic.MAX_RECEIVING_SESSIONS):
        history.add_event(
            2400 - 300 * index,
            "mail.received",
            {"id": stuck_id, "by": "project:handbook", "session": generate_id()},
        )
    history.add_event(
        30,
        "mail.refused",
        {"id": generate_id(), "from": addresses["docs-editor"], "to": addresses["log-watcher"]},
    )


def _write_guard_log(paths: MachinePaths) -> None:
    system_file = "/etc/hosts"
    project_file = "~/code/billing/rates.py"
    audit.append_entry(
        paths.state, "boundary", "deny", project_file, f'afleet: {project_file} belongs to project "billing".'
    )
    audit.append_entry(paths.state, "secrets", "deny", "cat: .env", "afleet: .env holds secrets.")
    audit.append_entry(
        paths.state,
        "clearance",
        "ask",
        system_file,
        clearance.format_clearance_request(system_file, "is a system file"),
    )
    with requests.ClearanceStore(paths.state) as store:
        store.add_request(build_clearance_request(system_file, "demo"))


def build_clearance_request(path: str, session_id: str) -> StoredRequest:
    now = int(time.time())
    summary: RequestSummary = {
        "id": generate_id(),
        "path": path,
        "project": "shop",
        "tool": "Bash",
        "call": f"tee: {path}",
        "reason": "is a system file",
        "verdict": "ask",
        "time": now,
        "rejected_answers": [],
    }
    return {
        "summary": summary,
        "state": "open",
        "changed": now,
        "session": session_id,
        "is_shared": False,
        "prompt": None,
    }
