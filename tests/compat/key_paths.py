"""Reduce JSON values to the paths of their keys, such as `[].changes[].action`."""

import re
from collections import defaultdict

TEXT = "<text>"
# These keys are data: file paths and the operating system's name.
VARIABLE_KEY = re.compile(r".*/.*|Linux|Darwin")


def list_key_paths(value, prefix=""):
    if isinstance(value, dict):
        for key, child in value.items():
            path = f"{prefix}.{'*' if VARIABLE_KEY.fullmatch(key) else key}"
            yield path
            yield from list_key_paths(child, path)
    elif isinstance(value, list):
        for child in value:
            yield f"{prefix}[]"
            yield from list_key_paths(child, f"{prefix}[]")


class KeyRecorder:
    """Collects the union of the key paths of each named output."""

    def __init__(self):
        self.paths = defaultdict(set)

    def record(self, name, value):
        assert value, f"{name} is empty, so it shows no keys"
        self.paths[name].update([TEXT] if isinstance(value, str) else list_key_paths(value))
        return value
