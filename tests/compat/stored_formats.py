"""A check for each row of the release's "Stored formats" table.

A check is a generator that takes the fleet and one machine, and runs in up to three phases:

1. Until the first `yield`, the release stores data.
2. Until the second, the current command runs over the files and hooks that the release deployed.
3. After it, the current code has deployed.
"""

import json
import re
import socket
import subprocess
import tempfile

import httpx2

from tests.compat.machines import Session

CHECKS = {}
LONG_TEXT = "\n".join(f'{index}: café 日本語 "quoted" \\ end' for index in range(300))
MESSAGE_KEYS = ("id", "from", "to", "text", "state", "priority", "time", "thread", "reply_to")


def register_check(*rows):
    def register(check):
        CHECKS.update(dict.fromkeys(rows, check))
        return check

    return register


def select_keys(records, *keys):
    return [{key: record[key] for key in keys} for record in records]


def find_record(records, **fields):
    [record] = [record for record in records if fields.items() <= record.items()]
    return record


@register_check("The fleet repo")
def check_fleet_repo(fleet, machine):
    def read_inventory():
        project = find_record(machine.run_json("project", "list"), name="checkout")
        entry = find_record(machine.run_json("machine", "list"), name=machine.name)
        return select_keys([project], "path", "priority", "domains", "test_first"), entry["overlays"]

    expected = read_inventory()
    yield
    assert read_inventory() == expected


@register_check("Enrolment")
def check_enrolment(fleet, machine):
    yield
    machine.run_afleet("decide", f"Enrolled as {machine.name}", "--project", "blog")
    entries = machine.run_json("history", "--project", "blog", "--kind", "decision", "--limit", "1")
    assert [entry["machine"] for entry in entries] == [machine.name]
    # The working directory is not the fleet repo, so only the enrolment can locate it.
    assert find_record(machine.run_json("machine", "list"), name="archive")


@register_check("A blueprint")
def check_blueprint(fleet, machine):
    name = f"duo-{machine.name}"
    roles = (
        "  writer: {charter: Write the plan., count: 1}\n  checker: {charter: Check the plan., count: 2}\n"
    )
    machine.write_repo_file(f"inventory/squads/{name}.yaml", f"format: 1\nproject: shop\nroles:\n{roles}")
    machine.commit()
    machine.run_afleet("squad", "scale", name, "writer", "3")
    yield
    assert [role["count"] for role in machine.run_json("squad", "status", name)["roles"]] == [3, 2]


@register_check("A secret's sidecar")
def check_secret(fleet, machine):
    def read_sidecar():
        return find_record(machine.run_json("secret", "list"), name=name)

    name = f"SCOPED_{machine.name.upper()}"
    machine.run_afleet("secret", "set", name, "--machines", machine.name, input=LONG_TEXT)
    expected = read_sidecar()
    yield
    assert expected.items() <= read_sidecar().items()
    assert machine.run_afleet("secret", "get", name).stdout == LONG_TEXT


@register_check("What an import placed")
def check_import_record(fleet, machine):
    machine.write("legacy/registry.md", "# Registry\n")
    machine.write("legacy/global/CLAUDE.md", "# Legacy rules\n")
    machine.write(f"legacy/global/knowledge/deleted-{machine.name}.md", "# Deleted after the import\n")
    machine.run_afleet("import", machine.home / "legacy")
    [imported] = machine.repo.glob(f"layers/**/deleted-{machine.name}.md")
    imported.unlink()
    machine.commit()
    yield
    machine.write(f"legacy/global/knowledge/added-{machine.name}.md", "# Added after the upgrade\n")
    machine.run_afleet("import", machine.home / "legacy")
    assert imported.with_name(f"added-{machine.name}.md").read_text() == "# Added after the upgrade\n"
    assert not imported.exists()


@register_check("A request to join")
def check_join_request(fleet, machine):
    guest = fleet.create_machine(f"guest-of-{machine.name}")
    fleet.request_join(guest)
    yield
    yield
    machine.run_afleet("secret", "set", "WELCOME", input=f"for {guest.name}")
    machine.run_afleet("machine", "approve", guest.name, "--yes")
    guest.sync()
    assert guest.run_afleet("secret", "get", "WELCOME").stdout.strip() == f"for {guest.name}"


@register_check("Declared and pending secrets")
def check_secret_files(fleet, machine):
    name, path = f"NPM_{machine.name.upper()}", machine.home / ".npmrc"
    machine.run_afleet("secret", "set", name, input="first")
    machine.write_repo_file(
        f"overlays/{machine.name}/secrets.yaml", {"files": {"~/.npmrc": f"key=${{secret:{name}}}\n"}}
    )
    machine.commit()
    yield
    # `finish` renders nothing, so it reads the declarations that the release deployed.
    path.unlink()
    output = machine.run_afleet("finish", input=json.dumps({"kind": "deploy", "files_only": True})).stdout
    changes = json.loads(output.partition("afleet-finished:")[2])
    assert find_record(changes, action="pending")["path"].endswith("/.pending")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("key=first\n", 0o600)


