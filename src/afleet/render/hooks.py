"""Render the Claude Code plugin: its manifest, its hooks.json, and the machine.json that the pack reads."""

import json
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from afleet.pack import session
from afleet.pack.converge import slots
from afleet.pack.guards import GUARDS, mcp, tools
from afleet.pack.guards.allowances import store as allowance_store
from afleet.pack.hook_protocol import HOOK_TIMEOUT_SECONDS
from afleet.pack.hooks import HANDLERS
from afleet.pack.hooks.handlers import masking_notice
from afleet.pack.hooks.handlers.project_layer import MAX_PARTS, split_into_parts
from afleet.pack.json_types import JsonObject
from afleet.pack.mail import flags as mail_flags
from afleet.pack.memory import late_handovers
from afleet.pack.verify.checks import PROBE_VERSION
from afleet.pack.verify.switches import find_disabling_keys
from afleet.render.builder import BundleBuilder
from afleet.render.services import build_service_environment
from afleet.repo.command_rules import parse_command_rules
from afleet.repo.schema import format_suggestion
lazy from afleet.pack.hook_config import HookConfig

HOOKS_DOCUMENT = "hooks/hooks.yaml"
MANIFEST = {"name": "fleet", "description": "Hooks and skills that afleet deploys from your fleet repo"}
SKILL_EVENT = "PreSkillShellCommand"  # fired instead of PreToolUse for a skill's !`command`
# Claude Code 2.1.224 discards a whole hooks file that names an unknown event, so this one has its own.
SKILL_HOOKS_FILE = "/hooks/skill-commands/hooks.json"
# The matcher of PreToolUse depends on the enabled guards: see `build_guard_matcher`.
MATCHERS = {"PostToolUse": "Bash", "PostToolUseFailure": "Bash"}
# A resumed or forked session still has the layer that it received at its start.
LAYER_EVENTS = {"SessionStart": "startup|clear|compact", "SubagentStart": ""}
PATH_ATTRIBUTES = ("home", "claude", "plugin", "config", "data", "state", "cache")
SESSION_WRITABLE_DIRECTORIES = (
    "context",
    "ledger",
)  # the state subdirectories that a sandboxed command may write
USER_HANDLER_TIMEOUT_SECONDS = 10
# A shell that cannot find or parse the wrapper exits 2, which would block the session.
EXIT_ON_FAILURE = " || exit 1"


class HookRegistration(NamedTuple):
    """One command hook of a hooks.json."""

    event: str
    matcher: str  # empty to match everything
    hook: JsonObject

    @property
    def group(self) -> JsonObject:
        """The entry for the event's list in hooks.json."""
        if self.matcher:
            return {"matcher": self.matcher, "hooks": [self.hook]}
        return {"hooks": [self.hook]}


def render_plugin(builder: BundleBuilder) -> None:
    plugin = builder.paths.plugin
    document = builder.stack.documents[HOOKS_DOCUMENT]
    handlers = document.get("handlers", {})
    part_counts = _count_layer_parts(builder)
    config = _build_hook_config(builder, document, part_counts)
    guards = config["guards"]
    if guards:
        _reject_disabling_settings(builder)
    if "boundary" in guards and config["policy"]["boundary"].get("strict"):
        _enable_sandbox(builder)
    if "test_first" in guards and any(project.test_first for project, _ in builder.iter_projects()):
        builder.add_allow_rule("Bash(afleet refactor:*)")

    registrations = [
        *_iter_dispatcher_hooks(builder, config),
        _build_permission_request_hook(builder),
        *_iter_project_layer_hooks(builder, max(part_counts.values(), default=0)),
        *_iter_user_hooks(builder, handlers),
    ]
    groups_by_event: dict[str, list[JsonObject]] = {}
    for registration in registrations:
        groups_by_event.setdefault(registration.event, []).append(registration.group)

    _copy_scripts(
        builder,
        {_get_script_name(handler) for event_handlers in handlers.values() for handler in event_handlers},
    )
    manifest = dict(MANIFEST)
    if guards:
        manifest["hooks"] = "." + SKILL_HOOKS_FILE
        command = build_pack_command(builder, SKILL_EVENT, "guards")
        skill_hook = build_registration(builder, SKILL_EVENT, SKILL_EVENT, command, "")
        builder.add_json_file(plugin + SKILL_HOOKS_FILE, {"hooks": {SKILL_EVENT: [skill_hook.group]}})
    builder.add_json_file(plugin + "/.claude-plugin/plugin.json", manifest)
    builder.add_json_file(plugin + "/hooks/hooks.json", {"hooks": groups_by_event})
    builder.add_json_file(plugin + "/machine.json", config)


