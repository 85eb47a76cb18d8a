"""`afleet doctor`."""

from afleet.cli.arguments import Args, Parser, register_handler
from afleet.cli.output import colorize, print_json
from afleet.profiles.selection import add_profile_option
lazy from afleet.doctor import report, run_checks

LEVEL_COLORS = {"ok": "green", "note": "yellow", "fail": "red"}


def add_doctor_arguments(parser: Parser) -> None:
    register_handler(parser, run_doctor, "afleet doctor", json=True)
    parser.add_argument("--report", action="store_true", help="print a bug report with no secrets or names")


def run_doctor(args: Args) -> int:
    if args.report:
        return _print_bug_report(args)
    findings = run_checks(args.fleet_repo)
    if args.json:
        print_json([finding._asdict() for finding in findings])
    else:
        for level, text in findings:
            message = colorize(add_profile_option(text)).replace("\n", "\n     ")
            print(colorize(level.ljust(4), LEVEL_COLORS[level]), message)
    return int(any(finding.level == "fail" for finding in findings))


def _print_bug_report(args: Args) -> int:
    bug_report = report.create_report(args.fleet_repo)
    if args.json:
        print_json(bug_report)
    else:
        print("\n".join(report.format_report(bug_report)))
    return 0
