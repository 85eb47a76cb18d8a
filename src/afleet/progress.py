"""The callback through which a service reports progress to its interface."""

from collections.abc import Callable

ProgressCallback = Callable[[str], None]
