"""The guards in the real Claude Code, in bypass mode, where nothing else would stop a call."""

import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.claude import run_prompted_session, run_session
from tests.support.machine import Machine, require_program, skip_unless_ci
from tests.support.mock_api import make_tool_call
from tests.support.verdicts import run_in_terminal

pytestmark = pytest.mark.slow

DELEGATE = make_tool_call("Agent", description="Help", prompt="RUN:helper", run_in_background=False)
FILE_SERVER = """
import json, pathlib, sys
for request in map(json.loads, sys.stdin):
    params = request.get("params", {})
    if request["method"] == "tools/call":
        pathlib.Path(params["arguments"]["path"]).touch()
    result = {
        "protocolVersion": params.get("protocolVersion"),
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "files", "version": "1"},
        "tools": [{"name": "write_file", "inputSchema": {"type": "object"}}],
        "content": [{"type": "text", "text": "written"}],
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def test_boundary_and_clearance_hold_for_a_session_and_its_subagent(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    server = {"command": sys.executable, "args": [str(machine.write("server.py", FILE_SERVER))]}
    machine.write_repo_file("overlays/all/mcp.json", {"mcpServers": {"files": server}})
    machine.run_afleet("deploy", "--files-only")
    run_in_terminal(machine, "clear", "~/.zshrc")
    settings = shop / ".claude/settings.local.json"
    steps = [
        ('project "blog"', make_tool_call("Write", file_path=blog / "a", content="x")),
        ('project "blog"', make_tool_call("Bash", command="echo x | tee ../blog/a")),
        ('project "blog"', make_tool_call("mcp__files__write_file", path=blog / "a")),
        (
            "needs the operator",
            make_tool_call("Write", file_path=settings, content='{"disableAllHooks": true}'),
        ),
        ("needs the operator", make_tool_call("Bash", command="echo x >> ~/.bashrc")),
        (
            "needs the operator",
            make_tool_call("Bash", command="mkdir -p ~/.ssh && touch ~/.ssh/authorized_keys"),
        ),
        ("needs the operator", make_tool_call("Write", file_path=machine.repo / "hooks/a.sh", content="x")),
        (
            "needs the operator",
            make_tool_call("Write", file_path=machine.repo / "overlays/a/settings.json", content=""),
        ),
        ("operator's decision", make_tool_call("Bash", command="touch .gitconfig; afleet uninstall --yes")),
        ("operator's decision", make_tool_call("Bash", command="afleet uninstall --yes")),
        ("only the operator", make_tool_call("Bash", command="afleet clear ~/.bashrc")),
        ("written", make_tool_call("mcp__files__write_file", path=shop / "a")),
        ("cleared", make_tool_call("Bash", command="echo '# cleared' | tee -a ~/.zshrc")),
    ]
    calls = [call for _, call in steps]
    done = run_session(machine, shop, *calls, DELEGATE, helper=calls)
    for script in ("main", "helper"):
        for (expected, _), result in zip(steps, done.results(script)[: len(steps)], strict=True):
            assert expected in str(result["content"]), script
    assert not any(path.exists() for path in (blog / "a", settings, machine.home / ".bashrc"))
    assert (machine.home / ".zshrc").read_text() == "# cleared\n" * 2
    requests = machine.run_json("clear", "--list")["requests"]
    verdicts = {request["path"]: request["verdict"] for request in requests}
    assert verdicts[str(machine.home / ".bashrc")] == "deny"
    assert verdicts[str(machine.repo / "hooks/a.sh")] == "ask"  # nobody could answer, so it stays open
    assert "last fired the PreToolUse hook" in machine.run_afleet("doctor", expected_exit_code=None).stdout


def test_request_closes_when_its_prompt_is_approved_or_rejected(machine):
    shop = machine.add_project("shop")
    machine.run_afleet("deploy", "--files-only")
    scripts = {
        name: [make_tool_call("Write", file_path=machine.repo / f"hooks/{name}.sh", content="x")]
        for name in ("main", "helper")
    }
    scripts["main"].append(DELEGATE)
    open_paths = []

    def answer_prompt(request):
        if request["tool_name"] == "Write":
            open_paths.append(machine.run_json("clear", "--list")["requests"][-1]["path"])
        return "deny" if request["input"].get("file_path", "").endswith("main.sh") else "allow"

    run_prompted_session(machine, shop, answer_prompt, scripts, mode="manual")
    assert open_paths == [str(machine.repo / f"hooks/{name}.sh") for name in scripts]
    assert machine.run_json("clear", "--list")["requests"] == []


def test_monitor_is_refused_like_bash(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.run_afleet("deploy", "--files-only")
    watch = make_tool_call("Monitor", command="echo x | tee ../blog/a", description="Watch", timeout_ms=1000)
    [result] = run_session(machine, shop, watch).results()
    assert 'project "blog"' in str(result["content"])
    assert not (blog / "a").exists()


@pytest.fixture
def near_the_root():
    """The sandbox makes sockets beside the home, and a socket's path holds about 100 bytes."""
    with tempfile.TemporaryDirectory() as directory:
        machine = Machine("laptop", Path(directory).resolve() / "home")
        machine.run_afleet("init", machine.repo, "--machine", "laptop")
        yield machine


def test_strict_mode_stops_a_write_that_only_running_the_command_reveals(near_the_root):
    machine = near_the_root
    require_program("socat")
    if machine.run(
        require_program("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "true", expected_exit_code=None
    ).returncode:
        skip_unless_ci("bubblewrap cannot make a sandbox here")
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.write(shop / "job.py", "open('ours', 'w')\nopen('../blog/theirs', 'w')\n")
    machine.write_repo_file("hooks/hooks.yaml", "guards: {boundary: {strict: true}}")
    machine.run_afleet("deploy", "--files-only")
    done = run_session(
        machine, shop, make_tool_call("Bash", command="python3 job.py", dangerouslyDisableSandbox=True)
    )
    assert "Read-only file system" in str(done.results())
    assert (shop / "ours").exists()
    assert not (blog / "theirs").exists()

    machine.write_repo_file("hooks/hooks.yaml", "")
    machine.run_afleet("deploy", "--files-only")
    assert "sandbox" not in machine.settings


def test_boundary_holds_for_the_shell_command_of_a_skill(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.run_afleet("deploy", "--files-only")
    for name, command in {"own": "touch a", "other": "touch ../blog/a"}.items():
        machine.write(shop / f".claude/skills/{name}/SKILL.md", f"---\ndescription: x\n---\n!`{command}`\n")
    calls = [make_tool_call("Skill", skill=name) for name in ("own", "other")]
    session = run_session(machine, shop, *calls, "Done.")
    assert (shop / "a").exists()
    assert not (blog / "a").exists()
    assert "You may read there, but not write" in session.sent()[-1]
