"""File locks."""

import pytest

from afleet.pack import files


def test_non_blocking_lock_fails_only_while_the_lock_is_held(tmp_path):
    path = str(tmp_path / "lock")
    with files.Lock(path):
        assert files.try_lock(path) is None
        with pytest.raises(BlockingIOError), files.Lock(path, blocking=False):
            pass
    with files.Lock(path, blocking=False):
        assert files.try_lock(path) is None
