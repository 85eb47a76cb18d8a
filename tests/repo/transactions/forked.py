"""Run afleet in a fork of the test process, which has already imported its modules."""

import importlib
import logging
import os
import sys
import tempfile
import traceback
from types import SimpleNamespace
from typing import override

from afleet.cli.main import main
from afleet.deploy import local
from tests.support.machine import Machine

PRELOADED_MODULES = (
    "cli.commands.init",
    "cli.commands.machine",
    "cli.commands.project",
    "cli.commands.secret",
    "cli.commands.sync",
    "cli.parser",
    "deploy.validation",
    "repo.loader",
    "repo.recovery",
    "repo_exchange.recipients",
    "sync.service",
)
for module in PRELOADED_MODULES:
    importlib.import_module(f"afleet.{module}")


class ForkedMachine(Machine):
    def __init__(self, name, home):
        super().__init__(name, home)
        self.env["GIT_TEMPLATE_DIR"] = ""  # git's sample hooks would be most of each copy

    @override
    def run_afleet(self, *arguments, expected_exit_code=0, input="", env=None, prepare=None):
        """`prepare` runs in the child process, before the command."""
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
            stdin.write(input.encode())
            stdin.seek(0)
            pid = os.fork()
            if pid == 0:
                self._run_child(arguments, stdin, output, env or {}, prepare)
            exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            output.seek(0)
            text = output.read().decode(errors="replace")
        assert expected_exit_code is None or exit_code == expected_exit_code, f"exit {exit_code}:\n{text}"
        return SimpleNamespace(returncode=exit_code, stdout=text, output=text)

    def _run_child(self, arguments, stdin, output, env, prepare):
        exit_code = 70
        try:
            os.setsid()  # a git hook may kill the whole process group
            for descriptor, file in enumerate((stdin, output, output)):
                os.dup2(file.fileno(), descriptor)
            sys.stdin = os.fdopen(0)
            sys.stdout = os.fdopen(1, "w", buffering=1)
            sys.stderr = sys.stdout
            os.environ.clear()
            os.environ.update(self.env | env)
            os.chdir(self.home)
            local.clear_probe_cache()  # an earlier test in this process may have cached another home's facts
            logging.disable()  # --debug is for tracebacks; a log line must not satisfy an assertion
            sys.argv = ["afleet", "--debug", *map(str, arguments)]
            if prepare:
                prepare()
            exit_code = int(main())
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(exit_code)

    def sync(self, *options, **keywords):
        return self.run_afleet("sync", *options, **keywords).output

    def read_repo_state(self):
        """Return HEAD, the index, and the mode and content of the repo's files and the recovery key."""
        paths = [path for path in self.repo.rglob("*") if ".git" not in path.parts]
        paths += self.home.glob("afleet-recovery-key*")
        return {
            "head": self.run_git("rev-parse", "HEAD"),
            "index": self.run_git("ls-files", "--stage"),
            "files": {
                str(path): (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths
            },
        }

    def list_temporary_files(self):
        locks = [*self.repo.rglob("*.lock"), *self.repo.rglob("*afleet-workspaces")]
        return [*locks, *self.repo.rglob(".*.afleet-*"), *self.home.glob(".*.afleet-*")]
