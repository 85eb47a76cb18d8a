"""The single entry point for hook events: Claude Code's, and those of other apps as `APP:EVENT`.

A hook runs before each guarded tool call, so it must not import typing, pathlib, subprocess or similar
modules: each takes longer to import than the whole check takes to run.
"""

# Event -> the modules in handlers/ whose `handle_event` is called for it.
# render/hooks.py also registers single handlers for a few other events.
# "mail" follows the others that add context, because it uses up the remaining length.
HANDLERS: "dict[str, tuple[str, ...]]" = {
    "SessionStart": ("session_context", "sync", "agent", "handover", "mail", "auto_memory", "exchange"),
    "UserPromptSubmit": ("agent", "masking_notice", "context_reminder", "late_handover", "recall", "mail"),
    "PreToolUse": ("guards",),
    "PostToolUse": ("agent", "test_runs", "allowance", "context_reminder"),
    "PostToolUseFailure": ("test_runs", "allowance"),
    "PreCompact": ("handover",),
    "PostCompact": ("handover",),
    "Stop": ("agent", "handover", "mail", "auto_memory", "exchange"),
    "SessionEnd": ("agent", "handover", "mail", "auto_memory", "exchange"),
}
# Handler -> text that the tool call's command line must contain. Other calls do not import the handler.
REQUIRED_INPUT_TEXT = {"allowance": "afleet allow"}
