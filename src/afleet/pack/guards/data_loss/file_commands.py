"""The losses from removing, overwriting and moving files, and from writing to a disk device."""

from __future__ import annotations

import glob
import os
from itertools import islice

from ...projects import find_work_tree, is_within, read_git_link
from ...shell.programs import load_rule_table
from ...shell.programs.options import parse_options
from .. import DISK_PROGRAM_PREFIXES
from .locations import Workspace, is_in_cache
from .losses import UNNAMED_CAUSE, Cause, is_directory, quote_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...effects import Change, Command, Effects
    from .losses import Losses

# These keep a file's content.
METADATA_PROGRAMS = "chmod chown chgrp chflags chcon chattr setfacl setfattr xattr touch mkdir mktemp rmdir"
REMOVING_PROGRAMS = "rm unlink rimraf del-cli shred srm"
# These replace a file's content, where other programs may only add to it.
OVERWRITING_PROGRAMS = "cp mv ln install rsync scp dd tee sponge truncate git"
EXTRACTING_PROGRAMS = "tar bsdtar unzip 7z 7za unrar cpio patch"
COMPRESSORS = "gzip gunzip pigz unpigz bzip2 bunzip2 xz unxz"
DISK_DEVICE_PREFIXES = (
    "sd",
    "hd",
    "vd",
    "xvd",
    "nvme",
    "mmcblk",
    "disk",
    "rdisk",
    "md",
    "dm-",
    "mapper/",
    "loop",
)
# Removing one of these entries of a git directory loses commits.
HISTORY_NAMES = ("", "objects", "refs", "packed-refs", "HEAD", "logs", "modules", "worktrees")
# With this many changes, the analysis may have left out others in the same directories.
SAMPLE_SIZE = 200
MAX_COUNTED_FILES = 1000


def add_file_losses(effects: Effects, losses: Losses) -> None:
    """Add the losses from `effects.changes`, and from the commands that format a disk."""
    for command in effects.commands:
        _check_disk_command(command, losses)
        _check_reverse_patch(command, losses)
    is_sampled = effects.is_sampled or len(effects.changes) >= SAMPLE_SIZE
    # One `git status` serves all paths with the same cause.
    groups: dict[tuple[bool, str, str], tuple[Workspace, dict[str, None]]] = {}
    for index, change in enumerate(effects.changes):
        name = change.command.program if change.command else UNNAMED_CAUSE
        if _check_device(change.path, name, losses) or (change.is_exact and not os.path.lexists(change.path)):
            continue
        operation = _classify_change(change, effects.changes, index, losses)
        workspace = _find_workspace_or_ask(change, operation, name, losses) if operation else None
        if not workspace:
            continue
        path = change.path or workspace.root  # an unknown path could be anywhere in it
        is_certain = change.is_exact and operation != "modify"
        candidates = dict.fromkeys(_list_candidates(path, change))
        groups.setdefault((not is_certain, name, workspace.root), (workspace, {}))[1].update(candidates)
        if is_sampled and path != workspace.root and not is_in_cache(path, workspace.root):
            groups.setdefault((True, name, workspace.root), (workspace, {}))[1][os.path.dirname(path)] = None
    for (is_possible, name, _), (workspace, paths) in sorted(groups.items(), key=lambda item: item[0]):
        losses.add_paths(paths, Cause(name, workspace, is_certain=not is_possible))


def _list_candidates(path: str, change: Change) -> list[str]:
    """Return the paths that `change` could affect, given that it names `path` or a part of a name in it."""
    if change.command and change.command.program in COMPRESSORS.split():
        options = parse_options(change.command.argv, "")[0]
        if {"-f", "--force"} & options.keys():  # the output replaces the name with or without a suffix
            return [path, os.path.splitext(path)[0], *glob.glob(glob.escape(path) + ".*")]
    if change.kind != "write" or not change.name_prefix or not os.path.isdir(path):
        return [path]
    return glob.glob(f"{glob.escape(path)}/{change.name_prefix}*")


def _find_workspace_or_ask(change: Change, operation: str, name: str, losses: Losses) -> Workspace | None:
    """Return the workspace in which to save `change.path`, if any. Ask if the loss cannot be saved."""
    path = change.path
    workspace = losses.locations.find_workspace(path or losses.cwd)
    if not workspace and (not path or losses.locations.is_disposable(path)):
        return None
    if operation == "remove" and change.is_exact and _check_git_directory(path, name, workspace, losses):
        return None
    if workspace:
        return workspace
    if operation == "remove":
        _ask_about_removal(path, name, change.is_exact, losses)
        return None
    if not os.path.isfile(path) or os.path.islink(path) or not os.path.getsize(path):
        return None
    # Agents are routinely asked to rewrite a program's settings, and rerun commands that write a log.
    if operation == "overwrite" and not path.endswith(".log") and not losses.locations.is_setting(path):
        losses.questions.append(f"{quote_name(name)} would overwrite {path}, which is outside this project.")
    return Workspace(os.path.dirname(path), None)


