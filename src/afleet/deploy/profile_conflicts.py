"""Detect that two profiles of one account deploy project layers to the same directory."""

import os

from afleet.pack.converge.messages import Bundle
from afleet.pack.converge.receipt import ReceiptStore, create_empty_receipt
from afleet.pack.errors import AfleetError
from afleet.pack.paths import PROFILE_VARIABLE, MachinePaths, get_local_paths, list_profile_names


def check_project_layers(bundle: Bundle) -> None:
    """Raise if a project directory of `bundle` holds another profile's layer: sessions would load both."""
    paths = get_local_paths()
    directories = {os.path.realpath(directory) for directory in bundle["excludes"]}
    if not directories:
        return
    for profile in list_profile_names(paths.home):
        if profile == paths.profile:
            continue
        state = MachinePaths({**os.environ, PROFILE_VARIABLE: profile}).state
        receipt = ReceiptStore(state).load() or create_empty_receipt()
        for target in receipt["targets"].values():
            is_project_file = target["format"] == "file" or "checkout" in target
            if is_project_file and os.path.realpath(target.get("needs", "/")) in directories:
                raise AfleetError(
                    f'{target["needs"]} already has a project layer from profile "{profile}", and its '
                    "sessions would load both.\nRemove the project or its layer from one profile and deploy "
                    "that one, or use --force."
                )
