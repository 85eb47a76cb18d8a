"""Load a kit: the files that `enroll` writes, which are bundled or in a fleet repo's kits/."""

import os
import re
from collections.abc import Callable, Mapping

from afleet.pack.errors import AfleetError
from afleet.repo.schema import format_suggestion
from afleet.repo.tree import BUILTIN_PREFIX, SourceFile, Tree, read_directories

BUNDLED_KITS = ("python-uv", "typescript-bun")


def list_kits(fleet_repo: str | None) -> list[str]:
    directory = f"{fleet_repo}/kits"
    custom_names = os.listdir(directory) if fleet_repo and os.path.isdir(directory) else []
    return sorted({*BUNDLED_KITS, *(name for name in custom_names if os.path.isdir(f"{directory}/{name}"))})


def load_kit(name: str, fleet_repo: str | None) -> Tree:
    """Return the kit's files by their path in a project. A file in `fleet_repo` overrides a bundled one."""
    kit_names = list_kits(fleet_repo)
    if name not in kit_names:
        raise AfleetError(
            f'There is no kit "{name}".{format_suggestion(name, kit_names)} Kits: {", ".join(kit_names)}.'
        )
    sources: Tree = {}
    if name in BUNDLED_KITS:
        sources = read_directories(os.path.dirname(__file__), ("kits/common", f"kits/{name}"), BUILTIN_PREFIX)
    if fleet_repo:
        sources |= read_directories(fleet_repo, (f"kits/{name}",), "")
    if not sources:
        raise AfleetError(f"kits/{name} is empty. Put the kit's files in it, at their paths in a project.")
    return {path.split("/", 2)[2]: source for path, source in sources.items()}


def fill_variables(source: SourceFile, variables: Mapping[str, Callable[[], str]]) -> bytes:
    """Return the content of `source` with each `@@name@@` replaced by the result of `variables[name]()`.

    Kits do not use Jinja, because its syntax conflicts with the `${{ }}` of GitHub workflows.
    """

    def resolve_variable(match: re.Match[bytes]) -> bytes:
        name = match[1].decode()
        if name not in variables:
            available = ", ".join(f"@@{variable}@@" for variable in variables)
            raise AfleetError(f"{source.origin}: @@{name}@@ has no value. A kit can use {available}.")
        return variables[name]().encode()

    return re.sub(rb"@@([a-z_]+)@@", resolve_variable, source.data)