@register_check("Secret files that were written")
def check_secret_file_record(fleet, machine):
    name, path = f"ROTATED_{machine.name.upper()}", machine.home / ".rotated"
    machine.run_afleet("secret", "set", name, input="first")
    declared = json.loads((machine.repo / f"overlays/{machine.name}/secrets.yaml").read_text())
    declared["files"]["~/.rotated"] = f"${{secret:{name}}}"
    machine.write_repo_file(f"overlays/{machine.name}/secrets.yaml", declared)
    machine.commit()
    yield
    assert path.read_text() == "first"
    # Without the release's record, the file would count as the user's and be kept.
    machine.run_afleet("secret", "set", name, input="second")
    yield
    assert path.read_text() == "second"


@register_check("The receipt")
def check_receipt(fleet, machine):
    sources = f"overlays/{machine.name}/claude"
    for name in ("edited", "removed", "updated"):
        machine.write_repo_file(f"{sources}/{name}.md", "deployed by the release\n")
    machine.commit()
    yield
    machine.write(".claude/edited.md", "a local edit\n")
    (machine.repo / sources / "removed.md").unlink()
    machine.write_repo_file(f"{sources}/updated.md", "deployed after the upgrade\n")
    machine.commit()
    [plan] = machine.run_json("deploy", machine.name, "--files-only", "--dry-run", expected_exit_code=None)
    machine.write(".claude/edited.md", "deployed by the release\n")
    actions = {change["path"].rpartition("/")[2]: change["action"] for change in plan["changes"]}
    assert [actions[f"{name}.md"] for name in ("edited", "removed", "updated")] == [
        "edited",
        "remove",
        "update",
    ]
    yield
    assert not (machine.claude / "removed.md").exists()
    assert (machine.claude / "updated.md").read_text() == "deployed after the upgrade\n"


@register_check("A kit's receipt")
def check_kit_receipt(fleet, machine):
    def enroll_kit(content):
        for name in ("untouched.txt", "edited.txt"):
            machine.write_repo_file(f"kits/{machine.name}/{name}", content)
        machine.commit()
        machine.run_afleet("enroll", "blog", "--template", machine.name)

    enroll_kit("first\n")
    edited = machine.write("code/blog/edited.txt", "a local edit\n")
    yield
    enroll_kit("revised\n")
    assert edited.with_name("untouched.txt").read_text() == "revised\n"
    assert edited.read_text() == "a local edit\n"


@register_check("Events", "The search index")
def check_history(fleet, machine):
    def search_history(*words):
        entries = machine.run_json("history", *words, "--project", "shop")
        return select_keys(entries, "id", "kind", "machine", "project", "time", "text")

    machine.run_afleet("note", "-", "--project", "shop", input=f"quetzal {machine.name}\n{LONG_TEXT}")
    machine.run_afleet("decide", f"Price the quetzal in cents on {machine.name}", "--project", "shop")
    machine.run_afleet("note", "No search term here", "--project", "shop")
    expected = search_history("quetzal")
    yield
    entries = search_history("quetzal")
    assert len(entries) == 4, "each of the two machines stored a note and a decision"
    assert all(entry in entries for entry in expected)
    # The release lists matches newest first, and the current code does so only without a query.
    assert [entry for entry in search_history() if entry in expected] == expected
    for author in fleet.machines:
        assert (
            find_record(entries, machine=author.name, kind="note")["text"]
            == f"quetzal {author.name}\n{LONG_TEXT}"
        )


@register_check("State tables, rebuilt from events when the version changes")
def check_message_states(fleet, machine):
    def read_messages():
        return select_keys([machine.get_message(message_id) for message_id in message_ids], *MESSAGE_KEYS)

    message_ids = []
    for verb in ("ack", "done", "dismiss"):
        message_ids.append(
            machine.run_json("send", "blog", "-", "--priority", "high", input=verb + LONG_TEXT)["id"]
        )
        machine.run_afleet(verb, message_ids[-1])
    keyed = ("send", "blog", "Sent once", "--key", machine.name)
    keyed_id = machine.run_json(*keyed)["id"]
    expected = read_messages()
    yield
    assert read_messages() == expected
    assert [message["state"] for message in expected] == ["acknowledged", "done", "dismissed"]
    assert machine.run_json(*keyed)["id"] == keyed_id


@register_check("A session's record")
def check_open_session(fleet, machine):
    with subprocess.Popen(["sleep", "900"], env=machine.env) as client:
        try:
            session = Session(machine, "journal", "killed", CLAUDE_PID=str(client.pid))
            session.start()
            session.add_note(f"Noted before upgrading {machine.name}")
            yield
            yield
            session.add_note(f"Noted after upgrading {machine.name}")
        finally:
            client.kill()
    entries = machine.run_json("history", "--project", "journal", "--kind", "handover")
    handover = find_record(entries, machine=machine.name, state="unfinished")
    printed = machine.run_afleet("history", "--id", handover["id"]).stdout
    assert f"Noted before upgrading {machine.name}" in printed
    assert f"Noted after upgrading {machine.name}" in printed


