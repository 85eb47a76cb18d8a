"""One scenario that obtains every machine-readable output, with data in it."""

import contextlib
import json
import re

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.compat.fleet import append_source, write_original_files
from tests.compat.key_paths import KeyRecorder
from tests.compat.machines import Session
from tests.support.github import MockGitHub
from tests.support.hooks import run_hook
from tests.support.machine import BIN
from tests.support.waiting import wait_until

BLUEPRINT = """\
project: shop
roles:
  writer: {charter: Write the plan., backend: openai, model: mock/any}
  checker: {charter: Check the plan., backend: openai, model: mock/any, count: 0}
handoffs:
  - {from: writer, to: checker, approve: true}
"""
FAKE_TOKEN = "ghp_" + "a1B2c3D4e5" * 4
CONVERSATION_ID = "11111111-2222-3333-4444-555555555555"


class Scenario(KeyRecorder):
    def __init__(self, machine, endpoint):
        super().__init__()
        self.machine, self.endpoint = machine, endpoint
        # The scenario runs on both versions, so an output that the release lacks must test this flag.
        self.is_release = machine.bin_directory != BIN

    def run(self):
        self.record_setup()
        self.record_deploy()
        self.record_guards()
        self.record_mail()
        self.record_memory()
        self.record_health()
        self.record_agents()
        self.record_mcp()
        self.record_http()
        self.record_rules()
        return self.paths

    def record_command(self, command, *arguments, **options):
        """A flag in `command` marks a variant with other keys, which gets a pin of its own."""
        return self.record(
            f"afleet {command}", self.machine.run_json(*command.split(), *arguments, **options)
        )

    def record_setup(self):
        machine, record = self.machine, self.record_command
        # `take_over` starts `claude`, which must not be the real client.
        machine.write(".local/bin/claude", "#!/bin/sh\nexit 1\n", mode=0o755)
        write_original_files(machine)
        remote = machine.home / "remote.git"
        machine.run("git", "init", "-q", "--bare", remote)
        machine.run_afleet("init", machine.repo, "--machine", "laptop", "--remote", remote)
        endpoints = f"agents:\n  endpoints:\n    mock: {{url: {self.endpoint.url}}}\n"
        append_source(machine, "inventory/fleet.yaml", endpoints)
        machine.write_repo_file("inventory/squads/duo.yaml", BLUEPRINT)
        machine.commit()
        self.shop = machine.create_repository("shop")
        machine.run_afleet("project", "add", "shop", self.shop, "--repo", "me/shop", "--domain", "software")
        machine.create_repository("blog")
        record("project scan", machine.home / "code")
        record("project list")
        machine.run_afleet("machine", "add", "desk", "--overlay", "debian")
        record("machine list")
        machine.run_afleet("secret", "set", "TOKEN", "--machines", "laptop,desk", input="value")
        record("secret list")
        machine.run_afleet("profile", "add", "work")
        record("profile list")
        record("profile show")
        machine.write(
            "legacy/registry.md", "## Projects\n\n| Project | Path |\n|---|---|\n| lost | somewhere |\n"
        )
        machine.write("legacy/global/CLAUDE.md", "# Legacy rules\nUse " + FAKE_TOKEN)
        machine.write("legacy/cross-project/inbox.md", "## shop\n- [ ] Renew it\n\n## nobody\n- [ ] Lost\n")
        record("import", machine.home / "legacy")
        projects = [{"name": "wiki", "repo": "me/wiki", "path": "code/wiki", "template": "python-uv"}]
        machine.create_repository("wiki")
        self.record(
            "afleet import (fleet.yaml)",
            machine.run_json("import", machine.write("f.yaml", {"fleet": projects})),
        )

    def record_deploy(self):
        machine, record = self.machine, self.record_command
        machine.write(".claude/commands/token.md", "Use " + FAKE_TOKEN)
        server = {"command": "server", "env": {"GITHUB_TOKEN": FAKE_TOKEN}}
        machine.write(".claude.json", {"mcpServers": {"github": server}})
        record("adopt", "--dry-run", "--diff")
        machine.write_repo_file("overlays/all/settings.json", {"model": "sonnet"})
        machine.write_repo_file("overlays/all/claude/note.md", "first\n")
        machine.commit()
        record("deploy", "--files-only", "--dry-run", "--diff")
        record("deploy", "--files-only")
        machine.sync()
        machine.write(".claude/note.md", "a local edit\n")
        record("status", "--diff", expected_exit_code=1)
        record("doctor", expected_exit_code=None)
        record("doctor --report", expected_exit_code=None)
        record("explain", machine.claude / "settings.json", "model")
        if not self.is_release:
            record("original list")
            record("onboarding status")
            record("context")
            stray_file = machine.write_repo_file("settings.json", {})
            record("check")
            stray_file.unlink()
        record("adopt", "note.md", "--yes", "--diff")

    def record_guards(self):
        target = self.machine.home / "code/blog/notes.md"
        self.record_command("guard check", f"echo hi > {target}", "--cwd", self.shop, expected_exit_code=None)
        assert not Session(self.machine, "shop", "refused").is_write_allowed(target)
        self.machine.grant_clearance(self.machine.home / ".zshrc")
        self.record_command("guard log")
        if not self.is_release:
            Session(self.machine, "shop", "listed").start()
            self.record_command("allow --list")
            Session(self.machine, "shop", "refused").is_write_allowed(self.machine.home / ".bashrc")
            self.record_command("clear --list")
            draft = self.machine.write(self.shop / "draft.txt", "draft")
            run_hook(
                self.machine,
                "PreToolUse",
                self.shop,
                tool_name="Bash",
                tool_input={"command": "rm draft.txt"},
            )
            draft.unlink()
            self.record_command("snapshot list")
            self.record_command("snapshot show", "latest")

    def record_mail(self):
        record = self.record_command
        message_id = record("send", "shop", "Check the totals", "--key", "totals")["id"]
        Session(self.machine, "shop", "reader").start()
        for command in ("inbox", "resend", "ack"):
            record(command, message_id)
        reply_id = record("reply", message_id, "Checked", cwd=self.shop)["id"]
        record("inbox", "--all")
        record("done", message_id)
        record("dismiss", reply_id)

    def record_memory(self):
        machine, session = self.machine, Session(self.machine, "shop", "writer")
        machine.run_afleet("note", "Totals ignore coupons", "--project", "shop", "--next")
        machine.run_afleet("decide", "Keep cents", "--why", "Floats round", "--project", "shop")
        session.start()
        session.add_note("Fix the rounding")
        machine.write("code/shop/cart.py", "")
        failure = "Exit code 1\n1 failed in 0.01s"
        session.fire_hooks(
            "PostToolUseFailure", tool_name="Bash", tool_input={"command": "pytest"}, error=failure
        )
        session.fire_hooks("PostCompact", trigger="auto", compact_summary="A summary")
        session.end()
        for kind in ("handover", "note", "decision"):
            [entry, *_] = self.record_command(f"history --kind {kind}", "--all")
        self.record_command("history --id", entry["id"])
        if not self.is_release:
            self.record_command("task add", "Add coupons", "--project", "shop")
            self.record_command("task list")
        self.record_command("open")
        machine.sync()
        self.record_command("ledger status")

    def record_health(self):
        self.record_command("enroll", "shop", "--template", "python-uv")
        with MockGitHub() as github:
            github.repo("me/shop", private=True).pull("Faster cart", days=9)
            github.fail("dependabot", 404, "Not Found")
            self.record_command("tick", "shop", env=github.env, expected_exit_code=None)

    def record_agents(self):
        machine, record = self.machine, self.record_command
        options = ["--backend", "command", "--command", "cat", "--project", "shop", "--headless"]
        record("agent start", "echo", *options, "--role", "coder", "--tag", "fast", "--model", "any")
        machine.ask_agent("echo", "Hello")
        machine.run_afleet("squad", "up", "duo")
        for name in ("echo", "duo-writer-1"):
            machine.wait_for_agent(name, "idle")
        [writer] = [agent for agent in record("agent list") if agent["name"] == "duo-writer-1"]
        self.writer_id = writer["id"]
        machine.run_afleet("squad", "handoff", "The plan", env={"AFLEET_AGENT": self.writer_id})
        record("squad list")
        record("squad status", "duo")
        record("squad pending")

    def record_tool_schemas(self, transport, tools):
        for tool in tools:
            schema = tool["inputSchema"]
            # The pin of an optional parameter fails once that parameter becomes required.
            optional = set(schema.get("properties", {})) - set(schema.get("required", []))
            paths = self.paths[f"{transport} parameters {tool['name']}"]
            paths.update(f"{name} (optional)" for name in optional)
            for name, parameter in schema.get("properties", {}).items():
                paths.update([name, *(f"{name}={choice}" for choice in parameter.get("enum", []))])

    def record_tool_reply(self, transport, tool, text):
        with contextlib.suppress(json.JSONDecodeError):
            text = json.loads(text.removeprefix("> "))  # list_conversations quotes its JSON
        return self.record(f"{transport} reply {tool}", text)

    def record_mcp(self):
        machine = self.machine
        line = {"type": "user", "cwd": str(self.shop), "message": {"role": "user", "content": "Why?"}}
        machine.write(f".claude/projects/shop/{CONVERSATION_ID}.jsonl", json.dumps(line) + "\n")
        server = StdioServerParameters(
            command=str(machine.executable), args=["mcp"], env=machine.env, cwd=self.shop
        )
        with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:

            def call_tool(tool, /, **arguments):
                result = portal.call(client.call_tool, tool, arguments)
                assert not result.is_error, result
                return self.record_tool_reply("mcp", tool, "".join(block.text for block in result.content))

            self.record_tool_schemas("mcp", portal.call(client.list_tools).model_dump(by_alias=True)["tools"])
            call_tool("status")
            call_tool("note", text="A note", project="shop")
            call_tool("handover", project="shop")
            if not self.is_release:
                call_tool("task", text="A task", project="shop")
                call_tool("tasks", project="shop")
            call_tool("message", to="project:blog", text="Hello")
            call_tool("inbox")
            call_tool("done", id=machine.run_json("send", "shop", "Close this")["id"])
            options = {"project": "shop", "backend": "openai", "model": "mock/any"}
            call_tool("spawn", name="child", prompt="A task", **options)
            wait_until(
                lambda: "Completion" in call_tool("wait", agent="child"),
                description="the answer of agent child",
            )
            call_tool("transcript", agent="child")
            call_tool("send_file", agent="child", path="sent.txt", text="content")
            call_tool("list_files", agent="child")
            call_tool("fetch_file", agent="child", path="sent.txt")
            call_tool("interrupt", agent="child")
            call_tool("stop", agent="child", retire=True)
            call_tool("list_conversations", app="claude")
            call_tool("read_conversation", app="claude", id=CONVERSATION_ID)
            call_tool("take_over", app="claude", id=CONVERSATION_ID, name="heir", prompt="Continue")
        machine.run_afleet("agent", "retire", "heir")

    def record_http(self):
        machine = self.machine
        token = machine.run_afleet("console", "token", "add", "script").stdout.strip()
        machine.run_afleet("console", "token", "add", "echo", "--agent", "echo")
        self.record_command("console token list")
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        with (
            machine.run_console() as url,
            httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client,
        ):

            def send_request(route, message_id="", **body):
                method, path = route.split()
                response = client.request(method, "/api/v1" + path.format(id=message_id), json=body or None)
                assert response.status_code == 200, response.text
                return self.record(f"rest {route}", response.json())

            def call_rpc(method, **params):
                request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                return client.post("/mcp", json=request).json()["result"]

            # A route that the scenario omits gets no keys, and so fails the comparison with the pins.
            for path, methods in client.get("/api/v1/openapi.json").json()["paths"].items():
                for method in methods:
                    self.paths[f"rest {method.upper()} {re.sub('^/api/v1', '', path)}"] = set()
            send_request("GET /status")
            send_request("POST /messages", to="operator", text="A question", priority="high", key="one")
            message_id = machine.run_json("send", "token:script", "A request")["id"]
            send_request("GET /inbox")
            send_request("GET /sent")
            send_request("GET /messages/{id}", message_id)
            send_request("POST /messages/{id}/ack", message_id)
            send_request("POST /messages/{id}/reply", message_id, text="An answer", priority="low", key="two")
            send_request("POST /messages/{id}/done", message_id)
            for response in (
                client.get("/api/v1/messages/ffffffff"),
                client.get("/api/v1/status", headers={"Authorization": "Bearer wrong"}),
                client.post("/api/v1/messages", json={}),
            ):
                self.record(f"rest error {response.status_code}", response.json())
            self.record_tool_schemas("mcp-http", call_rpc("tools/list")["tools"])
            [block] = call_rpc("tools/call", name="status", arguments={})["content"]
            self.record_tool_reply("mcp-http", "status", block["text"])

    def record_rules(self):
        machine = self.machine
        machine.write_repo_file(
            "inventory/rules.yaml", {"allow": [{"from": "project:blog", "to": "project:shop"}]}
        )
        self.record_command("rules --preview")
        machine.commit()
        self.record_command("rules --reach", "project:blog")
        machine.run_afleet(
            "send", "blog", "Refused", env={"AFLEET_AGENT": self.writer_id}, expected_exit_code=1
        )
        self.record_command("rules --refusals")
