"""The `afleet guard` and `afleet clear` commands."""

from afleet.cli.arguments import Args, CommandGroup, Parser, register_handler
from afleet.cli.output import colorize, print_json, print_table
from afleet.pack.errors import UsageError
lazy from afleet.formatting import format_age, format_clock_time
lazy from afleet.guards import clearances
lazy from afleet.guards import service as guard_service

VERDICT_COLORS = {"allow": "green", "ask": "yellow", "deny": "red"}
TOOL_ARGUMENT_NAMES = {"Bash": "command", "Write": "file_path", "Edit": "file_path", "Read": "file_path"}
LOG_COLUMNS = ("time", "machine", "verdict", "guard", "project", "subject")
CLEAR_EXAMPLE = (
    "afleet clear ~/.zshrc\nafleet clear --list\nafleet clear --refuse /home/me/.ssh/config --machine desk"
)


def add_clear_arguments(parser: Parser) -> None:
    register_handler(parser, run_clear, CLEAR_EXAMPLE, json=True)
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="a file, or a directory with everything below it"
    )
    parser.add_argument(
        "--machine", metavar="NAME", help="the machine that requested PATH; default: this one"
    )
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument("--list", action="store_true", help="list all machines' requests and grants")
    actions.add_argument("--refuse", action="store_true", help="refuse the request for PATH")
    actions.add_argument("--revoke", action="store_true", help="end the grant for PATH")


def add_guard_arguments(parser: Parser) -> None:
    example = "afleet guard check 'echo hi | tee ../blog/notes.md'"
    group = CommandGroup(parser, example)
    check_parser = group.add_action(
        "check", "explain the verdict on a command, without running it", run_check, example, json=True
    )
    check_parser.add_argument("text", metavar="COMMAND", help="in quotes; for a file tool, the path")
    check_parser.add_argument("--tool", choices=TOOL_ARGUMENT_NAMES, default="Bash", help="default: Bash")
    check_parser.add_argument(
        "--cwd", default=".", metavar="DIR", help="where the session starts; default: the working directory"
    )
    log_parser = group.add_action(
        "log", "list refusals, clearances and allowances", run_log, "afleet guard log --limit 10", json=True
    )
    log_parser.add_argument("--limit", type=int, default=50, metavar="N", help="the latest N; default 50")


def run_clear(args: Args) -> None:
    if args.list:
        if args.path or args.machine:
            raise UsageError("--list takes no PATH or --machine.")
        _print_clearances(args.json)
    elif not args.path or args.json:
        raise UsageError("Name a PATH, or use --list. Only --list has --json.")
    else:
        action: clearances.AnswerAction = "refuse" if args.refuse else "revoke" if args.revoke else "grant"
        print(colorize(clearances.answer_from_terminal(action, args.path, args.machine)))


def _print_clearances(as_json: bool) -> None:
    listed = clearances.list_clearances()
    if as_json:
        print_json(listed)
        return
    request_rows = (
        [
            item["machine"],
            item["path"],
            item["project"] or "-",
            format_age(item["time"]),
            item["tool"],
            item["reason"],
        ]
        for item in listed["requests"]
    )
    print_table(
        ["MACHINE", "PATH", "PROJECT", "REQUESTED", "TOOL", "REASON"], request_rows, "No request is open."
    )
    for request in listed["requests"]:
        if request["notice"]:
            print(colorize(f"{request['path']}: {request['notice']}", "yellow"))
    print()
    grant_rows = (
        [
            item["machine"],
            item["path"],
            item["state"],
            format_clock_time(item["expires"]) if item["expires"] else "-",
        ]
        for item in listed["grants"]
    )
    print_table(["MACHINE", "PATH", "STATE", "EXPIRES"], grant_rows, "No grant is active.")


def run_check(args: Args) -> int:
    arguments = {TOOL_ARGUMENT_NAMES[args.tool]: args.text}
    result = guard_service.predict_verdict(args.fleet_repo, args.tool, arguments, args.cwd)
    if args.json:
        print_json(result._asdict())
    else:
        _print_result(result, args.cwd)
    return 0 if result.verdict == "allow" and not result.failures else 1


def run_log(args: Args) -> None:
    entries = guard_service.list_audit_entries(args.limit)
    if args.json:
        print_json(entries)
        return
    headers = [column.upper() for column in LOG_COLUMNS]
    rows = ([entry.get(column) or "-" for column in LOG_COLUMNS] for entry in entries)
    print_table(headers, rows, "No guard has refused or cleared anything yet.")
    for entry in entries:
        if omitted_count := entry.get("omitted"):
            print(colorize(f"{omitted_count:,} more before {entry['time']} are only on {entry['machine']}."))


def _print_result(result: guard_service.GuardResult, cwd: str) -> None:
    if result.project:
        location = f'in project "{result.project}"'
    elif result.failures:  # a hook that does not run reports no project
        location = f"in {cwd}"
    else:
        location = "outside any project"
    print(colorize(result.verdict, VERDICT_COLORS[result.verdict]), f"for a session {location}")
    lines_by_label = {
        "writes": result.writes,
        "changes all of": result.trees,
        "writes somewhere in": result.builds,
        "reads": result.reads,
    }
    for guard, reason in result.reasons.items():
        lines_by_label[f"{guard} guard:"] = [reason.removeprefix("afleet: ")]
    lines_by_label["note:"] = [result.notes] if result.notes else []
    lines_by_label["warning:"] = result.failures
    for label, lines in lines_by_label.items():
        for line in lines:
            print(f"  {label} {colorize(line)}")
