"""The paths in a project's layer that hold its local Claude Code configuration instead of rules."""

import re
from collections.abc import Iterable

LAYER_DIRECTORY = "layers/project/"
DOCUMENT = re.compile(r"layers/project/[^/]+/(settings\.json|mcp\.json)")
CONFIGURATION_PATH = re.compile(
    r"(?:overlays/[^/]+/)?layers/project/([^/]+)/(?:(?:settings|mcp)\.json(?:\.j2)?|(?:skills|agents|commands)/.+)"
)


def get_document_name(project: str, document_type: str) -> str:
    """Return the path in an overlay of the settings.json or mcp.json of `project`."""
    return f"{LAYER_DIRECTORY}{project}/{document_type}"


def get_document_type(document: str) -> str:
    """Return "settings.json" or "mcp.json" for a project's `document`, and otherwise `document` itself."""
    match = DOCUMENT.fullmatch(document)
    return match[1] if match else document


def get_document_project(document: str) -> str | None:
    """Return the name of the project that `document` belongs to, or None for a document at user scope."""
    return document.split("/")[2] if DOCUMENT.fullmatch(document) else None


def list_configured_projects(paths: Iterable[str]) -> list[str]:
    """Return the names of the projects that have local configuration among the repo's `paths`."""
    matches = (CONFIGURATION_PATH.fullmatch(path) for path in paths if LAYER_DIRECTORY in path)
    return sorted({match[1] for match in matches if match})
