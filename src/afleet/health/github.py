"""The GitHub client, and requests that stay within GitHub's rate limits."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import httpx2
from githubkit import GitHub
from githubkit.exception import GitHubException, RateLimitExceeded, RequestFailed

from afleet.pack.errors import AfleetError
from afleet.pack.json_types import JsonObject

MAX_RATE_LIMIT_WAIT_SECONDS = 90  # a secondary limit lasts about a minute, an exhausted quota up to an hour
REQUEST_TIMEOUT_SECONDS = 30
MAX_ATTEMPTS = 3
RETRY_DELAY_SECONDS = 0.5
PAGE_SIZE = 100
MAX_PAGES = 100
MAX_ERROR_MESSAGE_LENGTH = 200

# GitHub's secondary rate limits. The interval also keeps writes below its limit of 80 a minute.
MAX_POINTS_PER_MINUTE = 900
READ_POINTS = 1
WRITE_POINTS = 5
WRITE_INTERVAL_SECONDS = 1.0
MAX_WRITES_PER_HOUR = 500

logger = logging.getLogger(__name__)


def client(token: str, base_url: str | None = None) -> GitHub[Any]:
    """Return a githubkit client for `tick` and `Triage`."""
    # This module does the retries: githubkit's own would sleep for up to an hour, and would repeat a POST.
    return GitHub(
        token,
        base_url=base_url,
        user_agent="afleet",
        timeout=REQUEST_TIMEOUT_SECONDS,
        http_cache=False,
        auto_retry=False,
    )


class GitHubApiError(AfleetError):
    """A request failed. `status` is the HTTP status, or 0 if there is none."""

    def __init__(self, reason: str, status: int = 0) -> None:
        super().__init__(reason)
        self.status = status


class GitHubApi:
    """Sends the requests of one tick. A rate limit that one thread reaches pauses all threads.

    Responses are plain JSON: githubkit's models are slow to import, and reject a whole page when an
    Enterprise server omits a field that afleet never reads.
    """

    def __init__(self, github: GitHub[Any]) -> None:
        self.github = github
        self.lock = threading.Lock()
        self.point_times: deque[float] = deque(maxlen=MAX_POINTS_PER_MINUTE)  # when each point was spent
        self.resume_time = 0.0
        self.next_write_time = 0.0
        self.write_count = 0
        self.stop_reason = ""  # once set, every request fails with this message

    def get(self, path: str) -> Any:
        return self.send_request("GET", path).json()

    def iter_items(self, path: str, key: str = "", **query: str | int) -> Iterator[JsonObject]:
        """Yield the items of the paginated list at `path`, or under `key` there, fetching pages on demand."""
        query["per_page"] = PAGE_SIZE
        params = httpx2.QueryParams(query)
        for _ in range(MAX_PAGES):
            response = self.send_request("GET", path, params=params)
            page = response.json()
            yield from page[key] if key else page
            if "next" not in response.links:
                return
            # Only the query of the link is used, so that the token is never sent to another URL.
            params = httpx2.URL(response.links["next"]["url"]).params
        raise GitHubApiError(
            f"The list has more than {MAX_PAGES * PAGE_SIZE:,} items, the most that tick reads."
        )

    def write_json(self, method: str, path: str, body: JsonObject) -> JsonObject:
        """Send `body`, and return the response. Unlike the other methods, this is not thread-safe."""
        if self.write_count >= MAX_WRITES_PER_HOUR:
            raise GitHubApiError(
                f"GitHub allows {MAX_WRITES_PER_HOUR} writes an hour. Run tick again in an hour."
            )
        self.write_count += 1
        sleep_until(self.next_write_time)
        try:
            content: JsonObject = self.send_request(method, path, body=body).json()
        finally:
            self.next_write_time = time.monotonic() + WRITE_INTERVAL_SECONDS
        return content

    def send_request(
        self, method: str, path: str, params: httpx2.QueryParams | None = None, body: JsonObject | None = None
    ) -> httpx2.Response:
        """Send a request, and retry it after a rate limit, a server error or a network error."""
        attempt = 0
        while True:
            attempt += 1
            is_last_attempt = attempt == MAX_ATTEMPTS
            self._wait_for_rate_limit(READ_POINTS if method == "GET" else WRITE_POINTS)
            logger.debug("%s %s, attempt %d", method, path, attempt)
            try:
                return self.github.request(method, path, params=params, json=body).raw_response
            except RateLimitExceeded as error:
                self._handle_rate_limit(error.retry_after.total_seconds(), is_last_attempt)
            except GitHubException as error:
                failure = _convert_error(error)
                if failure.status == 401:
                    self.stop_reason = str(failure)
                is_transient = failure.status == 0 or failure.status >= 500
                # A failed POST may still have created the issue.
                if not is_transient or method == "POST" or is_last_attempt:
                    raise failure from None
                logger.info("retrying %s %s: %s", method, path, failure)
                time.sleep(RETRY_DELAY_SECONDS * attempt)

    def _wait_for_rate_limit(self, points: int) -> None:
        """Block until a request that costs `points` is allowed, and record that cost."""
        with self.lock:
            excess_points = len(self.point_times) + points - MAX_POINTS_PER_MINUTE
            if excess_points > 0 and not self.stop_reason:
                sleep_until(self.point_times[excess_points - 1] + 60)
            while time.monotonic() < self.resume_time and not self.stop_reason:
                sleep_until(self.resume_time)
            if self.stop_reason:
                raise GitHubApiError(self.stop_reason)
            now = time.monotonic()
            self.point_times.extend(now for _ in range(points))

    def _handle_rate_limit(self, retry_after_seconds: float, is_last_attempt: bool) -> None:
        """Pause all requests for `retry_after_seconds`, or stop them if that is too long."""
        logger.info("rate limit reached; GitHub asks for a pause of %.0f s", retry_after_seconds)
        if is_last_attempt or retry_after_seconds > MAX_RATE_LIMIT_WAIT_SECONDS:
            minutes = int(retry_after_seconds // 60) + 1
            self.stop_reason = f"GitHub's rate limit is reached. Run tick again in {minutes} min."
        else:
            self.resume_time = max(self.resume_time, time.monotonic() + retry_after_seconds)


def sleep_until(monotonic_time: float) -> None:
    time.sleep(max(0, monotonic_time - time.monotonic()))


def _convert_error(error: GitHubException) -> GitHubApiError:
    """Return a GitHubApiError that describes `error` and the next step."""
    if not isinstance(error, RequestFailed):
        # The cause's own text can quote a header, and so the token.
        cause = type(error.__cause__).__name__
        return GitHubApiError(f"GitHub did not answer ({cause}). Check the network and GITHUB_API_URL.")
    status = error.response.status_code
    try:
        message = " ".join(error.response.json()["message"].split())[:MAX_ERROR_MESSAGE_LENGTH].rstrip(".")
    except ValueError, LookupError, TypeError, AttributeError:
        message = error.response.raw_response.reason_phrase
    advice = {
        401: "Replace the token.",
        403: "Check the token's permissions for this repo.",
        404: "Check the repo's name, and that the token can see it.",
    }.get(status, "Run tick again later.")
    return GitHubApiError(f"GitHub answered {status}: {message}. {advice}", status)
