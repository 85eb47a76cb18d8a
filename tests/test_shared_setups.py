"""A set-up that tests share is equivalent to one that each test builds."""

from contextlib import closing

import pytest

from afleet.pack import files
from tests.deploy.software.roots import require_root
from tests.support.setup_cache import CachedSetup


def test_copied_home_equals_a_new_one(machine, new_machine, initialized_home):
    fresh_machine = new_machine("laptop", "fresh")
    fresh_machine.run_afleet("init", fresh_machine.repo, "--machine", "laptop")

    def list_modes(home):
        paths = [path for path in (home, *home.rglob("*")) if "objects" not in path.parts]
        return {path.relative_to(home): path.stat().st_mode for path in paths}

    assert list_modes(machine.home) == list_modes(fresh_machine.home)
    contents = [path.read_bytes() for path in machine.home.rglob("*") if path.is_file()]
    assert not any(bytes(initialized_home) in content for content in contents)
    assert machine.run_git("diff-index", "HEAD") == ""


@pytest.mark.privileged
def test_cached_step_runs_again_only_after_an_earlier_change(tmp_path, setup_templates):
    require_root()
    assert setup_templates is not None, "root cannot mount an overlay here"
    directory, templates, signatures = tmp_path / "shared", {}, []
    path = directory / "file"

    def write_file():
        path.write_text("built")
        signatures.append(files.get_stat_signature(path))

    def open_setup(name):
        (tmp_path / name).mkdir()
        return closing(CachedSetup(directory, tmp_path / name, templates))

    for name in ("first", "second"):
        with open_setup(name) as setup:
            setup.run_step(write_file)
            assert [files.get_stat_signature(path)] == signatures
            assert path.read_text() == "built"
            path.write_text("changed by a test")
    with open_setup("third") as setup:
        (directory / "earlier").touch()
        setup.run_step(write_file)
        assert len(signatures) == 2
        assert (directory / "earlier").exists()
