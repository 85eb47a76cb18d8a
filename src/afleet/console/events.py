"""The server-sent events that tell open pages to refresh."""

import time
from collections.abc import AsyncIterator

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from afleet.overview.data_version import get_data_version
from afleet.overview.remote_fetch import request_fetch

POLL_SECONDS = 0.5
FETCH_INTERVAL_SECONDS = 15  # while a page is open
REFRESH_INTERVAL_SECONDS = 30  # a relative time such as "2 min ago" changes even if the data does not


def stream_changes(repo: str) -> StreamingResponse:
    return StreamingResponse(
        _generate_events(repo), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"}
    )


async def _generate_events(repo: str) -> AsyncIterator[str]:
    # The first event is sent immediately, because the data may have changed since the page was rendered.
    sent_version = None
    next_refresh_time = 0.0
    next_fetch_time = 0.0
    while True:
        if time.monotonic() > next_fetch_time:
            next_fetch_time = time.monotonic() + FETCH_INTERVAL_SECONDS
            request_fetch()
        version = await run_in_threadpool(get_data_version, repo)
        if version != sent_version or time.monotonic() > next_refresh_time:
            sent_version = version
            next_refresh_time = time.monotonic() + REFRESH_INTERVAL_SECONDS
            yield "data: changed\n\n"
        await anyio.sleep(POLL_SECONDS)
