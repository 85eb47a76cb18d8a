"""Poll for a condition that another process brings about."""

import time

MIN_INTERVAL_SECONDS = 0.1
MAX_INTERVAL_SECONDS = 2


def wait_until(condition, timeout=90, description="the condition"):
    """Return the first true result of `condition`, or fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        start_time = time.monotonic()
        if result := condition():
            return result
        end_time = time.monotonic()
        assert end_time < deadline, f"timed out after {timeout} s waiting for {description}"
        # A condition that runs a command would otherwise take the CPU from the process that it waits for.
        time.sleep(min(max(3 * (end_time - start_time), MIN_INTERVAL_SECONDS), MAX_INTERVAL_SECONDS))
