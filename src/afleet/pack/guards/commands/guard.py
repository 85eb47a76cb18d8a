"""The entry point of the command guard. It is deployed as enabled only if there are rules."""

from __future__ import annotations

from .patterns import CommandPattern, Match

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...effects import Command, Effects
    from ...hook_config import CommandRule
    from ...hook_protocol import HookRequest
    from .. import Verdict


def check_tool_call(effects: Effects, request: HookRequest) -> Verdict | None:
    verdicts = []
    for rule in request.config["policy"]["commands"].get("rules", ()):
        pattern = CommandPattern(rule["pattern"])
        commands = [command for command in effects.commands if pattern.matches_program(command.program)]
        if match := _match_rule(rule, pattern, commands):
            decision = rule["decision"] if match == Match.CERTAIN else "ask"
            verdicts.append((decision, _format_reason(rule, match)))
    if not verdicts:
        return None
    if denials := [reason for decision, reason in verdicts if decision == "deny"]:
        return "deny", "\n".join(denials)
    return "ask", "\n".join(reason for _, reason in verdicts)


def _match_rule(rule: CommandRule, pattern: CommandPattern, commands: list[Command]) -> int:
    """Return the strongest Match of `rule` among `commands`, which run its program."""
    matches = [(command, pattern.match_arguments(command.argv, rule["unless"])) for command in commands]
    matches = [(command, match) for command, match in matches if match]
    if matches and rule["sql"]:
        from .sql import select_commands_with_sql

        selected = select_commands_with_sql([command for command, _ in matches], rule["sql"])
        matches = [(command, match) for command, match in matches if command in selected]
    return max((match for _, match in matches), default=Match.NONE)


def _format_reason(rule: CommandRule, match: int) -> str:
    """Quote only the rule: the reason is logged, and the command's arguments may contain a secret."""
    relation = "matches" if match == Match.CERTAIN else "has an unknown value, and may match"
    statements = f" (sql: {', '.join(rule['sql'])})" if rule["sql"] else ""
    text = f"afleet: this command {relation} the operator's rule `{rule['decision']}: {rule['pattern']}`"
    return f"{text}{statements}. {rule['reason']}".rstrip()
