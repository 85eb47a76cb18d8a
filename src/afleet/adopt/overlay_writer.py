"""Write to an overlay: its files, the keys of its JSON documents, and its remove.yaml."""

import json
import re
from typing import Any

from afleet.adopt import templating
from afleet.adopt.proposal import Proposal
from afleet.pack.converge import slots
from afleet.pack.converge.documents import DocumentParseError, JsonDocument
from afleet.pack.converge.slots import ABSENT
from afleet.render.overlays import BASE, REMOVE_FILE
from afleet.repo import formats

# A Jinja expression in place of a value is invalid JSON, so it is wrapped in a string that starts with NUL.
STRING_OR_EXPRESSION = re.compile(r'"(?:\\.|[^"\\])*"|(\{\{.*?\}\})')
WRAPPED_EXPRESSION = re.compile(r'"\\u0000((?:\\.|[^"\\])*)"')


class ManualEditRequiredError(Exception):
    """An item cannot be adopted automatically. The message gives the reason and the next step."""


def write_overlay_file(proposal: Proposal, path: str, data: bytes, mode: int) -> str:
    """Store `data` at `path`, or as the template `path`.j2 if it needs one. Return the stored path."""
    stored_path, content = proposal.template_converter.convert_file(path, data)
    # Remove the file's other form, so that the overlay never has both a plain file and its template.
    template_path = path + ".j2"
    if stored_path != template_path:
        _remove_repo_file(proposal, template_path)
    elif not path.endswith(".j2"):
        _remove_repo_file(proposal, path)
    proposal.edit.write_file(stored_path, content, mode & 0o755 | 0o600)
    return stored_path


def _remove_repo_file(proposal: Proposal, path: str) -> None:
    """Remove `path` from the fleet repo, unless it is missing or built in."""
    source = proposal.edit.tree.get(path)
    if source and source.origin == path:
        proposal.edit.remove_file(path)


class OverlayDocument:
    """An overlay's settings.json or mcp.json. It becomes a template when a value has the home directory."""

    def __init__(self, proposal: Proposal, overlay: str, name: str) -> None:
        self.proposal = proposal
        self.plain_path = name if overlay == BASE else f"overlays/{overlay}/{name}"
        self.is_template = self.plain_path + ".j2" in proposal.edit.tree
        self.has_shell_commands = name.endswith("settings.json")
        source = proposal.edit.tree.get(self.path)
        data = source.data if source else None
        if data and self.is_template:
            data = STRING_OR_EXPRESSION.sub(_wrap_expression, formats.decode_text(data)).encode()
        try:
            self.json = JsonDocument(data, [])
        except DocumentParseError:
            raise ManualEditRequiredError(
                f"{self.path} is a template with logic. Add it there by hand"
            ) from None

    @property
    def path(self) -> str:
        return self.plain_path + ".j2" if self.is_template else self.plain_path

    def set_slot(self, slot: str, value: object) -> None:
        """Set `slot` to `value`, or delete it if `value` is ABSENT."""
        is_removal = value is ABSENT
        if not self.is_template and not is_removal:
            serialized = json.dumps([slot, value], ensure_ascii=False)
            if self.proposal.template_converter.path_pattern.search(serialized):
                self.is_template = True
                self.json.content = templating.escape_value(self.json.content)
        if self.is_template:
            slot, value = self._convert_to_template(slot, value)
        try:
            existing_value = self.json.get(slot, {} if is_removal else value)
            # A deployed slot that the parsed template lacks has a generated key.
            has_generated_key = is_removal and existing_value is ABSENT
            if has_generated_key or (self.is_template and templating.has_user_logic(existing_value)):
                raise ManualEditRequiredError(
                    f"{self.path} generates it with template logic. Change it there by hand"
                )
            if is_removal:
                self.json.remove(slot)
            else:
                self.json.put(slot, value)
        except DocumentParseError as error:
            raise ManualEditRequiredError(f"in {self.path}, {error}. Change it there by hand") from None

    def save(self) -> None:
        data = self.json.dump()
        if self.is_template:
            data = WRAPPED_EXPRESSION.sub(_unwrap_expression, data.decode()).encode()
            _remove_repo_file(self.proposal, self.plain_path)
        self.proposal.edit.write_file(self.path, data)

    def _convert_to_template(self, slot: str, value: object) -> tuple[str, object]:
        """Return `slot` and `value` as a template spells them."""
        converter = self.proposal.template_converter
        kind, key_path, identity = slots.parse_slot(slot)
        key_path = converter.convert_value(key_path)
        if kind == "hook":
            return self._convert_hook(key_path[1], identity, value)
        if value is not ABSENT:
            value = converter.convert_value(value, self.has_shell_commands, key_path[-1])
        if kind == "item":
            return slots.make_item_slot(
                key_path, converter.convert_value(identity, self.has_shell_commands)
            ), value
        if kind == "key":
            return slots.make_key_slot(key_path), value
        return slots.make_container_slot(key_path), value

    def _convert_hook(self, event: str, identity: list[Any], value: object) -> tuple[str, object]:
        converter = self.proposal.template_converter
        matcher, action = identity
        uses_shell = not any(isinstance(part, list) for part in action)  # a list is the hook's `args`
        if value is ABSENT:
            hook = converter.convert_value(dict(zip(("command", "args"), action, strict=False)), uses_shell)
            return slots.make_hook_slot(event, converter.convert_value(matcher), hook), ABSENT
        hook = converter.convert_value(value, uses_shell)
        return slots.make_hook_slot(event, converter.convert_value(matcher), hook), hook


def _wrap_expression(match: re.Match[str]) -> str:
    expression = match[1]
    return json.dumps("\0" + expression) if expression else match[0]


def _unwrap_expression(match: re.Match[str]) -> str:
    return str(json.loads(f'"{match[1]}"'))


def add_removal(proposal: Proposal, overlay: str, key_path: list[str], list_item: object = ABSENT) -> str:
    """Add `key_path`, or only `list_item` of the list there, to the remove.yaml of `overlay`.

    Return the path of that file.
    """
    path = f"overlays/{overlay}/{REMOVE_FILE}"
    if path + ".j2" in proposal.edit.tree:
        raise ManualEditRequiredError(f"{path}.j2 is a template. Add it there by hand")
    source = proposal.edit.tree.get(path)
    removals = formats.parse_yaml(source.data) if source else None
    node = removals or {}
    for depth, key in enumerate(key_path):
        if isinstance(node, list):  # a list of key names, which must remain a list
            key_path = key_path[:depth]
            list_item = key
            break
        node = node.get(key, {})
        if node is None:  # the whole subtree is already removed
            return path
    if list_item is ABSENT:
        proposal.edit.set_key(path, key_path, None)
        return path
    removed_items = list(node) if isinstance(node, list) else []
    if list_item not in removed_items:
        removed_items.append(list_item)
    proposal.edit.set_key(path, key_path, removed_items)
    return path
