"""Parsing a project's `repo` into a GitHub slug."""

import pytest

from afleet.health.slugs import parse_slug

API_URL = "https://api.github.com"


@pytest.mark.parametrize("suffix", ["", ".git", "/", ".git/"])
@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "https://github.com/",
        "HTTPS://www.GitHub.com/",
        "https://user@github.com/",
        "git://github.com/",
        "git@github.com:",
        "git@github.com:/",
        "ssh://git@ssh.github.com:443/",
    ],
)
def test_every_github_url_form_yields_the_slug(prefix, suffix):
    assert parse_slug(f"{prefix}acme/shop.js{suffix}", API_URL) == "acme/shop.js"


@pytest.mark.parametrize(
    "repo",
    [
        None,
        "/srv/shop",
        "../shop",
        "acme/..",
        "https://github.com/acme",
        "https://github.com/acme/shop/issues",
        "https://git.example/acme/shop",
        "https://github.com.example/acme/shop",
        "https://github.com@git.example/acme/shop",
        "git@git.example:acme/shop.git",
    ],
)
def test_other_values_yield_no_slug(repo):
    assert parse_slug(repo, API_URL) is None


@pytest.mark.parametrize("api_url", ["https://git.example/api/v3", "https://api.git.example"])
def test_enterprise_api_accepts_only_its_own_host(api_url):
    assert parse_slug("git@git.example:acme/shop.git", api_url) == "acme/shop"
    assert parse_slug("git@github.com:acme/shop.git", api_url) is None
