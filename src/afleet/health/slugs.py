"""Parse a project's `repo` into a host and a slug, which is GitHub's "owner/name"."""

import re
from urllib.parse import urlsplit

from afleet.repo.model import Project

DEFAULT_API_URL = "https://api.github.com"
SLUG_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,38}/(?!\.\.?(?:\.git)?/?$)[A-Za-z0-9_.-]{1,100}?"
_HOST = r"(?:[^/@]+@)?(?P<host>[^/:@]+)"
_URL = rf"(?:https?|ssh|git)://{_HOST}(?::\d+)?/"


def get_github_slug(project: Project) -> str | None:
    """Return the slug of `project` if its `repo` is a bare slug or a URL at github.com."""
    return parse_slug(project.repo, DEFAULT_API_URL)


def parse_slug(repo: str | None, api_url: str) -> str | None:
    """Return the "owner/name" in `repo`, unless it is a URL at another host than that of `api_url`."""
    host, name = split_repo(repo or "")
    # The same slug at another host is an unrelated repository.
    return name if host in (None, get_web_host(api_url)) else None


def split_repo(repo: str) -> tuple[str | None, str | None]:
    """Return the host and the "owner/name" of `repo`. A bare "owner/name" has no host."""
    for prefix_pattern in ("", _URL, _HOST + ":/?"):
        if match := re.fullmatch(
            rf"{prefix_pattern}(?P<slug>{SLUG_PATTERN})(?:\.git)?/?", repo, re.IGNORECASE
        ):
            host = (
                re.sub(r"^(www|ssh)\.(?=github\.com$)", "", match["host"].lower()) if prefix_pattern else None
            )
            return host, match["slug"]
    return None, None


def get_web_host(api_url: str) -> str:
    return (urlsplit(api_url).hostname or "").removeprefix("api.")
