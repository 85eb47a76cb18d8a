"""`afleet machine`."""

import argparse
import sys

from afleet.cli.arguments import Args, CommandGroup, Parser, ask_yes_or_no, get_repo_root
from afleet.cli.commands.join import add_approve_action
from afleet.cli.output import print_advice, print_json, print_table
from afleet.pack.errors import AfleetError
lazy from afleet.cli.deploy_output import print_result
lazy from afleet.deploy import freshness
lazy from afleet.deploy import service as deploy_service
lazy from afleet.deploy.result import Options
lazy from afleet.inventory import service as inventory_service
lazy from afleet.ledger import exchange
lazy from afleet.repo import loader, settings
lazy from afleet.secrets import service as secret_service
lazy from afleet.vault.store import describe_exposure


def add_machine_arguments(parser: Parser) -> None:
    example = "afleet machine add server --ssh dev@server.example"
    group = CommandGroup(parser, example)
    add_parser = group.add_action("add", "add a machine to the fleet", run_add, example)
    add_parser.add_argument("name", metavar="NAME")
    add_parser.add_argument(
        "--ssh", metavar="DEST", help="user@host, user@host:port or an alias from ~/.ssh/config"
    )
    add_parser.add_argument(
        "--overlay", action="append", default=[], metavar="NAME", help="an overlay to apply; repeatable"
    )
    add_parser.add_argument("--claude-dir", metavar="DIR", help="its CLAUDE_CONFIG_DIR, where that is set")
    key_parser = group.add_action(
        "key", "register a machine's key, creating one if it is missing", run_key, "afleet machine key server"
    )
    key_parser.add_argument("name", metavar="NAME")
    add_approve_action(group)
    group.add_action("list", "list the machines", run_list, "afleet machine list --json", json=True)
    remove_parser = group.add_action(
        "remove", "remove a machine from the fleet", run_remove, "afleet machine remove server", yes=True
    )
    remove_parser.add_argument("name", metavar="NAME")
    remove_parser.add_argument(
        "--uninstall",
        action=argparse.BooleanOptionalAction,
        help="first uninstall there over SSH and delete its key; default: ask on a terminal, otherwise no",
    )


def run_add(args: Args) -> None:
    inventory_service.add_machine(get_repo_root(args), args.name, args.ssh, args.overlay, args.claude_dir)
    print(f'Added machine "{args.name}".', flush=True)
    if args.ssh:
        try:
            run_key(args)
        except AfleetError as error:
            print(f"{error}\nIt has no key yet, so it gets no secrets. Later: afleet machine key {args.name}")
    elif url := settings.read_remote_url(get_repo_root(args)):
        print_advice(
            f"Next: `afleet deploy` here, then `{freshness.format_join_command(url, args.name)}` there."
        )
    else:
        print(
            "Without --ssh, it joins through a git remote.",
            freshness.format_remote_advice(get_repo_root(args)),
        )


def run_key(args: Args) -> None:
    pending = secret_service.register_machine_key(get_repo_root(args), args.name)
    print_advice("\n".join([*pending, f'Listed the key of "{args.name}". Next: afleet deploy']))


def run_list(args: Args) -> None:
    machines = loader.list_machines(get_repo_root(args))
    if args.json:
        print_json(machines)
        return
    rows = (
        (
            machine["name"],
            "this machine" if machine["this"] else machine["ssh"] or "-",
            ", ".join(machine["overlays"]),
        )
        for machine in machines
    )
    print_table(("MACHINE", "SSH", "OVERLAYS"), rows, "No machines.")


def run_remove(args: Args) -> int:
    root = get_repo_root(args)
    machine, alias = inventory_service.check_machine_removal(root, args.name, bool(args.uninstall))
    should_uninstall = args.uninstall
    if should_uninstall is None and machine.ssh and not alias and not args.yes and sys.stdin.isatty():
        should_uninstall = ask_yes_or_no(
            f'Uninstall on "{args.name}" first, and delete its key, so that its secrets are unreadable there?'
        )
    is_uninstalled = False
    if should_uninstall:
        result = deploy_service.decommission_machine(root, args.name)
        if result.changes or not result.ok:
            print_result(result, Options())
        is_uninstalled = result.ok and not result.has_pending_changes

    # Also after a failed uninstall: a machine that cannot be reached may be lost, and must get no new secret.
    exposed, pending = inventory_service.remove_machine(root, args.name)
    exchange.fetch_events(root, print)
    if alias:
        print(f'Removed machine "{args.name}". Its account stays in the fleet as "{alias}".')
    elif is_uninstalled:
        print(
            f'Removed machine "{args.name}", uninstalled there and deleted its key. '
            "Installed software, its clone of the fleet repo, its ledger and its backups remain."
        )
    else:
        print(
            f'Removed machine "{args.name}". Its files and secrets stay readable there. To remove them, '
            "run `afleet uninstall` there, then delete ~/.config/afleet/keys/machine.key."
        )
    if settings.read_remote_url(root) and not alias:
        print(
            "Revoke its access to the git remote, such as its SSH key or token; afleet cannot. "
            "Until then it can push commits that the other machines deploy unattended."
        )
    reader = "Anyone who copied its key" if is_uninstalled else "It"
    for line in [*describe_exposure(reader, exposed), *pending]:
        print(line)
    print_advice("Next: afleet deploy")
    return 1 if should_uninstall and not is_uninstalled else 0
