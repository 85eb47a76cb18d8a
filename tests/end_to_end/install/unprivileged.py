"""A machine whose commands run as a user who is not root, with a chosen version as /usr/bin/python3."""

import os
from pathlib import Path

from tests.end_to_end.install.helpers import get_certificate_variables, get_python
from tests.support.machine import CHECKOUT, Machine, require_program

UID = 61200
# The mounts exist only in each command's own namespace. The user may not enter the checkout, hence `tools`.
ENTER = f"""set -eu
base=$1 && shift
mount --bind "{CHECKOUT}/.tools" "$base/tools"
mount --bind "$base/passwd" /etc/passwd
mount -t overlay overlay -o "lowerdir=$base/stock:/usr/bin" /usr/bin
mount -t tmpfs tmpfs /usr/local/bin
exec setpriv --reuid {UID} --regid {UID} --clear-groups "$@"
"""


class UnprivilegedMachine(Machine):
    def __init__(self, base, cache):
        self.base = base
        for name in ("tools", "stock", "extra", "home", "client-tmp"):
            (base / name).mkdir()
        base.chmod(0o755)
        for directory in (base / "home", base / "client-tmp", cache):
            os.chown(directory, UID, UID)
        super().__init__("laptop", base / "home")
        account = f"dev:*:{UID}:{UID}::{self.home}:/bin/sh\n"
        (base / "passwd").write_text(Path("/etc/passwd").read_text() + account)
        self.env |= get_certificate_variables() | {
            "PATH": f"{self.home}/.local/bin:/usr/bin:/bin:{base}/extra",
            "UV_CACHE_DIR": str(cache / "uv"),
            "PIP_CACHE_DIR": str(cache / "pip"),
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_SYSTEM_CERTS": "true",
        }

    def get_tool_path(self, path):
        """Return where the user sees `path`, a file in .tools."""
        return self.base / "tools" / Path(path).resolve().relative_to((CHECKOUT / ".tools").resolve())

    def set_stock_python(self, version):
        """Point /usr/bin/python3 at /usr/bin/python`version`, as an OS upgrade does."""
        stock = self.base / "stock"
        (stock / f"python{version}").symlink_to(self.get_tool_path(get_python(version)))
        (stock / "python3").unlink(missing_ok=True)
        (stock / "python3").symlink_to(f"python{version}")

    def run(self, *command, **options):
        enter = [require_program("unshare"), "--mount", "sh", "-c", ENTER, "sh", self.base]
        return super().run(*enter, *command, **options)

    def run_afleet(self, *arguments, **options):
        return self.run("afleet", *arguments, **options)

    def write(self, path, content, mode=None):
        path = super().write(path, content, mode)
        for owned in (path, *path.parents):
            if owned.is_relative_to(self.home):
                os.chown(owned, UID, UID)
        return path
