"""Apply a local edit of a deployed file to its source in the fleet repo."""

import difflib
import os
from collections.abc import Iterator

from afleet.adopt import overlay_writer, secrets
from afleet.adopt.overlay_writer import ManualEditRequiredError
from afleet.adopt.proposal import AdoptedItem, Proposal
from afleet.pack.converge.compare import is_same_file
from afleet.pack.converge.describe import MAX_DIFF_BYTES
from afleet.pack.converge.messages import Slot
from afleet.pack.converge.step import read_file_state
from afleet.render.builder import BundleBuilder, is_generated_source
from afleet.repo import tree

EXECUTE_BITS = 0o111


def require_no_token(proposal: Proposal, data: bytes) -> None:
    """Raise ManualEditRequiredError if `data` contains a token."""
    if line_number := secrets.find_token_line(proposal, data):
        raise ManualEditRequiredError(
            f"line {line_number} holds a token. Store it with `afleet secret set`, and have "
            "`afleet secret exec` supply it. Mark a made-up one with afleet:allow"
        )


def adopt_local_edit(proposal: Proposal, path: str) -> None:
    """Change the source of the deployed file at `path` so that it renders to the file's current content."""
    actual = read_file_state(path)
    last_deployed = proposal.deployed_targets[path]["slots"][""]
    if not actual:
        raise ManualEditRequiredError(
            f"it was deleted. To stop deploying it, remove {last_deployed['source']} from the fleet repo"
        )
    desired = _get_file_slot(proposal.builder, path)
    if any(slot and is_same_file(slot["value"], actual.value) for slot in (last_deployed, desired)):
        return
    if not desired or desired["value"][0] != last_deployed["value"][0]:
        raise ManualEditRequiredError(
            "the fleet repo has also changed it. Compare with `afleet status --diff`"
        )
    source_path = desired["source"].removeprefix(tree.BUILTIN_PREFIX)
    if is_generated_source(source_path):
        raise ManualEditRequiredError("afleet generates it, so it has no source file to edit")
    require_no_token(proposal, actual.data)

    deployed_data = _get_rendered_content(proposal.builder, path)
    source = proposal.edit.tree[source_path]
    plain_path = source_path.removesuffix(".j2")
    # The source can be replaced if it is a plain copy, or the template that adopt itself would write.
    replaceable_sources = (
        (plain_path, deployed_data),
        proposal.template_converter.convert_file(plain_path, deployed_data),
    )
    if (source_path, source.data) in replaceable_sources:
        destination = _choose_destination(proposal, plain_path)
        destination = overlay_writer.write_overlay_file(proposal, destination, actual.data, actual.mode)
    else:
        patched_path, data = _find_patched_source(proposal, path, source_path, deployed_data, actual.data)
        destination = _choose_destination(proposal, patched_path)
        mode = (source.mode & ~EXECUTE_BITS) | (actual.mode & EXECUTE_BITS)
        proposal.edit.write_file(destination, data, mode)
    proposal.adopted_items.append(AdoptedItem(destination))

    if source.origin.startswith(tree.BUILTIN_PREFIX):
        proposal.add_note(
            f"{destination} now replaces the built-in file, so upgrades will no longer change it."
        )
    if _get_rendered_content(proposal.render_tree(proposal.edit.tree), path) != actual.data:
        proposal.add_note(
            f"{destination} renders to {proposal.paths.shorten_path(path)} with different whitespace. "
            "Deploy with --force once."
        )


def _choose_destination(proposal: Proposal, source_path: str) -> str:
    """Return `source_path`, or the corresponding path in the overlay that --overlay names."""
    if not proposal.requested_overlay:
        return source_path
    if source_path.startswith("overlays/"):
        source_path = source_path.split("/", 2)[2]
    return f"overlays/{proposal.requested_overlay}/{source_path}"


def _get_file_slot(builder: BundleBuilder, path: str) -> Slot | None:
    return builder.targets[path]["slots"].get("") if path in builder.targets else None


