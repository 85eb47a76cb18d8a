"""`afleet profile`."""

from afleet.cli.arguments import Args, CommandGroup, Parser
from afleet.cli.output import print_json, print_line, print_table
from afleet.profiles import service as profile_service


def add_profile_arguments(parser: Parser) -> None:
    group = CommandGroup(parser, "afleet profile add work\nafleet --profile work init ~/work-fleet")
    group.add_action("add", "create an empty profile", run_add, "afleet profile add work").add_argument(
        "name"
    )
    group.add_action("list", "list the profiles", run_list, "afleet profile list", json=True)
    show_parser = group.add_action(
        "show", "show a profile's directories", run_show, "afleet profile show work", json=True
    )
    show_parser.add_argument("name", nargs="?", help="default: the current profile")
    use_parser = group.add_action(
        "use", "select the profile for interactive commands", run_use, "afleet profile use work"
    )
    use_parser.add_argument("name")


def run_add(args: Args) -> None:
    name = profile_service.add_profile(args.name)["name"]
    print_line(f"Added profile {name}. Give it a fleet with `afleet --profile {name} init DIR`, or `join`.")


def run_list(args: Args) -> None:
    profiles = profile_service.list_profiles()
    if args.json:
        print_json(profiles)
    else:
        rows = [("*" if row["current"] else "", row["name"], row["repo"] or "none yet") for row in profiles]
        print_table(("", "PROFILE", "FLEET REPO"), rows, "")


def run_show(args: Args) -> None:
    profile = profile_service.describe_profile(args.name)
    if args.json:
        print_json(profile)
    else:
        print_line(
            "\n".join(f"{key:8} {value or 'none yet'}" for key, value in profile.items() if key != "current")
        )


def run_use(args: Args) -> None:
    profile_service.use_profile(args.name)
    print_line(
        f"Commands you type now use profile {args.name}. Sessions, agents and timers stay in their own."
    )
