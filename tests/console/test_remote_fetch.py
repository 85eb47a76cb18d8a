"""The console's background fetch and join requests, in Chromium on a fleet of two machines."""

import json
import os
import signal
import socket
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from afleet.sync.remote_access import FETCH_TIMEOUT_SECONDS
from tests.support.browser import click_text, find_card
from tests.support.console import start_console

pytestmark = pytest.mark.slow


@pytest.fixture
def server(remote, desk, new_machine):
    """A third machine, with a function that sends its join request."""
    server = new_machine("server", "the server")
    server.request_to_join = lambda: server.run_afleet("join", remote, server.repo, "--machine", "server")
    return server


def test_join_request_arrives_and_stays_until_the_approval_is_published(console, page, desk, remote, server):
    desk.run_afleet("send", "operator", "Is the backup done?")
    desk.run_afleet("ledger", "sync")
    server.request_to_join()
    page.reload()
    card = find_card(page, "Approve it only if")
    expect(find_card(page, "Is the backup done?")).to_be_visible()
    expect(card).to_contain_text("server")

    key = json.loads(server.run_git("log", "-1", "--format=%B", "refs/afleet/waiting"))["key"]
    hook = server.write(remote / "hooks/pre-receive", "#!/bin/sh\nexit 1\n", 0o755)
    click_text(card, "Approve")
    expect(card.get_by_role("alert")).to_contain_text("committed, but not pushed")
    page.goto(console.url)
    expect(card).to_contain_text("the remote does not have the approval yet")
    expect(card.get_by_text("Decline")).to_have_count(0)
    assert key not in server.run_git("show", "main:inventory/machines.yaml", cwd=remote)

    hook.unlink()
    click_text(card, "Approve again")
    expect(page.locator("main")).to_contain_text("server is approved")
    expect(card).to_have_count(0)
    assert key in server.run_git("show", "main:inventory/machines.yaml", cwd=remote)
    assert not server.run_git("for-each-ref", "refs/afleet/join/", cwd=remote)


@pytest.fixture
def accept_git_request(machine, remote, server):
    """Make the laptop's remote a server that never answers. Yield a function that accepts a connection."""
    server.request_to_join()
    machine.run_git("fetch", "-q", remote, "refs/afleet/join/*:refs/afleet/join/*")
    with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as stack:
        listener.settimeout(60)
        machine.run_git("config", f"url.git://127.0.0.1:{listener.getsockname()[1]}/fleet.insteadOf", remote)

        def accept_connection():
            connection = stack.enter_context(listener.accept()[0])
            connection.settimeout(60)
            with connection.makefile("rb") as stream:
                assert b"git-upload-pack" in stream.read(int(stream.read(4), 16) - 4)  # one pkt-line
            return connection

        yield accept_connection


def interrupt_console(console, git_connection):
    console.process.send_signal(signal.SIGINT)
    assert console.process.wait(FETCH_TIMEOUT_SECONDS - 2) == 0
    assert git_connection.recv(4096) == b"", "git outlived the console"


def find_fetch_process(machine, console):
    rows = machine.run("ps", "-Aww", "-o", "ppid=,pid=,command=").stdout.splitlines()
    children = [row.split() for row in rows if row.split()[0] == str(console.process.pid)]
    [pid] = [int(child[1]) for child in children if "afleet.sync.fetch_process" in child]
    return pid


def test_hanging_remote_delays_no_page_form_or_exit(machine, page, accept_git_request):
    with start_console(machine) as console:
        accept_git_request().close()
        page.route("**/events*", lambda route: route.abort())  # so that no further fetch starts
        page.goto(console.link)
        page.get_by_text("Approve", exact=True).dispatch_event("click")
        interrupt_console(console, accept_git_request())
        page.unroute_all()

    with start_console(machine) as console:
        timed_out_connection = accept_git_request()
        page.goto(console.link)
        expect(page.locator("#fetch-error")).to_contain_text("Items from other machines may be missing")
        page.goto(console.url + "/machines")
        expect(page.locator("main")).to_contain_text(f"no answer in {FETCH_TIMEOUT_SECONDS} s")
        expect(page.locator("#machine-laptop [data-label=State]")).to_have_text("unknown")
        expect(page.locator("#fetch-state")).to_contain_text("No fetch from the remote has succeeded")
        assert timed_out_connection.recv(4096) == b""

        connection = accept_git_request()
        # A suspended fetch cannot time out, so a request that waited for it would never finish.
        fetch_pid = find_fetch_process(machine, console)
        os.kill(fetch_pid, signal.SIGSTOP)
        try:
            for path in ("/", "/machines", "/projects", "/agents", "/squads", "/guards", "/context"):
                assert page.request.get(console.url + path).ok
            page.goto(console.url + "/compose?to=project:shop")
            page.locator("textarea").fill("Sent while the remote hangs")
            page.get_by_role("button", name="Send").click()
            expect(find_card(page, "Sent while the remote hangs").first).to_be_visible()
            page.wait_for_url("**/mail/*")
        finally:
            os.kill(fetch_pid, signal.SIGCONT)
        interrupt_console(console, connection)
