"""tick as a library, against the loopback GitHub."""

import time

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from afleet.health import github as github_api
from afleet.health.findings import HEADINGS, format_code_span
from afleet.health.issue import MARKER
from afleet.health.tick import tick
from tests.support.github import TOKEN, MockGitHub, format_days_ago

CREATE_REQUEST = ("POST", "/repos/me/shop/issues")
UPDATE_REQUEST = ("PATCH", "/repos/me/shop/issues/2")


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setattr(github_api, "RETRY_DELAY_SECONDS", 0)
    with MockGitHub(page_size=3) as mock:
        yield mock


@pytest.fixture
def shop(github):
    """A private repo with one finding."""
    repo = github.repo("me/shop", private=True)
    repo.issue("Old", days=31)
    return repo


def run_tick(github, token=TOKEN, dry_run=False, **options):
    return tick(github_api.client(token, github.url), ["me/shop"], dry_run=dry_run, **options)[0]


def list_titles(report, check):
    return [finding.title for finding in report.findings if finding.check == check]


def test_each_check_reads_every_page_of_its_own_items(github):
    repo = github.repo("me/shop")
    for index in range(7):
        repo.pull(f"p{index}", days=50 - index)
        repo.issue(f"i{index}", days=50 - index)
        repo.alert("left-pad", f"a{index}")
        repo.run(f"w{index}", "failure")
    repo.pull("busy", days=6.9)
    repo.issue("young", days=29.9)
    report = run_tick(github)
    for check, prefix in {"pulls": "p", "issues": "i", "alerts": "left-pad: a", "ci": "w"}.items():
        assert list_titles(report, check) == [f"{prefix}{index}" for index in range(7)]


def test_clean_repo_gets_no_issue(github):
    github.repo("me/shop")
    assert run_tick(github).clean
    assert github.writes == []


def test_ci_check_uses_the_latest_conclusive_default_branch_run(github):
    repo = github.repo("me/shop", default_branch="trunk")
    repo.run("mended", "failure", "trunk")
    repo.run("mended", "success", "trunk")
    repo.run("mended", "failure", "main")
    repo.run("mended", "failure", "trunk", event="pull_request")
    repo.run("broken", "timed_out", "trunk")
    for _ in range(4):
        repo.run("broken", "cancelled", "trunk")
    assert list_titles(run_tick(github), "ci") == ["broken"]


def test_disabled_dependabot_is_distinguished_from_forbidden(github, shop):
    shop.dependabot = False
    report = run_tick(github)
    assert (report.switched_off, report.failed) == (["alerts"], False)
    github.fail("alerts", 403, "Resource not accessible by personal access token")
    report = run_tick(github)
    assert (report.switched_off, list(report.unchecked), report.failed) == ([], ["alerts"], True)


@pytest.mark.parametrize("token", ["wrong-secret", "wrong-secret\nline"])
def test_invalid_token_fails_every_check_without_leaking(github, shop, token):
    report = run_tick(github, token)
    assert list(report.unchecked) == list(HEADINGS)
    assert not report.clean
    assert "wrong-secret" not in repr(report)
    assert len(github.log) <= 1


def test_missing_repo_does_not_affect_other_repos(github, shop):
    missing_report, existing_report = tick(
        github_api.client(TOKEN, github.url), ["me/gone", "me/shop"], dry_run=False
    )
    assert "404" in missing_report.unchecked["ci"]
    assert not existing_report.failed


def test_request_is_retried_after_a_short_rate_limit(github, shop):
    github.fail("pulls", 403, "You have exceeded a secondary rate limit", {"retry-after": 1}, times=1)
    assert not run_tick(github).failed
    first, second = (request.time for request in github.log if request.path.endswith("pulls"))
    assert second - first >= 1


def test_exhausted_quota_stops_all_requests(github, shop):
    headers = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3000}
    github.fail("pulls", 403, "API rate limit exceeded", headers)
    report = run_tick(github)
    assert all("rate limit" in report.unchecked[check] for check in HEADINGS)
    assert github.log[-1].path.endswith("pulls")


def test_server_error_fails_the_check_only_after_retries(github, shop):
    github.fail("pulls", 502, times=2)
    assert not run_tick(github).failed
    shop.issues[0]["state"] = "closed"
    github.fail("pulls", 500)
    assert "500" in run_tick(github).unchecked["pulls"]
    assert "Could not check" in shop.issues[1]["body"]


def test_no_issue_is_created_after_a_failed_issue_search(github, shop):
    shop.pull("Idle", days=8)
    github.fail("GET .*issues", 500)
    assert run_tick(github).failed
    assert github.writes == []


def test_a_failed_creation_is_not_repeated(github, shop):
    github.fail("POST", 502)
    assert run_tick(github).issue == "failed"
    assert github.writes == [CREATE_REQUEST]


@pytest.mark.parametrize("login", ["me", "helper", "github-actions[bot]", "our-app[bot]"])
def test_health_issue_is_recognized_by_the_next_tick(github, shop, login):
    github.login = login
    assert run_tick(github).issue == "created"
    shop.issues[1]["created_at"] = format_days_ago(90)
    report = run_tick(github)
    assert (report.issue, list_titles(report, "issues"), github.writes) == (
        "unchanged",
        ["Old"],
        [CREATE_REQUEST],
    )


