import re
import shlex
from pathlib import Path

from afleet.cli.parser import build_parser
from scripts import reference
from tests.support.machine import CHECKOUT

DOCS = CHECKOUT / "docs"
SOURCE = CHECKOUT / "src/afleet"
PAGES = [CHECKOUT / name for name in ("README.md", "CHANGELOG.md", "overlays/README.md")]
PAGES += sorted(DOCS.glob("*.md"))
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
REGENERATE = "run .venv/bin/python scripts/reference.py"


def read_prose(page):
    return FENCED.sub("", page.read_text())


def iter_links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", read_prose(page))
    for file, _, anchor in (target.partition("#") for target in targets if "://" not in target):
        yield (page.parent / file).resolve() if file else page, anchor


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_command_reference_is_what_the_parsers_say():
    assert (DOCS / "commands.md").read_text() == reference.render_commands_page(), REGENERATE


def test_the_config_reference_has_every_key_and_no_other():
    assert reference.find_config_problems((DOCS / "config.md").read_text()) == []


def test_a_nested_key_that_the_config_reference_lacks_is_named():
    page = (DOCS / "config.md").read_text().replace("`agents.endpoints.*.secret`", "`agents.gone`")
    assert reference.find_config_problems(page) == [
        "add `agents.endpoints.*.secret` under inventory/fleet.yaml",
        "remove `agents.gone` under inventory/fleet.yaml",
    ]


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in iter_links(page)
        if not file.exists() or (anchor and anchor not in list_anchors(file))
    ]
    assert broken == []


def test_index_links_every_page():
    index = DOCS / "README.md"
    assert set(DOCS.glob("*.md")) - {file for file, _ in iter_links(index)} == {index}


def test_every_afleet_command_in_a_guide_parses(capsys):
    parser = build_parser()
    refused = []
    guides = [page for page in PAGES if page.name != "commands.md"]
    shell = [text for page in guides for kind, text in FENCED.findall(page.read_text()) if kind == "sh"]
    commands = re.findall(r"(?:^|[|&$] +)afleet ([^|&<>\n]*)", "".join(shell), re.MULTILINE)
    for command in commands:
        words = shlex.split(command, comments=True)
        try:
            parser.parse_args(
                words[: words.index("--")] if words[:1] == ["open"] and "--" in words else words
            )
        except SystemExit:
            refused.append(f"{command}: {capsys.readouterr().err}")
    assert commands
    assert refused == []


def test_formats_page_lists_each_stored_format_version():
    rows = re.findall(r"\| (\d+) \| `(\S+\.py)` \|", (DOCS / "formats.md").read_text())
    constant = re.compile(r"^(?:[A-Z]+_)*(?:FORMAT|VERSION) = (\d+)", re.MULTILINE)
    in_code = {
        (version, file.relative_to(SOURCE))
        for file in SOURCE.rglob("*.py")
        for version in constant.findall(file.read_text())
    }
    in_code.add((str(reference.squads.FORMAT), Path("repo/squads.py")))
    assert {(version, Path(file)) for version, file in rows} == in_code


def test_architecture_page_names_existing_files():
    paths = re.findall(r"`(/?(?:[\w.]+/)+[\w.]*)`", read_prose(DOCS / "architecture.md"))
    bases = (SOURCE, CHECKOUT, CHECKOUT / "tests/compat")
    paths = [path for path in paths if not path.startswith(".tools/")]  # other tests create these
    assert len(paths) > 50
    assert [path for path in paths if not any((base / path.lstrip("/")).exists() for base in bases)] == []
