"""Make this machine's agent processes match their records. All lasting state is on disk."""

import logging
import signal
import time
from collections.abc import Callable

from afleet.agents import (
    daemons,
    diagnosis,
    failure_notices,
    local_state,
    placement,
    processes,
    squad_mail,
    terminal,
    worktrees,
)
from afleet.agents.records import SupervisionState
from afleet.pack.errors import AfleetError
from afleet.pack.ledger import connection as ledger_connection
from afleet.pack.ledger.store import Ledger
from afleet.pack.mail import queries as mail_queries
from afleet.pack.status import agents
from afleet.pack.status.records import AgentRecord
from afleet.repo.model import Fleet

MAX_RESTARTS = 5  # within RESTART_WINDOW_SECONDS
RESTART_WINDOW_SECONDS = 3600
INITIAL_BACKOFF_SECONDS = 0.5  # doubles with each restart
KILL_TIMEOUT_SECONDS = 5  # between SIGTERM and SIGKILL
TERMINATION_POLL_SECONDS = 0.2
STARTUP_POLL_SECONDS = 1  # between two reads of a starting client's screen
PASS_INTERVAL_SECONDS = 60  # when nothing changes
HEARTBEAT_INTERVAL_SECONDS = 300  # each heartbeat costs a git push

logger = logging.getLogger(__name__)


