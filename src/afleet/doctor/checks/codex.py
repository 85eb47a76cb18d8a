"""Check that Codex trusts afleet's hooks. It skips an untrusted hook without a message."""

from afleet.codex import trust
from afleet.deploy.local_context import Finding, Findings, LocalContext


def check_hook_trust(context: LocalContext) -> Findings:
    if not trust.read_deployed_commands(context.paths.state)[0]:
        return
    problem = trust.find_problem(context.paths.state)
    if problem is None:
        yield Finding("note", "There is no `codex` to ask whether it trusts afleet's hooks.")
    elif problem:
        yield Finding("fail", problem)
    else:
        yield Finding("ok", "Codex trusts afleet's hooks.")
