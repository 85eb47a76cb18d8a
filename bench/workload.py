"""The files that every contender deploys."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench.harness import BenchmarkError, Home, require_program

SIZES = (150, 1500)
DIRECTORY = "notes"  # below the Claude directory
VARIABLES = {"owner": "Ada", "role": "build"}
WORDS = "check the branch before a commit and keep each test small so that review stays quick".split()  # noqa: SIM905

# One text in three spellings: Jinja's, Go's, and what both must give.
JINJA = 'For {{ vars.owner }}.\n{% if vars.role == "build" %}Builds here.{% else %}No builds.{% endif %}\n'
GO = 'For {{ .owner }}.\n{{ if eq .role "build" }}Builds here.{{ else }}No builds.{{ end }}\n'
RENDERED = "For Ada.\nBuilds here.\n"


class File(NamedTuple):
    path: str
    text: str
    template: bool


def generate_files(count: int) -> Iterator[File]:
    """Yield distinct Markdown files of 0.5 to 4 kB, ten to a directory. One in ten is a template."""
    rng = random.Random(count)
    for number in range(count):
        lines = (" ".join(rng.choices(WORDS, k=14)) for _ in range(rng.randint(7, 55)))
        text = f"# Note {number}\n\n" + "".join(f"{line}\n" for line in lines)
        yield File(f"{DIRECTORY}/topic{number // 10}/note{number}.md", text, number % 10 == 0)


def get_expected_files(count: int) -> dict[str, str]:
    return {file.path: file.text + RENDERED * file.template for file in generate_files(count)}


def create_fleet(home: Home, count: int, machines: dict[str, dict[str, str]]) -> Path:
    """Create and commit a fleet repo with `count` files, and return their directory."""
    home.run(require_program("afleet"), "init", "fleet", "--machine", "laptop")
    source = home.path / "fleet/overlays/all/claude"
    for path, text, template in generate_files(count):
        home.write(source / (path + ".j2" * template), text + JINJA * template)
    entries = {name: {**fields, "vars": VARIABLES} for name, fields in machines.items()}
    home.write("fleet/inventory/machines.yaml", f"machines: {entries}\n")
    home.run("git", "-C", "fleet", "add", "-A")
    home.run("git", "-C", "fleet", "commit", "-qm", "Add the notes")
    return source


def verify_files(contender_name: str, claude: Path, expected: dict[str, str]) -> None:
    paths = (path for path in (claude / DIRECTORY).rglob("*") if path.is_file())
    actual = {str(path.relative_to(claude)): path.read_text() for path in paths}
    if mismatches := sorted(path for path in actual | expected if actual.get(path) != expected.get(path)):
        raise BenchmarkError(
            f"{contender_name} left {len(mismatches)} files wrong in {claude}, such as {mismatches[0]}."
        )
