"""A scratch home in which tests run the real `afleet` command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import list_declared_programs

CHECKOUT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
GITCONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"


def skip_unless_ci(reason):
    """Skip the test, or fail it in CI, which must provide every program."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_program(name):
    assert name in list_declared_programs(), f"add {name} to .ci/run or check.sh, so that CI installs it"
    return shutil.which(name, path=f"{CHECKOUT}/.tools/bin:{os.environ['PATH']}") or skip_unless_ci(
        f"{name} is not installed"
    )


def build_environment(home):
    # Only a test with a root of its own lets a deploy install software.
    return {"HOME": str(home), "PATH": f"{BIN}:/usr/bin:/bin", "LANG": "C.UTF-8", "AFLEET_INSTALL": "no"}


class Machine:
    def __init__(self, name, home):
        self.name = name
        self.home = home
        self.repo = home / "fleet"
        self.claude = home / ".claude"
        self.plugin = self.claude / "skills/fleet"
        self.state = home / ".local/state/afleet"
        self.env = build_environment(home)
        if not (home / ".gitconfig").exists():
            self.write(".gitconfig", GITCONFIG)

    def run(self, *command, expected_exit_code=0, cwd=None, input="", env=None):  # noqa: A002
        """Run `command` with only this machine's environment. `expected_exit_code=None` accepts any."""
        result = subprocess.run(
            list(map(str, command)),
            cwd=cwd or self.home,
            env={**self.env, **(env or {})},
            input=input,
            capture_output=True,
            text=True,
        )
        result.output = result.stdout + result.stderr
        assert expected_exit_code is None or result.returncode == expected_exit_code, (
            f"exit {result.returncode}:\n{result.output}"
        )
        return result

    def run_afleet(self, *arguments, **options):
        return self.run(BIN / "afleet", *arguments, **options)

    def run_json(self, *arguments, **options):
        return json.loads(self.run_afleet(*arguments, "--json", **options).stdout)

    def run_git(self, *arguments, cwd=None):
        return self.run("git", *arguments, cwd=cwd or self.repo).stdout.strip()

    def write(self, path, content, mode=None):
        """Write text, bytes or JSON to a path below the home."""
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2) + "\n"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if mode:
            path.chmod(mode)
        return path

    def write_repo_file(self, path, content, mode=None):
        """Write a file in the fleet repo."""
        return self.write(self.repo / path, content, mode)

    def commit(self, message="Change the fleet"):
        self.run_git("add", "-A")
        self.run_git("commit", "-qm", message)

    def add_project(self, name, *flags, path=None):
        """Make a git repository with one commit, and register it."""
        directory = self.write(Path(path or f"code/{name}", "README.md"), f"# {name}\n").parent
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            self.run_git(*step, cwd=directory)
        self.run_afleet("project", "add", name, directory, *flags)
        return directory

    @property
    def settings(self):
        return json.loads((self.claude / "settings.json").read_text())

    def edit_settings(self, change):
        settings = self.settings
        change(settings)
        self.write(self.claude / "settings.json", settings)

    def add_permission(self, rule):
        self.edit_settings(lambda settings: settings["permissions"]["allow"].append(rule))

    def snapshot(self, *skip, times=False):
        """Return the mode and content of every path below the home, except the fleet repo and `skip`."""
        skipped = [self.repo, *(self.home / name for name in skip)]
        return {
            str(path.relative_to(self.home)): (
                path.lstat().st_mode,
                os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
                times and path.lstat().st_mtime_ns,
            )
            for path in self.home.rglob("*")
            if not any(path.is_relative_to(directory) for directory in skipped)
        }
