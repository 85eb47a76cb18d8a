"""Check whether the last sync succeeded."""

from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.pack.hooks.handlers import sync


def check_last_sync(context: LocalContext) -> Findings:
    if text := sync.read_last_error(context.paths.state):
        yield Finding("fail", f"The last sync did not finish. Run `afleet sync` to try again.\n{text}")
