"""Fixtures that render a fleet repo without starting afleet."""

import json
from typing import NamedTuple

import pytest

from afleet.pack.errors import AfleetError
from afleet.render.builder import BundleBuilder
from afleet.render.bundle import Renderer
from afleet.repo import tree

PROBE_OUTPUT = {
    "HOME": "/home/dev",
    "USER": "dev",
    "UNAME": "Linux 6.1",
    "ID": "debian",
    "PYTHON": "/bin/python3",
}


class RenderResult(NamedTuple):
    builder: BundleBuilder | None
    errors: str
    warnings: str

    def read_text(self, path):
        """Return the whole file at `path` below the Claude directory."""
        return self.builder.get_file(f"/home/dev/.claude/{path}").data.decode()


@pytest.fixture(scope="session")
def render_repo():
    """Return a function that validates and renders the given repo files in process, for machine `laptop`."""
    builtin = tree.read_directories(
        tree.BUILTIN_DIRECTORY, tree.BUILTIN_SOURCE_DIRECTORIES, tree.BUILTIN_PREFIX
    )

    def render(files):
        texts = {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}
        sources = {path: tree.SourceFile(text.encode(), 0o644, path) for path, text in texts.items()}
        renderer = Renderer(builtin | sources, {}, "laptop")
        builder = None
        errors = ""
        try:
            builder = renderer.validate(PROBE_OUTPUT)
        except AfleetError as error:
            errors = str(error)
        return RenderResult(builder, errors, "\n".join(renderer.problems.warnings))

    return render
