"""The part of the onboarding state that cannot be derived: skipped steps, and whether it has started."""

import json
from typing import Literal, NamedTuple

from afleet.pack import files
from afleet.pack.paths import get_local_paths

FORMAT = 1
PROGRESS_FILE = "/onboarding.json"  # below the state directory

type Phase = Literal["new", "started", "finished"]


class Progress(NamedTuple):
    phase: Phase = "new"
    skipped: tuple[str, ...] = ()


def load_progress(root: str) -> Progress:
    """Return the progress for the fleet repo `root`. A damaged file, or another repo's, counts as none."""
    stored = files.read_json_object(get_local_paths().state + PROGRESS_FILE)
    match stored:
        case {"phase": "new" | "started" | "finished", "skipped": list(skipped)} if (
            stored.get("repo") == root
        ):
            return Progress(stored["phase"], tuple(map(str, skipped)))
        case _:
            return Progress()


def save_progress(root: str, progress: Progress) -> None:
    content = json.dumps({"format": FORMAT, "repo": root, **progress._asdict()})
    files.write_private(get_local_paths().state + PROGRESS_FILE, content.encode())
