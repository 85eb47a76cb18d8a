"""`afleet enroll`: write a kit of CI and release files into a project."""

from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler
from afleet.cli.output import print_json, print_table
lazy from afleet.health.enroll import KEPT, UNCHANGED
lazy from afleet.health.enroll_service import enroll_project


def add_enroll_arguments(parser: Parser) -> None:
    register_handler(parser, run_enroll, "afleet enroll shop --template python-uv --dry-run", json=True)
    parser.add_argument("project", metavar="PROJECT")
    parser.add_argument(
        "--template", metavar="KIT", help="python-uv, typescript-bun or your own; default: the project's"
    )
    parser.add_argument("--branch", metavar="NAME", help="the default branch, if git cannot determine it")
    parser.add_argument("--dry-run", "-n", action="store_true", help="show the plan, and change nothing")


def run_enroll(args: Args) -> int:
    results = enroll_project(get_repo_root(args), args.project, args.template, args.branch, args.dry_run)
    actions = {file.action for file in results}
    if args.json:
        print_json([file._asdict() for file in results])
    else:
        print_table(("FILE", "ACTION", "NOTE"), results, "")
        if KEPT in actions:
            print("To get the kit's version of a kept file, move your file elsewhere and enroll again.")
        if args.dry_run:
            print("This was a dry run. Nothing was changed.")
        elif actions - {KEPT, UNCHANGED, "error"}:
            print("Next: commit these files. Reviews need the repository secret ANTHROPIC_API_KEY.")
    return 1 if "error" in actions else 0
