"""The forms that answer a clearance request, or revoke a grant."""

from functools import partial

from afleet.console.actions.base import Action, Form, Outcome
from afleet.guards import clearances


def _answer_clearance(action: clearances.AnswerAction, repo: str, form: Form) -> Outcome:
    return Outcome(clearances.answer_from_console(action, form["machine"], form["path"], form["subject"]))


ACTIONS = {
    "grant": Action(partial(_answer_clearance, "grant")),
    "refuse-clearance": Action(partial(_answer_clearance, "refuse")),
    "revoke-clearance": Action(partial(_answer_clearance, "revoke")),
}