def _count_layer_parts(builder: BundleBuilder) -> dict[str, int]:
    """Return the number of hook replies that each project's layer is split into, by project name."""
    return {
        name: len(split_into_parts(rule.hook_text for rule in rules))
        or int(name in builder.stack.configured_projects)  # for the notice in a new worktree
        for name, rules in builder.project_layers.items()
    }


def _build_hook_config(
    builder: BundleBuilder, document: JsonObject, part_counts: dict[str, int]
) -> HookConfig:
    """Return the content of machine.json. `document` is the merged hooks.yaml."""
    policies = {name: document.get("guards", {}).get(name, {}) for name in GUARDS}
    rules = parse_command_rules(document.get("commands", []))
    # Without rules the guard is disabled, so that the hook does not import it.
    policies["commands"] = {**policies["commands"], "rules": rules} if rules else {"enabled": False}
    return {
        "machine": builder.machine.name,
        "probe": PROBE_VERSION,
        "platform": builder.facts.platform,
        # A session's environment may lack the XDG variables that the deploy had.
        "places": {name: getattr(builder.paths, name) for name in PATH_ATTRIBUTES},
        "apps": get_app_directories(builder),
        "afleet": builder.facts.afleet,
        "environment": build_service_environment(builder.paths),
        "syncs": bool(builder.fleet.settings.get("remote")),
        "recall": document.get("recall", {}).get("enabled", True),
        "guards": [name for name in GUARDS if policies[name].get("enabled", True)],
        "policy": policies,
        "programs": document.get("programs", {}),
        "projects": {
            project.name: {
                "id": project.id,
                "path": directory,
                "layer": part_counts[project.name] > 0,
                "test_first": project.test_first,
                "test_command": project.test_command,
                "share": project.share,
                "may_write": list(project.may_write),
            }
            for project, directory in builder.iter_projects()
        },
    }


def _reject_disabling_settings(builder: BundleBuilder) -> None:
    """Report settings that disable hooks. Once deployed, they stay in effect even if the deploy fails."""
    stack = builder.stack
    for document in stack.list_documents("settings.json"):
        for key_path in find_disabling_keys(stack.documents[document]):
            message = (
                f"{'.'.join(key_path)} turns afleet's hooks and guards off. Remove it. "
                f"To turn a guard off, give it `enabled: false` in {HOOKS_DOCUMENT}."
            )
            stack.add_problem(stack.find_origin(document, key_path), message, key_path)


def get_app_directories(builder: BundleBuilder) -> dict[str, str]:
    """Return each app's settings directory, also for unlisted apps, whose settings are guarded too."""
    return {"codex": builder.facts.codex, "gemini": builder.paths.home + "/.gemini"}


def _iter_dispatcher_hooks(builder: BundleBuilder, config: HookConfig) -> Iterator[HookRegistration]:
    guards = config["guards"]
    for event, handlers in HANDLERS.items():
        if any(handler != "guards" or guards for handler in handlers):
            matcher = build_guard_matcher(guards) if event == "PreToolUse" else MATCHERS.get(event, "")
            registration = build_registration(
                builder, event, event, build_pack_command(builder, event), matcher
            )
            hook = registration.hook
            if event == "UserPromptSubmit":
                hook["command"] = _add_prompt_precheck(builder.paths.state, hook["command"], config["recall"])
            elif event in ("SessionStart", "PreToolUse"):
                hook["command"] = _add_wrapper_failure_notice(builder.paths.plugin, event, hook["command"])
            yield registration


