"""The hidden commands that a deploy from another machine runs over SSH."""

from afleet.cli.arguments import Args, Parser, register_handler
lazy from afleet.deploy import local
lazy from afleet.deploy.post_deploy import steps
lazy from afleet.deploy.software import wheel


def add_finish_arguments(parser: Parser) -> None:
    register_handler(parser, run_finish, """echo '{"kind": "deploy"}' | afleet finish""")


def run_finish(args: Args) -> None:
    steps.serve_request()


def add_converge_arguments(parser: Parser) -> None:
    register_handler(parser, run_converge, "afleet converge < request.json")


def run_converge(args: Args) -> None:
    local.serve_request()


def add_digest_arguments(parser: Parser) -> None:
    register_handler(parser, run_digest, "afleet digest")


def run_digest(args: Args) -> None:
    print(wheel.compute_digest())
