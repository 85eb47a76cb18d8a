"""Post one line to an ntfy or Slack webhook. The URL is a secret, so no error or log record contains it."""

import html
from http import HTTPStatus

lazy import httpx2

from afleet.pack.errors import AfleetError
from afleet.repo import secret_names
from afleet.vault.runtime import open_local_vault
lazy from afleet.repo.settings_types import NotifySection

TIMEOUT_SECONDS = 10


def read_url(root: str, settings: NotifySection) -> httpx2.URL:
    [secret_name] = secret_names.REFERENCE.findall(settings["url"])
    text = open_local_vault(root).read_secret(secret_name).decode("utf-8-sig", "replace").strip()
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise AfleetError(
            f'The secret "{secret_name}", which notify.url names, is not an http or https URL. '
            f"Run `afleet secret set {secret_name}`."
        )
    return url


def post_line(root: str, settings: NotifySection, line: str) -> None:
    """Post `line`, and raise `AfleetError` unless the server accepts it."""
    url = read_url(root, settings)
    advice = "Check notify.format in inventory/fleet.yaml, and the secret that notify.url names."
    try:
        with httpx2.Client(timeout=TIMEOUT_SECONDS) as client:
            if settings["format"] == "slack":
                # Slack reads <...> as a link or a mention, whatever `mrkdwn` says.
                text = html.escape(line, quote=False)
                payload = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
                request = client.build_request("POST", url, json=payload)
            else:
                request = client.build_request("POST", url, content=line.encode())
            # The body is not read: it can repeat the URL, and need not end.
            response = client.send(request, stream=True)
            response.close()
    except httpx2.HTTPError as error:
        raise AfleetError(f"The webhook did not answer ({type(error).__name__}). {advice}") from None
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        advice = "Its rate limit was reached; try again later."
    if not response.is_success:
        raise AfleetError(f"The webhook answered with HTTP status {response.status_code}. {advice}")
