"""afleet console"""

import sys

from afleet.cli.arguments import Args, CommandGroup, Parser
from afleet.cli.output import print_json, print_line, print_table
lazy from afleet.console import server, signin
lazy from afleet.gateway import tokens


def add_console_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, "afleet console\nafleet console --demo")
    group.actions.required = False
    parser.set_defaults(run=run_console)
    parser.add_argument(
        "--port", type=int, metavar="N", help="the port on 127.0.0.1 (default: 7411); 0 picks a free one"
    )
    parser.add_argument("--demo", action="store_true", help="serve a sample fleet in a temporary directory")
    parser.add_argument("--no-open", action="store_true", help="do not open a browser")
    parser.add_argument("--origin", default="", metavar="URL", help="where a TLS proxy serves the console")
    group.add_action(
        "link", "print a new sign-in link for the running console", run_link, "afleet console link"
    )
    _add_token_arguments(group.actions.add_parser("token", help="add, list and revoke the API's tokens"))


def _add_token_arguments(parser: Parser) -> None:
    example = "afleet console token add chat"
    group = CommandGroup(parser, example)
    add_parser = group.add_action("add", "create a token, and print it once", run_token_add, example)
    add_parser.add_argument("name", help="its address is token:NAME")
    add_parser.add_argument(
        "--agent", default="", metavar="NAME", help="give it this agent's address instead"
    )
    group.add_action("list", "list the tokens", run_token_list, "afleet console token list", json=True)
    revoke_parser = group.add_action(
        "revoke", "invalidate a token immediately", run_token_revoke, "afleet console token revoke chat"
    )
    revoke_parser.add_argument("name")


def run_console(args: Args) -> None:
    server.run_console(
        args.fleet_repo, args.port, args.origin, is_demo=args.demo, open_browser=not args.no_open
    )


def run_link(args: Args) -> None:
    instructions = map(signin.format_instructions, signin.create_links_for_running_consoles())
    print_line("\n\n".join(instructions))


def run_token_add(args: Args) -> None:
    token, address = tokens.create_token(args.name, args.agent)
    print(f"This token acts as {address}. It is not shown again.", file=sys.stderr)
    print_line(token)


def run_token_list(args: Args) -> None:
    summaries = tokens.list_tokens()
    if args.json:
        print_json(summaries)
        return
    rows = [(token["name"], token["address"], token["created"]) for token in summaries]
    empty_text = "No tokens. Create one with `afleet console token add NAME`."
    print_table(("TOKEN", "ADDRESS", "CREATED"), rows, empty_text)


def run_token_revoke(args: Args) -> None:
    tokens.revoke_token(args.name)
    print_line(f"Revoked {args.name}.")
