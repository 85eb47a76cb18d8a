"""The `afleet ledger` commands."""

import time
from functools import partial

from afleet.cli.arguments import (
    Args,
    CommandGroup,
    Parser,
    get_repo_root,
    register_handler,
    require_confirmation,
)
from afleet.cli.output import print_json, print_line
from afleet.pack.errors import UsageError
lazy from afleet.guards.polling import poll_for_answers
lazy from afleet.ledger import exchange, live_delivery, relay, repair
lazy from afleet.ledger.pruning import prune_ledger
lazy from afleet.logs import log_to_file
lazy from afleet.upgrade import installation

MAX_PRUNE_AGE_DAYS = 36500


def add_ledger_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, "afleet ledger status")
    group.add_action(
        "status",
        "show the ledger's size and its unpublished events",
        run_status,
        "afleet ledger status",
        json=True,
    )
    sync_parser = group.add_action(
        "sync", "exchange only events with the remote", run_sync, "afleet ledger sync"
    )
    sync_parser.add_argument("--unattended", action="store_true", help="never prompt, and rate-limit pushes")
    sync_parser.add_argument(
        "--poll-clearances", action="store_true", help="repeat while a clearance request awaits an answer"
    )
    prune_parser = group.add_action(
        "prune",
        "drop old events on every machine",
        run_prune,
        "afleet ledger prune --older-than 30",
        yes=True,
    )
    prune_parser.add_argument(
        "--older-than", type=int, default=90, metavar="DAYS", help="the minimum age; default: 90"
    )
    group.add_action(
        "repair", "replace a damaged ledger, keeping all that can be read", run_repair, "afleet ledger repair"
    )
    group.add_action(
        "live", "exchange events over PostgreSQL; sessions and sends start it", run_live, "afleet ledger live"
    )
    group.add_action(
        "install-driver",
        "install psycopg, for PostgreSQL",
        run_install_driver,
        "afleet ledger install-driver",
    )
    register_handler(
        group.actions.add_parser("relay"), run_relay, "afleet ledger relay    # a deploy over SSH calls this"
    )


def run_status(args: Args) -> None:
    status = exchange.get_ledger_status(get_repo_root(args))
    if args.json:
        print_json(status)
        return
    print_line(f"{exchange.format_event_count(status['events'])} in {status['bytes'] / 1e6:.1f} MB.")
    if status["has_remote"]:
        last_exchange = "never"
        if status["exchanged"]:
            last_exchange = time.strftime("%Y-%m-%d %H:%M", time.localtime(status["exchanged"]))
        print_line(f"{status['unpublished']:,} to publish. Last exchange with the remote: {last_exchange}.")
    else:
        print_line("inventory/fleet.yaml names no remote.")
    if status["trouble"]:
        print_line(status["trouble"])
    if status["has_server"] and status["live"]:
        print_line(status["live_trouble"] or "Live delivery over PostgreSQL is running.")
    elif status["has_server"]:
        print_line("Live delivery over PostgreSQL starts with the next session, agent or send.")


def run_sync(args: Args) -> None:
    if args.poll_clearances:
        with log_to_file("exchange"):
            poll_for_answers(get_repo_root(args), print_line)
    elif args.unattended:
        with log_to_file("exchange"):
            exchange.run_background_exchange(get_repo_root(args), print_line)
    else:
        exchange.sync_events(get_repo_root(args), print_line)


def run_live(args: Args) -> None:
    with log_to_file("live"):
        live_delivery.run_standalone(get_repo_root(args))


def run_install_driver(args: Args) -> None:
    installation.install_driver()
    print_line("Installed psycopg. Upgrades of afleet keep it.")


def run_prune(args: Args) -> None:
    if not 0 <= args.older_than <= MAX_PRUNE_AGE_DAYS:
        raise UsageError(
            f"--older-than is {args.older_than}, but must be a number of days from 0 to {MAX_PRUNE_AGE_DAYS}."
        )
    prune_ledger(get_repo_root(args), args.older_than, partial(require_confirmation, args), print_line)


def run_repair(args: Args) -> None:
    if repair.repair_ledger(print_line):
        exchange.sync_events(get_repo_root(args), print_line)


def run_relay(args: Args) -> None:
    relay.serve_stdio()
