"""A fictional Claude Code setup that has every trait seen in real ones."""

import json

TOKEN = "ghp_" + "Mk7" * 12
API_KEY = "marker-7c1e9-header"
CLAUDE_MD = (
    "\ufeff# Mine\r\n@~/.agents/AGENTS.md\r\n@notes.md\r\nSee {home}/notes and ${{{ x }}} {%raw {#\r\n"
)
SCRIPT = '#!/bin/sh\necho "${#PATH}" {{a}} >{home}/ran\n'


def make_command_hook(text, **fields):
    return {"type": "command", "command": text, **fields}


def make_settings(home):
    shared_hook = make_command_hook("~/.claude/hooks/state.sh $HOME ${HOME}", timeout=10)
    return {
        "model": "opus",
        "somethingNew": {"deep": [1, {"a": None}], "empty": {}, "none": []},
        "attribution": {"commit": "", "pr": ""},
        "enabledPlugins": {"a@b": False},
        "language": "日本語 {{ not a template }}",
        "env": {"MAX_THINKING_TOKENS": "30000", "ANTHROPIC_AUTH_TOKEN": "your_api_key"},
        "permissions": {"allow": ["Bash(ls:*)", f"Read(/{home}/notes/**)"]},
        "statusLine": make_command_hook("~/.claude/line.py", padding=0),
        "hooks": {
            "Stop": [{"hooks": [shared_hook, make_command_hook("afplay /System/Library/Sounds/Ping.aiff")]}],
            "SessionStart": [
                {
                    "matcher": "",
                    "hooks": [shared_hook, make_command_hook(f"sh '{home}/.claude/hooks/state.sh'")],
                }
            ],
            "PreToolUse": [
                {
                    "matcher": "*",
                    "hooks": [make_command_hook("""jq -r '.a | select(endswith(".py"))' | cat""")],
                }
            ],
        },
    }


def make_servers(home):
    return {
        "files": {"command": f"{home}/bin/files", "args": [f"{home}/code"], "env": {}},
        "late": {
            "command": "late",
            "env": {"TOKEN": "${LATE:-${OTHER:-}}", "API_KEY": "REPLACE_WITH_API_KEY"},
        },
    }


def write_setup(machine):
    """Write the setup. Return the files that other machines should get, with `{home}` as a placeholder."""
    files = {
        "CLAUDE.md": CLAUDE_MD,
        "notes.md": "Imported.\n",
        "line.py": "print('x')",
        "rules/python.md": "---\npaths: **/*.py\n---\n{{ .chezmoi.homeDir }}\n",
        "agents/reviewer.md": "---\ndescription: Use it: <example>x</example>\n---\n",
        "commands/fix.md": "Fix $ARGUMENTS\r\nin {home}\nnow\r",
        "hooks/state.sh": SCRIPT,
        "skills/mine/SKILL.md": "Mine.\n",
        "skills/mine/.gitignore": "*.png\n",
        "skills/mine/page.html.j2": "{% for x in y %}{{ x }}{% endfor %}\n",
        "skills/mine/logo.png": "\0\udcff{{",
        "keybindings.json": '{"bindings": [{"key": "ctrl+shift+k"}]}',
        "settings-zai.json": '{"env": {"ANTHROPIC_AUTH_TOKEN": "your_zai_api_key"}}',
    }
    for name, text in files.items():
        machine.write(
            f".claude/{name}", render_content(text, machine), 0o755 if name.endswith(".sh") else 0o644
        )
    (machine.home / "dotfiles").mkdir()
    (machine.claude / "rules").rename(machine.home / "dotfiles/rules")
    (machine.claude / "rules").symlink_to(machine.home / "dotfiles/rules")
    state = {"skipDangerousModePermissionPrompt": True, "feedbackSurveyState": {"lastShownTime": 1}}
    text = json.dumps(make_settings(machine.home) | state, indent="\t", ensure_ascii=False)
    machine.write(".claude/settings.json", "\ufeff" + text.replace("\n", "\r\n"))
    machine.write(
        ".claude.json", {"oauthAccount": {"id": "LOGIN"}, "mcpServers": make_servers(machine.home)}, 0o600
    )
    for name in (
        ".credentials.json",
        "history.jsonl",
        "projects/a/b.jsonl",
        "plugins/marketplaces/m/.git/HEAD",
    ):
        machine.write(f".claude/{name}", "LOGIN")
    machine.write(".claude/settings.local.json", {"model": "haiku"})
    machine.write(".claude/.mcp.json", {"dormant": {"command": "dormant"}})
    machine.write(".local/share/chezmoi/dot_claude/CLAUDE.md", "")
    return files


def render_content(text, machine):
    return text.replace("{home}", str(machine.home)).encode(errors="surrogateescape")


def read_mcp_servers(machine):
    return json.loads((machine.home / ".claude.json").read_text())["mcpServers"]


def find_plaintext(machine, token):
    """Return each file below the home directory that contains `token`, and "git" if the history does."""
    locations = [
        str(path)
        for path in machine.home.rglob("*")
        if path.is_file() and token.encode() in path.read_bytes()
    ]
    if machine.run_git("log", "--all", "--format=%h", "-S", token):
        locations.append("git")
    return locations
