"""Keeps the `slow` and `privileged` markers in step with what a test uses."""

from contextlib import contextmanager

import pytest

# A test that requests one of these, directly or not, is slow: it installs from the network.
SLOW_FIXTURES = {"package_caches"}

running_tests = []


@contextmanager
def track_test(item):
    running_tests.append(item)
    try:
        yield
    finally:
        running_tests.pop()


def require_marker(name):
    """Fail the running test if it lacks the marker `name`. The soak and the benchmarks run no test."""
    if running_tests and not running_tests[-1].get_closest_marker(name):
        pytest.fail(f"{running_tests[-1].nodeid} needs @pytest.mark.{name}")