class Supervisor:
    """Reconciles this machine's agents, in one pass over all of them whenever something has changed."""

    def __init__(self, ledger: Ledger, load_fleet: Callable[[], Fleet]) -> None:
        self.ledger = ledger
        self.next_pass_time = 0.0
        self.is_needed = True  # an agent on this machine runs, or may have to
        self._state_directory = ledger.state
        self._load_fleet = load_fleet
        self._fleet: Fleet | None = None
        self._pids: dict[str, int] = {}  # by agent id
        self._kill_deadlines: dict[str, float] = {}  # by the id of each agent that was sent SIGTERM
        self._tmux_server_pids: set[int] = set()
        self._ledger_version = -1

    def poll(self) -> None:
        """Run a pass if one is due. Otherwise this costs one query, and a signal 0 for each agent."""
        daemons.reap_children()
        for server_pid in self._tmux_server_pids:
            terminal.request_reap(server_pid)
        version = self._read_ledger_version()
        are_all_alive = all(map(daemons.process_exists, self._pids.values()))
        if version != self._ledger_version or time.time() >= self.next_pass_time or not are_all_alive:
            self._ledger_version = version
            self._run_pass()

    def has_ledger_changed(self) -> bool:
        """Return whether another connection has written to the ledger since the last pass."""
        return self._read_ledger_version() != self._ledger_version

    def _read_ledger_version(self) -> int:
        return int(self.ledger.db.execute("PRAGMA data_version").fetchone()[0])

    def _get_fleet(self) -> Fleet:
        """Load the inventory at most once in a pass, and only in a pass that starts an agent."""
        if self._fleet is None:
            self._fleet = self._load_fleet()
        return self._fleet

    def _schedule_pass(self, delay: float) -> None:
        self.next_pass_time = min(self.next_pass_time, time.time() + delay)

    def _run_pass(self) -> None:
        self._fleet = None
        self.next_pass_time = time.time() + PASS_INTERVAL_SECONDS
        initial_change_count = self.ledger.db.total_changes
        local_agents = [
            agent
            for agent in agents.list_agents(self.ledger, include_retired=True)
            if self._needs_reconciling(agent)
        ]
        panes = {}
        if any(agent["interactive"] for agent in local_agents):
            panes = terminal.list_panes(self._state_directory)
        self._tmux_server_pids = {pane.server_pid for pane in panes.values()}
        for agent in local_agents:
            stored = local_state.load_supervision_state(self._state_directory, agent["id"])
            supervision = stored.copy()
            if stored.get("run") != agent["run"]:  # a new start request resets the restart count
                supervision = {"run": agent["run"], "interrupt": agent["interrupt"]}
            if stored.get("given up") and (
                stored.get("run") != agent["run"] or agent["desired"] != "running"
            ):
                failure_notices.dismiss_notices(self.ledger, agent)
            try:
                self._reconcile_agent(agent, supervision, panes.get(agent["id"]))
            except (AfleetError, OSError, ValueError) as error:  # the other agents must still be handled
                self._handle_exit(agent, supervision, f"could not be started: {error}")
            if supervision != stored:
                local_state.save_supervision_state(self._state_directory, agent["id"], supervision)
        self.is_needed = bool(self._pids) or any(map(agents.is_supervised, local_agents))
        if self.ledger.db.total_changes != initial_change_count:
            self._schedule_pass(0)
            ledger_connection.schedule_exchange()

    def _needs_reconciling(self, agent: AgentRecord) -> bool:
        if agent["id"] in self._pids:
            return True
        has_ended = agent["desired"] != "running" and agent["state"] == agent["desired"]
        has_open_ping = agent["ping"] != agent["pong"]
        return agent["machine"] == self.ledger.machine and (not has_ended or has_open_ping)

    def _reconcile_agent(
        self, agent: AgentRecord, supervision: SupervisionState, pane: terminal.Pane | None
    ) -> None:
        pid = self._track_process(agent, pane)
        is_local = agent["machine"] == self.ledger.machine
        should_run = is_local and agent["desired"] == "running" and not agent["hand"]
        if should_run and agent["interactive"]:  # a runner does this itself, before each turn
            squad_mail.dismiss_foreign_messages(self.ledger, agent)
        if pid and should_run and agent["id"] not in self._kill_deadlines:
            supervision["started"] = True
            self._handle_requests(agent, supervision, pid)
        elif pid:
            supervision["started"] = False
            self._terminate_process(agent["id"], pid)
        elif should_run:
            self._handle_missing_process(agent, supervision, pane)
        elif is_local and agent["desired"] != "running":
            is_retired = agent["desired"] == "retired"
            note = worktrees.remove_worktree(agent) if is_retired else worktrees.describe_worktree(agent)
            self._report_status(agent, agent["desired"], note)
        if is_local and agent["ping"] != agent["pong"]:
            agents.renew_heartbeat(self.ledger, agent["id"])
            agents.set_fields(self.ledger, agent["id"], pong=agent["ping"])

    def _track_process(self, agent: AgentRecord, pane: terminal.Pane | None) -> int | None:
        """Return the pid of the agent's process. If it has none, clean up after the previous one."""
        agent_id = agent["id"]
        previous_pid = self._pids.pop(agent_id, None)
        if pid := processes.find_pid(self._state_directory, agent, pane):
            self._pids[agent_id] = pid
            return pid
        self._kill_deadlines.pop(agent_id, None)
        if previous_pid:
            logger.info("Agent %s: process %d has exited", agent_id, previous_pid)
            # Its children must not continue the turn beside the next process.
            processes.signal_group(previous_pid, signal.SIGKILL)
        if pane:
            terminal.close_session(self._state_directory, agent_id)
        return None

    def _terminate_process(self, agent_id: str, pid: int) -> None:
        """Send SIGTERM on the first call, and SIGKILL on calls after KILL_TIMEOUT_SECONDS."""
        if agent_id not in self._kill_deadlines:
            self._kill_deadlines[agent_id] = time.time() + KILL_TIMEOUT_SECONDS
            logger.info("Agent %s: sending SIGTERM to process group %d", agent_id, pid)
            processes.signal_group(pid, signal.SIGTERM)
        elif time.time() >= self._kill_deadlines[agent_id]:
            logger.info("Agent %s: sending SIGKILL to process group %d", agent_id, pid)
            processes.signal_group(pid, signal.SIGKILL)
        self._schedule_pass(TERMINATION_POLL_SECONDS)

    def _handle_requests(self, agent: AgentRecord, supervision: SupervisionState, pid: int) -> None:
        """Pass an interrupt request or new mail on to a running agent, and renew its heartbeat."""
        agent_id = agent["id"]
        if supervision["interrupt"] != agent["interrupt"]:
            supervision["interrupt"] = agent["interrupt"]
            logger.info("Agent %s: interrupting its turn", agent_id)
            processes.interrupt_turn(self._state_directory, agent, pid)
            if agent["interactive"] and agent["state"] in ("working", "blocked"):
                self._report_status(agent, "idle", "interrupted")  # an interrupt runs no Stop hook
        is_woken_by_typing = agent["interactive"] and agent["backend"] not in processes.BACKENDS_WITH_HOOKS
        if agent["interactive"] and not is_woken_by_typing and diagnosis.is_starting(agent):
            elapsed_seconds = time.time() - supervision.get("start time", 0)
            diagnosis.report_startup_prompt(self.ledger, agent, elapsed_seconds)
            if elapsed_seconds <= diagnosis.STARTUP_TIMEOUT_SECONDS:
                self._schedule_pass(STARTUP_POLL_SECONDS)
        if is_woken_by_typing and agent["waiting"]:
            newest_mail = self._get_newest_mail_position(agent_id)
            if newest_mail > supervision.get("woken", ""):
                supervision["woken"] = newest_mail
                logger.info("Agent %s: announcing new mail in its terminal", agent_id)
                terminal.announce_mail(self._state_directory, agent_id)
        if time.time() - (agent["heartbeat"] or 0) > HEARTBEAT_INTERVAL_SECONDS:
            agents.renew_heartbeat(self.ledger, agent_id)

    def _handle_missing_process(
        self, agent: AgentRecord, supervision: SupervisionState, pane: terminal.Pane | None
    ) -> None:
        """Record the exit of an agent that should be running, or start it once its backoff has passed."""
        if supervision.get("given up"):
            return
        if supervision.get("started"):
            is_clean_exit = pane is not None and pane.exit_status == "0"
            outcome = diagnosis.describe_exit(self._state_directory, agent, pane)
            offset = supervision.get("output offset", 0)
            # Without a pane, as after a reboot, the saved screen is that of an earlier process.
            has_output = pane is not None or not agent["interactive"]
            output = diagnosis.read_last_output(self._state_directory, agent, offset) if has_output else ""
            self._handle_exit(agent, supervision, outcome, output, is_clean_exit=is_clean_exit)
        elif time.time() < supervision.get("not before", 0):
            self._schedule_pass(supervision["not before"] - time.time())
        elif not self._is_waiting_for_mail(agent, supervision):
            self._start_agent(agent, supervision)

    def _is_waiting_for_mail(self, agent: AgentRecord, supervision: SupervisionState) -> bool:
        """Return whether the agent's program exited cleanly, and no mail has arrived since."""
        if "rests after" not in supervision:
            return False
        return self._get_newest_mail_position(agent["id"]) in ("", supervision["rests after"])

    def _get_newest_mail_position(self, agent_id: str) -> str:
        """Return the zero-padded rowid of the agent's newest unacknowledged message, or an empty string.

        A rowid gives the order of arrival. A message from another machine can have an earlier time.
        """
        rowid = mail_queries.find_newest_unacknowledged_rowid(self.ledger, "agent:" + agent_id)
        return f"{rowid:015d}" if rowid else ""

    def _start_agent(self, agent: AgentRecord, supervision: SupervisionState) -> None:
        fleet = self._get_fleet()
        try:
            validated = placement.validate_agent(fleet, self._state_directory, agent)
        except AfleetError as error:
            self._reassign_agent(agent, supervision, str(error))
            return
        reports_status = not agent["interactive"] or agent["backend"] in processes.BACKENDS_WITH_HOOKS
        self._report_status(agent, "starting" if reports_status else "idle")
        # A client exits at once if it cannot resume a session, so the next attempt starts a new session.
        resume = agent["session"] != supervision.get("resumed") or supervision.get("came up", False)
        supervision["started"] = True
        supervision["start time"] = time.time()
        supervision["output offset"] = diagnosis.get_runner_output_size(self._state_directory, agent["id"])
        supervision["woken"] = ""
        supervision["resumed"] = agent["session"]
        supervision.pop("rests after", None)
        logger.info(
            "Agent %s: starting backend %s in %s", agent["id"], agent["backend"], validated["workdir"]
        )
        processes.start_process(fleet, self._state_directory, agent, validated, resume=resume)

    def _reassign_agent(self, agent: AgentRecord, supervision: SupervisionState, reason: str) -> None:
        """Move the agent to another candidate machine, or report it as unplaced."""
        refusals = [*agent["refusals"], f"{self.ledger.machine}: {reason}"]
        try:
            machine = placement.choose_machine(
                self._get_fleet(), self.ledger, {**agent, "refusals": refusals}
            )
        except AfleetError as error:
            self._report_failure(agent, supervision, "unplaced", str(error))
        else:
            logger.info("Agent %s: reassigned to %s: %s", agent["id"], machine, reason)
            agents.set_fields(self.ledger, agent["id"], machine=machine, refusals=refusals)

    def _handle_exit(
        self,
        agent: AgentRecord,
        supervision: SupervisionState,
        outcome: str,
        output: str = "",
        *,
        is_clean_exit: bool = False,
    ) -> None:
        """Schedule a restart, or report that there is none. `outcome` completes the sentence "It ..."."""
        now = time.time()
        recent_restarts = [
            restart_time
            for restart_time in supervision.get("restarts", [])
            if now - restart_time < RESTART_WINDOW_SECONDS
        ]
        restart_count = len(recent_restarts)
        supervision["started"] = False
        supervision["came up"] = not diagnosis.is_starting(agent)
        last_output = f"Last output: {output}" if output else ""
        if is_clean_exit:
            supervision["rests after"] = self._get_newest_mail_position(agent["id"])
            self._report_status(agent, "stopped", "its program was closed; new mail starts it again")
        elif restart_count >= MAX_RESTARTS:
            cause = f"It {outcome} after {MAX_RESTARTS} restarts in an hour."
            note = " ".join(filter(None, (cause, worktrees.describe_worktree(agent), last_output)))
            self._report_failure(agent, supervision, "crashed", note)
        else:
            supervision["restarts"] = [*recent_restarts, now]
            supervision["not before"] = now + INITIAL_BACKOFF_SECONDS * 2**restart_count
            note = f"restart {restart_count + 1} of {MAX_RESTARTS}: it {outcome}. {last_output}"
            self._report_status(agent, "starting", note)

    def _report_failure(
        self, agent: AgentRecord, supervision: SupervisionState, state: str, note: str
    ) -> None:
        """Stop restarting the agent, and notify the operator and the agent's parent once."""
        if supervision.get("given up"):
            return
        supervision["given up"] = True
        with self.ledger:
            self._report_status(agent, state, note)
            failure_notices.send_notices(self.ledger, agent, state, note)

    def _report_status(self, agent: AgentRecord, state: str, note: str = "") -> None:
        logger.info("Agent %s (%s) is %s. %s", agent["id"], agent["name"], state, note)
        agents.report_status(self.ledger, agent["id"], state, note)
