"""The forms that answer a join request."""

from afleet.console.actions.base import Action, Form, Outcome
from afleet.membership import join
from afleet.pack.errors import AfleetError
from afleet.sync.remote_access import FETCH_TIMEOUT_SECONDS, open_remote

# This outlasts a background fetch that times out, which holds the lock on the remote's refs.
REMOTE_TIMEOUT_SECONDS = FETCH_TIMEOUT_SECONDS + 5


def _find_join_request(repo: str, form: Form) -> join.JoinRequest:
    """Match the fingerprint that the operator saw, so that a later request of that name is not approved."""
    fingerprint, _, name = form["subject"].partition(":")
    return join.find_request(repo, name, fingerprint)


def _approve_machine(repo: str, form: Form) -> Outcome:
    with open_remote(REMOTE_TIMEOUT_SECONDS):
        request = _find_join_request(repo, form)
        join.pull_commits(repo)
        if join.replaces_existing_machine(repo, request) and not form["replaces"]:
            raise AfleetError(f'The fleet now has a machine "{request.name}". Approve again to replace it.')
        progress_lines: list[str] = []
        join.approve_request(repo, request, progress_lines.append)
    return Outcome(" ".join([*progress_lines, f"{request.name} is approved. Next, run `afleet sync` there."]))


def _decline_machine(repo: str, form: Form) -> Outcome:
    with open_remote(REMOTE_TIMEOUT_SECONDS):
        request = _find_join_request(repo, form)
        join.decline_request(repo, request)
    return Outcome(f"The request of {request.name} is deleted.")


ACTIONS = {
    "approve": Action(_approve_machine, is_disabled_in_demo=True),
    "decline": Action(_decline_machine, is_disabled_in_demo=True),
}
