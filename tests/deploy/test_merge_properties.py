"""Property tests of merging and deploying settings."""

import copy
import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from afleet.pack.converge import service
from afleet.render import merge
from afleet.render.claude import iter_settings_slots

FAST_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None, database=None)
scalars = st.sampled_from([0, 1, False, True, "", "x", None])
lists = st.lists(st.sampled_from(["p", "q", "r"]), unique=True)
hooks = st.lists(
    st.fixed_dictionaries(
        {"hooks": st.lists(st.sampled_from("abc").map(lambda c: {"command": c}), min_size=1, max_size=2)},
        optional={"matcher": st.sampled_from(["", "*", "Bash"])},
    ),
    max_size=2,
)
flat = {"a": scalars, "b": scalars, "list": lists}
documents = st.fixed_dictionaries(
    {},
    optional=flat
    | {"map": st.fixed_dictionaries({}, optional=flat), "hooks": st.fixed_dictionaries({"Stop": hooks})},
)


def deploy_settings(directory, desired):
    slots = {slot: {"value": value, "source": "x"} for _, slot, value in iter_settings_slots(desired)}
    targets = {f"{directory}/settings.json": {"format": "json", "slots": slots}} if slots else {}
    bundle = {
        "machine": "m",
        "state": directory,
        "pack": "",
        "python": "",
        "excludes": {},
        "targets": targets,
    }
    return service.handle_request(
        {"bundle": bundle, "origin": {"commit": None, "dirty": True}, "apply": True}
    )


@FAST_SETTINGS
@given(documents, st.lists(documents, min_size=1, max_size=3))
def test_any_sequence_of_deploys_is_reversible(user_settings, versions):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "settings.json")
        original = json.dumps(user_settings, indent=3)
        path.write_text(original)
        for desired in versions:
            changes = deploy_settings(directory, desired)["changes"]
            assert not [change for change in changes if change["action"] in ("edited", "error")]
            assert deploy_settings(directory, desired)["changes"] == []
            actual = json.loads(path.read_text())
            assert all(json.dumps(actual[key]) == json.dumps(desired[key]) for key in "ab" if key in desired)
            assert set(actual.get("list", [])) == {*user_settings.get("list", []), *desired.get("list", [])}
        service.handle_request(service.make_undo_request("uninstall", directory, apply=True, force=False))
        assert path.read_text() == original


@FAST_SETTINGS
@given(documents, documents)
def test_merge_is_pure_and_idempotent(base, overlay):
    before = copy.deepcopy((base, overlay))
    merged = merge.merge_documents(base, overlay)
    assert (base, overlay) == before
    assert merge.merge_documents(merged, overlay) == merged
    assert merged.keys() == base.keys() | overlay.keys()
