"""Render the five layers as rules, skills, reference files and project rules."""

import re
from collections import Counter
from collections.abc import Iterator

from afleet.pack.hooks.handlers.project_layer import PROJECT_RULES_DIRECTORY
from afleet.pack.project_layouts import COMPONENT_DIRECTORIES
from afleet.pack.projects import iter_ancestors
from afleet.render.builder import GENERATED_SOURCE, BundleBuilder, ProjectRule
from afleet.render.markdown import Page, parse_page
from afleet.render.overlays import OverlayStack
from afleet.repo.tree import SourceFile

PROJECT_TEMPLATE = "layers/project/_template.md"
REFERENCES_SKILL = "references"  # the generated skill that lists the reference documents

Files = dict[str, SourceFile]


def render_layers(builder: BundleBuilder) -> None:
    stack = builder.stack
    for name, source in iter_layer_files(stack, "layers/global/"):
        _add_rule(builder, name, source)

    skills = [
        ("domains", name, files) for name, files in _group_by_directory(stack, "layers/domains/").items()
    ]
    for name, files in _group_by_directory(stack, "layers/foundation/").items():
        if f"layers/foundation/{name}.md" in stack.files:
            _add_rule(builder, f"foundation/{name}.md", files.pop(f"{name}.md"))
        if files:
            skills.insert(0, ("foundation", name, files))
    skill_owners = {REFERENCES_SKILL: "the list of references"}
    for layer, name, files in skills:
        if name in skill_owners:
            message = (
                f'the skill name "{name}" is already used by {skill_owners[name]}. Rename this directory.'
            )
            stack.add_problem(next(iter(files.values())).origin, message)
        skill_owners[name] = f"layers/{layer}/{name}/"
        _add_topic(builder, layer, name, files)

    _add_references(builder)
    _add_project_layers(builder)
    # Claude Code prompts for reads outside the project, even in the directory of a skill that it invoked.
    builder.allow_directory("Read", builder.paths.plugin)


def _build_project_layers(builder: BundleBuilder) -> dict[str, list[ProjectRule]]:
    """Return the rules of each project by name: those of its domains, then its own."""
    projects = builder.fleet.projects
    files_by_domain = _group_by_directory(builder.stack, "layers/domains/")
    files_by_project = _group_by_directory(builder.stack, "layers/project/")
    rules_by_domain = {
        domain: _build_domain_rules(builder, domain, files_by_domain.get(domain, {}))
        for domain in {domain for project in projects.values() for domain in project.domains}
    }
    return {
        name: [rule for domain in dict.fromkeys(project.domains) for rule in rules_by_domain[domain]]
        + _build_project_rules(builder, files_by_project.get(name, {}))
        for name, project in projects.items()
    }


def _build_domain_rules(builder: BundleBuilder, domain: str, files: Files) -> list[ProjectRule]:
    rules = []
    for name, page, origin in _parse_pages(files):
        text = _resolve_references(builder, page.prose)
        rules.append(ProjectRule(f"domains/{domain}/{name}", text + "\n", text, origin))
    return rules


def _build_project_rules(builder: BundleBuilder, project_files: Files) -> list[ProjectRule]:
    rules = []
    for name, source in project_files.items():
        if name.endswith(".md") and name.partition("/")[0] not in COMPONENT_DIRECTORIES:
            page = parse_page(source.data)
            page = page._replace(body=_resolve_references(builder, page.body))
            rules.append(ProjectRule(name, page.text, page.prose_with_condition, source.origin))
    return rules


def list_skill_origins(stack: OverlayStack, skill: str) -> list[str]:
    """Return the origins of the pages that are joined into the SKILL.md of `skill`."""
    return [
        origin
        for layer in ("layers/foundation/", "layers/domains/")
        for name, page, origin in _parse_pages(_group_by_directory(stack, layer).get(skill, {}))
        if name == "SKILL.md" or not page.get_field("paths")
    ]


def iter_layer_files(stack: OverlayStack, directory: str) -> Iterator[tuple[str, SourceFile]]:
    """Yield the files in `directory`, except hidden ones and the project template."""
    for name, source in stack.iter_files(directory):
        if "/." not in "/" + name and directory + name != PROJECT_TEMPLATE:
            yield name, source


def _group_by_directory(stack: OverlayStack, layer: str) -> dict[str, Files]:
    """Return the files of each directory in `layer`. A file `NAME.md` belongs to the directory NAME."""
    groups: dict[str, Files] = {}
    for path, source in iter_layer_files(stack, layer):
        directory, _, name = path.partition("/")
        if name:
            groups.setdefault(directory, {})[name] = source
        elif path.endswith(".md"):
            groups.setdefault(path.removesuffix(".md"), {})[path] = source
    return groups


def _parse_pages(files: Files) -> list[tuple[str, Page, str]]:
    """Return the name, page and origin of each top-level Markdown file in `files`, SKILL.md first."""
    names = sorted(files, key=lambda name: (name != "SKILL.md", name))
    return [
        (name, parse_page(files[name].data), files[name].origin)
        for name in names
        if name.endswith(".md") and "/" not in name
    ]


