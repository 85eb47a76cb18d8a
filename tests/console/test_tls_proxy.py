"""The console behind a real Caddy, with the Caddyfile of docs/console.md."""

import re
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.support.browser import click_text, find_card
from tests.support.console import start_console
from tests.support.machine import CHECKOUT, require_program
from tests.support.sshd import find_free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

# Caddy then listens only on loopback, contacts no certificate authority, and changes no trust store.
GLOBAL_OPTIONS = """{
    admin off
    default_bind 127.0.0.1
    local_certs
    skip_install_trust
    ocsp_stapling off
    auto_https disable_redirects
}
"""


@contextmanager
def start_caddy(machine, host, console_port):
    site = re.search(r"```caddyfile\n(.*?)```", (CHECKOUT / "docs/console.md").read_text(), re.DOTALL)[1]
    site = site.replace("fleet.example.org", host).replace(":7411", f":{console_port}")
    machine.write("Caddyfile", GLOBAL_OPTIONS + site)
    log = machine.home / "caddy.log"
    command = [require_program("caddy"), "run"]
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, cwd=machine.home, env=machine.env, stderr=stderr) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None or "certificate obtained" in log.read_text())
            assert process.poll() is None, log.read_text()
            yield
        finally:
            process.kill()


def test_sign_in_form_and_live_update_work_through_caddy(machine, browser):
    shop = machine.add_project("shop")
    host = f"fleet.localhost:{find_free_port('127.0.0.1')}"
    with (
        start_console(machine, "--origin", f"https://{host}") as server,
        start_caddy(machine, host, server.port),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        page = context.new_page()
        assert page.goto(f"https://{host}/").status == 401
        assert page.goto(server.link).security_details()["protocol"] == "TLS 1.3"
        assert [cookie["secure"] for cookie in context.cookies()] == [True]
        # Two in sequence, since the first could come with the refresh that follows the connection.
        for text in ("Ready?", "Which port?"):
            question_id = machine.run_json("send", "operator", text, cwd=shop)["id"]
            expect(find_card(page, text)).to_be_visible()
        card = find_card(page, "Which port?")
        click_text(card, "Answer")
        card.get_by_label("Your answer").fill("8080")
        click_text(card, "Send answer")
        expect(page.locator("#done")).to_be_visible()
        assert page.url.startswith(f"https://{host}/")
        assert machine.run_json("inbox", question_id, "--thread")[-1]["text"] == "8080"
        server.process.terminate()
        expect(page.get_by_text("Not connected.")).to_be_visible()
