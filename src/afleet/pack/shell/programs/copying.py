"""Handlers for programs that copy, move or link files. Their destination depends on what exists on disk."""

from __future__ import annotations

import os

from .invocation import Invocation, get_base_name, is_remote_path

TARGET_OPTIONS = "-t --target-directory"
COMMON_VALUE_OPTIONS = TARGET_OPTIONS + " -S --suffix"
RSYNC_VALUE_OPTIONS = (
    "-e -f -B -T -M --rsh --filter --exclude --include --exclude-from --include-from --files-from --chmod "
    "--chown --log-file --backup-dir --link-dest --compare-dest --copy-dest --temp-dir --partial-dir "
    "--suffix --bwlimit --timeout --port --max-size --min-size --rsync-path --out-format --password-file"
)
MAX_MERGED_ENTRIES = 200  # examined when a directory is copied over another


def describe_cp(invocation: Invocation) -> None:
    invocation.parse_arguments(COMMON_VALUE_OPTIONS)
    is_recursive = invocation.has_option("-r -R -a --recursive --archive")
    keeps_existing = invocation.has_option("-n --no-clobber")
    replaces_symlink = invocation.has_option("--remove-destination")
    for source, destination in _list_transfers(invocation):
        if destination in ("/dev/stdout", "/dev/stderr", "/dev/tty"):
            invocation.add_effects("read", [source])
        elif is_recursive and invocation.is_directory(source):
            _add_merge_effects(invocation, source, destination)
        elif not (keeps_existing and invocation.exists(destination)):
            invocation.add_effects("entry" if replaces_symlink else "write", [destination])


def describe_mv(invocation: Invocation) -> None:
    invocation.parse_arguments(COMMON_VALUE_OPTIONS)
    for source, destination in _list_transfers(invocation):
        invocation.add_effects("tree", [source])
        invocation.add_effects("entry", [destination])


def describe_ln(invocation: Invocation) -> None:
    operands = invocation.parse_arguments(COMMON_VALUE_OPTIONS)
    if len(operands) == 1 and not invocation.has_option(TARGET_OPTIONS):
        operands.append(".")
    if operands and invocation.has_option("-n -h --no-dereference") and invocation.is_symlink(operands[-1]):
        invocation.options["-T"] = []  # the symlink is replaced, even if it points to a directory
    invocation.add_effects("entry", _list_destinations(invocation))


def describe_install(invocation: Invocation) -> None:
    operands = invocation.parse_arguments(COMMON_VALUE_OPTIONS + " -m -o -g -B -f --mode --owner --group")
    if invocation.has_option("-d --directory"):
        invocation.add_effects("write", operands)
    else:
        invocation.add_effects("entry", _list_destinations(invocation))


def describe_scp(invocation: Invocation) -> None:
    operands = invocation.parse_arguments("-P -i -o -F -J -l -c -S")
    if operands and not is_remote_path(operands[-1]):
        invocation.operands = [word.partition(":")[2] if is_remote_path(word) else word for word in operands]
        invocation.add_effects("write", _list_destinations(invocation))


def describe_rsync(invocation: Invocation) -> None:
    operands = invocation.parse_arguments(RSYNC_VALUE_OPTIONS)
    invocation.add_effects("write", invocation.get_values("--log-file"))
    if len(operands) < 2 or invocation.has_option("-n --dry-run --list-only"):
        return
    *sources, target = operands
    if invocation.has_option("--remove-source-files"):
        invocation.add_effects("tree", [source for source in sources if not is_remote_path(source)])
    if is_remote_path(target):
        return
    excluded_names = tuple(pattern.strip("/*") for pattern in invocation.get_values("--exclude"))
    deletes_extraneous = any(option.startswith("--del") for option in invocation.options)
    for source in sources:
        destination = target
        if not source.endswith("/") and (target.endswith("/") or invocation.is_directory(target)):
            destination = os.path.join(target, get_base_name(source.rpartition(":")[2]))
        if invocation.is_directory(source):
            _add_merge_effects(invocation, source, destination, excluded_names, deletes_extraneous)
        else:
            invocation.add_effects(
                "write" if invocation.is_directory(destination) else "entry", [destination]
            )


def _list_transfers(invocation: Invocation) -> list[tuple[str, str]]:
    """Return (source, destination path) for each source operand."""
    sources = invocation.operands
    if target_directories := invocation.get_values(TARGET_OPTIONS):
        target = target_directories[-1]
    elif len(sources) < 2:
        return []
    else:
        *sources, target = sources
        is_target_directory = len(sources) > 1 or target.endswith("/") or invocation.is_directory(target)
        if invocation.has_option("-T --no-target-directory") or not is_target_directory:
            return [(sources[0], target)]
    if invocation.has_option("--parents"):
        return [(source, os.path.join(target, source.lstrip("/"))) for source in sources]
    return [(source, os.path.join(target, get_base_name(source))) for source in sources]


def _list_destinations(invocation: Invocation) -> list[str]:
    return [destination for _, destination in _list_transfers(invocation)]


def _add_merge_effects(
    invocation: Invocation,
    source_root: str,
    destination_root: str,
    excluded_names: tuple[str, ...] = (),
    deletes_extraneous: bool = False,
) -> None:
    """Add the effects of copying one directory over another, entry by entry.

    A single "tree" effect would wrongly include projects below `destination_root` that the copy leaves alone.
    """
    queue = [(source_root, destination_root)]
    for source, destination in queue:  # the loop also visits the entries that it appends
        invocation.add_effects("write", [destination])
        if len(queue) >= MAX_MERGED_ENTRIES:
            continue
        if not invocation.is_directory(source) or not invocation.is_directory(destination):
            continue
        copied_names = _list_names(invocation, source).difference(excluded_names)
        for name in sorted(copied_names)[:MAX_MERGED_ENTRIES]:
            queue.append((f"{source}/{name}", os.path.join(destination, name)))
        if deletes_extraneous:
            deleted_names = _list_names(invocation, destination).difference(copied_names, excluded_names)
            invocation.add_effects(
                "tree", [os.path.join(destination, name) for name in sorted(deleted_names)]
            )


def _list_names(invocation: Invocation, directory: str) -> set[str]:
    try:
        return set(os.listdir(invocation.make_absolute(directory)))
    except OSError:
        return set()


HANDLERS = {
    "cp": describe_cp,
    "mv": describe_mv,
    "ln": describe_ln,
    "install": describe_install,
    "scp": describe_scp,
    "rsync": describe_rsync,
}
