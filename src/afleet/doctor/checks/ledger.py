"""Check that the ledger is intact and that its events are published."""

import os

from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.ledger import exchange, repair
from afleet.pack.ledger import DIRECTORY


def check_ledger(context: LocalContext) -> Findings:
    path = f"{context.paths.state}{DIRECTORY}/ledger.db"
    if corruption := repair.find_corruption(path, "quick_check"):
        yield Finding("fail", f"{path} is damaged ({corruption}). Run `afleet ledger repair`.")
        return
    if loss := repair.describe_loss(context.paths.state):
        yield Finding("fail", f"{loss} Run `afleet ledger repair`.")
        return
    if not os.path.exists(path):
        return
    status = exchange.get_ledger_status(context.planner.root)
    if status["trouble"]:
        yield Finding(
            "note", f"{exchange.format_event_count(status['unpublished'])} to publish. {status['trouble']}"
        )
    else:
        yield Finding("ok", f"The ledger holds {exchange.format_event_count(status['events'])}.")
