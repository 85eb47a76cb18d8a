"""Check that Claude Code has the marketplaces and plugins that the fleet repo enables."""

from afleet.deploy import local
from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.deploy.post_deploy import plugins
from afleet.pack import client_plugins


def check_plugins(context: LocalContext) -> Findings:
    bundle = context.planner.get_bundle(context.machine.name, local.get_probe_output())
    missing = client_plugins.find_missing_in_bundle(bundle, is_deployed=False)
    for entry in missing:
        subject = client_plugins.format_subject(entry)
        yield Finding("fail", f"Claude Code lacks the {subject}: {entry[3]}. Run `afleet deploy`.")
    # The client's records do not show a plugin that broke after its installation.
    requirements = client_plugins.list_requirements(bundle)
    missing_names = {entry[1] for entry in missing}
    installed = [requirement for requirement in requirements if requirement[1] not in missing_names]
    errors = plugins.list_load_errors(context.paths, installed) if installed else {}
    for plugin_id, error in errors.items():
        yield Finding("fail", f"The plugin {plugin_id}: {error}")
    if requirements and not missing and not errors:
        yield Finding("ok", "The fleet repo's plugins and marketplaces are installed.")
