"""`afleet adopt`, and the hidden `afleet seal`, which a deploy calls to encrypt its backups."""

import sys
lazy from itertools import groupby

from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler, require_confirmation
from afleet.cli.output import announce_work, colorize, print_json, print_line
from afleet.profiles.selection import add_profile_option
lazy from afleet.adopt import service
lazy from afleet.adopt.proposal import Proposal
lazy from afleet.deploy.report import DIFF_COLOURS
lazy from afleet.vault import backups, keys

EXAMPLE = "afleet adopt --dry-run --diff\nafleet adopt CLAUDE.md\nafleet adopt settings.json model"
MAX_LISTED_KEYS = 6


def add_adopt_arguments(parser: Parser) -> None:
    register_handler(parser, run_adopt, EXAMPLE, json=True, yes=True)
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="one file or directory; default: the whole setup"
    )
    parser.add_argument("key", nargs="?", metavar="KEY", help="one key of settings.json or ~/.claude.json")
    parser.add_argument("--dry-run", "-n", action="store_true", help="show the preview and change nothing")
    parser.add_argument("--diff", action="store_true", help="show the lines that change in the fleet repo")
    parser.add_argument("--overlay", metavar="NAME", help="the overlay to write to")
    parser.add_argument(
        "--remove-missing",
        action="store_true",
        help="also stop deploying to this machine the files and keys that it lacks",
    )


def run_adopt(args: Args) -> None:
    root = get_repo_root(args)
    if not args.path:
        announce_work("Reading this machine's setup")
    proposal = service.propose_adoption(root, args.path, args.key, args.overlay, args.remove_missing)
    if not args.json:
        _print_preview(proposal, args.diff)
    message = "Nothing was changed." if proposal.adopted_items else "There is nothing to adopt."
    should_apply = bool(proposal.adopted_items) and not args.dry_run
    if should_apply:
        require_confirmation(args, f"Commit this to {root}?")
        announce_work("Validating and committing")
        recovery_file = service.apply_proposal(root, proposal)
        message = add_profile_option("Committed. Next: afleet deploy")
        if recovery_file:
            message += "\n" + keys.format_recovery_key_notice(recovery_file)
    elif not args.dry_run:
        claim_count = service.claim_unchanged_items(root, proposal)
        if claim_count:
            message += f"\n{claim_count} of your files and keys are in the repo already, and now follow it."
    if args.json:
        print_json({**proposal.build_summary(args.diff), "applied": should_apply, "message": message})
    else:
        print_line(message)


def _print_preview(proposal: Proposal, include_diffs: bool) -> None:
    for source, items in groupby(sorted(proposal.adopted_items), key=lambda item: item.source):
        adopted_keys = [item.key for item in items if item.key]
        print(colorize("take  ", "green"), colorize(_format_source(source, adopted_keys)))
    for name, secret in proposal.secrets.items():
        readers = ", ".join(secret.scope.machines + secret.scope.overlays)
        print(colorize("secret", "green"), colorize(f"{name}, encrypted for {readers}"))
    for label, reason in proposal.skipped_items.items():
        print(colorize("leave ", "yellow"), colorize(f"{label}: {reason}"))
    for note in proposal.notes:
        print(colorize("note  ", "cyan"), colorize(note))
    if include_diffs:
        for path, diff in proposal.build_diffs().items():
            print("\n" + colorize(path, "bold"))
            print("\n".join(colorize(line, DIFF_COLOURS.get(line[:1], "")) for line in diff.splitlines()))


def _format_source(source: str, adopted_keys: list[str]) -> str:
    if not adopted_keys:
        return source
    line = f"{source}: {', '.join(adopted_keys[:MAX_LISTED_KEYS])}"
    if len(adopted_keys) > MAX_LISTED_KEYS:
        line += f" and {len(adopted_keys) - MAX_LISTED_KEYS} more"
    return line


def add_seal_arguments(parser: Parser) -> None:
    register_handler(parser, run_seal, "afleet seal < FILE > FILE.age")
    parser.add_argument("--open", metavar="SHA256", help="decrypt a backup whose plaintext has this digest")


def run_seal(args: Args) -> None:
    data = sys.stdin.buffer.read()
    sys.stdout.buffer.write(
        backups.decrypt_backup(data, args.open) if args.open else backups.encrypt_backup(data)
    )
