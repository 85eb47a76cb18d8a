"""`afleet completion`."""

lazy import shtab

from afleet.cli.arguments import Args, Parser, register_handler
lazy from afleet.cli.parser import build_parser


def add_completion_arguments(parser: Parser) -> None:
    register_handler(
        parser, run_completion, 'eval "$(afleet completion bash)"\nafleet completion zsh > ~/.zfunc/_afleet'
    )
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run_completion(args: Args) -> None:
    print(shtab.complete(build_parser(), args.shell))
