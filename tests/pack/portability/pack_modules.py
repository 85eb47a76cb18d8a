"""The pack's directory and its source files."""

from tests.support.machine import CHECKOUT

PACK = CHECKOUT / "src/afleet/pack"
MODULES = sorted(PACK.rglob("*.py"))
