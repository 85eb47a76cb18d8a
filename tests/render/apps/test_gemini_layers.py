"""The deployed Gemini CLI extension, tested with the real client and a scripted model on loopback."""

import json
import os

import pytest

from tests.support import mock_api
from tests.support.machine import CHECKOUT, require_program, skip_unless_ci

GEMINI = CHECKOUT / ".tools/bin/gemini"
SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


class Handler(mock_api.Handler):
    def do_POST(self):
        self.server.requests.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        calls = self.server.scripts
        part = {"functionCall": calls.pop(0)} if calls else {"text": "done"}
        response = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(response)}\n\n".encode())


def run_gemini(machine, cwd, *calls):
    """Run a session in which the model makes `calls`, and return the request bodies."""
    if not GEMINI.exists():
        skip_unless_ci("Gemini CLI is not in .tools/bin; ./check.sh installs it")
    with mock_api.MockAPI(list(calls)) as api:
        api.RequestHandlerClass = Handler
        env = {
            "PATH": f"{machine.env['PATH']}:{os.path.dirname(require_program('node'))}",
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": api.url,
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }
        options = ["--skip-trust", "--yolo", "--model", "gemini-2.5-pro"]
        machine.run(GEMINI, *options, "--prompt", "hi", cwd=cwd, env=env)
    return api.requests


@pytest.mark.slow
def test_gemini_loads_the_layers_in_addition_to_user_instructions(machine):
    shop = machine.add_project("shop")
    blog = machine.add_project("blog")
    machine.write(".gemini/settings.json", SETTINGS)
    user_file = machine.write(".gemini/GEMINI.md", "MK_OWN\n")
    machine.write_repo_file("inventory/fleet.yaml", "apps: [gemini]\n")
    machine.write_repo_file("layers/global/style.md", "MK_GLOBAL\n")
    machine.write_repo_file("layers/project/shop/rules.md", "MK_SHOP\n")
    machine.write_repo_file(
        "layers/domains/cooking/SKILL.md", "---\ndescription: MK_WHEN: a: b\n---\nMK_BODY\n"
    )
    machine.write_repo_file("layers/references/soup.md", "MK_REFERENCE\n")
    machine.run_afleet("deploy")

    reference = machine.home / ".gemini/extensions/fleet/skills/fleet-references/files/soup.md"
    first, *_, last_request = run_gemini(
        machine,
        shop,
        {"name": "activate_skill", "args": {"name": "fleet-cooking"}},
        {"name": "activate_skill", "args": {"name": "fleet-references"}},
        {"name": "read_file", "args": {"file_path": str(reference)}},
    )
    for text in ("MK_OWN", "MK_GLOBAL", "MK_SHOP", "MK_WHEN: a: b"):
        assert text in first
    for text in ("MK_BODY", "MK_REFERENCE", f"`{reference}`"):
        assert text in last_request
        assert text not in first
    [blog_request] = run_gemini(machine, blog)
    assert "MK_GLOBAL" in blog_request
    assert "MK_SHOP" not in blog_request
    assert user_file.read_text() == "MK_OWN\n"
