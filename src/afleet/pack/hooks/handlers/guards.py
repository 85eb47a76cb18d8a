"""PreToolUse and PreSkillShellCommand: run each enabled guard on one tool call."""

from __future__ import annotations

from ...effects import AnalysisError, Command, Effects
from ...guards import GUARDS, list_relevant_guards
from ...guards.tools import SHELL_TOOLS, compute_effects
from ...hook_protocol import HookRequest, HookResponse

UNFINISHED_CHECK = "analysis"  # in place of a guard's name
MANY_EFFECTS = 100


def handle_event(request: HookRequest, response: HookResponse) -> None:
    effects, verdicts = run_guards(request, response)
    if verdicts:
        from ...guards.refusals import record_refusal

        reasons = {
            name: reason for name, (decision, reason) in verdicts.items() if decision == response.decision
        }
        record_refusal(request, effects, response.decision, reasons)


def run_guards(request: HookRequest, response: HookResponse) -> tuple[Effects, dict[str, tuple[str, str]]]:
    """Return the tool call's effects, and the decision and reason of each guard that objects.

    The verdicts and any exceptions are also added to `response`.
    """
    verdicts: dict[str, tuple[str, str]] = {}
    earlier_failure_count = len(response.failures)
    effects = _analyze_effects(request, response)
    path_count = len(effects.writes + effects.trees + effects.builds + effects.reads)
    # Only many effects can take the guards past the deadline, and `signal` is slow to import.
    if path_count + len(effects.commands) < MANY_EFFECTS:
        causes = _apply_guards(effects, request, response, verdicts)
    else:
        from ...guards.unfinished import call_until_deadline

        causes = call_until_deadline(lambda: _apply_guards(effects, request, response, verdicts), request)
    failed_components = [component for component, _ in response.failures[earlier_failure_count:]]
    if causes or failed_components:
        from ...guards.prompting import enforce_question

        reason = _format_unfinished_check(causes, failed_components)
        verdicts[UNFINISHED_CHECK] = enforce_question(reason, effects, request)
    response.verdicts += verdicts.values()
    response.context += request.notes
    return effects, verdicts


def _apply_guards(
    effects: Effects, request: HookRequest, response: HookResponse, verdicts: dict[str, tuple[str, str]]
) -> list[str]:
    """Add each guard's objection to `verdicts`, and return the analysis limits that can hide another."""
    for name in list_relevant_guards(effects, request):
        # Imported one at a time, so that a guard that fails to load does not disable the others.
        try:
            guard = __import__(
                "guards." + GUARDS.get(name, name), globals(), fromlist=["check_tool_call"], level=3
            )
            if verdict := guard.check_tool_call(effects, request):
                if verdict[0] == "ask":
                    from ...guards.prompting import enforce_question

                    verdict = enforce_question(verdict[1], effects, request)
                verdicts[name] = verdict
                request.is_denied |= verdict[0] == "deny"
        except Exception as error:
            response.failures.append((f"the {name} guard", error))
    if not effects.limits or not request.config["guards"]:
        return []
    from ...guards.unfinished import list_relevant_limits

    return list_relevant_limits(effects, request)


def _analyze_effects(request: HookRequest, response: HookResponse) -> Effects:
    try:
        return compute_effects(request)
    except AnalysisError as error:
        effects = error.effects
        response.failures.append(("the shell analysis", error.cause))
    except Exception as error:
        effects = Effects()
        is_shell_tool = request.payload["tool_name"] in SHELL_TOOLS
        response.failures.append(("the shell analysis" if is_shell_tool else "the analysis", error))
    # Splitting on whitespace still lets the guards recognize a plain `afleet clear` or `git commit`.
    lines = str(request.payload["tool_input"].get("command") or "").split("\n")
    effects.commands += [Command(line.split(), request.cwd) for line in lines if line.split()]
    return effects


def _format_unfinished_check(causes: list[str], failed_components: list[str]) -> str:
    descriptions = causes + [f"{component} failed" for component in failed_components]
    advice = "Run `afleet doctor`." if failed_components else "Smaller commands are checked in full."
    return f"afleet: the guards checked only part of this call: {'; '.join(descriptions)}. {advice}"
