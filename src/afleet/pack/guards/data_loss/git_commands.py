"""The losses from git commands: which uncommitted files, stash entries and commits each one discards."""

from __future__ import annotations

import os

from ...projects import find_work_tree
from ...shell.programs.git import GLOBAL_VALUE_OPTIONS
from ...shell.programs.options import parse_options
from ...shell.state import UNKNOWN
from ...snapshots.git import STASH_REF, GitError, WorkTree
from .. import HARMLESS_GIT_SUBCOMMANDS
from .git_call import GitCall
from .git_push import check_push
from .locations import Workspace
from .losses import Cause

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ...effects import Command
    from .losses import Losses

VALUE_OPTIONS = "-b -B -c -C -e -s --exclude --source --orphan --create --force-create --pathspec-from-file"
CONFLICT_OPTIONS = "-m --merge --conflict"
STASH_ACTIONS_WITHOUT_RESET = ("list", "show", "pop", "apply", "branch", "create", "store")
MAX_ALIAS_DEPTH = 5


def add_git_losses(commands: list[Command], losses: Losses) -> None:
    """Add the losses from the git commands among `commands`, which run in this order."""
    preceding: list[list[str]] = []
    for command in commands:
        if command.program != "git":
            continue
        options, arguments = parse_options(command.argv, GLOBAL_VALUE_OPTIONS, stop_at_operand=True)
        if not arguments or "--help" in arguments or "-h" in arguments[:2]:
            continue
        try:
            if arguments[0] not in HARMLESS_GIT_SUBCOMMANDS:
                work_tree = _open_work_tree(command.cwd, options, losses)
                arguments = _expand_aliases(arguments, options, work_tree)
                _check_command(work_tree, arguments, preceding, losses)
        except GitError:
            continue  # as outside a repository, where the command itself fails too
        preceding.append(arguments)


def _check_command(
    work_tree: WorkTree, arguments: list[str], preceding: list[list[str]], losses: Losses
) -> None:
    subcommand = arguments[0]
    if subcommand == "push":
        check_push(work_tree, arguments, preceding, losses)
    if subcommand not in HANDLERS:
        return
    locations = losses.locations
    workspace = locations.find_workspace(work_tree.root) or locations.find_workspace(work_tree.cwd)
    if not workspace and locations.is_disposable(work_tree.root):
        return
    cause = Cause(f"git {subcommand}", workspace or Workspace(work_tree.root, None), is_certain=True)
    value_options = "" if subcommand in ("branch", "tag") else VALUE_OPTIONS
    previous_count = losses.item_count
    HANDLERS[subcommand](GitCall(work_tree, arguments, value_options, cause, preceding, losses))
    if not workspace and losses.item_count > previous_count:
        losses.questions.append(
            f"`{cause.name}` would discard work that no commit holds in {work_tree.root}, "
            "which is outside this project."
        )


def _open_work_tree(cwd: str, options: dict[str, list[str]], losses: Losses) -> WorkTree:
    directory = os.path.join(cwd, *options.get("-C", []))
    if UNKNOWN in directory or directory.startswith("/*"):
        directory = losses.cwd  # the likeliest repository
    directory = os.path.realpath(directory)
    location_options = [
        f"{name}={options[name][-1]}" for name in ("--git-dir", "--work-tree") if options.get(name)
    ]
    work_tree = WorkTree(find_work_tree(directory) or "", losses.deadline, directory, location_options)
    if location_options:
        work_tree.root = "".join(work_tree.read_lines("rev-parse", "--show-toplevel"))
    work_tree.root = work_tree.root or directory  # a bare repository, or one that does not exist yet
    return work_tree


def _expand_aliases(arguments: list[str], options: dict[str, list[str]], work_tree: WorkTree) -> list[str]:
    for _ in range(MAX_ALIAS_DEPTH):
        if arguments[0] in HANDLERS or arguments[0] == "push":
            break
        key = f"alias.{arguments[0]}"
        values = [value.partition("=")[2] for value in options.get("-c", []) if value.startswith(key + "=")]
        words = "".join(values[-1:] or work_tree.read_lines("config", "--get", key)).split()
        if not words:
            break
        if words[0].startswith("!"):  # a shell command, which could do anything
            return [SHELL_ALIAS, *words]
        arguments = [word.strip("'\"") for word in words] + arguments[1:]
    return arguments


