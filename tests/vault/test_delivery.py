"""A secret's value reaches only the process or file that needs it."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.deploy.remote.helpers import run_stock_pyinfra
from tests.support.claude import run_session
from tests.support.machine import require_program
from tests.support.mock_api import make_tool_call
from tests.support.sshd import find_free_port
from tests.vault import mcp_server
from tests.vault.helpers import (
    DEPLOYED_SECRETS_DIRECTORY,
    MACHINE_KEY_PATH,
    MARKER,
    ROTATED_MARKER,
    contains_marker,
    deploy_files,
    dump_git_objects,
    find_files_with_marker,
    read_deployed_servers,
    set_secret,
    write_mcp_servers,
)

STDIO_SERVER = {"command": "true", "env": {"TOKEN": "${secret:KEY}"}}


class HttpServer(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = mcp_server.build_response(
            request, f"{self.headers['Authorization']} {self.headers['X-Plain']}"
        )
        body = json.dumps(reply).encode() if reply else b""
        self.send_response(200 if reply else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.mark.slow
def test_mcp_servers_receive_the_secret_but_bash_does_not(machine):
    set_secret(machine, "KEY")
    with ThreadingHTTPServer(("127.0.0.1", 0), HttpServer) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.02], daemon=True).start()
        write_mcp_servers(
            machine,
            local={
                "command": sys.executable,
                "args": [mcp_server.__file__],
                "env": {"TOKEN": "${secret:KEY} ${LANG}"},
            },
            web={
                "type": "http",
                "url": f"http://127.0.0.1:{http_server.server_port}/mcp",
                "headers": {"Authorization": "Bearer ${secret:KEY}", "X-Plain": "yes"},
            },
        )
        # The guard would deny `env`, and the secret must be absent without it.
        machine.write_repo_file("hooks/hooks.yaml", {"guards": {"secrets": {"enabled": False}}})
        deploy_files(machine)
        machine.repo.rename(machine.home / "moved-away")
        run = run_session(
            machine,
            machine.home,
            make_tool_call("mcp__local__digest"),
            make_tool_call("mcp__web__digest"),
            make_tool_call("Bash", command="env; ps ww -o args --ppid $PPID; cat ~/.claude.json"),
        )
        http_server.shutdown()
    local, remote, bash = map(json.dumps, run.results())
    assert mcp_server.compute_digest(f"{MARKER} C.UTF-8") in local
    assert mcp_server.compute_digest(f"Bearer {MARKER} yes") in remote
    assert "CLAUDECODE=1" in bash
    assert "mcp_server.py" in bash
    assert not any(map(contains_marker, run.sent()))
    assert not find_files_with_marker(machine.home.parent)


@pytest.mark.slow
def test_deploy_sends_only_ciphertext_to_machines_in_scope(machine, serve, tmp_path):
    inside, outside = serve(2)
    machine.env["TMPDIR"] = str(tmp_path)
    processes = [
        machine.run_afleet("machine", "add", host.name, "--ssh", host.name) for host in (inside, outside)
    ]
    write_mcp_servers(machine, "host1", demo=STDIO_SERVER)
    processes += [
        set_secret(machine, "KEY", MARKER, "--machines", "laptop,host1"),
        deploy_files(machine, "--diff", "--debug"),
    ]
    processes += [set_secret(machine, "KEY", ROTATED_MARKER), deploy_files(machine, "--dry-run", "--diff")]
    assert 'secret "KEY" changed' in processes[-1].output
    processes += [run_stock_pyinfra(machine, "-y", "-vvv", "--diff", "--debug", "--data", "files_only=true")]

    assert not any(contains_marker(process.output) for process in processes)
    assert not contains_marker(dump_git_objects(machine.repo))
    assert not find_files_with_marker(tmp_path, inside.directory, outside.directory)
    assert not (outside.home / DEPLOYED_SECRETS_DIRECTORY).exists()
    ciphertext = inside.home / DEPLOYED_SECRETS_DIRECTORY / "KEY.age"
    assert (
        machine.run(require_program("age"), "-d", "-i", inside.home / MACHINE_KEY_PATH, ciphertext).stdout
        == ROTATED_MARKER
    )
    machine.run(
        require_program("age"), "-d", "-i", outside.home / MACHINE_KEY_PATH, ciphertext, expected_exit_code=1
    )
    # afleet itself opens it with the key that ssh-keygen made, and with no fleet repo.
    remote_process = machine.run_afleet("secret", "get", "KEY", env={"HOME": str(inside.home)})
    assert remote_process.stdout == ROTATED_MARKER
    assert (inside.home / MACHINE_KEY_PATH).stat().st_mode & 0o777 == 0o600


def test_unreachable_machine_is_added_without_a_key(machine):
    output = machine.run_afleet(
        "machine", "add", "far", "--ssh", f"127.0.0.1:{find_free_port('127.0.0.1')}"
    ).output
    assert "afleet machine key far" in output
    assert [entry["key"] is None for entry in machine.run_json("machine", "list")] == [False, True]


@pytest.mark.slow
def test_invalid_secret_reference_fails_at_plan_time(machine, desktop):
    set_secret(machine, "KEY", MARKER, "--machines", "desktop")
    write_mcp_servers(
        machine,
        scoped=STDIO_SERVER,
        typo={"command": "true", "env": {"A": "${secret:KEYY}", "B": "${secret:a b}"}},
        open={"command": "true", "args": ["${secret:KEY}"]},
    )
    machine.write_repo_file("overlays/all/settings.json", {"env": {"TOKEN": "${secret:KEY}"}})
    output = deploy_files(machine, "--dry-run", expected_exit_code=1).output
    for expected in (
        'not scoped to machine "laptop"',
        'Did you mean "KEY"',
        "malformed",
        "open.args[0] names a secret",
        "settings.json:3: env.TOKEN names a secret",
        "afleet secret exec TOKEN=NAME -- COMMAND",
        "Pass it in the variable that the server reads",
    ):
        assert expected in output


@pytest.mark.slow
def test_pending_secret_blocks_only_the_servers_that_use_it(machine, new_machine):
    set_secret(machine, "KEY")
    write_mcp_servers(machine, private=STDIO_SERVER, public={"command": "true"})
    late = new_machine("late")
    late.run_afleet("init", machine.repo, "--machine", "late")
    for process in (
        deploy_files(late, "--dry-run"),
        deploy_files(late),
        late.run_afleet("status", expected_exit_code=1),
    ):
        assert process.output.count('MCP server "private"') == 1
        assert "rekey` on laptop" in process.output
    assert list(read_deployed_servers(late.home)) == ["public"]
    machine.run_afleet("secret", "rekey")
    assert "rekey" not in deploy_files(late).output
    assert sorted(read_deployed_servers(late.home)) == ["private", "public"]


@pytest.mark.slow
def test_secret_file_is_the_only_plaintext_throughout_its_lifecycle(machine):
    set_secret(machine, "KEY")
    declaration_file = machine.write_repo_file(
        "overlays/all/secrets.yaml", 'files:\n  ~/.tool/auth: "key=${secret:KEY}"\n'
    )
    file = machine.home / ".tool/auth"
    processes = [deploy_files(machine, "--diff")]
    assert (file.read_text(), file.stat().st_mode & 0o777) == (f"key={MARKER}", 0o600)
    assert (
        str(file) in json.loads((machine.plugin / "machine.json").read_text())["policy"]["secrets"]["paths"]
    )

    processes += [set_secret(machine, "KEY", ROTATED_MARKER), deploy_files(machine, "--diff")]
    assert file.read_text() == f"key={ROTATED_MARKER}"
    file.write_text(f"key={ROTATED_MARKER} and mine")
    processes += [deploy_files(machine, "--diff", expected_exit_code=1)]
    assert file.read_text().endswith("mine")
    processes += [deploy_files(machine, "--diff", "--force")]
    (backup,) = machine.state.glob("backups/**/auth.age")
    assert machine.run(require_program("age"), "-d", "-i", MACHINE_KEY_PATH, backup).stdout.endswith("mine")
    assert find_files_with_marker(machine.home) == [file]
    assert not any(contains_marker(process.output) for process in processes)

    declaration_file.unlink()
    deploy_files(machine)
    assert not file.exists()
    machine.run_afleet("rollback")
    assert file.exists()
    machine.run_afleet("uninstall", "--yes")
    assert not find_files_with_marker(machine.home)


@pytest.mark.slow
def test_a_secret_file_is_not_written_where_git_would_commit_it(machine):
    shop = machine.add_project("shop")
    set_secret(machine, "KEY")
    machine.write_repo_file("overlays/all/secrets.yaml", "files:\n  ~/code/shop/.env: ${secret:KEY}\n")
    assert ".gitignore" in deploy_files(machine, expected_exit_code=1).output
    assert not (shop / ".env").exists()
    machine.write(shop / ".gitignore", ".env\n")
    deploy_files(machine)
    assert (shop / ".env").read_text() == MARKER
