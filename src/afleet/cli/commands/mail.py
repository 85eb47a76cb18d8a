"""The mail commands: send, reply, inbox, ack, done, resend and dismiss."""

import sys
from contextlib import closing
from functools import partial

from afleet.cli.arguments import Args, Parser, register_handler
from afleet.cli.output import colorize, print_json, print_line, print_table
from afleet.cli.text_input import read_message_text
from afleet.pack.errors import UsageError
from afleet.pack.mail.topic import PRIORITIES
lazy from afleet.mail.mailbox import Mailbox
lazy from afleet.pack.mail.quoting import format_heading, quote_text
lazy from afleet.pack.mail.records import MailMessage

MAX_PREVIEW_LENGTH = 70


def add_send_arguments(parser: Parser) -> None:
    register_handler(
        parser,
        run_send,
        'afleet send blog "Link to the new prices"\ngit diff | afleet send blog -',
        json=True,
    )
    parser.add_argument("to", metavar="TO", help="a project, machine or agent, operator, role:R or label:L")
    _add_message_arguments(parser)


def add_reply_arguments(parser: Parser) -> None:
    register_handler(parser, run_reply, 'afleet reply 3fa9c1d2 "Linked from the front page"', json=True)
    parser.add_argument("id", metavar="ID", help="the message's id, or a prefix of it")
    _add_message_arguments(parser)


def _add_message_arguments(parser: Parser) -> None:
    parser.add_argument(
        "text", nargs="*", metavar="TEXT", help="up to 256 KB; - or none reads standard input"
    )
    parser.add_argument("--priority", choices=PRIORITIES, default="normal", help="default: normal")
    parser.add_argument("--key", default="", help="an idempotency key: sending again with it adds nothing")


def add_inbox_arguments(parser: Parser) -> None:
    register_handler(
        parser, run_inbox, "afleet inbox --project blog\nafleet inbox 3fa9c1d2 --thread", json=True
    )
    selectors = parser.add_mutually_exclusive_group()
    selectors.add_argument("id", nargs="?", metavar="ID", help="show this message in full")
    selectors.add_argument("--project", metavar="P", help="list this project's mail")
    selectors.add_argument("--to", metavar="TO", help="list this address's mail")
    parser.add_argument(
        "--sent", action="store_true", help="list the mail that you or --project sent, newest first"
    )
    parser.add_argument("--thread", action="store_true", help="with ID: show its whole thread")
    parser.add_argument(
        "--all", action="store_true", help="include every address, and done and dismissed mail"
    )
    parser.add_argument("--limit", type=int, default=-1, metavar="N", help="list only the first N")


def _add_mark_arguments(command: str, verb: str, parser: Parser) -> None:
    register_handler(parser, partial(run_mark, verb), f"afleet {command} 3fa9c1d2", json=True)
    parser.add_argument("ids", nargs="+", metavar="ID", help="a message's id, or a prefix of it")


add_ack_arguments = partial(_add_mark_arguments, "ack", "acknowledged")
add_done_arguments = partial(_add_mark_arguments, "done", "done")
add_resend_arguments = partial(_add_mark_arguments, "resend", "resent")
add_dismiss_arguments = partial(_add_mark_arguments, "dismiss", "dismissed")


def run_send(args: Args) -> None:
    with closing(Mailbox(args.fleet_repo)) as mailbox:
        message, is_new = mailbox.send(args.to, read_message_text(args.text), args.priority, args.key)
    _print_send_result(args, message, is_new)


def run_reply(args: Args) -> None:
    with closing(Mailbox(args.fleet_repo)) as mailbox:
        message, is_new = mailbox.reply(args.id, read_message_text(args.text), args.priority, args.key)
    _print_send_result(args, message, is_new)


def _print_send_result(args: Args, message: MailMessage, is_new: bool) -> None:
    if "notice" in message:
        print(message["notice"], file=sys.stderr)
    if args.json:
        print_json(message)
    else:
        outcome = "is stored" if is_new else "was already stored"
        address = message["to_address"]
        recipient = f"project:{message['to']}" if address.startswith("project:") else address
        print_line(f"OK: message {message['id']} {outcome} for {recipient}.")


def run_mark(verb: str, args: Args) -> None:
    with closing(Mailbox(args.fleet_repo)) as mailbox:
        messages = mailbox.mark(args.ids, verb)
    if args.json:
        print_json(messages)
        return
    for message in messages:
        state = "waiting again" if verb == "resent" else _format_state(message)
        print_line(f"Message {message['id']} is {state}.")


def run_inbox(args: Args) -> None:
    if args.thread and not args.id:
        raise UsageError("--thread needs a message: afleet inbox ID --thread")
    if args.sent and (args.id or args.to):
        raise UsageError("--sent takes no ID and no --to. To name the sender, use --project.")
    with closing(Mailbox(args.fleet_repo)) as mailbox:
        messages = _select_messages(mailbox, args)
    if args.json:
        print_json(messages)
    elif args.id:
        print("\n\n".join(map(_format_full_message, messages)))
    else:
        _print_message_table(messages)


def _select_messages(mailbox: Mailbox, args: Args) -> list[MailMessage]:
    if args.id:
        return mailbox.get_messages(args.id, include_thread=args.thread)
    address = f"project:{args.project.removeprefix('project:')}" if args.project else args.to
    if args.sent:
        return mailbox.list_sent(args.limit, address)
    return mailbox.list_inbox(address, include_all=args.all, limit=args.limit)


def _print_message_table(messages: list[MailMessage]) -> None:
    rows = (
        [
            message["id"][:8],
            message["from"],
            message["to"],
            message["priority"],
            _format_state(message),
            _format_preview(message["text"]),
        ]
        for message in messages
    )
    print_table(["ID", "FROM", "TO", "PRIORITY", "STATE", "TEXT"], rows, "No mail.")
    if messages:
        print(colorize("`afleet inbox ID` shows a message in full.", "dim"))
    for message in messages:
        if conflicts := ", ".join(other_id[:8] for other_id in message["conflicts_with"]):
            print(f"{message['id'][:8]} conflicts with {conflicts}: same --key, different text.")
    if any(message["state"] == "stuck" for message in messages):
        print(
            "Stuck mail reached five sessions, and none acknowledged it. "
            "The operator can `afleet resend` or `afleet dismiss` it."
        )


def _format_preview(text: str) -> str:
    line = " ".join(text.split(maxsplit=MAX_PREVIEW_LENGTH)[:MAX_PREVIEW_LENGTH])
    return line if len(line) <= MAX_PREVIEW_LENGTH else line[: MAX_PREVIEW_LENGTH - 3] + "..."


def _format_state(message: MailMessage) -> str:
    state = message["state"]
    if not message["acknowledged_by"] or state == "dismissed":
        return f"{state}, with {message['taker']}" if message["taker"] else state
    state_mark = next(candidate for candidate in message["marks"] if candidate["state"] == state)
    session = f" (session {state_mark['session'][:8]})" if state_mark["session"] else ""
    return f"{state} by {state_mark['by_name']} on {state_mark['machine']}{session}"


def _format_full_message(message: MailMessage) -> str:
    return colorize(
        f"{format_heading(message)} It is {_format_state(message)}.\n{quote_text(message['text'])}"
    )
