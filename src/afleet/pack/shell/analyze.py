"""The entry point of the shell analysis."""

from __future__ import annotations

import time

from ..effects import AnalysisError
from . import limits
from .state import AnalysisContext, DeadlineError, Shell
from .syntax import parse_script
from .walk import walk_node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from ..effects import Effects
    from .programs import UserRules


def analyze_command(
    command: str,
    cwd: str,
    env: Mapping[str, str],
    user_rules: UserRules,
    deadline: float = limits.NO_DEADLINE,
) -> Effects:
    """Return the effects of running `command` in `cwd`. An unknown part of a path is given as `*`.

    At `deadline`, a `time.monotonic()` value, the effects found so far are returned with a limit.
    """
    context = AnalysisContext(user_rules, deadline)
    effects = context.effects
    shell = Shell(context, cwd, env)
    transcript = shell.stdout
    try:
        # The parser gets half of the time, so that what it has parsed is still analyzed.
        walk_node(parse_script(command, effects.limits, (time.monotonic() + deadline) / 2), shell)
    except DeadlineError:
        context.report_limit(limits.DEADLINE_PASSED)
    except Exception as error:
        raise AnalysisError(effects, error) from error
    finally:
        effects.reads = [source for source in transcript.sources if source[0] == "/"]
        effects.printed_values = [source for source in transcript.sources if source[0] != "/"]
        for paths in (effects.writes, effects.trees, effects.builds):
            paths[:] = dict.fromkeys(paths)
    return effects