def _add_wrapper_failure_notice(plugin: str, event: str, command: str) -> str:
    """Return `command` with a notice for a broken safe-run.sh, which otherwise exits 0 for these hooks."""
    notice = "afleet: safe-run.sh failed, so afleet's hooks and guards are off. "
    context = notice + "Stay inside this project, and tell the user to run `afleet doctor`."
    reply = {
        "systemMessage": notice + "Run `afleet doctor`.",
        "hookSpecificOutput": {"hookEventName": event, "additionalContext": context},
    }
    is_not_empty = f"[ -s {shlex.quote(plugin + '/hooks/safe-run.sh')} ]"
    return f"{is_not_empty} && {command.removesuffix('exit 1')}echo {shlex.quote(json.dumps(reply))}"


def _add_prompt_precheck(state_directory: str, command: str, has_recall: bool) -> str:
    """Return `command` behind a shell test for due mail and reminders. With none, only recall runs."""
    waiting_flag = shlex.quote(state_directory + mail_flags.UNACKNOWLEDGED_COUNTS_FILE)
    quiet_flags = shlex.quote(state_directory + mail_flags.QUIET_FLAGS_DIRECTORY)
    reminders = shlex.quote(state_directory + session.REMINDER_DIRECTORY)
    taken = shlex.quote(state_directory + session.ASSIGNMENT_DIRECTORY)
    fallback = "set -- recall" if has_recall else "exit 0"
    return (
        f"event=$(cat); {{ {_build_agent_condition(state_directory)} || "
        f"[ -s {waiting_flag} ] || [ -d {reminders} ]; }} && {{ "
        r"""id=${event#*\"session_id\"*\"}; id=${id%%\"*}; """
        f'[ -n "${session.AGENT_ID_VARIABLE}" ] || [ -f {taken}/"$id" ] || '
        f'[ -f {reminders}"$id"{masking_notice.SUFFIX} ] || '
        f'[ -f {reminders}"$id".due ] || [ -f {reminders}"$id"{late_handovers.FLAG_SUFFIX} ] || '
        f'{{ [ -s {waiting_flag} ] && [ ! -f {quiet_flags}/"$id" ]; }}; }} || {fallback}; '
        f'printf %s "$event" | {command.removesuffix(EXIT_ON_FAILURE)} "$@"{EXIT_ON_FAILURE}'
    )


def _build_agent_condition(state_directory: str) -> str:
    """Return a shell condition that is false if the session cannot be an agent's."""
    assignments = shlex.quote(state_directory + session.ASSIGNMENT_DIRECTORY)
    return f'[ -n "${session.AGENT_ID_VARIABLE}" ] || [ -d {assignments} ]'


def _build_permission_request_hook(builder: BundleBuilder) -> HookRegistration:
    """Return the hook that reports a prompt of an agent, or for `afleet allow`. Others exit in the shell."""
    event = "PermissionRequest"
    registration = build_registration(
        builder, event, event, build_pack_command(builder, event, "agent,allowance"), ""
    )
    hook = registration.hook
    has_allowances = f"[ -d {shlex.quote(builder.paths.state + allowance_store.DIRECTORY)} ]"
    condition = f"{_build_agent_condition(builder.paths.state)} || {has_allowances}"
    hook["command"] = f"{condition} || exit 0; {hook['command']}"
    return registration


def build_guard_matcher(guards: list[str], tool_names: list[str] | None = None) -> str:
    """Return a matcher for the tools that `guards` check, so that no other tool starts a hook process."""
    includes_reads = "secrets" in guards
    if not tool_names:
        tool_names = [*tools.WRITE_TOOLS, *tools.SHELL_TOOLS]
        if includes_reads:
            tool_names += tools.READ_TOOLS
    verbs = [verb for verb, kind in mcp.OPERATIONS_BY_VERB.items() if includes_reads or kind != "read"]
    lowercase_verbs = "|".join(verbs)
    capitalized_verbs = "|".join(verb.title() for verb in verbs)
    return f"^({'|'.join(tool_names)}|mcp__.+([_.-]({lowercase_verbs})|{capitalized_verbs})([^a-z].*)?)$"


