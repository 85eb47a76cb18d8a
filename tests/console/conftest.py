"""Real Chromium, and a console on a fleet of two machines."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.browser import DESKTOP
from tests.support.console import start_console
from tests.support.machine import require_program

OFFLINE = [
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = require_program("chromium")  # first: Playwright's driver needs libraries that come with it
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser):
    with browser.new_context(viewport=DESKTOP) as context:
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield page
    assert not errors


@pytest.fixture
def desk(machine, second_machine, setup_cache):
    """The second machine. It and `machine` have the projects shop and blog, and are deployed and current."""

    def add_projects():
        for name in ("shop", "blog"):
            directory = machine.add_project(name)
            (second_machine.home / directory.relative_to(machine.home)).mkdir(parents=True)
        for member in (machine, second_machine, machine):
            member.run_afleet("sync")

    setup_cache.run_step(add_projects, machine, second_machine)
    return second_machine


@pytest.fixture
def console(machine, desk, page):
    """The console of `machine`, with `page` signed in and on "Needs you"."""
    with start_console(machine) as server:
        page.goto(server.link)
        yield server
