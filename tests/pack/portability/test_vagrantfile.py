"""The Vagrantfile passes `vagrant validate`."""

import shutil

import pytest

from tests.support.machine import CHECKOUT, require_program


@pytest.mark.slow
def test_the_vagrantfile_is_valid(new_machine):
    machine = new_machine("laptop")
    shutil.copy(CHECKOUT / "Vagrantfile", machine.home)
    offline = {"VAGRANT_CHECKPOINT_DISABLE": "1"}
    result = machine.run(require_program("vagrant"), "validate", "--ignore-provider", env=offline)
    assert "validated successfully" in result.stdout
