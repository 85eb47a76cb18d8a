"""The record types of this package. The type of an agent's ledger record is in pack/status/records.py."""

from typing import NamedTuple, TypedDict

from afleet.pack.status.records import AgentRecord


class AgentSpec(NamedTuple):
    """A request for a new agent. An empty string selects the default."""

    name: str
    backend: str = ""  # by default "command" if `command` is set, and otherwise "claude"
    command: str = ""
    model: str = ""
    project: str = ""  # by default the parent's project, or the one that contains `workdir`
    workdir: str = ""
    worktree: bool = False
    interactive: bool = False
    machine: str = ""
    label: str = ""  # the label that its machine must have
    any_machine: bool = False  # without `machine` and `label`, try every machine and not only this one
    labels: tuple[str, ...] = ()  # the agent's own labels, which are mail addresses
    rank: str = ""  # by default "child"
    squad: str = ""
    role: str = ""
    charter: str = ""
    prompt: str = ""  # its first message
    resume: str = ""  # the id of a saved conversation to continue


class ObservedAgent(AgentRecord):
    """An agent whose `state` and `note` are the current ones, and not only its last report."""

    reported_state: str
    measured: bool  # it is on this machine; otherwise `heartbeat` is the age of what is known


class ValidatedFields(TypedDict):
    """The values that the supervisor validated before a start. They override the replicated record."""

    backend: str
    model: str
    resume: str
    command: str  # the command line, where the record may have only its name
    workdir: str  # absolute


# What the supervisor stores about one agent between its passes. The keys with spaces need this syntax.
SupervisionState = TypedDict(
    "SupervisionState",
    {
        "run": str,  # the start request to which this state belongs
        "interrupt": str,  # the last interrupt request that was handled
        "started": bool,  # a process was started, and its exit has not been handled yet
        "start time": float,  # of the last process
        "output offset": int,  # the size of the runner's output file at that time
        "came up": bool,  # the last process got past the state "starting"
        "resumed": str,  # the agent's session id at the last start
        "woken": str,  # the newest mail for which the terminal was woken
        "rests after": str,  # present after a clean exit: the newest mail at that time
        "restarts": list[float],  # the times of recent restarts
        "not before": float,  # the earliest time of the next restart
        "given up": bool,  # the agent was reported as crashed or unplaced
    },
    total=False,
)


class TranscriptEntry(TypedDict):
    time: str  # ISO 8601
    kind: str  # prompt, assistant, tool, error or notice
    text: str
