"""`afleet context`."""

from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler
from afleet.cli.output import print_json, print_line, print_table
lazy from afleet.context_cost import service as context_service
lazy from afleet.context_cost.records import FileCost
lazy from afleet.inventory.service import require_name

MAX_LISTED_FILES = 20
EXCLUSION_NOTE = "Not counted: Claude Code's own prompt, plugins, MCP tools, auto memory, handovers and mail."


def add_context_arguments(parser: Parser) -> None:
    register_handler(parser, run_context, "afleet context\nafleet context shop --all", json=True)
    parser.add_argument("project", nargs="?", metavar="PROJECT", help="also list this project's files")
    parser.add_argument(
        "--all", action="store_true", help=f"list every file, instead of the {MAX_LISTED_FILES} largest"
    )


def run_context(args: Args) -> None:
    builder = context_service.render_local_machine(get_repo_root(args))
    if args.project:
        require_name("project", args.project, builder.fleet.projects)
    cost = context_service.measure_context(builder, args.project)
    if args.json:
        print_json(cost)
        return
    print_line(
        f"Every session on {cost['machine']} starts with {cost['always']:,} bytes, plus its project's.\n"
    )
    shared_layers = [layer for layer in cost["layers"] if layer["name"] != context_service.PROJECT_LAYER]
    rows = [_format_row(layer["name"], layer["always"], layer["on_demand"]) for layer in shared_layers]
    rows += [
        _format_row(f"project {row['name']}", row["always"], row["on_demand"]) for row in cost["projects"]
    ]
    print_table(("LAYER", "ALWAYS", "ON DEMAND"), rows, "")
    groups = shared_layers + (cost["projects"] if args.project else [])
    _print_files([file for group in groups for file in group["files"]], args.all)
    print_line(f"\n{EXCLUSION_NOTE}")


def _format_row(name: str, *sizes: int) -> list[str]:
    return [name, *(f"{size:,}" for size in sizes)]


def _print_files(files: list[FileCost], include_all: bool) -> None:
    files.sort(key=lambda file: (-file["always"], -file["on_demand"]))
    rows = [
        [*_format_row(file["name"], file["always"], file["on_demand"]), file["source"] or "-"]
        for file in (files if include_all else files[:MAX_LISTED_FILES])
    ]
    print()
    print_table(("FILE", "ALWAYS", "ON DEMAND", "SOURCE"), rows, "No files.")
