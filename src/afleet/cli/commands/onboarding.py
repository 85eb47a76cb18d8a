"""`afleet onboarding`."""

from afleet.cli.arguments import Args, CommandGroup, Parser, get_repo_root
from afleet.cli.output import print_json, print_line, print_table
lazy from afleet.onboarding import steps


def add_onboarding_arguments(parser: Parser) -> None:
    example = "afleet onboarding status"
    group = CommandGroup(parser, example)
    group.add_action("status", "show which steps are done, skipped or left", run_status, example, json=True)
    for name, summary, handler in (
        ("skip", "stop offering a step on this machine", run_skip),
        ("reopen", "offer a skipped step again", run_reopen),
    ):
        action_parser = group.add_action(name, summary, handler, f"afleet onboarding {name} remote machines")
        action_parser.add_argument("steps", nargs="+", metavar="STEP", help="a step that `status` lists")


def run_status(args: Args) -> None:
    root = get_repo_root(args)
    statuses = steps.refresh_steps(root)
    if args.json:
        print_json([status._asdict() for status in statuses])
        return
    print_line(f"Fleet repo: {root}")
    print_table(("STEP", "STATE", "DETAIL"), statuses, "")
    next_step = next((status.step for status in statuses if status.state == "todo"), None)
    print_line(f"The first step left is {next_step}." if next_step else "No step is left.")


def run_skip(args: Args) -> None:
    steps.set_skipped(get_repo_root(args), args.steps, is_skipped=True)
    print_line(f"Skipped {', '.join(args.steps)}. `afleet onboarding reopen STEP` undoes that.")


def run_reopen(args: Args) -> None:
    steps.set_skipped(get_repo_root(args), args.steps, is_skipped=False)
    print_line(f"Reopened {', '.join(args.steps)}. Next: afleet open @fleet")