def _check_shell_alias(call: GitCall) -> None:
    words = {word.strip("!;'\"") for word in call.arguments}
    if words & DISCARDING_WORDS:
        call.cause.is_certain = False
        call.discard_changes([], untracked=True, ignored=True)
        call.discard_stash_entries(None)


def _check_reset(call: GitCall) -> None:
    revision, pathspecs = call.split_revision()
    if call.has_option("--hard --merge"):
        call.discard_changes([], replacement=revision)
    elif not call.has_option("--soft"):
        call.discard_index(pathspecs)
    if revision and call.has_option("--hard --merge --keep"):  # otherwise the files keep the commits' content
        call.move_head(revision)


def _check_checkout(call: GitCall) -> None:
    revision, pathspecs = call.split_revision()
    if call.has_option("-f --force -m --merge -p --patch") or pathspecs:
        # These options recreate a conflict, which discards its staged resolution.
        keeps_index = bool(pathspecs and not revision) and not call.has_option(CONFLICT_OPTIONS)
        call.discard_changes(pathspecs, replacement=revision, keeps_index=keeps_index)
    if not pathspecs:
        _check_branch_change(call, call.get_values("-B"), revision)


def _check_switch(call: GitCall) -> None:
    revision = "".join(call.operands[:1])
    if call.has_option("-f --force --discard-changes -m --merge"):
        call.discard_changes([], replacement=revision)
    _check_branch_change(call, call.get_values("-C --force-create"), revision)


def _check_branch_change(call: GitCall, reset_branches: list[str], revision: str) -> None:
    call.discard_refs([f"refs/heads/{name}" for name in reset_branches], replacement=revision or "HEAD")
    if revision:
        call.discard_overwritten_ignored_files(revision)
        call.leave_detached_head(revision)


def _check_worktree(call: GitCall) -> None:
    names = [f"refs/heads/{name}" for name in call.get_values("-B")]
    call.discard_refs(names, replacement="".join(call.operands[2:3]) or "HEAD")


def _check_restore(call: GitCall) -> None:
    pathspecs = call.get_pathspecs(call.operands)
    is_staged = call.has_option("-S --staged")
    if is_staged and not call.has_option("-W --worktree"):
        call.discard_index(pathspecs)
    else:
        source = "".join(call.get_values("-s --source")[-1:])
        call.discard_changes(
            pathspecs, replacement=source, keeps_index=not (is_staged or call.has_option(CONFLICT_OPTIONS))
        )


def _check_clean(call: GitCall) -> None:
    if call.has_option("-n --dry-run"):
        return
    is_new_repository = any(words[0] == "init" for words in call.preceding)
    if is_new_repository and not find_work_tree(call.work_tree.cwd):
        call.losses.add_paths([call.work_tree.cwd], call.cause)
    else:
        call.discard_untracked(
            call.get_pathspecs(call.operands or ["."]),
            untracked=not call.has_option("-X"),
            ignored=call.has_option("-x -X"),
            directories=call.has_option("-d") or bool(call.operands),
        )


def _check_rm(call: GitCall) -> None:
    if call.has_option("-f --force") and not call.has_option("-n --dry-run"):
        discard = call.discard_index if call.has_option("--cached") else call.discard_changes
        discard(call.get_pathspecs(call.operands))


def _check_stash(call: GitCall) -> None:
    action, *entries = call.operands or [""]
    if action in ("drop", "clear"):
        call.discard_stash_entries(None if action == "clear" else "".join(entries[:1]) or "0")
    elif action not in STASH_ACTIONS_WITHOUT_RESET:
        # git resets a file that is marked assume-unchanged, without putting its changes in the stash.
        pathspecs = call.get_pathspecs(
            entries if action == "push" and not call.has_option("-m --message") else []
        )
        for path in call.work_tree.list_hidden_modifications(pathspecs):
            call.losses.add_file(path, call.cause)


