"""The forms that control agents and squads."""

from afleet.agents import service as agent_service
from afleet.agents.records import AgentSpec
from afleet.console.actions.base import Action, Form, Outcome
from afleet.pack.errors import UsageError
from afleet.squads import handoffs
from afleet.squads import service as squad_service


def _accept_handoff(repo: str, form: Form) -> None:
    handoffs.accept_handoff(repo, form["subject"])


def _retry_handoff(repo: str, form: Form) -> None:
    handoffs.retry_handoff(repo, form["subject"], form["text"])


def _start_agent(repo: str, form: Form) -> Outcome:
    if not form["project"]:
        raise UsageError("An agent works in a project. Choose one.")
    spec = AgentSpec(
        form["name"].strip(),
        backend=form["backend"],
        model=form["model"].strip(),
        project=form["project"],
        machine=form["machine"],
        any_machine=True,
        labels=tuple(form["labels"].replace(",", " ").split()),
        worktree=bool(form["worktree"]),
        interactive=not form["headless"],
        prompt=form["text"],
    )
    agent = agent_service.start_agent(repo, spec)
    return Outcome(next_path=f"/agents/{agent['id']}")


def _restart_agent(repo: str, form: Form) -> None:
    agent_service.restart_agent(repo, form["subject"])


def _nudge_agent(repo: str, form: Form) -> None:
    agent_service.nudge_agent(repo, form["subject"], form["text"])


def _stop_agent(repo: str, form: Form) -> None:
    agent_service.stop_agent(repo, form["subject"], wait=False)


def _start_squad(repo: str, form: Form) -> Outcome:
    squad_service.start_squad(repo, form["subject"], form["project"], form["text"])
    return Outcome("The task is sent to the squad's first role." if form["text"].strip() else "")


def _retire_squad(repo: str, form: Form) -> Outcome:
    outcomes = squad_service.retire_squad(repo, form["subject"])
    return Outcome(" ".join(f"{name}: {outcome.removesuffix('.')}." for name, outcome in outcomes))


ACTIONS = {
    "accept": Action(_accept_handoff, "The hand-off is accepted."),
    "retry": Action(_retry_handoff, "The hand-off is sent back.", stores_text=True),
    "start": Action(_start_agent, "The agent is asked to start.", is_disabled_in_demo=True, stores_text=True),
    "restart": Action(_restart_agent, "The agent is asked to start."),
    "nudge": Action(_nudge_agent, "The nudge is sent.", stores_text=True),
    "stop": Action(_stop_agent, "The agent is asked to stop. Its mail and files stay."),
    "up": Action(
        _start_squad, "The squad's members are asked to start.", is_disabled_in_demo=True, stores_text=True
    ),
    "down": Action(_retire_squad, "The squad is already down."),
}
