"""The losses from `git push`, which lie on the remote and cannot be saved."""

from __future__ import annotations

from ...shell.programs.options import parse_options
from ...shell.state import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...snapshots.git import WorkTree
    from .losses import Losses


def check_push(work_tree: WorkTree, arguments: list[str], preceding: list[list[str]], losses: Losses) -> None:
    """Add a question for each remote ref that the push would delete or overwrite."""
    options, operands = parse_options(arguments, "-o --push-option --repo --receive-pack --exec")

    def has_option(short_name: str, long_name: str) -> bool:
        return any(name == short_name or (len(name) > 3 and long_name.startswith(name)) for name in options)

    if has_option("-n", "--dry-run"):
        return
    # A URL may contain a password.
    remote = operands[0] if operands and operands[0].replace("-", "").isalnum() else ""
    location = f'the remote "{remote}"' if remote else "the remote"
    if has_option("", "--mirror") or has_option("", "--prune"):
        losses.questions.append(f"`git push` would delete every branch on {location} that this clone lacks.")
        return
    has_lease = any(name.startswith("--force-w") for name in options)
    may_have_diverged = any(
        "--amend" in words or words[0] not in ("add", "commit", "status", "log", "diff")
        for words in preceding
    )
    for refspec in operands[1:] or ["HEAD"]:
        source, colon, target = refspec.removeprefix("+").partition(":")
        is_forced = has_option("-f", "--force") or refspec.startswith("+")
        is_deletion = has_option("-d", "--delete") or bool(colon and target and not source)
        if not (is_deletion or is_forced or has_lease):
            continue
        branch = target or source
        if branch == "HEAD":
            branch = "".join(work_tree.read_lines("branch", "--show-current")) or branch
        branch = branch.removeprefix("refs/heads/")
        name = f'"{branch}"' if UNKNOWN not in branch else "a branch"
        if is_deletion:
            losses.questions.append(
                f"`git push` would delete {name} on {location}, with any commits only it holds."
            )
            continue
        lost_count = _count_overwritten_commits(
            work_tree, source, f"refs/remotes/{remote or 'origin'}/{branch}"
        )
        if lost_count:
            loss = f"{lost_count} commit{'s' * (lost_count > 1)} that this branch lacks"
        elif is_forced or may_have_diverged or lost_count is None:
            loss = "any commits there that this branch lacks"
        else:
            continue  # with a lease, git refuses the push if the remote has commits that are not known here
        losses.questions.append(f"A force push would overwrite {name} on {location}, and discard {loss}.")


def _count_overwritten_commits(work_tree: WorkTree, source: str, tracking_ref: str) -> int | None:
    """Return the number of commits in `tracking_ref` that `source` lacks, or None if either is unknown."""
    new_tip, old_tip = work_tree.resolve_revision(source), work_tree.resolve_revision(tracking_ref)
    return (
        int(work_tree.run("rev-list", "--count", f"{new_tip}..{old_tip}", "--"))
        if new_tip and old_tip
        else None
    )
