"""Enroll a project and check its repo through the library, offline: python examples/repo_health.py

For real use, pass `afleet.health.github.client(token)` and `anthropic.Anthropic()` in place of the two
mock clients.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import httpx2
from anthropic import Anthropic
from githubkit import GitHub

from afleet.health.enroll import enroll
from afleet.health.tick import tick
from afleet.health.triage import Triage

OLD_ISSUE = {"number": 1, "title": "Totals are a cent out", "created_at": "2020-01-01T00:00:00Z"}
GITHUB_RESPONSES = {
    "/user": {"login": "me"},
    "/repos/me/shop": {"full_name": "me/shop", "private": True, "has_issues": True, "default_branch": "main"},
    "/repos/me/shop/issues": [{**OLD_ISSUE, "html_url": "https://github.example/me/shop/issues/1"}],
    "/repos/me/shop/actions/workflows": {"workflows": []},
}
MODEL_EVENTS: dict[str, dict[str, object]] = {
    "message_start": {"message": {"role": "assistant", "content": [], "usage": {}}},
    "content_block_start": {"index": 0, "content_block": {"type": "text", "text": "Fix the totals first."}},
    "message_stop": {},
}


def handle_github_request(request: httpx2.Request) -> httpx2.Response:
    return httpx2.Response(200, json=GITHUB_RESPONSES.get(request.url.path, []))


def handle_model_request(request: httpx2.Request) -> httpx2.Response:
    events = (
        f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
        for kind, fields in MODEL_EVENTS.items()
    )
    return httpx2.Response(200, text="".join(events), headers={"Content-Type": "text/event-stream"})


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        shop = Path(temporary_directory, "shop")
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main", shop], check=True)
        (shop / "pyproject.toml").write_text('[project]\nname = "shop"\nversion = "1.2.0"\n')
        for file in enroll(shop, "python-uv", state=Path(temporary_directory, "state")):
            print("enrolled:", file.path)

    github = GitHub("no-token", transport=httpx2.MockTransport(handle_github_request), http_cache=False)
    claude = Anthropic(
        api_key="no-key", http_client=httpx2.Client(transport=httpx2.MockTransport(handle_model_request))
    )
    [report] = tick(github, ["me/shop"], dry_run=True, summarise=Triage(claude, github))
    for finding in report.findings:
        print(f"found: {finding.title}, {finding.detail}")
    print("could not check:", report.unchecked or "nothing")
    print("summary:", report.summary)


if __name__ == "__main__":
    main()