def _enable_sandbox(builder: BundleBuilder) -> None:
    """Enable Claude Code's sandbox for strict mode. It blocks writes that command analysis cannot detect."""
    settings = builder.paths.claude + "/settings.json"
    source = builder.stack.find_origin(HOOKS_DOCUMENT, ("guards", "boundary", "strict"))
    # If unsandboxed commands were allowed, a session in bypass mode could request one.
    switches = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    for key, value in switches.items():
        builder.add_slot(settings, slots.make_key_slot(["sandbox", key]), value, source)
        for document in builder.stack.list_documents("settings.json")[1:]:  # a project's take precedence
            if (builder.stack.documents[document].get("sandbox") or {}).get(key, value) != value:
                message = f"sandbox.{key} turns the strict boundary off in this project. Remove it."
                origin = builder.stack.find_origin(document, ("sandbox", key))
                builder.stack.add_problem(origin, message, ("sandbox", key))
    for name in SESSION_WRITABLE_DIRECTORIES:
        directory = f"{builder.paths.state}/{name}"
        slot = slots.make_item_slot(["sandbox", "filesystem", "allowWrite"], directory)
        builder.add_slot(settings, slot, directory, source)


def _iter_project_layer_hooks(builder: BundleBuilder, part_count: int) -> Iterator[HookRegistration]:
    for event, matcher in LAYER_EVENTS.items():
        for number in range(1, min(part_count, MAX_PARTS) + 1):
            command = build_pack_command(builder, event, "project_layer", str(number))
            yield build_registration(builder, event, f"{event} project layer", command, matcher)


def _iter_user_hooks(
    builder: BundleBuilder, handlers: dict[str, list[JsonObject]]
) -> Iterator[HookRegistration]:
    stack = builder.stack
    scripts = dict(stack.iter_files("hooks/"))
    for event, event_handlers in handlers.items():
        for index, handler in enumerate(event_handlers):
            script = _get_script_name(handler)
            if script not in scripts:
                key_path = ("handlers", event, index, "script")
                hint = format_suggestion(script, scripts) or " Add it, or remove the handler."
                message = f'the {event} handler "{script}" is not a file in hooks/.{hint}'
                stack.add_problem(stack.find_origin(HOOKS_DOCUMENT, key_path), message, key_path)
                continue
            command = [f"{builder.paths.plugin}/hooks/{script}", *handler.get("args", [])]
            if script.endswith(".py") and not scripts[script].data.startswith(b"#!"):
                command.insert(0, _get_python(builder))
            matcher = handler.get("matcher", "")
            timeout = handler.get("timeout", USER_HANDLER_TIMEOUT_SECONDS)
            yield build_registration(builder, event, f"{event} {script}", command, matcher, timeout)


def _get_script_name(handler: JsonObject) -> str:
    return str(handler["script"]).removeprefix("./").removeprefix("hooks/")


def _copy_scripts(builder: BundleBuilder, handler_scripts: set[str]) -> None:
    for name, source in builder.stack.iter_files("hooks/"):
        if name == "hooks.json":
            message = (
                "afleet generates hooks.json. List your scripts in hooks/hooks.yaml and remove this file."
            )
            builder.stack.add_problem(source.origin, message)
        elif name != "hooks.yaml":
            mode = 0o755 if name in handler_scripts or name == "safe-run.sh" else source.mode
            builder.add_file(f"{builder.paths.plugin}/hooks/{name}", source.data, source.origin, mode)


def _get_python(builder: BundleBuilder) -> str:
    return builder.facts.python or "python3"


def build_pack_command(builder: BundleBuilder, *arguments: str) -> list[str]:
    return [_get_python(builder), "-I", "-S", builder.paths.plugin + "/pack/hooks/run.py", *arguments]


def build_registration(
    builder: BundleBuilder,
    event: str,
    name: str,
    command: list[str],
    matcher: str,
    timeout: int = HOOK_TIMEOUT_SECONDS,
) -> HookRegistration:
    """Return a hook that runs `command` through safe-run.sh, with a `timeout` in seconds."""
    if event == "SessionEnd":
        timeout = 1  # Claude Code limits a plugin's SessionEnd hooks to 1.5 s
    wrapper = [
        "/bin/sh",
        builder.paths.plugin + "/hooks/safe-run.sh",
        builder.paths.state,
        name,
        str(timeout),
    ]
    hook = {
        "type": "command",
        "command": shlex.join([*wrapper, *command]) + EXIT_ON_FAILURE,
        "timeout": timeout + 3,  # the wrapper must time out first, because it reports the cause
    }
    return HookRegistration(event, matcher, hook)
