"""Warn about entries of a remove.yaml that match nothing, which usually indicates a typo."""

import json
from collections.abc import Iterator

from afleet.render import merge, overlays
from afleet.render.overlays import BASE, DOCUMENTS, REMOVE_FILE, OverlayTrees
from afleet.repo.model import PLATFORMS
from afleet.repo.schema import KeyPath
from afleet.repo.tree import Tree
from afleet.repo.validation import ValidationErrors


def warn_about_unmatched_removals(overlay_trees: OverlayTrees, problems: ValidationErrors) -> None:
    for name, overlay_tree in overlay_trees.items():
        if REMOVE_FILE not in overlay_tree:
            continue
        source = overlay_tree[REMOVE_FILE]
        earlier_trees = [tree for other_name, tree in overlay_trees.items() if _can_precede(other_name, name)]
        for document, removals in overlays.load_document(REMOVE_FILE, source, ValidationErrors()).items():
            if not removals:
                continue
            for key_path, removal in _split_removals(removals, (document,)):
                if not any(_has_match(tree, document, removal) for tree in earlier_trees):
                    entry = json.dumps({document: removal}, ensure_ascii=False)
                    message = f"nothing in an earlier overlay matches {entry}. Correct it, or remove it."
                    problems.warn(source.origin, message, key_path)


def _can_precede(other_name: str, name: str) -> bool:
    """Return whether overlay `other_name` can come before overlay `name` on some machine."""
    if name == "all" or (name in PLATFORMS and name != "wsl"):
        return other_name in (BASE, "all") and other_name != name
    return other_name != name


def _split_removals(value: object, key_path: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    """Yield copies of `value` that each contain one key or list entry, with the path of that entry."""
    if isinstance(value, dict):
        for key, entry in value.items():
            for entry_path, removal in _split_removals(entry, (*key_path, key)):
                yield entry_path, {key: removal}
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            yield (*key_path, index), [entry]
    else:
        yield key_path, value


def _has_match(overlay_tree: Tree, document: str, removal: object) -> bool:
    if document == "files" and isinstance(removal, list):
        paths = {path.removesuffix(".j2") for path in overlay_tree} - {*DOCUMENTS, REMOVE_FILE}
        return bool(overlays.match_paths(paths, removal[0]))
    if document + ".j2" in overlay_tree:
        return True  # its content depends on the machine
    if not overlays.is_document(document) or document not in overlay_tree:
        return False
    content = overlays.load_document(document, overlay_tree[document], ValidationErrors())
    return merge.apply_removals(content, removal) != content
