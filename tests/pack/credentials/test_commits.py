"""Credentials are kept out of git by adopt, the fleet repo's git hook and the secret guard."""

import json

import pytest

from afleet.pack import commit_scan
from tests.pack.credentials.forms import PASSWORDS, expand_form
from tests.support.hooks import run_hook

PASSWORD = PASSWORDS[0]
COMMANDS = [
    f"mysql -p{PASSWORD}",
    f"sshpass -p {PASSWORD} ssh host",
    f"curl -u a:{PASSWORD} https://api.test",
    f"redis-cli -a {PASSWORD}",
    f"echo {PASSWORD} | sudo -S true",
    f"DB_PW={PASSWORD} make",
    expand_form(f"curl https://api.telegram.org/bot«digits10»:AA{PASSWORD}«mixed25»/getMe", 0)[0],
]


@pytest.mark.slow
def test_adopt_skips_every_item_with_a_password(machine):
    hooks = [{"type": "command", "command": command} for command in COMMANDS]
    rules = [f"Bash({command}:*)" for command in (*COMMANDS, "mkdir -p build")]
    machine.write(
        ".claude/settings.json", {"permissions": {"allow": rules}, "hooks": {"Stop": [{"hooks": hooks}]}}
    )
    argument_lists = [command.split() for command in COMMANDS]
    servers = {f"server{i}": {"command": argv[0], "args": argv[1:]} for i, argv in enumerate(argument_lists)}
    servers["server4"] = {"command": "sh", "args": ["-c", COMMANDS[4]]}
    servers["server5"] = {"command": "env", "args": argument_lists[5]}
    machine.write(".claude.json", {"mcpServers": servers})
    machine.write(".claude/skills/ci/SKILL.md", "postgres://test:test@localhost:5432/test\n")
    file_names = (".env.production", ".pgpass", "prod.env")
    for name in file_names:
        machine.write(f".claude/skills/ci/{name}", "walrus\n")
    machine.write(".claude/skills/ci/doubtful.ini", "password = walrus\n")
    output = machine.run_afleet("adopt", "--yes", "--diff").output
    history = machine.run_git("log", "-p")
    assert PASSWORD not in history + output
    assert "walrus" not in history
    assert "mkdir -p build" in history
    assert "test:test@localhost" in history
    assert [name for name in (*servers, *file_names, "doubtful.ini") if name not in output] == []


@pytest.mark.slow
def test_git_hook_refuses_a_doubtful_value_and_a_credential_file(machine):
    machine.run_afleet("secret", "set", "KEY", input="some value")  # installs the hook
    machine.write_repo_file("layers/references/db.md", "password = walrus\n")
    machine.write_repo_file("overlays/all/claude/skills/ci/.pgpass", "walrus\n")
    machine.run_git("add", "-A")
    errors = machine.run("git", "commit", "-m", "Add", cwd=machine.repo, expected_exit_code=1).stderr
    assert "db.md:1" in errors
    assert ".pgpass" in errors
    machine.write_repo_file("layers/references/db.md", "password = walrus  # afleet:allow\n")
    machine.run_git("rm", "-qf", "overlays/all/claude/skills/ci/.pgpass")
    machine.commit()


@pytest.mark.slow
def test_guard_asks_before_a_commit_of_a_plain_password(machine, shop):
    machine.write(shop / "run.sh", f"true\n{COMMANDS[0]}\n")
    command = {"command": "git add -A && git commit -m Add"}
    [result] = run_hook(machine, "PreToolUse", shop, tool_name="Bash", tool_input=command)
    verdict = json.loads(result.stdout)["hookSpecificOutput"]
    assert verdict["permissionDecision"] == "ask"
    assert "run.sh:2" in verdict["permissionDecisionReason"]


def test_line_numbers_are_correct_across_chunks(machine, monkeypatch):
    monkeypatch.setattr(commit_scan, "CHUNK_SIZE", 50)
    lines = [COMMANDS[0] if number % 7 == 0 else "word " * number for number in range(1, 43)]
    machine.write_repo_file("notes.txt", "\n".join(lines))
    machine.run_git("add", "-A")
    assert [finding.line for finding in commit_scan.scan_commit(str(machine.repo))] == list(range(7, 43, 7))