def _check_reflog(call: GitCall) -> None:
    names_stash = call.has_option("--all") or any("stash" in word for word in call.operands)
    if call.operands[:1] in (["expire"], ["delete"], ["drop"]) and names_stash:
        call.discard_stash_entries(None)


def _check_branch(call: GitCall) -> None:
    is_forced = call.has_option("-f --force")
    prefix = "refs/remotes/" if call.has_option("-r --remotes") else "refs/heads/"
    if call.has_option("-D") or (is_forced and call.has_option("-d --delete")):
        call.discard_refs([prefix + name for name in call.operands])
    elif call.has_option("-M -C") or (is_forced and call.has_option("-m -c --move --copy")):
        source = call.operands[0] if len(call.operands) > 1 else "HEAD"
        call.discard_refs([prefix + name for name in call.operands[-1:]], replacement=source)
    elif is_forced and call.operands:
        call.discard_refs([prefix + call.operands[0]], replacement="".join(call.operands[1:2]) or "HEAD")


def _check_tag(call: GitCall) -> None:
    if call.has_option("-d --delete -f --force"):
        call.discard_refs([f"refs/tags/{name}" for name in call.operands])


def _check_update_ref(call: GitCall) -> None:
    name, *values = call.operands or [""]
    replacement = "" if call.has_option("-d") else "".join(values[:1])
    if name == STASH_REF:
        call.discard_stash_entries(None)
    elif name.startswith("refs/"):
        call.discard_refs([name], replacement)


def _check_sequencer(call: GitCall) -> None:
    if call.has_option("--abort --skip"):  # these discard resolved conflicts
        call.discard_changes([])
    subcommand = call.arguments[0]
    if subcommand == "rebase" and call.has_option("--abort"):  # the rebased commits hold earlier resolutions
        call.leave_detached_head("")
    elif subcommand in ("merge", "rebase") and call.operands:
        call.discard_overwritten_ignored_files(call.operands[-1 if subcommand == "merge" else 0])


def _check_pull(call: GitCall) -> None:
    # Only the commits that an earlier fetch brought can be inspected.
    call.discard_overwritten_ignored_files(
        "/".join(call.operands[:2]) if call.operands[1:] else "@{upstream}"
    )


def _check_plumbing(call: GitCall) -> None:
    if call.has_option("-f --force --reset -R --reverse"):
        call.discard_changes([])


def _check_submodule(call: GitCall) -> None:
    if call.has_option("-f --force") or "foreach" in call.operands[:1]:
        words = set(" ".join(call.arguments).split())
        if "foreach" not in words or words & DISCARDING_WORDS - {"submodule"}:
            call.discard_submodule_changes()


def _check_filter_repo(call: GitCall) -> None:
    if call.has_option("-f --force") and not call.has_option("--dry-run --analyze"):
        call.discard_changes([])
        call.losses.questions.append(
            f"`git filter-repo --force` would rewrite the history of {call.work_tree.root}, and delete the "
            "original commits that are not pushed."
        )


SHELL_ALIAS = "alias"  # stands for the subcommand of an alias that starts with "!"
HANDLERS: dict[str, Callable[[GitCall], None]] = {
    SHELL_ALIAS: _check_shell_alias,
    "reset": _check_reset,
    "checkout": _check_checkout,
    "switch": _check_switch,
    "restore": _check_restore,
    "clean": _check_clean,
    "rm": _check_rm,
    "pull": _check_pull,
    "worktree": _check_worktree,
    "stash": _check_stash,
    "reflog": _check_reflog,
    "branch": _check_branch,
    "tag": _check_tag,
    "update-ref": _check_update_ref,
    "submodule": _check_submodule,
    "filter-repo": _check_filter_repo,
    **dict.fromkeys(("merge", "rebase", "cherry-pick", "revert", "am"), _check_sequencer),
    **dict.fromkeys(("read-tree", "checkout-index", "apply"), _check_plumbing),
}
# A shell command that contains one of these may discard anything.
DISCARDING_WORDS = HANDLERS.keys() - {"pull", "worktree"}
