"""Hold back the settings in a bundle whose prerequisites this machine lacks.

Every plan checks again, so a setting is deployed as soon as its programs work.
"""

from __future__ import annotations

from ..files import read_json_object
from ..hook_protocol import HELD_SETTINGS_FILE
from ..verify import prerequisites
from ..verify.prerequisites import LOCAL_SETTINGS_FILE, KeyPath, SettingGetter
from ..verify.switches import is_enabled_value
from .compare import PENDING
from .messages import Bundle, Change, Request, Slot, Target
from .slots import make_key_slot
from .step import is_directory_missing

HELD_NOTE = "held back, so "
KEPT_NOTE = "left on, but it cannot work. "


def hold_back_settings(request: Request) -> tuple[Request, list[Change]]:
    """Return `request` without the settings that cannot work, and a pending change for each feature."""
    bundle = request["bundle"]
    held_targets: dict[str, Target] = {}
    changes: list[Change] = []
    for path in _list_settings_paths(bundle):
        target, target_changes = _hold_back_in_file(request, path)
        if target_changes:
            held_targets[path] = target
            changes += target_changes
    if not changes:
        return request, []

    notices: dict[str, Slot] = {}
    for change in changes:
        label = change["key"]
        if change["path"] != get_settings_path(bundle):
            label += f" of {change['source']}"
        notices[make_key_slot([label])] = Slot(value=change["note"], source=change["source"])
    # As a target, the file that SessionStart reports is removed by the deploy that adds the setting.
    held_targets[bundle["state"] + HELD_SETTINGS_FILE] = Target(format="json", slots=notices)
    held_request = request.copy()
    held_request["bundle"] = bundle.copy()
    held_request["bundle"]["targets"] = {**bundle["targets"], **held_targets}
    return held_request, changes


def _hold_back_in_file(request: Request, path: str) -> tuple[Target, list[Change]]:
    """Return the target of the settings file `path` without the settings that cannot work."""
    bundle = request["bundle"]
    target = bundle["targets"][path]
    get_desired = _make_setting_getter(bundle, path)
    if not prerequisites.list_required_programs(get_desired) or is_directory_missing(target):
        return target, []
    actual = read_json_object(path)

    def get_value(key_path: KeyPath) -> object:
        if key_path != prerequisites.WEAKER_SANDBOX_KEY:
            return get_desired(key_path)
        for scope in (path, get_settings_path(bundle)):  # a project inherits the user's value
            value = _make_setting_getter(bundle, scope)(key_path)
            if value is None:
                value = prerequisites.get_setting(read_json_object(scope), key_path)
            if value is not None:
                return value
        return None

    held_target = target.copy()
    slots = held_target["slots"] = dict(target["slots"])
    changes: list[Change] = []
    for feature, key_paths, cause in prerequisites.find_unmet_prerequisites(get_value):
        # Nobody reads the output of an unattended deploy, so it never turns a protection off.
        kept_paths = [
            key_path
            for key_path in key_paths
            if request.get("unattended") and is_enabled_value(prerequisites.get_setting(actual, key_path))
        ]
        source = slots[make_key_slot(key_paths[0])]["source"]
        for key_path in set(key_paths).difference(kept_paths):
            del slots[make_key_slot(key_path)]
        if key_paths[0] in kept_paths:
            note = f"{KEPT_NOTE}{cause} Until then, `afleet deploy` turns it off."
        else:
            note = f"{HELD_NOTE}{feature.effect_when_off}. {cause}"
        label = ".".join(key_paths[0])
        changes.append(Change(action=PENDING, path=path, key=label, source=source, note=note))
    return held_target, changes


def is_held_setting(change: Change) -> bool:
    """Return whether `change` reports a setting whose prerequisites are missing."""
    return change["action"] == PENDING and change.get("note", "").startswith((HELD_NOTE, KEPT_NOTE))


def get_settings_path(bundle: Bundle) -> str:
    return bundle["pack"].rpartition("/skills/")[0] + "/settings.json"


def list_bundle_programs(bundle: Bundle) -> list[str]:
    """Return the programs that the user's and the projects' settings in `bundle` need on Linux."""
    programs = (
        program
        for path in _list_settings_paths(bundle)
        for program in prerequisites.list_required_programs(_make_setting_getter(bundle, path))
    )
    return list(dict.fromkeys(programs))


def _list_settings_paths(bundle: Bundle) -> list[str]:
    user_path = get_settings_path(bundle)
    return [
        path
        for path, target in bundle["targets"].items()
        if path == user_path or ("checkout" in target and path.endswith(LOCAL_SETTINGS_FILE))
    ]


def _make_setting_getter(bundle: Bundle, path: str) -> SettingGetter:
    """Return a function that looks up a key of the settings file `path` in `bundle`."""
    target = bundle["targets"].get(path)
    slots = target["slots"] if target else {}

    def get_value(key_path: KeyPath) -> object:
        slot = slots.get(make_key_slot(key_path))
        return slot["value"] if slot else None

    return get_value
