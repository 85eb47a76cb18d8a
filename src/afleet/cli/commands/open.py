"""`afleet open`, and `afleet` with no command."""

import os
import sys

from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler, require_confirmation
from afleet.cli.output import print_json, print_line, print_table
from afleet.formatting import format_age
lazy from afleet.cli.deploy_output import print_result
lazy from afleet.cli.picker import Picker
lazy from afleet.deploy.result import Options, Result
lazy from afleet.launcher import service as launcher_service
lazy from afleet.launcher.git_status import GitStatus, GitStatusScanner
lazy from afleet.launcher.prefetch import Prefetch
lazy from afleet.launcher.service import ProjectChoice
lazy from afleet.ledger import exchange
lazy from afleet.onboarding import first_session, progress
lazy from afleet.pack.errors import AfleetError
lazy from afleet.repo import loader, machine_config
lazy from afleet.repo.model import Fleet

TABLE_HEADERS = ("PROJECT", "PRI", "MAIL", "GIT", "LAST HANDOVER")


def add_open_arguments(parser: Parser) -> None:
    register_handler(
        parser, run_open, "afleet open shop\nafleet open shop -- --continue", json=True, yes=True
    )
    parser.usage = "afleet open [-h] [--json] [--yes] [NAME] [-- CLAUDE_ARGUMENT...]"
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="a project, or `fleet` for the fleet repo; default: select one",
    )


def run_without_command(args: Args, parser: Parser) -> None:
    """Open the picker, or print the help if this machine has no fleet repo yet."""
    try:
        get_repo_root(args)
    except AfleetError:
        if args.fleet_repo or machine_config.load_machine_config():
            raise
        parser.print_help()
        return
    run_open(Args(**vars(args), name=None, json=False, yes=False))


def run_open(args: Args) -> None:
    root = get_repo_root(args)
    fleet = loader.load_fleet(root)
    choices = (
        [launcher_service.find_choice_or_fleet_repo(fleet, root, args.name)]
        if args.name
        else launcher_service.list_choices(fleet)
    )
    is_terminal = sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    # Without an enrolment, `root` is only the directory that the user is in, such as afleet's own clone.
    is_interactive = is_terminal and bool(choices or machine_config.load_machine_config())
    if args.json or not (args.name or is_interactive):
        _print_projects(choices, args.json)
        return
    prefetch = Prefetch(root) if fleet.settings.get("remote") else None
    if not args.name:
        is_onboarding = progress.load_progress(root).phase == "started"
        choices = launcher_service.add_fleet_repo_choice(choices, root, is_onboarding)
    choice = choices[0] if args.name or not fleet.projects else Picker(choices).run()
    if not choice:
        return
    client = launcher_service.find_client()
    if not choice.present:
        url = launcher_service.get_clone_url(fleet, choice)
        require_confirmation(
            args, f'Project "{choice.name}" is not on this machine. Clone {url} into {choice.directory}?'
        )
        print_line(f"Cloning {url} ...")
        launcher_service.clone_project(url, choice.directory)
    project = fleet.projects.get(choice.name)
    if prefetch and project and project.share and not prefetch.wait_for_success():
        print(
            "The remote has not answered. A newer handover will be added at a later prompt.", file=sys.stderr
        )
    arguments = args.client_arguments
    if not arguments and launcher_service.is_fleet_repo_choice(choice, root):
        arguments = _prepare_first_session(root, fleet)
    launcher_service.exec_client(fleet, choice, client, arguments)


def _prepare_first_session(root: str, fleet: Fleet) -> list[str]:
    def print_deploy_result(result: Result) -> None:
        print_line(
            "afleet's skills were not on this machine, so it was deployed. `afleet rollback` undoes that."
        )
        print_result(result, Options(files_only=True))

    return first_session.prepare_first_session(root, fleet, print_deploy_result)


def add_fetch_arguments(parser: Parser) -> None:
    register_handler(parser, run_fetch, "afleet fetch")


def run_fetch(args: Args) -> int:
    return 0 if exchange.fetch_events(get_repo_root(args), print_line) else 1


def _print_projects(choices: list[ProjectChoice], as_json: bool) -> None:
    statuses: dict[str, GitStatus | None] = {}
    directories = {choice.name: choice.directory for choice in choices if choice.present}
    GitStatusScanner(directories).run(statuses.__setitem__)
    if as_json:
        print_json([_serialize_choice(choice, statuses.get(choice.name)) for choice in choices])
        return
    empty_message = (
        "No projects yet. Register them with `afleet project scan DIR`, "
        "or run `afleet` in a terminal to set up the fleet with Claude Code."
    )
    print_table(
        TABLE_HEADERS, (format_cells(choice, statuses.get(choice.name)) for choice in choices), empty_message
    )


def _serialize_choice(choice: ProjectChoice, status: GitStatus | None) -> dict[str, object]:
    # "folder" is the released key of `--json`.
    fields = {("folder" if key == "directory" else key): value for key, value in choice._asdict().items()}
    return fields | {
        "handover": choice.handover._asdict() if choice.handover else None,
        "git": status._asdict() if status else None,
    }


def format_cells(
    choice: ProjectChoice, status: GitStatus | None, is_loading: bool = False
) -> tuple[str, ...]:
    """Return one text for each of TABLE_HEADERS. `is_loading` means that git has not answered yet."""
    if status:
        git = _format_git_status(status)
    elif not choice.present:
        git = "not on this machine"
    else:
        git = "…" if is_loading else "-"
    if choice.priority == launcher_service.NO_PRIORITY:
        return choice.name, "", "", git, "(the fleet repo: change your setup)"
    if choice.priority == launcher_service.ONBOARDING_PRIORITY:
        return choice.name, "", "", git, "(the fleet repo: resume the first setup)"
    handover = ""
    if choice.handover:
        handover = format_age(choice.handover.time)
        if choice.handover.unfinished:
            handover += ", unfinished"
        if choice.handover.summary:
            handover += f": {choice.handover.summary}"
    return choice.name, str(choice.priority), str(choice.mail or ""), git, handover


def _format_git_status(status: GitStatus) -> str:
    branch = status.branch if len(status.branch) <= 16 else status.branch[:15] + "…"
    counts = {"*": status.changed, "↑": status.ahead, "↓": status.behind}
    return branch + "".join(f" {symbol}{count}" for symbol, count in counts.items() if count)
