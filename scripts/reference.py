"""Keeps the reference pages in step with the code: `.venv/bin/python scripts/reference.py`.

It writes docs/commands.md, and names the keys that docs/config.md lacks or should no longer have.
"""

import argparse
import inspect
import re
import sys
from pathlib import Path

from afleet.cli.parser import build_parser
from afleet.render import overlays
from afleet.repo import hook_events, inventory, overlay_documents, secrets, squads

DOCS = Path(__file__).resolve().parents[1] / "docs"
FOREIGN = ("settings.json", "mcp.json")  # Claude Code documents these
INTRODUCTION = """# Commands

<!-- Written by scripts/reference.py from the parsers in src/afleet/cli/. -->

Exit status 0 is success, 1 is failure or drift, and 2 is wrong usage. Without a terminal nothing prompts.
`afleet` alone picks a project and opens a session there. These options go before the command:
"""


def iter_subcommands(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from action.choices.values()


def format_argument_row(action):
    choices = "|".join(map(str, action.choices or ()))
    value = action.metavar or choices or action.dest.upper()
    forms = {0: "", "?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}...", "...": f"{value}..."}
    name = f"{', '.join(action.option_strings)} {forms.get(action.nargs, value)}".strip()
    notes = [(action.help or "") % vars(action)]
    if choices and action.metavar:
        notes.append("one of " + ", ".join(map(str, action.choices)))
    if action.required and action.option_strings:
        notes.append("required")
    cells = (f"`{name}`", "; ".join(filter(None, notes)))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def format_argument_table(parser):
    rows = [
        format_argument_row(action)
        for action in parser._actions
        if action.help != argparse.SUPPRESS
        and not isinstance(
            action, argparse._HelpAction | argparse._SubParsersAction | argparse._VersionAction
        )
    ]
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) if rows else ""


def iter_sections(parser, level):
    actions = list(iter_subcommands(parser))
    yield f"{'#' * level} {parser.prog}"
    yield parser.description
    yield format_argument_table(parser)
    if not actions or parser.get_default("run"):
        yield f"```sh\n{inspect.cleandoc(parser.epilog.partition('example:')[2])}\n```"
    for action in actions:
        yield from iter_sections(action, level + 1)


def render_commands_page():
    parser = build_parser()
    commands = sorted(iter_subcommands(parser), key=lambda command: command.prog)
    names = [command.prog.split()[1] for command in commands]
    parts = [INTRODUCTION.rstrip(), format_argument_table(parser)]
    parts.append(",\n".join(f"[{name}](#afleet-{name})" for name in names))
    parts += [part for command in commands for part in iter_sections(command, 2)]
    return "\n\n".join(filter(None, parts)) + "\n"


def collect_keys(shape, path=""):
    """The dotted path of each innermost key. A shape is a closure over the shapes inside it."""
    inside = inspect.getclosurevars(shape).nonlocals
    if "fields" in inside:
        names = {name: "EVENT" if name in hook_events.EVENTS else name for name in inside["fields"]}
        paths = {name: f"{path}.{display_name}".lstrip(".") for name, display_name in names.items()}
        return {
            key
            for name, key_path in paths.items()
            for key in collect_keys(inside["fields"][name], key_path) or [key_path]
        }
    if "item" in inside:
        return collect_keys(inside["item"], path + (".*" if "key" in inside else "[]"))
    return set()


def collect_code_keys():
    shapes = {
        **inventory.VALIDATORS,
        **{file: shape for file, shape in overlay_documents.VALIDATORS.items() if file not in FOREIGN},
        overlays.REMOVE_FILE: overlay_documents.REMOVALS,
        squads.get_blueprint_path("NAME"): squads.make_blueprint_validator(()),
        "secrets/NAME.json": secrets.SIDECAR,
    }
    return {(file, key) for file, shape in shapes.items() for key in collect_keys(shape)}


def collect_page_keys(page):
    files = re.findall(r"^## (\S+\.(?:yaml|json))\n(.*?)(?=^## )", page, re.MULTILINE | re.DOTALL)
    return {
        (file, key)
        for file, section in files
        for cell in re.findall(r"^\|([^|]*)", section, re.MULTILINE)
        for key in re.findall(r"`(.+?)`", cell)
    }


def find_config_problems(page):
    expected_keys = collect_code_keys()
    documented_keys = collect_page_keys(page)
    return [
        *(f"add `{key}` under {file}" for file, key in sorted(expected_keys - documented_keys)),
        *(f"remove `{key}` under {file}" for file, key in sorted(documented_keys - expected_keys)),
        *(f"add the event `{event}`" for event in hook_events.EVENTS if f"`{event}`" not in page),
    ]


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(render_commands_page())
    problems = find_config_problems((DOCS / "config.md").read_text())
    sys.exit("\n".join(f"docs/config.md: {problem}" for problem in problems) or None)
