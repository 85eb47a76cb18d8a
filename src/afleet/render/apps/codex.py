"""Render Codex's configuration: a block in its AGENTS.md, the skills, and the pack's hooks."""

from collections.abc import Iterator

from afleet.pack.converge import block, slots
from afleet.pack.guards import GUARDS
from afleet.pack.hooks import HANDLERS
from afleet.pack.hooks.handlers.project_layer import CODEX_GLOBAL_LAYER_FILE
from afleet.render import hooks
from afleet.render.apps import instructions
from afleet.render.builder import BundleBuilder

# Codex silently skips an untrusted hook, so only the model can notice that its output is missing.
UNTRUSTED_HOOKS_NOTICE = (
    'If you were given no line that starts "afleet: machine", afleet\'s guards, project instructions and '
    "handover are off: tell the user once to run `afleet trust codex`.\n"
)
CONTEXT_EVENTS = (
    "SessionStart",
    "SubagentStart",
    "UserPromptSubmit",
)  # the events whose hooks add long context


def render_codex(builder: BundleBuilder) -> None:
    if not builder.is_app_enabled("codex"):
        return
    home = builder.facts.codex
    global_text = instructions.build_global_instructions(builder)
    builder.add_json_file(builder.paths.plugin + CODEX_GLOBAL_LAYER_FILE, global_text)
    # Indent any block marker that a rule quotes, so that it does not end the block.
    text = block.MARKER_PATTERN.sub(r" \g<0>", global_text) + "\n" + UNTRUSTED_HOOKS_NOTICE
    builder.add_slot(home + "/AGENTS.md", slots.make_key_slot(["afleet block"]), text, file_format="block")
    # If AGENTS.md is linked to one of these, that app would load the rules twice, so a hook supplies them.
    linkable_paths = [
        builder.paths.claude + "/CLAUDE.md",
        hooks.get_app_directories(builder)["gemini"] + "/GEMINI.md",
    ]
    builder.targets[home + "/AGENTS.md"]["unless"] = linkable_paths
    for path, source in instructions.collect_skill_files(builder).items():
        builder.add_file(f"{home}/skills/fleet/{path}", source.data, source.origin, source.mode)
    for event, matcher, hook in _iter_hook_registrations(builder):
        if event in CONTEXT_EVENTS:
            hook["additionalContextLimit"] = 0  # otherwise Codex truncates context over 10,000 bytes
        builder.add_slot(home + "/hooks.json", slots.make_hook_slot(event, matcher or None, hook), hook)
    # Without these, Codex's sandbox refuses the context file, `afleet note` and `afleet send`.
    for name in hooks.SESSION_WRITABLE_DIRECTORIES:
        directory = f"{builder.paths.state}/{name}"
        slot = slots.make_item_slot(["sandbox_workspace_write", "writable_roots"], directory)
        builder.add_slot(home + "/config.toml", slot, directory, file_format="toml")


def _iter_hook_registrations(builder: BundleBuilder) -> Iterator[hooks.HookRegistration]:
    """Yield Codex's hooks. It trusts each by its hash, so none may depend on the fleet repo's content."""
    matchers = {
        **hooks.MATCHERS,
        "PreToolUse": hooks.build_guard_matcher(list(GUARDS), ["Bash", "apply_patch"]),
    }
    for event in HANDLERS:
        if event != "PostToolUseFailure":  # Codex reports a failed command as PostToolUse
            command = hooks.build_pack_command(builder, f"codex:{event}")
            yield hooks.build_registration(builder, event, f"Codex {event}", command, matchers.get(event, ""))
    for event, matcher in hooks.LAYER_EVENTS.items():
        command = hooks.build_pack_command(builder, f"codex:{event}", "project_layer")
        yield hooks.build_registration(builder, event, f"Codex {event} project layer", command, matcher)