@register_check("A session's mail and wakes")
def check_session_mail(fleet, machine):
    project = f"mail-{machine.name}"
    # tmp_path can exceed the length limit of a socket path.
    with tempfile.TemporaryDirectory(dir="/tmp") as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{directory}/session")
        listener.listen()
        listener.settimeout(20)
        machine.run_afleet("send", project, "Delivered before the upgrade")
        env = {
            "CLAUDE_CODE_MESSAGING_SOCKET": listener.getsockname(),
            "CLAUDE_CODE_MESSAGING_TOKEN": "wake-me",
        }
        session = Session(machine, project, "listening", **env)
        assert "Delivered before the upgrade" in session.start()
        yield
        yield
        machine.run_afleet("send", project, "Sent after the upgrade")
        with listener.accept()[0] as connection, connection.makefile() as stream:
            assert json.loads(stream.readline()) == {"type": "auth", "token": "wake-me"}
        context = session.submit_prompt()
        assert "Sent after the upgrade" in context
        assert "Delivered before the upgrade" not in context


@register_check("Test runs")
def check_test_runs(fleet, machine):
    session, other_session = Session(machine, "checkout", "failing"), Session(machine, "checkout", "untested")
    failure = "Exit code 1\nFAILED test_cart.py::test_total - assert 1 == 2\n1 failed in 0.01s"
    session.fire_hooks(
        "PostToolUseFailure", tool_name="Bash", tool_input={"command": "pytest"}, error=failure
    )
    yield
    yield
    assert session.is_write_allowed(session.directory / "cart.py")
    assert not other_session.is_write_allowed(session.directory / "cart.py")


@register_check("Clearances")
def check_clearances(fleet, machine):
    machine.grant_clearance(machine.home / ".zshrc")
    yield
    yield
    session = Session(machine, "shop", "cleared")
    assert session.is_write_allowed(machine.home / ".zshrc")
    assert not session.is_write_allowed(machine.home / ".bashrc")


@register_check("The audit log")
def check_audit_log(fleet, machine):
    session = Session(machine, "shop", "audited")
    assert not session.is_write_allowed(machine.home / "code/blog/before.md")
    expected = machine.run_json("guard", "log")
    assert "before.md" in str(expected)
    yield
    yield
    assert not session.is_write_allowed(machine.home / "code/blog/after.md")
    entries = machine.run_json("guard", "log")
    assert "after.md" in str(entries)
    for entry in expected:
        find_record(entries, **entry)


@register_check("An agent's local records")
def check_agent_records(fleet, machine):
    name = f"upper-{machine.name}"
    options = ["--backend", "command", "--command", "tr a-z A-Z", "--project", "shop", "--headless"]
    machine.run_afleet("agent", "start", name, *options)
    assert "BEFORE THE UPGRADE" in machine.ask_agent(name, "before the upgrade")
    machine.run_afleet("agent", "stop", name)
    machine.wait_for_agent(name, "stopped")
    yield
    yield
    # A session cannot authorize an unlisted command, so only the release's local record permits this start.
    machine.run_afleet("agent", "start", name, env={"CLAUDECODE": "1"})
    assert "AFTER THE UPGRADE" in machine.ask_agent(name, "after the upgrade")
    machine.run_afleet("agent", "stop", name)


@register_check("Its transcript", "Its conversation with an endpoint")
def check_agent_conversation(fleet, machine):
    name = f"reader-{machine.name}"
    machine.run_afleet(
        "agent", "start", name, "--backend", "openai", "--model", "mock/any", "--project", "shop"
    )
    answer = machine.ask_agent(name, "The first question")
    [_, question] = fleet.endpoint.requests[-1]
    machine.run_afleet("agent", "stop", name)
    machine.wait_for_agent(name, "stopped")
    yield
    transcript = machine.run_afleet("agent", "logs", name).stdout
    assert "The first question" in transcript
    assert answer in transcript
    yield
    machine.run_afleet("agent", "start", name)
    machine.ask_agent(name, "The second question")
    assert fleet.endpoint.requests[-1][1:3] == [question, {"role": "assistant", "content": answer}]
    machine.run_afleet("agent", "stop", name)


@register_check("The console's addresses")
def check_console_address(fleet, machine):
    with machine.run_console() as url:
        yield
        [link] = re.findall(rf"{re.escape(url)}/\S+", machine.run_afleet("console", "link").stdout)
        with httpx2.Client(trust_env=False, timeout=60) as browser:
            assert browser.get(url).status_code != 200
            assert browser.get(link, follow_redirects=True).status_code == 200


@register_check("API tokens")
def check_api_tokens(fleet, machine):
    tokens = [
        machine.run_afleet("console", "token", "add", name).stdout.strip() for name in ("kept", "revoked")
    ]
    machine.run_afleet("console", "token", "revoke", "revoked")
    yield
    with machine.run_console() as url, httpx2.Client(trust_env=False, timeout=60) as client:
        kept, revoked = (
            client.get(f"{url}/api/v1/status", headers={"Authorization": f"Bearer {token}"})
            for token in tokens
        )
    assert (kept.json()["you"], revoked.status_code) == ("token:kept", 401)
