"""Run the action of a form. AuthMiddleware has verified that the operator sent it."""

import logging
from collections import defaultdict
from typing import NamedTuple

from afleet.console import drafts
from afleet.console.actions import agents, clearances, machines, mail, projects
from afleet.console.actions.base import Form, Outcome
from afleet.pack.credentials import find_spans, format_notice, get_line_numbers, mask_credentials
from afleet.pack.errors import AfleetError, UsageError

ACTIONS = agents.ACTIONS | clearances.ACTIONS | machines.ACTIONS | mail.ACTIONS | projects.ACTIONS


logger = logging.getLogger(__name__)


class FormResult(NamedTuple):
    message: str
    next_path: str
    masking_notice: str  # names the lines of the field `text` that were stored masked


def submit_form(repo: str, form: Form, is_demo: bool) -> FormResult:
    """Run the action of `form`."""
    action = ACTIONS.get(form.get("action", ""))
    if not action:
        raise UsageError("The form names no action, so nothing was done. Reload the page.")
    if is_demo and action.is_disabled_in_demo:
        raise AfleetError(
            "The demo starts no agent and admits no machine. Run `afleet console` on your fleet."
        )
    logger.debug("Running the form action %s", form["action"])
    outcome = action.handler(repo, defaultdict(str, form)) or Outcome()
    drafts.delete_sent_draft(form)
    text = form.get("text", "") if action.stores_text else ""
    masked_lines = get_line_numbers(text, find_spans(text))
    return FormResult(
        mask_credentials(outcome.message or action.success_message),
        outcome.next_path,
        format_notice(masked_lines) if masked_lines else "",
    )
