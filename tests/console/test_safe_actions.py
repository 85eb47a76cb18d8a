"""In real Chromium, a click does what the operator aimed at, once, and a draft is not lost."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, click_text, find_card, fits_viewport
from tests.support.console import create_client, start_console
from tests.support.hooks import run_hook
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

GRANT = re.compile("^Grant")
# Its member is on the other machine, so that no supervisor starts.
BLUEPRINT = "project: shop\nroles:\n  coder: {machine: desk, charter: Write code.}\n"
PAUSE_AT_PAGE_LOAD = """() => {
    document.body.hidden = true;
    document.body.offsetWidth;
    document.body.hidden = false;
    document.getAnimations().forEach((animation) => animation.pause());
}"""


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def list_message_texts(machine):
    return [message["text"] for message in machine.run_json("inbox", "--sent")]


def test_repeated_submission_runs_once_without_javascript(machine, desk, browser):
    machine.write_repo_file("inventory/squads/solo.yaml", BLUEPRINT)
    with start_console(machine) as server, browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(server.link)
        client = create_client(server)
        client.cookies.update({cookie["name"]: cookie["value"] for cookie in context.cookies()})

        def submit_repeatedly(button):
            """Post the form of `button` three times concurrently, and then twice from the browser."""
            responses = []

            def post_copies(route):
                if route.request.method == "POST" and not responses:
                    url, form = route.request.url, dict(parse_qsl(route.request.post_data, True))
                    with ThreadPoolExecutor() as pool:
                        responses.extend(pool.map(lambda _: client.post(url, data=form), range(3)))
                route.continue_()

            page.route(page.url, post_copies)
            button.dblclick()
            wait_until(lambda: page.title() and responses)
            expect(page.locator("#done")).to_be_visible()
            page.unroute_all()
            assert [response.status_code for response in responses] == [303] * 3
            assert {response.headers["location"].partition("?")[0] for response in responses} == {
                page.url.removeprefix(server.url).partition("?")[0]
            }

        page.goto(server.url + "/squads")
        squad = page.locator("#squad-solo")
        click_text(squad, "Start")
        squad.locator("textarea").fill("Fix the cart")
        submit_repeatedly(squad.get_by_text("Start squad"))

        page.goto(server.url + "/agents")
        click_text(page, "Start an agent")
        page.get_by_label("Name").fill("ada")
        page.locator("[name=machine]").select_option("desk")
        submit_repeatedly(page.get_by_role("button", name="Start", exact=True))

        agent_url = page.url.partition("?")[0]
        for _ in range(2):  # the second nudge is deliberate
            page.goto(agent_url)
            click_text(page, "Nudge")
            page.locator("textarea").fill("Go on")
            submit_repeatedly(page.get_by_text("Send nudge"))

        # The page after a form takes no click at first.
        page.evaluate(PAUSE_AT_PAGE_LOAD)
        target = get_center(page.get_by_role("button", name="Stop"))
        assert page.evaluate("([x, y]) => document.elementFromPoint(x, y).tagName", target) == "BODY"
        page.reload()
        expect(page.locator("#done")).to_have_count(0)
    agents = machine.run_json("agent", "list")
    assert sorted((agent["name"], agent["desired"]) for agent in agents) == [
        ("ada", "running"),
        ("solo-coder-1", "running"),
    ]
    texts = list_message_texts(machine)
    assert (texts.count("Go on"), sum("Fix the cart" in text for text in texts)) == (2, 1)


def test_new_items_do_not_displace_the_clearance_being_granted(machine, console, page):
    def request_clearance(name):
        tool_input = {"file_path": str(machine.home / ".ssh" / name)}
        return str(run_hook(machine, "PreToolUse", machine.home, tool_name="Write", tool_input=tool_input))

    def send_question():
        """Add an item that sorts above every clearance request, and wait until the page announces it."""
        machine.run_afleet("send", "operator", "Which port?", cwd=machine.home / "code/shop")
        expect(page.get_by_role("button", name=re.compile(r"Show \d new"))).to_be_visible()
        expect(page).to_have_title(re.compile(r"^\(\d\) "))

    def find_grant_button(name):
        return find_card(page, f".ssh/{name}").get_by_role("button", name=GRANT)

    def tap_screen(x, y):
        session = page.context.new_cdp_session(page)
        session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    # With touch, neither a pointer nor the focus reveals the target.
    page.set_viewport_size(DESKTOP | {"height": 1400})
    request_clearance("config")
    page.reload()
    target = get_center(find_grant_button("config"))
    request_clearance("authorized_keys")
    expect(find_grant_button("authorized_keys")).to_be_visible()
    assert get_center(find_grant_button("config")) == target
    send_question()
    assert get_center(find_grant_button("config")) == target
    tap_screen(*target)
    expect(page.locator("#done")).to_contain_text(".ssh/config")

    button = find_grant_button("authorized_keys")
    for aim in (button.focus, button.hover):
        page.reload()
        aim()
        target = get_center(button)
        send_question()
        assert get_center(button) == target

    # The second click of a double click that began on another page.
    page.evaluate("addEventListener('submit', (event) => (window.isSubmitted = !event.preventDefault()))")
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert not page.evaluate("window.isSubmitted")
    assert "afleet clear" not in request_clearance("config")
    assert "afleet clear" in request_clearance("authorized_keys")


def test_removed_item_keeps_its_space_until_the_changes_are_shown(machine, console, page):
    shop = machine.home / "code/shop"
    first_id, _ = (machine.run_json("send", "operator", text, cwd=shop)["id"] for text in ("One?", "Two?"))
    expect(page.locator("article")).to_have_count(2)
    page.reload()
    dismissed_id = page.locator("article").first.get_attribute("id").removeprefix("message-")
    remaining_card = find_card(page, "Two?" if dismissed_id == first_id else "One?")
    box = remaining_card.bounding_box()
    machine.run_afleet("dismiss", dismissed_id)
    expect(page.locator("article.gone")).to_have_count(1)
    assert remaining_card.bounding_box() == box
    page.get_by_role("button", name="Show changes").press("Enter")
    expect(page.locator("article")).to_have_count(1)
    expect(page.locator("main")).to_be_focused()


def test_draft_survives_a_reload_and_a_restart_until_it_is_sent(machine, desk, page):
    def open_compose_page(tab, link):
        tab.goto(link)
        click_text(tab, "Compose")
        return tab.get_by_label("Message")

    def list_drafts():
        return [path.read_text() for path in machine.state.glob("console/drafts/*")]

    with start_console(machine) as server:
        message = open_compose_page(page, server.links[0])
        page.get_by_label("To", exact=True).fill("shop")
        message.fill("First\nhalf")
        page.reload()
        expect(message).to_have_value("First\nhalf")
        wait_until(lambda: page.title() and "half" in str(list_drafts()))
    expect(page.get_by_text("Not connected.")).to_be_visible()
    message.fill("First\nhalf, second half")

    with start_console(machine, "--port", str(server.port)) as restarted:
        assert restarted.links[0].partition("/signin")[0] not in page.url
        expect(page.get_by_text("Sign in again.")).to_be_visible()
        expect(page.get_by_text("Not connected.")).to_be_hidden()
        expect(page.get_by_text("only in this tab")).to_be_visible()
        new_tab = page.context.new_page()
        expect(open_compose_page(new_tab, restarted.links[0])).to_have_value("First\nhalf")
        new_tab.close()

        page.get_by_label("Sign-in link").fill(machine.run_afleet("console", "link").stdout.split()[-1])
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Needs you")
        click_text(page, "Compose")
        expect(message).to_have_value("First\nhalf, second half")
        message.press_sequentially("!")  # its save is still pending when the form is sent
        click_text(page, "Send")
        expect(page.locator("#done")).to_be_visible()
        click_text(page, "Compose")
        wait_until(lambda: page.evaluate("sessionStorage.length") == 0)
        expect(message).to_have_value("")
        assert list_drafts() == []

        message.fill("Second thoughts")
        page.reload()
        click_text(page, "Discard")
        expect(message).to_have_value("")
        wait_until(lambda: page.evaluate("sessionStorage.length") == 0 and not list_drafts())
        message.fill("password: Kx9mQ2" + "vL7pZq")
        wait_until(lambda: page.title() and "password: [masked]" in str(list_drafts()))
        click_text(page, "Sign out")
        expect(page.get_by_text("You are not signed in")).to_be_visible()
        assert list_drafts() == []
    assert [text.strip("!") for text in list_message_texts(machine)] == ["First\nhalf, second half"]


def test_unknown_path_shows_the_phone_menu_which_works_by_keyboard(console, page):
    page.set_viewport_size(PHONE)
    assert page.goto(console.url + "/machnes").status == 404
    expect(page.locator("h1")).to_have_text("Page not found")
    assert page.locator(".side").bounding_box()["height"] < 60
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    for target in page.locator("#menu-button, #menu a, #menu button").all():
        box = target.bounding_box()
        assert min(box["width"], box["height"]) >= 44, target.inner_text()
    assert fits_viewport(page)
    page.get_by_role("link", name="Compose").press("Enter")
    page.get_by_label("To", exact=True).fill("shpo")
    page.get_by_label("Message").fill("Hello")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_be_focused()
    assert "`" not in page.get_by_role("alert").inner_text()
    page.wait_for_load_state()
    page.reload()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_label("Message")).to_have_value("Hello")
