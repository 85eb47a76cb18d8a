"""Forms, posted in this process to the pages of the sample fleet."""

import os
import re
from unittest import mock

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from afleet.console import demo, forms, pages
from afleet.console.actions.base import Action, Outcome
from afleet.overview.pending_actions import get_pending_actions
from afleet.pack.errors import AfleetError

PASSWORD = "Kx9mQ2" + "vL7pZq"
TEXT = f"Use this:\r\npassword: {PASSWORD}"
NOTICE = "became [masked] on line 2."


@pytest.fixture
def browser(tmp_path):
    async def signed_in_app(scope, receive, send):
        await app(scope | {"state": {"csrf": "token"}}, receive, send)

    with mock.patch.dict(os.environ):
        demo.enter_demo_fleet(str(tmp_path))
        app = Starlette(routes=pages.build_routes(None))
        yield TestClient(signed_in_app)


def test_notice_is_shown_only_when_stored_text_is_masked(browser):
    pending = get_pending_actions()
    submissions = [
        {"action": "send", "to": "agent:release-coder-1"},
        {"action": "answer", "subject": pending["questions"][0]["id"]},
        {"action": "retry", "subject": pending["approvals"][0]["id"]},
    ]
    for form in submissions:
        response = browser.post("/compose", data=form | {"text": TEXT})
        assert NOTICE in response.text, form
        assert PASSWORD not in response.text + str(response.url)
    assert "became" not in browser.post(response.url, data=submissions[0] | {"text": "Go on."}).text
    dismissal = {"action": "dismiss", "subject": pending["stuck"][0]["id"], "text": TEXT}
    response = browser.post("/compose", data=dismissal)
    assert "dismissed" in response.text
    assert "became" not in response.text


def test_any_action_runs_once_for_each_submission_until_it_succeeds(browser, monkeypatch):
    outcomes = [Outcome(next_path=path) for path in ("/agents", "/squads", "/rules")]
    handler = mock.Mock(side_effect=[AfleetError("Busy."), *outcomes])
    monkeypatch.setitem(forms.ACTIONS, "future", Action(handler))

    def submit_form(nonce, text="Go"):
        response = browser.post("/compose", data={"action": "future", "nonce": nonce, "text": text})
        return response.status_code, response.url.path

    assert submit_form("a") == (400, "/compose")
    assert [submit_form("a"), submit_form("a")] == [(200, "/agents")] * 2
    assert submit_form("b") == (200, "/squads")
    assert submit_form("a", "Edited") == (200, "/rules")
    assert handler.call_count == 4


def test_draft_is_shown_only_in_its_own_project(browser, tmp_path):
    with (tmp_path / "fleet/inventory/projects.yaml").open("a") as file:
        file.write("  blog: {path: ~/code/blog}\n")
    draft_id = re.search(r'name="draft" value="(add-task[^"]+)"', browser.get("/projects/shop/tasks").text)[1]
    assert browser.post("/drafts", data={"draft": draft_id, "text": "Zebra's <b>"}).status_code == 204
    assert r"Zebra\u0027s \u003cb\u003e" in browser.get("/projects/shop/tasks").text
    other_page = browser.get("/projects/blog/tasks").text
    assert "add-task" in other_page
    assert "Zebra" not in other_page


def test_no_page_shows_a_raw_backtick(browser):
    for path in [
        *(path for path in pages.PAGES if "{" not in path),
        "/projects/shop",
        "/agents/invoice-fixer",
    ]:
        assert "`" not in browser.get(path).text, path


def test_every_template_posts_through_the_form_macro():
    """`render_form` adds the nonce on which idempotency and drafts depend."""
    templates = (pages.PACKAGE_DIRECTORY / "templates").iterdir()
    counts = {path.name: path.read_text().lower().count('method="post"') for path in templates}
    assert {name: count for name, count in counts.items() if count} == {"parts.html": 1, "layout.html": 1}


def test_confirmation_is_shown_once_and_cannot_be_forged(browser, monkeypatch):
    outcome = Outcome("Granted `/etc/<hosts>` on desk.", "/agents?label=ops")
    monkeypatch.setitem(forms.ACTIONS, "future", Action(lambda repo, form: outcome))
    response = browser.post("/compose", data={"action": "future"})
    assert "Granted <code>/etc/&lt;hosts&gt;</code> on desk." in response.text
    assert (response.url.path, response.url.params["label"]) == ("/agents", "ops")
    for url in (response.url, "/?done=send&masked=2", "/?done=future"):
        assert 'id="done"' not in browser.get(url).text, url


@pytest.mark.slow
def test_invalid_repo_file_breaks_only_the_pages_that_depend_on_it(browser, tmp_path):
    paths = [path for path in pages.PAGES if "{" not in path]
    paths += [
        "/projects/shop",
        "/agents/invoice-fixer",
        f"/mail/{get_pending_actions()['questions'][0]['id']}",
    ]
    cases = [
        ("inventory/rules.yaml", "alow: [", set()),
        ("inventory/squads/release.yaml", "a: [", set()),
        ("inventory/fleet.yaml", "mpc: true", {"/context"}),
        ("inventory/machnes.yaml", "", {"/context"}),
        ("layers/global/settings.json", "{", {"/context"}),
        ("layers/global/dangling.md", None, {"/context"}),
        ("inventory/machines.yaml", "a: [", {"/context", "/compose", "/rules"}),
        ("inventory/projects.yaml", "a: [", {"/context", "/compose", "/rules", "/projects/shop"}),
    ]
    for name, content, dependent_paths in cases:
        file = tmp_path / "fleet" / name
        original = file.read_bytes() if file.exists() else None
        file.parent.mkdir(parents=True, exist_ok=True)
        file.symlink_to("missing") if content is None else file.write_text(content)
        responses = {path: browser.get(path) for path in paths}
        failed_paths = {path for path, response in responses.items() if response.status_code != 200}
        assert failed_paths <= dependent_paths, (name, failed_paths)
        assert all(name in responses[path].text for path in failed_paths), name
        assert "invoice-fixer" in responses["/agents"].text
        if name == "inventory/rules.yaml":
            assert all(name in response.text for response in responses.values())
        file.unlink()
        if original:
            file.write_bytes(original)


def test_project_url_survives_a_rename_and_a_removal_is_reported_once(browser, tmp_path):
    assert "Show the whole handover" in browser.get("/projects/shop/handovers").text
    projects_file = tmp_path / "fleet/inventory/projects.yaml"
    projects_file.write_text("projects:\n  store: {path: ~/code/shop, id: shop}\n")
    assert "<title>Backlog · store · afleet</title>" in browser.get("/projects/shop/tasks").text

    projects_file.write_text("projects: {}\n")
    form = {"action": "add-task", "project": "shop", "priority": "low", "text": "Round the VAT"}
    html = browser.post("/projects/shop/tasks", data=form).text
    assert html.count("There is no project") == 1
    assert "Round the VAT" in html
    assert "Show all projects" in html
