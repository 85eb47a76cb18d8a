"""Fixtures that run a test on each supported Python version."""

from pathlib import Path

import pytest

from tests.pack.portability.versions import PYTHON_VERSIONS
from tests.support.machine import require_program


@pytest.fixture(
    params=[
        PYTHON_VERSIONS[0],
        *(pytest.param(version, marks=pytest.mark.slow) for version in PYTHON_VERSIONS[1:-1]),
        PYTHON_VERSIONS[-1],
    ]
)
def python_version(request):
    return request.param


@pytest.fixture
def python(python_version):
    return Path(require_program(f"python{python_version}")).resolve()
