import pytest


@pytest.fixture
def create_second_machine(machine, new_machine):
    """Return a function that initializes the machine "desk" from a clone of the current fleet repo."""

    def create(home_name="desk"):
        second_machine = new_machine("desk", home_name)
        second_machine.run_git("clone", "-q", machine.repo, second_machine.repo, cwd=second_machine.home)
        second_machine.run_afleet("init", second_machine.repo, "--machine", "desk")
        return second_machine

    return create
