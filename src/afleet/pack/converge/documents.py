"""Parse a shared file into a document whose slots can be read and changed individually."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Callable, Protocol

from . import slots
from .slots import ABSENT

if TYPE_CHECKING:
    from ..json_types import JsonObject

# Claude Code drops any other key from a hook entry when it saves its settings.
HOOK_KEYS = {"type", "command", "args", "url", "prompt", "if", "timeout", "async", "asyncRewake"}


class DocumentParseError(Exception):
    """The file is not valid in its format. Callers must never treat such a file as empty."""


class UnsupportedFormatError(DocumentParseError):
    """The format needs a library that only a full afleet installation has."""


class Document(Protocol):
    @property
    def content(self) -> object:
        """The parsed content, which is falsy for an empty document."""

    def get(self, slot: str, expected: object) -> Any:
        """Return the value of `slot`, or ABSENT. `expected` supplies what the file does not store."""

    def put(self, slot: str, value: object) -> None: ...

    def remove(self, slot: str) -> None: ...

    def dump(self) -> bytes: ...

    def list_comments(self) -> list[str]:
        """Return the comments that the result of `dump` would contain."""


class TreeDocument:
    """Slots in nested maps and lists.

    `created_paths` has the key paths of the containers that afleet created, and is updated in place.
    """

    def __init__(self, content: object, created_paths: list[list[str]]) -> None:
        if not isinstance(content, dict):
            raise DocumentParseError("its top level is not a map")
        self.content: JsonObject = content
        self.created_paths = created_paths

    def list_comments(self) -> list[str]:
        return []

    def _get_container(self, key_path: list[str], container_type: type, create: bool = False) -> Any:
        """Return the map or list at `key_path`. Without `create`, a missing one is returned as empty."""
        node = self.content
        for depth, key in enumerate(key_path, 1):
            expected_type = container_type if depth == len(key_path) else dict
            if key not in node:
                if not create:
                    return container_type()
                node[key] = expected_type()
                if key_path[:depth] not in self.created_paths:
                    self.created_paths.append(key_path[:depth])
            node = node[key]
            if not isinstance(node, expected_type):
                type_name = "map" if expected_type is dict else "list"
                raise DocumentParseError(f"{'.'.join(key_path[:depth])} is not a {type_name}")
        return node

    def _find_hook_groups(self, key_path: list[str], matcher: str | None) -> list[JsonObject]:
        return [
            group
            for group in self._get_container(key_path, list)
            if isinstance(group, dict)
            and isinstance(group.get("hooks"), list)
            and (group.get("matcher") or "*") == (matcher or "*")
        ]

    def _find_hook(self, slot: str) -> tuple[JsonObject, int] | None:
        """Return the group that contains the hook `slot`, and the hook's index in that group."""
        _, key_path, (matcher, action) = slots.parse_slot(slot)
        for group in self._find_hook_groups(key_path, matcher):
            for index, entry in enumerate(group["hooks"]):
                if isinstance(entry, dict) and slots.get_hook_action(entry) == action:
                    return group, index
        return None

    def get(self, slot: str, expected: object) -> object:
        kind, key_path, identity = slots.parse_slot(slot)
        if kind == "item":
            return identity if identity in self._get_container(key_path, list) else ABSENT
        if kind == "hook":
            return self._get_hook(slot, expected)
        value = self._get_container(key_path[:-1], dict).get(key_path[-1], ABSENT)
        return expected if kind == "container" and value is not ABSENT else value

    def _get_hook(self, slot: str, expected: object) -> object:
        """Return the hook's entry, with the keys of `expected` that Claude Code would have dropped."""
        location = self._find_hook(slot)
        if not location:
            return ABSENT
        group, index = location
        expected_entry = expected if isinstance(expected, dict) else {}
        dropped = {name: value for name, value in expected_entry.items() if name not in HOOK_KEYS}
        return {**dropped, **group["hooks"][index]}

    def put(self, slot: str, value: object) -> None:
        kind, key_path, identity = slots.parse_slot(slot)
        if kind in slots.KEY_KINDS:
            self._get_container(key_path[:-1], dict, create=True)[key_path[-1]] = value
        elif kind == "container":
            self._get_container(key_path, type(value), create=True)
        elif kind == "item":
            self._get_container(key_path, list, create=True).append(value)
        elif location := self._find_hook(slot):
            group, index = location
            group["hooks"][index] = value
        elif groups := self._find_hook_groups(key_path, identity[0]):
            groups[-1]["hooks"].append(value)
        else:
            group = {} if identity[0] is None else {"matcher": identity[0]}
            self._get_container(key_path, list, create=True).append({**group, "hooks": [value]})

    def remove(self, slot: str) -> None:
        kind, key_path, identity = slots.parse_slot(slot)
        if kind in slots.KEY_KINDS:
            del self._get_container(key_path[:-1], dict)[key_path[-1]]
            if key_path in self.created_paths:
                self.created_paths.remove(key_path)
            key_path = key_path[:-1]
        elif kind == "item":
            self._get_container(key_path, list).remove(identity)
        elif kind == "hook" and (location := self._find_hook(slot)):
            group, index = location
            del group["hooks"][index]
            if not group["hooks"]:
                self._get_container(key_path, list).remove(group)
        self._prune_containers(key_path)

    def _prune_containers(self, key_path: list[str]) -> None:
        """Remove the container at `key_path` and then its ancestors, while empty and created by afleet."""
        while key_path in self.created_paths:
            parent = self._get_container(key_path[:-1], dict)
            if parent.get(key_path[-1]):
                break
            parent.pop(key_path[-1], None)
            self.created_paths.remove(key_path)
            key_path = key_path[:-1]


