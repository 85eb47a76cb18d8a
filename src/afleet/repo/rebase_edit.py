"""Apply afleet's change of a file to a version without the user's uncommitted changes."""

import json

from afleet.repo import formats, git
from afleet.repo.transaction import Transaction


def merge_change(
    transaction: Transaction, path: str, before: bytes, after: bytes, base: bytes | None
) -> bytes | None:
    """Return `base` with the change from `before` to `after` applied, or None on a conflict."""
    if base is not None:
        versions = [transaction.write_temporary_file(data) for data in (base, before, after)]
        process = git.start_git(transaction.workspace.root, "merge-file", "--stdout", *versions)
        merged, _ = process.communicate()
        if process.returncode == 0:
            return merged
    if not path.endswith(".json"):
        return None
    try:
        value = _merge_values(*(formats.parse_json(data) for data in (before, after, base or b"{}")))
    except formats.ParseError:
        return None
    return json.dumps(value, indent=2, ensure_ascii=False).encode() + b"\n"


def _merge_values(before: object, after: object, base: object) -> object:
    if isinstance(before, dict) and isinstance(after, dict):
        base = base if isinstance(base, dict) else {}
        retained = {key: value for key, value in base.items() if key in after or key not in before}
        changed = (key for key in after if key not in before or after[key] != before[key])
        return retained | {key: _merge_values(before.get(key), after[key], base.get(key)) for key in changed}
    if isinstance(before, list) and isinstance(after, list):
        base = base if isinstance(base, list) else []
        items = [item for item in base if item in after or item not in before]
        return items + [item for item in after if item not in before and item not in items]
    return after
