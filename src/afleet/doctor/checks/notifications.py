"""Check that the machine which posts notifications can do so. This posts nothing."""

from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.notifications import webhook
from afleet.notifications.state import load_state


def check_notifications(context: LocalContext) -> Findings:
    section = context.planner.fleet.settings.get("notify")
    if not section or section["machine"] != context.machine.name:
        return
    webhook.read_url(context.planner.root, section)
    if error := load_state()["error"]:
        yield Finding("fail", f"The last notification was not posted. {error} Then run `afleet notify test`.")
    else:
        yield Finding("ok", "The webhook's URL is readable, and no notification has failed.")
