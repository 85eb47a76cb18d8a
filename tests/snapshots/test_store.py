"""Deduplication and the limits of the snapshot store."""

import math
import os
import random
import time
from types import SimpleNamespace

from afleet.pack import files
from afleet.pack.snapshots import store as store_module
from afleet.pack.snapshots.capture import Capture
from afleet.pack.snapshots.store import SnapshotStore, list_objects


def save_contents(directory, *contents):
    store = SnapshotStore(str(directory))
    with files.Lock(store.lock_path):
        capture = Capture(store, math.inf, math.inf)
        for index, content in enumerate(contents):
            (directory / f"file{index}").write_bytes(content)
            capture.add_file(str(directory / f"file{index}"), str(directory))
        return store.add_snapshot(capture.work, None, str(directory), "", "rm")


def test_identical_content_is_stored_once_and_a_damaged_copy_is_repaired(tmp_path):
    first_id = save_contents(tmp_path, b"a", b"a")
    [object_path] = (tmp_path / "snapshots/objects").iterdir()
    object_path.write_bytes(b"")
    assert save_contents(tmp_path, b"a", b"a") == first_id
    assert object_path.read_bytes() == b"a"
    save_contents(tmp_path, b"a", b"b")
    assert len(os.listdir(tmp_path / "snapshots/objects")) == 2
    assert len(SnapshotStore(str(tmp_path)).list_snapshots()) == 2


def test_pruning_keeps_the_limits_and_every_remaining_snapshot_whole(tmp_path, monkeypatch):
    generator = random.Random(7)
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(store_module, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(store_module, "MAX_STORE_BYTES", 100_000)
    monkeypatch.setattr(store_module, "PRUNE_AFTER_BYTES", 0)
    store = SnapshotStore(str(tmp_path))
    saved_ids = set()
    for _ in range(150):
        clock.now += generator.choice([5, 60, 60, 3 * 86400, 15 * 86400])
        contents = [bytes([generator.randrange(40)]) * 8000 for _ in range(generator.randint(1, 4))]
        snapshot_id = save_contents(tmp_path, *contents)
        saved_ids.add(snapshot_id)
        snapshots = store.list_snapshots()
        assert snapshots[0]["id"] == snapshot_id
        assert all(store.read_object(digest) for item in snapshots for digest in list_objects(item))
        assert clock.now - snapshots[-1]["time"] < store_module.MAX_AGE_SECONDS + 3600
        assert sum(path.stat().st_size for path in (tmp_path / "snapshots/objects").iterdir()) <= 100_000
    assert len(saved_ids) > len(store.list_snapshots())
