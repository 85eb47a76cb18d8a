"""`afleet secret`: store, read and rekey secrets, and pass them to commands and MCP servers."""

import argparse
import sys
lazy import getpass

from afleet.cli.arguments import Args, CommandGroup, Parser, get_repo_root
from afleet.cli.output import print_advice
from afleet.pack.errors import UsageError
lazy from afleet.cli.output import print_json, print_table
lazy from afleet.repo import pre_commit_hook
lazy from afleet.repo.secrets import Scope
lazy from afleet.secrets import service as secret_service
lazy from afleet.secrets.service import SecretUpdateResult
lazy from afleet.vault import keys, mcp_bridge, runtime

EXAMPLE_CONFIG_DIRECTORY = "~/.config/afleet"


def add_secret_arguments(parser: Parser) -> None:
    example = "afleet secret set GITHUB_TOKEN --machines laptop,server < token.txt"
    group = CommandGroup(parser, example)
    set_parser = group.add_action("set", "store the value on stdin, or ask for it", run_set, example)
    set_parser.add_argument("name", metavar="NAME")
    # argparse's own error for an extra argument would print it, and it may be the value.
    set_parser.add_argument("stray", nargs="*", help=argparse.SUPPRESS)
    _add_scope_options(set_parser)
    get_parser = group.add_action("get", "print a value", run_get, "afleet secret get GITHUB_TOKEN")
    get_parser.add_argument("name", metavar="NAME")
    exec_parser = group.add_action(
        "exec",
        "run a command with secrets in its environment",
        run_exec,
        "afleet secret exec GH_TOKEN=GITHUB_TOKEN NPM_TOKEN -- make release",
    )
    exec_parser.add_argument("words", nargs=argparse.REMAINDER, metavar="[VARIABLE=]NAME... -- COMMAND")
    group.add_action(
        "list", "list the secrets and who can read them", run_list, "afleet secret list --json", json=True
    )
    remove_parser = group.add_action(
        "remove", "remove a secret", run_remove, "afleet secret remove GITHUB_TOKEN", yes=True
    )
    remove_parser.add_argument("name", metavar="NAME")
    rekey_parser = group.add_action(
        "rekey",
        "encrypt the secrets to the machines now in their scope",
        run_rekey,
        "afleet secret rekey\nafleet secret rekey GITHUB_TOKEN --overlays work",
    )
    rekey_parser.add_argument("name", nargs="?", metavar="NAME", help="a secret whose scope is to change")
    _add_scope_options(rekey_parser)
    rekey_parser.add_argument(
        "--recovery-key", metavar="FILE", help="for secrets that this machine cannot read"
    )
    word_parser = group.add_action(
        "allow-word",
        "let commits contain an ordinary word that is also a secret's value",
        run_allow_word,
        "afleet secret allow-word grafana",
    )
    word_parser.add_argument("word", metavar="WORD")
    word_parser.add_argument("--undo", action="store_true", help="refuse the word everywhere again")
    for name, summary, handler, example_arguments in (
        ("launch", "for MCP configs: start a stdio server with its secrets", run_launch, "-- my-server"),
        ("headers", "for MCP configs: print a server's headers", run_headers, "'X-Key:{afleet-secret:KEY}'"),
    ):
        helper_parser = group.add_action(
            name, summary, handler, f"afleet secret {name} {EXAMPLE_CONFIG_DIRECTORY} {example_arguments}"
        )
        helper_parser.add_argument("config", metavar="CONFIG_DIR")
        helper_parser.add_argument("words", nargs=argparse.REMAINDER, metavar="...")
    bridge_parser = group.add_action(
        "bridge",
        "for MCP configs: reach an HTTP server through stdio",
        run_bridge,
        f"AFLEET_HEADER_1='X-Key:{{afleet-secret:KEY}}' afleet secret bridge "
        f"{EXAMPLE_CONFIG_DIRECTORY} http URL",
    )
    bridge_parser.add_argument("config", metavar="CONFIG_DIR")
    bridge_parser.add_argument("transport", choices=("http", "sse"))
    bridge_parser.add_argument("url", metavar="URL")
    group.add_action(
        "check-commit",
        "for git's hook: refuse plaintext secrets",
        run_check_commit,
        "afleet secret check-commit",
    )


def _add_scope_options(parser: Parser) -> None:
    parser.add_argument("--machines", action="append", metavar="A,B", help="the machines that can read it")
    parser.add_argument(
        "--overlays", action="append", metavar="A,B", help="overlays whose machines can read it"
    )


