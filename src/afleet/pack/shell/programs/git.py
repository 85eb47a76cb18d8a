"""The handler for git: which subcommands modify a repository, and which repository that is."""

from __future__ import annotations

import os

from .invocation import Invocation, get_base_name
from .options import parse_options

GLOBAL_VALUE_OPTIONS = "-C -c --git-dir --work-tree --namespace --config-env"
# These are frequent enough to bypass the rules.
READ_ONLY_SUBCOMMANDS = ("status", "rev-parse", "ls-files", "describe", "log", "diff", "show")
# No alias can replace these, so they need no lookup. A missing one costs only time.
FREQUENT_SUBCOMMANDS = frozenset(
    "status rev-parse ls-files describe log diff show add commit push pull fetch branch checkout switch "  # noqa: SIM905
    "restore stash reset merge rebase tag remote config grep blame worktree clone init rm mv clean".split()
)
WORK_TREE_SUBCOMMANDS = (
    "checkout co restore rm mv reset switch stash clean apply am merge pull rebase revert cherry-pick"
)

# "build ." stands for the repository, which `describe_git` substitutes.
RULES = """
    add stage commit ci merge pull fetch rebase reset revert cherry-pick am checkout co switch restore rm mv
        clean gc prune repack pack-refs update-index update-ref read-tree checkout-index filter-branch
        filter-repo fast-import mergetool citool push: build .;
    add stage rm mv clean prune push read-tree checkout-index: dry -n;
    add stage rm mv clean prune push fetch pull commit ci filter-repo: dry --dry-run;
    commit ci: values -m -F -C -c -t --message --file --author --date;
    commit ci: dry --short --porcelain --long;
    merge: values -m -F -s -X;
    rebase am: dry --show-current-patch;
    clean: values -e --exclude;
    checkout co: values -b -B --orphan;
    restore: values -s --source;
    push: values -o --push-option --repo;
    apply: build --directory or . unless --check --stat --numstat --summary;
    apply: build . if --apply;
    branch: values --sort --format --contains --no-contains --merged --no-merged --points-at;
    branch: build . if 1+ unless -l --list -a -r --all --remotes -v --show-current;
    branch: build . if -d -D -m -M -c -C -u -f --delete --move --copy --set-upstream-to --unset-upstream
        --edit-description;
    tag: values -m -F -u --sort --format --contains --no-contains --merged --no-merged --points-at;
    tag: build . if 1+ unless -l --list -n -v --verify;
    stash: values -m --message;
    stash: build .;
    stash/list stash/show stash/create: dry;
    config: values --type --default;
    config: write -f --file or ~/.gitconfig if -f --file --global;
    config: build . unless -f --file --global --system;
    config: dry --get --get-all --get-regexp --get-urlmatch --get-color -l --list;
    config: dry unless 2+ edit -e --edit --unset --unset-all --remove-section;
    config/get config/list: dry;
    remote/add remote/remove remote/rm remote/rename remote/set-url remote/set-head remote/set-branches
        remote/prune remote/update: build . unless -n --dry-run;
    notes/add notes/append notes/copy notes/edit notes/merge notes/remove notes/prune reflog/expire
        reflog/delete bisect/start bisect/good bisect/bad bisect/new bisect/old bisect/skip bisect/reset
        bisect/run bisect/replay maintenance/run maintenance/start maintenance/register rerere/clear
        rerere/forget sparse-checkout/init sparse-checkout/set sparse-checkout/add sparse-checkout/reapply
        sparse-checkout/disable submodule/add submodule/init submodule/update submodule/deinit submodule/sync
        submodule/set-url submodule/set-branch submodule/absorbgitdirs subtree/add subtree/pull subtree/merge
        lfs/install lfs/uninstall lfs/pull lfs/checkout lfs/untrack lfs/migrate/import: build .;
    lfs/track replace: build . if 1+ unless -l --list;
    symbolic-ref: build . if 2+ -d --delete;
    worktree/add worktree/remove worktree/move worktree/prune worktree/lock worktree/unlock
        worktree/repair: build . unless -n --dry-run;
    worktree/add: values -b -B --reason;
    worktree/add: write first;
    worktree/remove worktree/move: tree first;
    worktree/move: write second;
    submodule/add: values -b --branch --name --depth;
    submodule/add: write second;
    init: values -b --initial-branch --template --object-format;
    init: write first or .;
    clone: values -b -o -c -j -u --branch --origin --config --depth --reference --template --filter --jobs
        --shallow-since;
    clone: write second or download;
    init clone: write --separate-git-dir;
    archive: write -o --output;
    diff log show diff-tree diff-index range-diff: write --output;
    diff: read all if --no-index;
    blame annotate: read existing;
    format-patch: write -o --output-directory --output or . unless --stdout;
    bundle/create: write first;
    merge-file: write first unless -p --stdout;
    checkout-index: write --prefix;
    checkout-index: write . if -a --all unless --prefix;
"""