def _get_rendered_content(builder: BundleBuilder, path: str) -> bytes:
    slot = _get_file_slot(builder, path)
    return builder.blobs[slot["value"][0]] if slot else b""


def _find_patched_source(
    proposal: Proposal, path: str, source_path: str, deployed_data: bytes, edited_data: bytes
) -> tuple[str, bytes]:
    """Return the path and new content of a source that, once patched, renders `path` as `edited_data`."""
    repo_tree = proposal.edit.tree
    if len(edited_data) < MAX_DIFF_BYTES:
        for candidate in _iter_candidate_sources(repo_tree, source_path):
            source = repo_tree[candidate]
            is_template = candidate.endswith(".j2")
            data = _patch_source(proposal, source.data, deployed_data, edited_data, is_template)
            if data is None:
                continue
            builder = proposal.render_tree(repo_tree | {candidate: source._replace(data=data)})
            rendered_data = _get_rendered_content(builder, path)
            if rendered_data.strip().splitlines() == edited_data.strip().splitlines():
                return candidate, data
    raise ManualEditRequiredError(
        f"the edit changes lines generated from {source_path}. Edit {source_path} instead"
    )


def _iter_candidate_sources(repo_tree: tree.Tree, source_path: str) -> Iterator[str]:
    """Yield `source_path`, and in a layer also its siblings, because a skill joins all of them."""
    yield source_path
    if source_path.startswith("layers/") or "/layers/" in source_path:
        directory = os.path.dirname(source_path)
        yield from (path for path in repo_tree if os.path.dirname(path) == directory and path != source_path)


def _patch_source(
    proposal: Proposal, source_data: bytes, deployed_data: bytes, edited_data: bytes, is_template: bool
) -> bytes | None:
    """Apply the difference between `deployed_data` and `edited_data` to `source_data`.

    Return None if the edit changes a line that the source does not contain literally.
    """
    try:
        source_lines = _split_lines(source_data)
        deployed_lines = _split_lines(deployed_data)
        edited_lines = _split_lines(edited_data)
    except UnicodeDecodeError:
        return None
    source_indexes = _map_line_indexes(deployed_lines, source_lines)
    opcodes = difflib.SequenceMatcher(None, deployed_lines, edited_lines).get_opcodes()
    # In reverse, so that a replacement does not shift the lines that remain to be patched.
    for operation, start, end, edited_start, edited_end in reversed(opcodes):
        if operation == "equal":
            continue
        source_start = _find_source_range(source_indexes, start, end)
        if source_start is None:
            return None
        new_lines = edited_lines[edited_start:edited_end]
        if is_template:
            new_lines = [proposal.template_converter.convert_text(line) for line in new_lines]
        source_lines[source_start : source_start + end - start] = new_lines
    line_ending = "\r\n" if b"\r\n" in source_data else "\n"
    return line_ending.join(source_lines).encode()


def _split_lines(data: bytes) -> list[str]:
    return data.decode("utf-8-sig").replace("\r\n", "\n").split("\n")


def _map_line_indexes(deployed_lines: list[str], source_lines: list[str]) -> dict[int, int]:
    """Map the index of each deployed line that the source contains literally to its index there."""
    blocks = difflib.SequenceMatcher(None, deployed_lines, source_lines, autojunk=False).get_matching_blocks()
    return {
        deployed_start + offset: source_start + offset
        for deployed_start, source_start, size in blocks
        for offset in range(size)
    }


def _find_source_range(source_indexes: dict[int, int], start: int, end: int) -> int | None:
    """Return the source index of the deployed lines `start:end`, or None if they are not contiguous there."""
    if start not in source_indexes:
        follows_source_line = start == end and start - 1 in source_indexes
        return source_indexes[start - 1] + 1 if follows_source_line else None
    source_start = source_indexes[start]
    for offset in range(end - start):
        if source_indexes.get(start + offset) != source_start + offset:
            return None
    return source_start
