"""`afleet join` and `afleet machine approve`."""

from afleet.cli.arguments import (
    Args,
    CommandGroup,
    Parser,
    get_repo_root,
    register_handler,
    require_confirmation,
)
from afleet.cli.output import print_advice, print_line
lazy from afleet.membership import join
lazy from afleet.sync.remote_access import hold_sync_lock

WAITING_EXIT_CODE = 3


def add_join_arguments(parser: Parser) -> None:
    register_handler(parser, run_join, "afleet join git@github.com:me/fleet.git ~/fleet --machine desk")
    parser.add_argument("url", metavar="URL", help="the fleet's git remote")
    parser.add_argument(
        "directory",
        nargs="?",
        metavar="DIR",
        help="a new or empty directory, or an unchanged starter repo (default: this machine's, or ~/fleet)",
    )
    parser.add_argument("--machine", metavar="NAME", help="this machine's name (default: its host name)")
    parser.add_argument(
        "--exit-code", action="store_true", help=f"exit {WAITING_EXIT_CODE} if the machine awaits approval"
    )


def add_approve_action(group: CommandGroup) -> None:
    example = "afleet machine approve desk"
    parser = group.add_action(
        "approve", "approve a machine that ran `afleet join`", run_approve, example, yes=True
    )
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--fingerprint", help="select the request with this fingerprint")
    parser.add_argument("--decline", action="store_true", help="delete the request instead")


def run_join(args: Args) -> int:
    request, needs_approval = join.request_to_join(args.url, args.directory, args.machine, print_line)
    if not needs_approval:
        print_advice(f'Machine "{request.name}" is in the fleet already. Next: afleet sync')
        return 0
    print_line(f'Asked to join as "{request.name}". Its fingerprint is {request.fingerprint}.')
    print_advice(
        f"Next: `afleet machine approve {request.name}` on a machine of the fleet, then `afleet sync` here."
    )
    return WAITING_EXIT_CODE if args.exit_code else 0


def run_approve(args: Args) -> None:
    root = get_repo_root(args)
    with hold_sync_lock(print_line):  # released for the prompt, which would otherwise block every sync
        request = join.find_request(root, args.name, args.fingerprint)
        if args.decline:
            join.decline_request(root, request)
            print_line(f'Deleted the request of "{request.name}".')
            return
        join.pull_commits(root)
    print_line(f'"{request.name}" asks to join. Its fingerprint is {request.fingerprint}.')
    if join.replaces_existing_machine(root, request):
        print_line(
            "The fleet already has a machine of that name. This one would take its place and its secrets."
        )
    require_confirmation(args, "Does that machine show the same fingerprint?")
    with hold_sync_lock(print_line):
        join.approve_request(root, request, print_line)
    print_advice(f'Approved "{request.name}". Next: `afleet sync` there.')
