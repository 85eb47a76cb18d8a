"""afleet mcp"""

from functools import partial

from afleet.cli.arguments import Args, Parser, get_repo_root, register_handler
lazy from afleet.gateway.caller import identify_process_caller
lazy from afleet.mcp.server import build_server


def add_mcp_arguments(parser: Parser) -> None:
    register_handler(
        parser,
        run_mcp,
        "afleet mcp    # an app starts it; `mcp: true` in inventory/fleet.yaml deploys the entry",
    )


def run_mcp(args: Args) -> None:
    root = get_repo_root(args)
    build_server(partial(identify_process_caller, root)).run()
