"""The stock Pythons that the pack supports: from the one in macOS and RHEL 9 to the one afleet runs on."""

import sys

PYTHON_VERSIONS = [f"3.{minor}" for minor in range(9, sys.version_info.minor + 1)]