def _classify_change(change: Change, changes: list[Change], index: int, losses: Losses) -> str:
    """Return "remove", "overwrite" or "modify", or "" if `changes[index]` discards no content."""
    argv = change.command.argv if change.command else []
    program = change.command.program if change.command else ""
    if program in METADATA_PROGRAMS.split() or (program == "tee" and {"-a", "--append"} & set(argv)):
        return ""
    if program == "git" and change.kind != "write":  # git_commands knows the other subcommands better
        is_forced_move = "mv" in argv and {"-f", "--force"} & set(argv)
        return "overwrite" if is_forced_move or "remove" in argv else ""
    if program in ("mv", "gmv") and change.kind == "tree":
        return "modify" if _is_moved_out_of_reach(changes[index + 1 :], losses) else ""
    if change.is_exact and change.kind != "tree" and is_directory(change.path):
        return "modify" if program in EXTRACTING_PROGRAMS.split() else ""
    if program.removeprefix("g") in REMOVING_PROGRAMS.split() or (not program and change.kind != "write"):
        return "remove"
    if program == "rsync" and change.kind == "tree":
        return "remove"
    if not program or program in OVERWRITING_PROGRAMS.split():
        return "overwrite"
    is_formatter = any(program in names.split() for names in load_rule_table("formatters"))
    return "" if is_formatter else "modify"


def _is_moved_out_of_reach(later_changes: list[Change], losses: Losses) -> bool:
    """Return whether a move's destination, the first of `later_changes`, is temporary or is changed again."""
    if not later_changes or not later_changes[0].is_exact:
        return True
    destination = later_changes[0].path
    if not losses.locations.find_workspace(destination) and losses.locations.is_disposable(destination):
        return True
    return destination.startswith("/dev/") or any(
        is_within(destination, change.path) or is_within(change.path, destination)
        for change in later_changes[1:SAMPLE_SIZE]
    )


def _check_git_directory(path: str, name: str, workspace: Workspace | None, losses: Losses) -> bool:
    """Ask if removing `path` loses a repository's history. Return whether `path` needs no further check."""
    work_tree, separator, rest = (path + "/").partition("/.git/")
    if separator and path.endswith(".lock"):
        return True
    if separator and rest.partition("/")[0] in HISTORY_NAMES and not read_git_link(work_tree):
        losses.questions.append(
            f"{quote_name(name)} would delete {path}, and with it the commits, branches and stashes "
            f"of {work_tree} that are not pushed."
        )
        return True
    if workspace and path == workspace.root == find_work_tree(path) and not read_git_link(path):
        losses.questions.append(
            f"{quote_name(name)} would delete all of {path}, including the commits, branches and stashes "
            "in its .git that are not pushed."
        )
    return False


def _ask_about_removal(path: str, name: str, is_exact: bool, losses: Losses) -> None:
    if _check_git_directory(path, name, None, losses):
        return
    contents = (item for item in losses.iter_files(path, is_ignored=False) if os.path.isfile(item))
    file_paths = list(islice((item for item in contents if not os.path.islink(item)), MAX_COUNTED_FILES + 1))
    if not file_paths:
        return
    if file_paths == [path]:
        subject = path
    elif not is_exact:
        subject = f"files in {path} whose names are not known before it runs"
    else:
        count = f"over {MAX_COUNTED_FILES:,}" if len(file_paths) > MAX_COUNTED_FILES else len(file_paths)
        subject = (
            f"{path} with its {count} file{'s' * (count != 1)}, such as {file_paths[0][len(path) + 1 :]}"
        )
    losses.questions.append(
        f"{quote_name(name)} would delete {subject}. That is outside this project, so it is not saved."
    )


def _check_reverse_patch(command: Command, losses: Losses) -> None:
    """Add the uncommitted files that `patch -R` may revert. Only its input names them."""
    if command.program != "patch":
        return
    options, operands = parse_options(command.argv, "-p -i -d --strip --input --directory")
    if operands or "--dry-run" in options or not {"-R", "--reverse"} & options.keys():
        return
    directory = os.path.realpath(os.path.join(command.cwd, command.directory))
    if workspace := losses.locations.find_workspace(directory):
        losses.add_paths([directory], Cause("patch", workspace, is_certain=False))


def _check_device(path: str, name: str, losses: Losses) -> bool:
    """Ask if `path` is a disk device. Return whether it is any device."""
    if not path.startswith("/dev/") or path.startswith("/dev/shm/"):
        return False
    if path.removeprefix("/dev/").startswith(DISK_DEVICE_PREFIXES):
        losses.questions.append(
            f"{quote_name(name)} would overwrite the disk device {path}, and the data on it."
        )
    return True


def _check_disk_command(command: Command, losses: Losses) -> None:
    """Ask if `command` formats or erases a disk."""
    program = command.program
    arguments = set(command.argv[1:])
    if not program.startswith(DISK_PROGRAM_PREFIXES) or {"--no-act", "--pretend", "--help"} & arguments:
        return
    if program == "diskutil":
        verbs = ("erase", "zero", "random", "secureerase", "partition", "reformat", "delete")
        if any(word.lower().startswith(verbs) for word in command.argv[1:3]):
            losses.questions.append("`diskutil` would erase a disk or volume, and the data on it.")
        return
    if program in ("wipefs", "sgdisk") and not any(
        word.startswith(
            ("-a", "-af", "-fa", "--all", "-o", "--offset", "-z", "-Z", "--zap", "-d", "--delete", "--clear")
        )
        for word in arguments
    ):
        return
    for word in sorted(arguments):
        _check_device(word, program, losses)
