import pytest

# These modules hold assertions, and pytest otherwise shows operands only in test modules.
pytest.register_assert_rewrite(
    *(f"tests.compat.{name}" for name in ("machines", "stored_formats", "outputs", "fleet"))
)

from tests.compat.machines import VersionedMachine  # noqa: E402
from tests.compat.release import install_release  # noqa: E402
from tests.support.processes import kill_processes_in  # noqa: E402


@pytest.fixture(scope="session")
def released_bin():
    """Session scope runs before HOME is replaced, so uv finds the user's index settings and cache."""
    return install_release()


@pytest.fixture
def create_machine(tmp_path, released_bin):
    """Return a factory of empty homes, which run the release unless given another `bin_directory`."""
    homes = []

    def create(name, bin_directory=released_bin):
        homes.append(tmp_path.resolve() / name)
        return VersionedMachine(name, homes[-1], bin_directory)

    yield create
    kill_processes_in(homes)
