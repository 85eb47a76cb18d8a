"""Install a fixed build of afleet, then run the scenario with it in a private mount namespace."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from soak import frozen
from tests.end_to_end.install.helpers import CERTIFICATES
from tests.support.machine import CHECKOUT, require_program
from tests.support.sshd import can_separate_users


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description="Soak a fleet in scratch homes.")
    parser.add_argument("--quick", action="store_true", help="3 machines, 3 projects, no upgrade")
    parser.add_argument("--minutes", type=float, default=20, help="start no routine session after this long")
    parser.add_argument("--source", type=Path, help="build afleet from this directory, not from HEAD")
    options = parser.parse_args()
    # Socket paths are short, and the SSH machines' users must be able to enter.
    with tempfile.TemporaryDirectory(prefix="soak-", dir="/tmp") as directory:
        base = Path(directory).resolve()
        base.chmod(0o755)
        python = frozen.install_wheel(base, options.source, with_next=not options.quick)
        env = {name: os.environ[name] for name in (*CERTIFICATES, "PATH") if name in os.environ}
        cache = subprocess.check_output([require_program("uv"), "cache", "dir"], text=True).strip()
        env.update(HOME=str(base), LANG="C.UTF-8", UV_CACHE_DIR=cache)
        private = ["unshare", "--mount"] if can_separate_users() else []
        size = "quick" if options.quick else "full"
        scenario = [python, "-u", "-m", "soak.scenario", base, size, str(options.minutes)]
        return subprocess.run([*private, *scenario], cwd=CHECKOUT, env=env).returncode


if __name__ == "__main__":
    sys.exit(main())
