"""Decide whether a deploy installs the missing plugins, and describe those that it does not install."""

from afleet.deploy.result import INSTALL, Options, make_change
from afleet.deploy.software.requirements import is_installation_enabled
from afleet.pack.converge.compare import PENDING
from afleet.pack.converge.messages import Change, Outcome
lazy from afleet.pack.client_plugins import format_subject


def is_plugin_change(change: Change) -> bool:
    return change["path"].startswith(("plugin ", "marketplace "))


def select_installable(outcome: Outcome, options: Options) -> list[list[str]]:
    """Return the requirements that a deploy with `options` installs."""
    return [] if _find_skip_advice(options) else [entry[:3] for entry in outcome.get("missing_plugins", [])]


def list_planned_changes(outcome: Outcome, options: Options) -> list[Change]:
    """Return the changes for what is missing, unless the post-deploy step will report them."""
    missing = outcome.get("missing_plugins", [])
    if advice := _find_skip_advice(options):
        return [make_change(PENDING, format_subject(entry), f"{entry[3]}. {advice}") for entry in missing]
    return [make_change(INSTALL, format_subject(entry), entry[3]) for entry in missing if options.dry_run]


def list_unreported_changes(outcome: Outcome, options: Options, step_changes: list[Change]) -> list[Change]:
    """Return a change for each requirement that `step_changes` omits, as an older afleet's reply does."""
    note = "needs a current afleet on the machine, which a full deploy installs"
    requirements = select_installable(outcome, options)
    reported = {change["path"] for change in step_changes}
    changes = [make_change(PENDING, format_subject(requirement), note) for requirement in requirements]
    return [change for change in changes if change["path"] not in reported]


def _find_skip_advice(options: Options) -> str:
    if not is_installation_enabled():
        return "Deploy without AFLEET_INSTALL=no to install it."
    # `status`, which sets check_hooks, and an unattended sync also set files_only.
    if options.files_only and not (options.unattended or options.check_hooks):
        return "Deploy without --files-only to install it."
    return ""