def describe_git(invocation: Invocation) -> None:
    arguments = invocation.parse_arguments(GLOBAL_VALUE_OPTIONS, stop_at_operand=True)
    if not arguments or "--help" in arguments[:2] or "-h" in arguments[:2]:
        return
    subcommand = arguments[0]
    names_files = any(word.startswith(("--output", "--no-index")) for word in arguments)
    if subcommand in READ_ONLY_SUBCOMMANDS and not names_files:
        return
    from .rules import apply_rules

    invocation.change_directory(invocation.get_values("-C"))
    repository = _get_location(invocation, "--git-dir", "GIT_DIR")
    work_tree = _get_location(invocation, "--work-tree", "GIT_WORK_TREE")
    invocation.argv = ["git", *arguments]
    apply_rules(RULES, invocation)

    placeholder_effect = ("build", invocation.directory or ".")
    if placeholder_effect not in invocation.effects:
        return
    invocation.effects = [effect for effect in invocation.effects if effect != placeholder_effect]
    if subcommand != "checkout-index" or not invocation.has_option("--prefix"):
        invocation.add_effects("build", [repository])
    if subcommand in WORK_TREE_SUBCOMMANDS.split() and work_tree != repository:
        invocation.add_effects("build", [work_tree])
    operands = invocation.operands[1:]
    if subcommand == "push":
        remote_path = _resolve_remote(invocation, operands[0] if operands else "origin")
        if invocation.is_directory(remote_path):
            invocation.add_effects("build", [remote_path])
    elif work_tree == ".":
        _add_file_effects(invocation, subcommand, operands)


def may_be_alias(argv: list[str]) -> bool:
    """Return whether the git command `argv` has a subcommand that is not a frequent built-in one."""
    if argv[1:] and argv[1] in FREQUENT_SUBCOMMANDS:
        return False
    arguments = parse_options(argv, GLOBAL_VALUE_OPTIONS, stop_at_operand=True)[1]
    return bool(arguments) and arguments[0] not in FREQUENT_SUBCOMMANDS


def _get_location(invocation: Invocation, option: str, variable: str) -> str:
    """Return the last value of `option`, or else the environment `variable`, or else "."."""
    values = invocation.get_values(option)
    return values[-1] if values else invocation.env.get(variable) or "."


def _add_file_effects(invocation: Invocation, subcommand: str, paths: list[str]) -> None:
    """Add effects for the individual `paths`, since guards protect files that `git restore` can replace."""
    argv = invocation.argv
    if subcommand in ("checkout", "co"):
        paths = argv[argv.index("--") + 1 :] if "--" in argv else list(filter(invocation.exists, paths))
    elif subcommand == "mv" and paths and invocation.is_directory(paths[-1]):
        *sources, target = paths
        paths = sources + [os.path.join(target, get_base_name(source)) for source in sources]
    elif subcommand not in ("restore", "rm", "mv"):
        return
    is_staged_only = invocation.has_option("-S --staged") and not invocation.has_option("-W --worktree")
    if is_staged_only or invocation.has_option("--cached"):
        return
    for path in paths:
        is_directory = invocation.is_directory(path) and not invocation.is_symlink(path)
        invocation.add_effects("build" if is_directory else "entry", [path])


def _resolve_remote(invocation: Invocation, remote: str) -> str:
    """Return the path that `remote`, a name or a URL, refers to if it is on this machine."""
    repository_root = invocation.find_repository_root(".")
    url = _read_push_url(repository_root, remote) if repository_root else None
    if repository_root and url:
        return os.path.join(repository_root, url.removeprefix("file://"))
    return remote.removeprefix("file://")


def _read_push_url(repository_root: str, remote: str) -> str | None:
    try:
        with open(f"{repository_root}/.git/config", encoding="utf-8", errors="replace") as file:
            config = file.read()
    except OSError:
        return None
    section = config.partition(f'[remote "{remote}"]')[2].partition("\n[")[0]
    settings = {}
    for line in section.splitlines():
        key, _, value = line.partition("=")
        settings[key.strip()] = value.strip()
    return settings.get("pushurl") or settings.get("url")


HANDLERS = {"git": describe_git}
