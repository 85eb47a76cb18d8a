"""Check the connection to the fleet's PostgreSQL server. Mail works without it, so a failure is a note."""

from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.ledger import exchange, postgresql_config
from afleet.pack.errors import AfleetError


def check_server(context: LocalContext) -> Findings:
    root = context.planner.root
    if not postgresql_config.read_server_url(root):
        return
    status = exchange.get_ledger_status(root)
    try:
        with postgresql_config.create_transport(root):
            problem = status["live"] and status["live_trouble"]
    except AfleetError as error:
        problem = str(error)
    if not status["has_remote"]:
        problem = "PostgreSQL works only beside a git remote. Name one in inventory/fleet.yaml."
    if problem:
        yield Finding("note", problem)
    else:
        yield Finding("ok", "The PostgreSQL server answers.")
