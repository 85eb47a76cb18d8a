import pytest


@pytest.fixture
def desktop(machine, new_machine):
    """A second machine with its own key. It shares the laptop's fleet repo, which simulates a sync."""
    second_machine = new_machine("desktop")
    second_machine.repo = machine.repo
    second_machine.run_afleet("init", machine.repo, "--machine", "desktop")
    return second_machine
