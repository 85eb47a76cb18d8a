"""afleet trust"""

from afleet.cli.arguments import Args, Parser, register_handler, require_confirmation
lazy from afleet.codex import trust


def add_trust_arguments(parser: Parser) -> None:
    register_handler(parser, run_trust, "afleet trust codex", yes=True)
    parser.add_argument("app", choices=["codex"], help="the app that is to run afleet's hooks")
    parser.add_argument("--revoke", action="store_true", help="remove the trust")


def run_trust(args: Args) -> None:
    codex_home, hooks = trust.query_deployed_hooks()
    if args.revoke:
        trust.set_trust(codex_home, hooks, trusted=False)
        print("Codex no longer runs afleet's hooks.")
    elif all(map(trust.is_active, hooks)):
        print("Codex already trusts afleet's hooks.")
    else:
        events = ", ".join(dict.fromkeys(hook["eventName"] for hook in hooks))
        print(f"afleet has {len(hooks)} hooks in {codex_home}/hooks.json, for {events}.")
        print(
            "They run afleet's guards, handover and mail outside Codex's sandbox, as each deploy leaves them."
        )
        require_confirmation(args, "Let Codex run them?")
        trust.set_trust(codex_home, hooks, trusted=True)
        print("Trusted. They run from the next Codex session on.")
