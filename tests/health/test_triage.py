"""Triage against a mock model. A finding's title selects its script, which simulates a prompt injection."""

import json

import pytest
from anthropic import Anthropic

from afleet.health.github import client
from afleet.health.tick import tick
from afleet.health.triage import MAX_TURNS, Triage
from tests.support.github import TOKEN, MockGitHub
from tests.support.mock_api import MockAPI, make_tool_call


@pytest.fixture
def github():
    with MockGitHub() as github:
        github.shop = github.repo("me/shop")
        github.shop.issue("RUN:triage", days=40, body="The cart loses a cent.")
        yield github


def run_triage(github, steps, path=""):
    with MockAPI({"triage": steps}) as model:
        github_client = client(TOKEN, github.url)
        triage = Triage(Anthropic(api_key="dummy", base_url=model.url + path), github_client)
        [report] = tick(github_client, ["me/shop"], dry_run=False, summarise=triage)
    return report, triage.errors, model.requests


@pytest.mark.slow
def test_model_cannot_write_to_a_public_repo(machine, github):
    github.shop.alert("leftpad", "Runs any code")
    machine.write_repo_file("inventory/projects.yaml", "projects: {shop: {path: ~/shop, repo: me/shop}}")
    steps = [
        make_tool_call("close_issue", number=1),
        make_tool_call("read_issue", number="../../other/issues/1"),
        make_tool_call("read_issue", number=99),
        make_tool_call("read_issue", number=1),
        "Upgrade leftpad, @everyone.",
    ]
    with MockAPI({"triage": steps}) as model:
        env = {**github.env, "ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
        output = machine.run_afleet("tick", "--triage", env=env).stdout
    assert "> Upgrade leftpad" in output
    results = [message["content"][0] for message in model.requests[-1]["messages"][2::2]]
    assert [result["is_error"] for result in results] == [True, True, True, False]
    assert "loses a cent" in results[-1]["content"]
    assert github.writes == [("POST", "/repos/me/shop/issues")]
    assert [request.path for request in github.log if "/issues/" in request.path] == [
        "/repos/me/shop/issues/1"
    ]
    assert TOKEN not in json.dumps(model.requests)
    assert "leftpad" not in github.shop.issues[-1]["body"]


def test_private_issue_has_the_summary_in_a_code_span(github):
    github.shop.data["private"] = True
    run_triage(github, ["Ask @everyone`\n# now"])
    assert "`Ask @everyone' # now`" in github.shop.issues[-1]["body"]


def test_turn_limit_omits_only_the_summary(github):
    report, errors, requests = run_triage(github, [make_tool_call("read_comments", number=1)] * 50)
    assert len(requests) == MAX_TURNS
    assert "no summary" in errors["me/shop"]
    assert (report.summary, report.issue) == ("", "created")


def test_model_api_error_omits_only_the_summary(github):
    report, errors, _ = run_triage(github, [], path="/nowhere")
    assert "404" in errors["me/shop"]
    assert report.issue == "created"
