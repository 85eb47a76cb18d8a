import pytest

from tests.support.uncommitted_work import WorkingProject


@pytest.fixture(scope="session")
def shared_project(tmp_path_factory):
    return WorkingProject(tmp_path_factory.mktemp("work") / "home")


@pytest.fixture
def project(shared_project):
    shared_project.reset()
    return shared_project