class JsonDocument(TreeDocument):
    def __init__(self, data: bytes | None, created_paths: list[list[str]]) -> None:
        self.data = b"{\n  }\n" if data is None else data
        try:
            super().__init__(json.loads(self.data), created_paths)
        except (ValueError, RecursionError) as error:
            cause = error if data else "the file is empty"
            raise DocumentParseError(f"it is not valid JSON ({cause})") from None

    def dump(self) -> bytes:
        """Serialize the content with the file's existing indentation and line endings."""
        second_line = self.data.partition(b"\n")[2].lstrip(b"\r\n")
        indent_length = len(second_line) - len(second_line.lstrip(b" \t"))
        indent = second_line[:indent_length].decode() or "  "
        text = json.dumps(self.content, indent=indent, ensure_ascii=False)
        if self.data.endswith(b"\n"):
            text += "\n"
        if b"\r\n" in self.data:
            text = text.replace("\n", "\r\n")
        # Claude Code's truncated strings can contain a lone surrogate, which is written back as an escape.
        return text.encode(errors="backslashreplace")


class LinesDocument:
    """A text file in which each slot is one line."""

    def __init__(self, data: bytes | None, created_paths: list[list[str]]) -> None:
        data = data or b""
        self.content = data.splitlines()
        self.newline = b"\r\n" if b"\r\n" in data else b"\n"

    def get(self, slot: str, expected: object) -> object:
        return expected if str(expected).encode() in self.content else ABSENT

    def put(self, slot: str, value: object) -> None:
        self.content.append(str(value).encode())

    def remove(self, slot: str) -> None:
        _, _, line = slots.parse_slot(slot)
        self.content.remove(line.encode())

    def dump(self) -> bytes:
        return b"".join(line + self.newline for line in self.content)

    def list_comments(self) -> list[str]:
        return []


def _load_jsonc(data: bytes | None, created_paths: list[list[str]]) -> Document:
    from .jsonc import JsoncDocument

    return JsoncDocument(data, created_paths)


def _load_block(data: bytes | None, created_paths: list[list[str]]) -> Document:
    from .block import BlockDocument

    return BlockDocument(data, created_paths)


# A full afleet installation adds "toml" and "yaml"; see deploy/formats.
FORMATS: dict[str, Callable[[bytes | None, list[list[str]]], Document]] = {
    "json": JsonDocument,
    "jsonc": _load_jsonc,
    "lines": LinesDocument,
    "block": _load_block,
}


def load_document(file_format: str, data: bytes | None, created_paths: list[list[str]]) -> Document:
    """Parse `data`, which is None for a missing file, as `file_format`."""
    if file_format not in FORMATS:
        raise UnsupportedFormatError(
            f"{file_format.upper()} needs this afleet on the machine, which a full deploy installs"
        )
    return FORMATS[file_format](data, created_paths)
