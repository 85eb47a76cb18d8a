"""Listings cache the parsed inventory between commands."""

import shutil
from unittest import mock

import pytest

from afleet.pack.errors import AfleetError
from afleet.repo import formats, loader


def write_machine(root, name):
    (root / "inventory/machines.yaml").write_text(f"machines: {{{name}: {{overlays: [work]}}}}")


def list_machine_names(root):
    return [row["name"] for row in loader.list_machines(str(root))]


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A fleet repo whose one machine, `a`, lists the overlay `work`."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(loader.machine_config, "get_machine_name", lambda: "a")
    root = tmp_path / "fleet"
    for directory in ("inventory", "overlays/work"):
        (root / directory).mkdir(parents=True)
    (root / "overlays/work/README.md").write_text("Work")
    write_machine(root, "a")
    return root


def test_repeated_listing_does_not_parse_the_inventory_again(root, monkeypatch):
    parse_yaml = mock.Mock(wraps=formats.parse_yaml)
    monkeypatch.setattr(formats, "parse_yaml", parse_yaml)
    parsed_rows = loader.list_machines(str(root))
    assert parse_yaml.call_count == 1
    assert loader.list_machines(str(root)) == parsed_rows
    assert parse_yaml.call_count == 1


def test_edited_inventory_invalidates_the_cache(root):
    assert list_machine_names(root) == ["a"]
    write_machine(root, "b")
    assert list_machine_names(root) == ["b"]


def test_removed_overlay_invalidates_the_cache(root):
    assert list_machine_names(root) == ["a"]
    shutil.rmtree(root / "overlays/work")
    with pytest.raises(AfleetError, match='overlay "work", which does not exist'):
        loader.list_machines(str(root))
        loader.list_machines(str(root))
