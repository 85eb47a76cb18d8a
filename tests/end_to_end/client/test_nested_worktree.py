"""The project layer in a worktree below the main checkout, for each Claude Code version's behaviour."""

import json

from tests.support.hooks import run_hook


def get_supplied_text(machine, directory, client):
    machine.env["AI_AGENT"] = client
    replies = [
        json.loads(session.stdout)
        for session in run_hook(machine, "SubagentStart", directory)
        if session.stdout
    ]
    return "".join(reply["hookSpecificOutput"]["additionalContext"] for reply in replies)


def test_the_hook_supplies_the_layer_unless_the_client_inherits_a_current_copy(machine):
    shop = machine.add_project("shop")
    machine.write_repo_file("layers/project/shop/own.md", "SHOP_TEXT\n")
    machine.run_afleet("deploy", "--files-only")
    nested = shop / ".claude/worktrees/a"
    outside = machine.home / "tree"
    for worktree in (nested, outside):
        machine.run_git("worktree", "add", "-q", "--detach", worktree, cwd=shop)

    inheriting_client = "claude-code_2-1-359_harness"
    assert get_supplied_text(machine, nested, inheriting_client) == ""
    assert get_supplied_text(machine, nested, "claude-code_2-10-0_harness") == ""
    assert "SHOP_TEXT" in get_supplied_text(machine, outside, inheriting_client)
    for client in ("claude-code_2-1-358_harness", "claude-code_next", ""):
        assert "SHOP_TEXT" in get_supplied_text(machine, nested, client)

    machine.write(shop / ".claude/rules/fleet/own.md", "STALE\n")
    assert "override" in get_supplied_text(machine, nested, inheriting_client)
