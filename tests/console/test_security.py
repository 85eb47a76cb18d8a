"""The console's authentication, and its protection against other sites."""

import os
import re

import pytest

from afleet.console.app import build_app
from afleet.console.responses import uses_token_auth
from afleet.console.security import MAX_BODY_BYTES
from tests.support.console import create_client, sign_in, start_console

METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")


def get_csrf_token(browser):
    return re.search(r'name="csrf" value="([^"]+)"', browser.get("/compose").text)[1]


@pytest.mark.slow
def test_every_route_refuses_a_missing_or_wrong_credential(machine):
    paths = set()
    for route in build_app(str(machine.repo)).routes:
        path = re.sub(r"{.*?}", "abcd", route.path)
        is_mount = not hasattr(route, "methods")
        paths.add(path + "/x" if is_mount else path)
    assert {"/", "/mcp", "/api/v1/openapi.json", "/api/v1/messages/abcd/done"} <= paths
    token = machine.run_afleet("console", "token", "add", "chat").stdout.strip()
    with start_console(machine) as server, create_client(server) as anonymous_client:
        [(name, cookie)] = sign_in(server).cookies.items()
        invalid_headers = [{}, {"Cookie": f"{name}=wrong"}, {"Authorization": "Bearer afleet_" + "0" * 64}]
        for path in {*paths, "/signin", "/signout", "/unknown"}:
            # A valid credential of the kind that this path does not accept.
            if uses_token_auth(path):
                mismatched_headers = {"Cookie": f"{name}={cookie}"}
            else:
                mismatched_headers = {"Authorization": f"Bearer {token}"}
            for headers in (*invalid_headers, mismatched_headers):
                for method in METHODS:
                    response = anonymous_client.request(method, path, headers=headers)
                    assert response.status_code == 401, (method, path, headers)
                    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_sign_in_link_is_single_use_expires_and_can_be_reissued(machine):
    with start_console(machine) as server, create_client(server) as browser:
        assert re.match(r"http://afleet-\w{16}\.localhost:", server.links[0])
        first_response = browser.get(server.link)
        assert first_response.headers["location"] == "/"
        assert "HttpOnly" in first_response.headers["set-cookie"]
        assert browser.get("/").status_code == 200
        assert browser.get(server.link).status_code == 401
        assert browser.get(machine.run_afleet("console", "link").stdout.split()[-1]).status_code == 303
        expired_link = machine.run_afleet("console", "link").stdout.split()[-1]
        for code_path in machine.state.glob("console/links/*"):
            os.utime(code_path, (0, 0))
        assert browser.get(expired_link).status_code == 401
        browser.post("/signout", data={"csrf": get_csrf_token(browser)})
        assert browser.get("/").status_code == 401
        result = machine.run_afleet("console", "--port", server.port, expected_exit_code=1)
        assert "already in use" in result.stderr
    assert server.log.read_text() == ""
    assert "No console is running" in machine.run_afleet("console", "link", expected_exit_code=1).stderr


@pytest.mark.slow
def test_agent_session_is_shown_no_link_or_token(machine):
    session_environment = {"CLAUDECODE": "1"}
    with start_console(machine, env=session_environment) as server:
        assert server.links == []
        for command in (["link"], ["token", "add", "chat"]):
            result = machine.run_afleet("console", *command, env=session_environment, expected_exit_code=1)
            assert "agent session" in result.stderr
    assert machine.run_json("console", "token", "list") == []


@pytest.mark.slow
def test_demo_link_from_an_agent_session_opens_only_the_demo(machine):
    with (
        start_console(machine) as real_server,
        start_console(machine, "--demo", env={"CLAUDECODE": "1"}) as demo,
    ):
        assert create_client(real_server).get(demo.link.removeprefix(demo.url)).status_code == 401
        assert "invoice-fixer" in sign_in(demo).get("/").text


@pytest.mark.slow
def test_cross_site_forged_and_oversized_requests_are_refused(machine):
    with start_console(machine) as server:
        browser = sign_in(server)
        form = {"csrf": get_csrf_token(browser)}
        for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", ""):
            assert browser.get("/", headers={"Host": host}).status_code == 403
        for origin in ("https://evil.example", "null", f"http://127.0.0.1:{server.port + 1}"):
            assert browser.post("/signout", data=form, headers={"Origin": origin}).status_code == 403
        for forged in ({}, {"csrf": "é"}):
            assert browser.post("/signout", data=forged).status_code == 403
        for body in (b"x" * (MAX_BODY_BYTES + 1), iter([b"x" * MAX_BODY_BYTES, b"x"])):
            assert browser.post("/signout", content=body).status_code == 413
        assert browser.get("/").status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize("host", ["fleet.example.org", "127.0.0.1"])
def test_link_and_cookie_use_the_origin_of_a_tls_proxy(machine, host):
    public_origin = "https://fleet.example.org"
    with start_console(machine, "--origin", public_origin + "/") as server, create_client(server) as proxy:
        proxy.headers.update({"Host": host, "Origin": public_origin})
        cookie = proxy.get(server.link.removeprefix(public_origin)).headers["set-cookie"]
        assert cookie.startswith("__Host-")
        assert "Secure" in cookie
        assert proxy.get("/", headers={"Cookie": cookie.partition(";")[0]}).status_code == 200


@pytest.mark.slow
def test_demo_leaves_no_files(new_machine, tmp_path):
    clean_machine = new_machine("newcomer")
    clean_machine.write("console.log", "")
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    before = clean_machine.snapshot()
    with start_console(clean_machine, "--demo", env={"TMPDIR": str(temporary)}) as server:
        assert "invoice-fixer" in sign_in(server).get("/").text
        assert list(temporary.iterdir())
    assert list(temporary.iterdir()) == []
    assert clean_machine.snapshot() == before
