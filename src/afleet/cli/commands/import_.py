"""`afleet import`: import a shell-script Agent Fleet repo, or a fleet.yaml."""

import os
import sys
lazy import functools
lazy import getpass

from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler
from afleet.cli.output import print_advice, print_json, print_line
lazy from afleet.importers.report import ImportReport
lazy from afleet.importers.service import import_path
lazy from afleet.secrets.service import MAX_SECRET_BYTES, strip_typed_line
lazy from afleet.vault.keys import format_recovery_key_notice

DEFAULT_PBKDF2_ROUNDS = 100_000
MAX_LISTED_NAMES = 10  # of each kind


def add_import_arguments(parser: Parser) -> None:
    example = (
        "afleet import ~/agent-fleet --dry-run\n"
        "afleet import ~/agent-fleet < passphrase.txt\n"
        "afleet import fleet.yaml"
    )
    register_handler(parser, run_import, example, json=True)
    parser.add_argument("path", metavar="PATH", help="a shell-script Agent Fleet repo, or a fleet.yaml")
    parser.add_argument("--dry-run", action="store_true", help="show what it would add, and change nothing")
    vault = parser.add_mutually_exclusive_group()
    vault.add_argument("--passphrase-file", metavar="FILE", help="for the vault; default: a prompt, or stdin")
    vault.add_argument("--no-vault", action="store_true", help="do not import the vault")
    parser.add_argument(
        "--rounds",
        type=int,
        default=DEFAULT_PBKDF2_ROUNDS,
        metavar="N",
        help=f"the vault's PBKDF2 rounds; default: {DEFAULT_PBKDF2_ROUNDS}",
    )


def run_import(args: Args) -> int:
    path = os.path.expanduser(args.path)
    get_passphrase = functools.partial(_read_passphrase, args)
    report = import_path(get_repo_root(args), path, get_passphrase, args.rounds, args.dry_run)
    if args.json:
        skipped_items = [item._asdict() for item in report.skipped]
        print_json({"added": report.added, "unplaced": skipped_items, "recovery_key": report.recovery_file})
    else:
        _print_report(report, args.dry_run)
    if report.has_unreadable_files:
        print("Some files could not be read. Repair them, then import again.", file=sys.stderr)
        return 1
    return 0


def _read_passphrase(args: Args, vault_name: str) -> bytes:
    """Return the passphrase from --passphrase-file, stdin or a prompt. An empty one skips the vault."""
    if args.no_vault:
        return b""
    if args.passphrase_file not in (None, "-"):
        with open(args.passphrase_file, "rb") as stream:
            return strip_typed_line(stream.readline(MAX_SECRET_BYTES))
    if not sys.stdin.isatty():
        return strip_typed_line(sys.stdin.buffer.readline(MAX_SECRET_BYTES))
    return getpass.getpass(f"Passphrase of {vault_name} (Enter skips it): ").encode()


def _print_report(report: ImportReport, dry_run: bool) -> None:
    for kind, names in report.added.items():
        print_line(f"{kind.capitalize()} ({len(names)}):")
        for name in names[:MAX_LISTED_NAMES]:
            print_line(f"  {name}")
        if len(names) > MAX_LISTED_NAMES:
            print_line(f"  and {len(names) - MAX_LISTED_NAMES} more; --json lists all")
    if report.skipped:
        print_line(f"Not placed ({len(report.skipped)}):")
    for file, line, reason in report.skipped:
        location = f"{file}:{line}" if line else file
        print_line(f"  {location}: {reason}")
    if report.recovery_file:
        print_line(format_recovery_key_notice(report.recovery_file))
    if dry_run:
        print_line("This was a dry run. Nothing was changed.")
    elif report.added:
        print_advice(
            "Imported. Next: review it with `afleet deploy --dry-run --diff`, then run `afleet deploy`."
        )
    else:
        print_line("Nothing new to import.")
