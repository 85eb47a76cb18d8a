"""The instruction files of this machine as they will be after the next deploy."""

import bisect
import hashlib
import os
from contextlib import suppress
from typing import NamedTuple

from afleet.pack import files
from afleet.pack.converge.receipt import ReceiptStore, create_empty_receipt
from afleet.render.builder import BundleBuilder


class InstructionFile(NamedTuple):
    path: str
    data: bytes
    source: str | None  # None if afleet does not manage the file


class InstructionFiles:
    """Reads a rendered file from `builder`, and any other file or a local edit from the disk."""

    def __init__(self, builder: BundleBuilder) -> None:
        self._builder = builder
        self._deployed = (ReceiptStore(builder.paths.state).load() or create_empty_receipt())["targets"]
        self._rendered_paths = sorted(
            path for path, target in builder.targets.items() if target["format"] == "file"
        )

    def read_file(self, path: str) -> InstructionFile | None:
        data = None
        with suppress(OSError):  # Claude Code also skips an unreadable file
            data = files.read_file(path) if os.path.isfile(path) else None
        slot = self._deployed[path]["slots"].get("") if path in self._deployed else None
        is_as_deployed = bool(
            slot and data is not None and hashlib.sha256(data).hexdigest() == slot["value"][0]
        )
        if "" in self._builder.targets.get(path, {"slots": {}})["slots"]:
            rendered = self._builder.get_file(path)
            if slot and data is not None and not is_as_deployed:  # a deploy keeps the local edit
                return InstructionFile(path, data, rendered.origin)
            return InstructionFile(path, rendered.data, rendered.origin)
        return None if data is None or is_as_deployed else InstructionFile(path, data, None)

    def list_rendered_paths(self, directory: str) -> list[str]:
        # "0" is the character after "/".
        start, end = (bisect.bisect_left(self._rendered_paths, directory + suffix) for suffix in "/0")
        return self._rendered_paths[start:end]

    def list_markdown_paths(self, directory: str) -> list[str]:
        """Return the Markdown files at any depth below `directory`, following symlinks."""
        paths = set(self.list_rendered_paths(directory))
        visited_directories = set()
        for parent, directory_names, names in os.walk(directory, followlinks=True):
            if (real_path := os.path.realpath(parent)) in visited_directories:
                directory_names.clear()
                continue
            visited_directories.add(real_path)
            paths.update(f"{parent}/{name}" for name in names)
        return sorted(path for path in paths if path.endswith(".md"))

    def list_skill_paths(self, directory: str) -> list[str]:
        """Return the possible paths of SKILL.md, one level below `directory`."""
        names = {path[len(directory) + 1 :].partition("/")[0] for path in self.list_rendered_paths(directory)}
        with suppress(OSError):
            names.update(os.listdir(directory))
        return [f"{directory}/{name}/SKILL.md" for name in sorted(names)]
