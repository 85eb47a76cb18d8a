"""The validators of an overlay's documents. A render imports them only if a document has changed."""

from afleet.repo import claude_files, packages, secrets
from afleet.repo.hooks import HOOKS
from afleet.repo.project_files import get_document_type
from afleet.repo.schema import (
    STRING,
    KeyPath,
    Mismatches,
    Validator,
    make_list_validator,
    make_record_validator,
)

VALIDATORS: dict[str, Validator] = {
    "settings.json": claude_files.SETTINGS,
    "mcp.json": claude_files.MCP,
    "hooks/hooks.yaml": HOOKS,
    "secrets.yaml": secrets.SECRET_FILES,
    packages.PACKAGES_FILE: packages.PACKAGES,
}
REMOVAL_FIELDS = {"files": make_list_validator(STRING), **dict.fromkeys(VALIDATORS, claude_files.ANY_MAP)}
REMOVALS = make_record_validator(REMOVAL_FIELDS)  # without the documents of projects


def get_validator(path: str) -> Validator:
    """Return the validator of the document at `path` in an overlay."""
    return VALIDATORS[get_document_type(path)]


def check_removals(value: object, key_path: KeyPath = ()) -> Mismatches:
    """Validate a remove.yaml, whose keys are `files` and the paths of documents."""
    keys = value if isinstance(value, dict) else ()
    documents = (key for key in keys if isinstance(key, str) and get_document_type(key) in VALIDATORS)
    return make_record_validator(REMOVAL_FIELDS | dict.fromkeys(documents, claude_files.ANY_MAP))(
        value, key_path
    )
