"""Check how Claude Code reads its files. It reports few of their errors."""

import functools
import json
import os
import shutil

from afleet.deploy.local_context import Finding, Findings, LocalContext
from afleet.doctor.checks.client_settings import list_client_plugins, validate_with_client
from afleet.pack import files
from afleet.pack.paths import get_local_paths
from afleet.pack.verify import prerequisites, switches
from afleet.pack.verify.programs import sanitize_error
from afleet.repo import claude_files
from afleet.repo.tree import SourceFile
from afleet.repo.validation import ValidationErrors


def check_config_directory(context: LocalContext) -> Findings:
    actual = get_local_paths().claude
    machine = context.machine
    if os.path.realpath(actual) != os.path.realpath(context.paths.claude):
        yield Finding(
            "fail",
            f"afleet deploys to {context.paths.claude}, but Claude Code reads {actual} in this shell.\n"
            "Make CLAUDE_CONFIG_DIR and this machine's `claude_dir:` in inventory/machines.yaml agree.",
        )
    elif os.environ.get("CLAUDE_CONFIG_DIR") and machine.ssh and not machine.claude_dir:
        yield Finding(
            "note",
            f"SSH may not pass CLAUDE_CONFIG_DIR on. Add `claude_dir: {actual}` to this machine's entry.",
        )


def check_settings(context: LocalContext) -> Findings:
    path = context.paths.claude + "/settings.json"
    if (data := files.read_file(path)) is None:
        return
    problems = ValidationErrors()
    display_path = context.paths.shorten_path(path)
    problems.load_document(SourceFile(data, 0, display_path), claude_files.LIVE_SETTINGS)
    is_loaded = not problems.errors
    issues = [*problems.errors, *problems.warnings]
    program = shutil.which("claude")
    content = files.read_json_object(path)
    if program and content:
        if verdict := validate_with_client(program, content):
            is_loaded = verdict.is_loaded
            issues = [f"{display_path}: {issue}" for issue in verdict.issues] or list(problems.warnings)
        else:
            yield Finding(
                "note", f"`claude doctor` gave no report, so only afleet has checked {display_path}."
            )
    if not is_loaded:
        yield Finding("fail", "\n".join([*issues, "Claude Code ignores the whole file until that is fixed."]))
    elif issues:
        yield Finding("note", "\n".join(issues))


def check_state_file(context: LocalContext) -> Findings:
    if not (data := files.read_file(context.paths.claude_json)):
        return
    try:
        json.loads(data)
    except ValueError as error:
        path = context.paths.shorten_path(context.paths.claude_json)
        yield Finding(
            "fail", f"Claude Code does not start, because {path} is not valid JSON: {error}. Correct it."
        )


def check_prerequisites(context: LocalContext) -> Findings:
    """Check the settings that are on disk. No deploy holds back those that the user or a project sets."""
    paths = [context.paths.claude + "/settings.json", *switches.list_managed_files()]
    for project in (
        files.read_json_object(context.paths.plugin + "/machine.json").get("projects", {}).values()
    ):
        paths += [f"{project['path']}/.claude/{name}" for name in ("settings.json", "settings.local.json")]
    for path in paths:
        get_value = functools.partial(prerequisites.get_setting, files.read_json_object(path))
        for unmet in prerequisites.find_unmet_prerequisites(get_value):
            key = ".".join(unmet.key_paths[0])
            yield Finding(
                "fail",
                f"{context.paths.shorten_path(path)} sets {key}, which cannot work on this machine.\n"
                f"Claude Code may refuse to start or to run commands. {unmet.cause}",
            )


def check_plugin(context: LocalContext) -> Findings:
    """Ask the client whether it loads the plugin. The hook probes run the hooks without the client."""
    names = [name for name in switches.DISABLING_VARIABLES if switches.is_enabled_value(os.environ.get(name))]
    for name in names:
        yield Finding("fail", f"This shell sets {name}, which turns afleet's hooks and guards off. Unset it.")
    program = shutil.which("claude")
    if names or not program or not os.path.isdir(context.paths.plugin):
        return
    plugins = list_client_plugins(program, context.paths.claude)
    if plugins is None:
        yield Finding("note", "`claude plugin list` gave no report, so the plugin may not be loaded.")
        return
    plugin = plugins.get(switches.PLUGIN_ID, {})
    errors = [sanitize_error(str(error)) for error in plugin.get("errors", [])]
    if plugin.get("enabled") and not errors:
        yield Finding("ok", "Claude Code loads afleet's plugin.")
    else:
        headline = "Claude Code does not load afleet's plugin, which has the hooks and guards."
        yield Finding("fail", "\n".join([headline, *errors, "See `claude plugin list`."]))


def check_misplaced_servers(context: LocalContext) -> Findings:
    for name in ("settings.json", "settings.local.json", ".mcp.json", "mcp.json"):
        path = f"{context.paths.claude}/{name}"
        if isinstance(servers := files.read_json_object(path).get("mcpServers"), dict) and servers:
            display_path = context.paths.shorten_path(path)
            yield Finding(
                "note",
                f"Claude Code ignores the mcpServers in {display_path}: {', '.join(servers)}.\n"
                "Move them to overlays/all/mcp.json in the fleet repo, and delete them from this file.",
            )