def _parse_scope(args: Args) -> Scope | None:
    if not args.machines and not args.overlays:
        return None
    return Scope(_split_names(args.machines), _split_names(args.overlays))


def _split_names(option_values: list[str] | None) -> list[str]:
    """Return the sorted, distinct names in `option_values`, which commas or spaces separate."""
    names = " ".join(option_values or []).replace(",", " ").split()
    return sorted(set(names))


def _print_follow_up(result: SecretUpdateResult) -> None:
    for line in result.pending:
        print(line)
    if result.recovery_file:
        print(keys.format_recovery_key_notice(result.recovery_file))


def run_set(args: Args) -> None:
    if args.stray:
        raise UsageError("Other processes can read arguments. Give the value on stdin, or at the prompt.")
    root = get_repo_root(args)
    if sys.stdin.isatty():
        value = getpass.getpass(f"Value of {args.name}: ").encode()
    else:
        value = sys.stdin.buffer.read(secret_service.MAX_SECRET_BYTES + 1)
    result = secret_service.set_secret(
        root, args.name, secret_service.strip_typed_line(value), _parse_scope(args)
    )
    print_advice(
        f'Set secret "{args.name}" for {", ".join(result.names) or "no machine yet"}. Next: afleet deploy'
    )
    _print_follow_up(result)


def run_get(args: Args) -> None:
    value = secret_service.read_secret_for_output(args.fleet_repo, args.name)
    if sys.stdout.isatty():
        value += b"\n"
    sys.stdout.buffer.write(value)


def run_exec(args: Args) -> None:
    separator_index = args.words.index("--") if "--" in args.words else 0
    bindings = args.words[:separator_index]
    command = args.words[separator_index + 1 :]
    if not bindings or not command:
        raise UsageError("Name the secrets, then the command: afleet secret exec NAME -- COMMAND")
    vault = runtime.open_local_vault(args.fleet_repo)
    values = {
        variable: vault.read_secret(name) for variable, name in map(runtime.parse_variable_binding, bindings)
    }
    runtime.exec_with_secrets(command, values)


def run_launch(args: Args) -> None:
    command = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not command:
        raise UsageError("Name the server's command after `--`.")
    runtime.launch_mcp_server(args.config, command)


def run_headers(args: Args) -> None:
    print_json(secret_service.build_headers_for_output(args.config, args.words))


def run_bridge(args: Args) -> None:
    mcp_bridge.serve_bridge(args.config, args.transport, args.url)


def run_list(args: Args) -> None:
    secrets = secret_service.list_secrets(get_repo_root(args))
    if args.json:
        print_json(secrets)
        return
    rows = []
    for secret in secrets:
        if secret["internal"]:
            continue
        overlays = [f"overlay {name}" for name in secret["overlays"]]
        scope = ", ".join(secret["machines"] + overlays)
        readers = ", ".join(secret["readers"])
        rows.append((secret["name"], scope or "-", readers or "-", secret["state"]))
    print_table(
        ("SECRET", "SCOPE", "READABLE ON", "STATE"), rows, "No secrets. `afleet secret set` adds one."
    )
    if any(secret["internal"] and secret["state"] == "pending" for secret in secrets):
        print("afleet's own key for mail and handovers is pending: a machine has no key, or cannot read it.")


def run_allow_word(args: Args) -> None:
    secret_service.set_word_allowed(args.word, is_allowed=not args.undo)
    print(
        "The word counts as a secret everywhere again."
        if args.undo
        else "On this machine, the word now counts as a secret only where it is written as a credential."
    )


def run_remove(args: Args) -> None:
    secret_service.remove_secret(get_repo_root(args), args.name)
    print(f'Removed secret "{args.name}". Git history keeps its ciphertext, so revoke the value too.')
    print_advice("Next: afleet deploy")


def run_rekey(args: Args) -> int:
    result = secret_service.rekey_secrets(
        get_repo_root(args), args.name, _parse_scope(args), args.recovery_key
    )
    print_advice(
        f"Rekeyed {', '.join(result.names)}. Next: afleet deploy"
        if result.names
        else "No secret was rekeyed."
    )
    _print_follow_up(result)
    return 1 if result.pending else 0


def run_check_commit(args: Args) -> None:
    pre_commit_hook.check_staged_changes()
