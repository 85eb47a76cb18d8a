"""The `afleet notify` commands."""

from afleet.cli.arguments import Args, CommandGroup, Parser, get_repo_root
from afleet.cli.output import print_line
from afleet.formatting import format_count
from afleet.pack.errors import AfleetError
lazy from afleet.logs import log_to_file
lazy from afleet.notifications import service


def add_notify_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, "afleet notify test")
    group.add_action("test", "post a test line to the webhook", run_test, "afleet notify test")
    group.add_action("send", "fetch, and post what is new, once", run_send, "afleet notify send")
    group.add_action(
        "watch", "keep fetching and posting, as the service does", run_watch, "afleet notify watch"
    )


def run_test(args: Args) -> None:
    service.post_test_line(get_repo_root(args))
    print_line("The webhook accepted a test line.")


def run_send(args: Args) -> None:
    root = get_repo_root(args)
    with log_to_file("notify"):
        fetch_error = service.fetch_pending_items(root)
        if item_count := service.post_new_items(root):  # otherwise silent, because cron mails any output
            print_line(f"Posted a line about {format_count(item_count, 'new item')}.")
        if fetch_error:
            raise AfleetError(f"Other machines were not checked. {fetch_error}")


def run_watch(args: Args) -> None:
    with log_to_file("notify"):
        service.watch_pending_items(get_repo_root(args))
