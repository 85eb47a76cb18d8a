"""Read single keys of inventory/fleet.yaml without validating the rest of the repo.

A machine with an invalid or too new repo must still be able to fetch the commit or upgrade that fixes it.
"""

from typing import Any

from afleet.pack import files
from afleet.repo import git, inventory, schema, tree
from afleet.repo.validation import ValidationErrors


def read_setting(root: str, key: str, validator: schema.Validator, committed: bool = False) -> Any:
    """Return the validated value of `key`, or None. With `committed`, read HEAD, not the working tree."""
    path = inventory.SETTINGS_PATH
    if committed:
        data, _ = git.start_git(root, "show", f"HEAD:./{path}").communicate()
    else:
        data = files.read_file(f"{root}/{path}") or b""
    problems = ValidationErrors()
    document = problems.load_document(
        tree.SourceFile(data, 0o644, path), _make_single_key_validator(key, validator)
    )
    problems.raise_if_errors()
    return document.get(key)


def _make_single_key_validator(key: str, validator: schema.Validator) -> schema.Validator:
    def validate(value: object, key_path: schema.KeyPath) -> schema.Mismatches:
        selected = {key: value.get(key)} if isinstance(value, dict) else value
        return schema.make_record_validator({key: validator})(selected, key_path)

    return validate


def read_remote_url(root: str, committed: bool = False) -> str | None:
    url: str | None = read_setting(root, "remote", inventory.REMOTE, committed)
    return url
