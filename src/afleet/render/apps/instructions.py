"""Convert the rules and skills rendered for Claude Code to the simpler forms that other apps read."""

import re
from collections.abc import Iterator

from afleet.render.builder import BundleBuilder
from afleet.render.front_matter import format_fields
from afleet.render.markdown import Page, parse_page
from afleet.repo.tree import SourceFile

SKILL_PREFIX = "fleet-"  # for the skills of layers, because these apps have one namespace for all skills
HEADING = "afleet deploys what follows from the user's fleet repo. Change it there."
MAX_DESCRIPTION_LENGTH = 1024


def build_global_instructions(builder: BundleBuilder) -> str:
    """Return all rules as one text. A rule with `paths:` states its condition, which these apps lack."""
    rules = _iter_rendered_files(builder, builder.paths.claude + "/rules/fleet/")
    pages = [parse_page(source.data) for name, source in rules if name.endswith(".md")]
    text = "\n\n".join([HEADING, *(page.prose_with_condition for page in pages if page.prose)]) + "\n"
    return re.sub(
        r"\bfleet:([\w-]+)",
        lambda match: SKILL_PREFIX + match[1] if _is_skill(builder, match[1]) else match[0],
        text,
    )


def collect_skill_files(builder: BundleBuilder) -> dict[str, SourceFile]:
    """Return the files of the layers' skills and of the overlays' claude/skills/, by `SKILL/PATH`."""
    overlay_files = _iter_rendered_files(builder, builder.paths.claude + "/skills/")
    layer_files = _iter_rendered_files(builder, builder.paths.plugin + "/skills/")
    files = {path: source for path, source in overlay_files if not path.startswith("fleet/")}
    files |= {SKILL_PREFIX + path: source for path, source in layer_files}
    portable_pages = {}
    for path, source in files.items():
        name, _, relative_path = path.partition("/")
        if relative_path != "SKILL.md":
            continue
        page = parse_page(source.data)
        # These apps ignore this field, so they would offer the skill to the model.
        if not page.is_enabled("disable-model-invocation"):
            portable_pages[path] = source._replace(data=_make_portable_skill(name, page).text.encode())
    return {
        path: portable_pages.get(path, source)
        for path, source in files.items()
        if path.partition("/")[0] + "/SKILL.md" in portable_pages
    }


def iter_references(builder: BundleBuilder) -> Iterator[tuple[str, SourceFile]]:
    return _iter_rendered_files(builder, builder.paths.plugin + "/references/")


def _make_portable_skill(name: str, page: Page) -> Page:
    """Return `page` with valid YAML front matter, a name and a description, which these apps require."""
    description = page.get_field("description") or page.title or name
    return Page(format_fields({"name": name, "description": description[:MAX_DESCRIPTION_LENGTH]}), page.body)


def _is_skill(builder: BundleBuilder, name: str) -> bool:
    return f"{builder.paths.plugin}/skills/{name}/SKILL.md" in builder.targets


def _iter_rendered_files(builder: BundleBuilder, directory: str) -> Iterator[tuple[str, SourceFile]]:
    for path, target in list(builder.targets.items()):
        if path.startswith(directory) and target["format"] == "file":
            yield path[len(directory) :], builder.get_file(path)