def test_issue_state_follows_the_findings(github, shop):
    run_tick(github)
    for state in ("closed", "open"):
        shop.issues[0]["state"] = state
        run_tick(github)
        assert shop.issues[1]["state"] == state
    assert github.writes == [CREATE_REQUEST, UPDATE_REQUEST, UPDATE_REQUEST]


def test_an_issue_closed_by_hand_stays_closed(github, shop):
    run_tick(github)
    shop.issues[1]["state"] = "closed"
    run_tick(github)
    assert github.writes == [CREATE_REQUEST]


def test_a_repo_named_twice_gets_one_issue(github, shop):
    tick(github_api.client(TOKEN, github.url), ["me/shop", "Me/Shop"], dry_run=False)
    assert github.writes == [CREATE_REQUEST]


def test_marker_from_an_untrusted_author_is_ignored(github, shop):
    shop.issue("Repo health", body=MARKER)
    run_tick(github)
    assert github.writes == [CREATE_REQUEST]


def test_a_dry_run_writes_nothing(github, shop):
    assert run_tick(github, dry_run=True).issue == "created"
    assert github.writes == []


@pytest.mark.parametrize("visibility", ["public", "internal", "private"])
def test_only_a_private_repos_issue_has_vulnerabilities(github, visibility):
    repo = github.repo("me/shop", private=visibility != "public", visibility=visibility)
    repo.alert("left-pad", "Remote code execution")
    repo.pull("Idle", days=8)
    run_tick(github, summarise=lambda report: "Upgrade first")
    for detail in ("left-pad", "Upgrade first", "dependabot/1"):
        assert (detail in repo.issues[-1]["body"]) == (visibility == "private")


def test_alerts_alone_open_no_public_issue(github):
    github.repo("me/shop").alert("left-pad", "Remote code execution")
    assert run_tick(github).findings
    assert github.writes == []


def test_long_list_of_findings_is_truncated(github, shop):
    github.page_size = 100
    for _ in range(300):
        shop.issue("x" * 256, days=40)
    assert run_tick(github).issue == "created"
    assert "and 276 more" in shop.issues[-1]["body"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["`", "@me", "\n", "\r", "\\", "<b>", "#1", "[a](b)", " "]) | st.text()))
def test_any_title_is_one_code_span(pieces):
    (line,) = MarkdownIt().parseInline(format_code_span("".join(pieces), 200))
    assert [token.type for token in line.children] == ["code_inline"]


def test_request_over_the_point_limit_waits(github, shop, monkeypatch):
    waits = []
    monkeypatch.setattr(github_api, "MAX_POINTS_PER_MINUTE", 11)
    monkeypatch.setattr(github_api, "sleep_until", lambda deadline: waits.append(deadline - time.monotonic()))
    run_tick(github)
    assert len(github.log) == 8  # seven reads and a write make 12 points
    assert len([wait for wait in waits if wait > 0]) == 1


@pytest.mark.parametrize("is_private", [True, False])
def test_the_issue_closes_when_findings_clear_while_another_check_fails(github, is_private):
    repo = github.repo("me/shop", private=is_private)
    old_issue = repo.issue("Old", days=31)
    github.fail("/dependabot/", 403, "Forbidden")
    run_tick(github)
    old_issue["state"] = "closed"
    run_tick(github)
    assert repo.issues[1]["state"] == "closed"


def test_a_failed_check_keeps_its_earlier_findings_in_the_open_issue(github, shop):
    shop.issues[0]["state"] = "closed"
    shop.run("Tests", "failure")
    run_tick(github)
    github.fail("/actions/", 403, "Forbidden")
    run_tick(github)
    run_tick(github)
    assert shop.issues[1]["state"] == "open"
    assert "`Tests`" in shop.issues[1]["body"]


def test_only_a_new_finding_reopens_a_closed_issue(github, shop):
    shop.run("Tests", "failure")
    run_tick(github, summarise=lambda report: "First wording")
    shop.issues[1]["state"] = "closed"
    assert run_tick(github, summarise=lambda report: "Second wording").issue == "unchanged"
    shop.issues[0]["title"] = "Renamed"
    shop.run("Tests", "success")
    github.fail("/pulls", 403, "Forbidden", times=1)
    run_tick(github)
    assert shop.issues[1]["state"] == "closed"
    shop.alert("left-pad", "Overflow")
    run_tick(github)
    assert shop.issues[1]["state"] == "open"


def test_renovates_dashboard_is_not_an_old_issue(github, shop):
    shop.issue("Dependency Dashboard", days=90, author="renovate[bot]")
    link = "Read the [docs](https://docs.renovatebot.com/key-concepts/dashboard/)."
    shop.issue("Updates", days=80, author="self-hosted", body=link)
    shop.issue("Action Required: Fix Renovate Configuration", days=70, author="renovate[bot]")
    assert list_titles(run_tick(github), "issues") == ["Action Required: Fix Renovate Configuration", "Old"]


@pytest.mark.parametrize(("method", "expected_issue"), [("GET", "created"), ("POST", "failed")])
def test_a_timeout_is_retried_except_for_a_post(github, shop, monkeypatch, method, expected_issue):
    send = httpx2.Client.send
    timeouts = [httpx2.ReadTimeout("timed out")]

    def time_out_once(client, request, **options):
        if request.method == method and timeouts:
            raise timeouts.pop()
        return send(client, request, **options)

    monkeypatch.setattr(httpx2.Client, "send", time_out_once)
    report = run_tick(github)
    assert not report.unchecked
    assert report.issue == expected_issue
