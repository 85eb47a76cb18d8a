"""Answer a probe: a synthetic event from a deploy, `status`, `doctor` or `guard check`. It writes no state.

The payload's PROBE_KEY object may contain `projects` (additional ones, name -> path) and `import_all`.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module

from ..hook_protocol import PROBE_KEY, HookRequest, HookResponse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..effects import Effects


def answer_probe(request: HookRequest, handlers: Iterable[str]) -> dict[str, object]:
    """Return the normal output with details under PROBE_KEY. Guards run; other handlers are only imported."""
    options = request.payload[PROBE_KEY]
    response = HookResponse()
    details: dict[str, object] = {"broken_python": os.environ.get("AFLEET_BROKEN_PYTHON", "")}
    request.is_probe = True
    for name, path in options.get("projects", {}).items():
        request.config["projects"][name] = {
            "id": name,
            "path": path,
            "layer": False,
            "test_first": False,
            "test_command": None,
            "share": True,
            "may_write": [],
        }
    for name in handlers:
        try:
            import_module(".handlers." + name, __package__)
            if name == "guards":
                from .handlers.guards import run_guards

                effects, verdicts = run_guards(request, response)
                details.update(_describe_verdicts(request, effects, verdicts))
        except Exception as error:
            response.failures.append((name, error))
    if options.get("import_all"):
        _import_pack(response)
    details["failures"] = [
        f"{component} failed ({type(error).__name__}: {error})" for component, error in response.failures
    ]
    details["notices"] = response.notices
    return {**response.build_output(request.event), PROBE_KEY: details}


def _describe_verdicts(
    request: HookRequest, effects: Effects, verdicts: dict[str, tuple[str, str]]
) -> dict[str, object]:
    return {
        "project": request.project.name if request.project else None,
        "reasons": {name: reason for name, (_, reason) in verdicts.items()},
        "notes": request.notes,
        "writes": effects.writes,
        "trees": effects.trees,
        "builds": effects.builds,
        "reads": effects.reads,
    }


def _import_pack(response: HookResponse) -> None:
    """Import every module that hooks use. Most load only for certain commands, so one call misses damage."""
    package = __name__.partition(".")[0]
    root = sys.modules[package].__path__[0]
    for directory, _, names in os.walk(root):
        for name in sorted(names):
            # Hooks do not use the deploy's code, which is slow to import.
            if name.endswith(".py") and not directory.startswith((root + "/converge", root + "/verify")):
                module = f"{package}{directory[len(root) :]}/{name[:-3]}".replace("/", ".")
                try:
                    import_module(module.removesuffix(".__init__"))
                except Exception as error:
                    response.failures.append((module, error))
                    return