def normalize_page(builder: BundleBuilder, data: bytes) -> bytes:
    """Return the Markdown `data` with its references resolved, and its front matter at the first byte."""
    page = parse_page(data)
    body = _resolve_references(builder, page.body)
    # A byte-order mark must not hide the front matter from Claude Code.
    if page.front_matter_text or body != page.body:
        return Page(page.front_matter_text, body).text.encode()
    return data


def _add_rule(builder: BundleBuilder, name: str, source: SourceFile) -> None:
    data = normalize_page(builder, source.data) if name.endswith(".md") else source.data
    builder.add_file(f"{builder.paths.claude}/rules/fleet/{name}", data, source.origin)


def _add_topic(builder: BundleBuilder, layer: str, topic: str, files: Files) -> None:
    """Add each page with `paths:` as a rule, and the other pages and files as one skill."""
    supporting_files = dict(files)
    pages = []
    for name, page, origin in _parse_pages(files):
        source = supporting_files.pop(name)
        if page.get_field("paths") and name != "SKILL.md":
            _add_rule(builder, f"{layer}/{topic}/{name}", source)
        else:
            pages.append((page, origin))
    if pages:
        first, origin = next((entry for entry in pages if entry[0].front_matter_text), pages[0])
        if not first.get_field("description"):
            first = first.set_field("description", f"Use for {topic} work: {first.title}")
        body = _resolve_references(builder, "\n\n".join(page.body.strip() for page, _ in pages))
        _add_skill(builder, topic, Page(first.front_matter_text, body + "\n"), origin)
    for name, source in supporting_files.items():
        builder.add_file(
            f"{builder.paths.plugin}/skills/{topic}/{name}", source.data, source.origin, source.mode
        )


def _add_skill(builder: BundleBuilder, name: str, page: Page, origin: str) -> None:
    builder.add_file(f"{builder.paths.plugin}/skills/{name}/SKILL.md", page.text.encode(), origin)


def _resolve_references(builder: BundleBuilder, text: str) -> str:
    """Replace each `references/NAME` in backticks with the file's path on this machine."""

    def resolve_match(match: re.Match[str]) -> str:
        exists = f"layers/{match[1]}" in builder.stack.files
        return f"`{builder.paths.plugin}/{match[1]}`" if exists else match[0]

    return re.sub(r"`(references/[^`\n]+)`", resolve_match, text) if "`references/" in text else text


def _add_references(builder: BundleBuilder) -> None:
    lines = []
    for name, source in iter_layer_files(builder.stack, "layers/references/"):
        path = f"{builder.paths.plugin}/references/{name}"
        data = source.data
        if name.endswith(".md") and b"`references/" in data:
            text = _resolve_references(builder, data.decode(errors="surrogateescape"))
            data = text.encode(errors="surrogateescape")
        builder.add_file(path, data, source.origin, source.mode)
        # List only a heading. Any other first line is content, which must not load until the file is read.
        page = parse_page(source.data) if name.endswith(".md") else Page("", "")
        title = f": {page.title}" if page.prose.startswith("#") else ""
        lines.append(f"- `{path}`{title}\n")
    if lines:
        front = "description: List the user's reference documents, such as checklists and runbooks.\n"
        _add_skill(
            builder,
            REFERENCES_SKILL,
            Page(front, "Read only what the task needs.\n\n" + "".join(lines)),
            GENERATED_SOURCE,
        )


def _find_enclosing_projects(builder: BundleBuilder) -> set[str]:
    """Return the names of the projects whose directory contains another project or the home directory."""
    # Claude Code loads the rules of every ancestor of a session's directory, and always those of the home.
    registered = {
        project.name: project.get_path(builder.machine.name) for project, _ in builder.iter_projects()
    }
    expanded = {path: builder.paths.expand_path(path) for path in ("~", *registered.values())}
    names = set()
    for directories in (expanded, {**expanded, **builder.facts.real_paths}):
        counts = Counter(
            ancestor for path in ("~", *registered.values()) for ancestor in iter_ancestors(directories[path])
        )
        names |= {name for name, path in registered.items() if counts[directories[path]] > 1}
    return names


def _add_project_layers(builder: BundleBuilder) -> None:
    directories = {project.name: directory for project, directory in builder.iter_projects()}
    enclosing = _find_enclosing_projects(builder)
    builder.project_layers = _build_project_layers(builder)
    for project, rules in builder.project_layers.items():
        if not rules and project not in builder.stack.configured_projects:
            continue
        directory = directories[project]
        records = [{"name": rule.name, "copy": rule.file_text, "text": rule.hook_text} for rule in rules]
        builder.add_json_file(f"{builder.paths.plugin}/projects/{project}.json", records)
        if project in enclosing or not rules:
            continue
        builder.excludes[directory] = "**" + PROJECT_RULES_DIRECTORY
        for rule in rules:
            path = directory + PROJECT_RULES_DIRECTORY + rule.name
            builder.add_file(path, rule.file_text.encode(), rule.origin, required_directory=directory)
