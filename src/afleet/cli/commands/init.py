"""`afleet init`."""

from afleet.cli.arguments import Args, Parser, register_handler
from afleet.cli.output import print_advice
lazy from afleet.membership import init
lazy from afleet.repo import pre_commit_hook


def add_init_arguments(parser: Parser) -> None:
    register_handler(
        parser, run_init, "afleet init ~/fleet --machine laptop --remote git@github.com:me/fleet.git"
    )
    parser.add_argument(
        "directory", metavar="DIR", help="a new or empty directory, or an existing fleet repo"
    )
    parser.add_argument("--machine", metavar="NAME", help="this machine's name (default: its host name)")
    parser.add_argument("--remote", metavar="URL", help="the git remote that the machines share")


def run_init(args: Args) -> None:
    config, is_new = init.init_fleet_repo(args.directory, args.machine, args.remote)
    print(
        f'{"Made" if is_new else "Using"} the fleet repo {config.repo}. This machine is "{config.machine}".'
    )
    if not pre_commit_hook.is_hook_installed(config.repo):
        print(pre_commit_hook.ADVICE)
    if args.remote and not is_new:
        print_advice("Next: `afleet sync` pushes the fleet repo to the remote, and deploys it here.")
    else:
        print_advice("Next: `afleet deploy --dry-run` shows what `afleet deploy` would write.")
