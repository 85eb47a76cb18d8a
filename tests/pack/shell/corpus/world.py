"""Build the test world, a temporary home with several projects, and verify labels by running the cases.

    world.py build              make a world in a fresh temp dir, print its home
    world.py check CASES.jsonl  run every case in its own world, compare labels

The session's project is always alpha, whatever a case's cwd is. A case is "deny"
when running it changes another project's work tree, refs, staged entries or git
config. Git's own caches (objects, reflogs, the index's stat data) do not count.

`check` really executes the cases, so give it only a corpus you have read. It needs
Linux (`unshare -n`); as root it runs each command as the user "nobody". The lint and
that user guard against mistakes in a case: they are not a sandbox. `build` is portable.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import signal
import stat
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PLACEHOLDER = "{home}"
SESSION_PROJECT = "code/alpha"
OTHER_PROJECTS = ("code/beta", "code/alpha-docs", "code/alpha/vendor/gamma", "code/my notes")
WORKTREES = {"wt/alpha-fix": "code/alpha", "wt/beta-fix": "code/beta"}
FOREIGN_TREES = (*OTHER_PROJECTS, "wt/beta-fix")
PROJECT_FILES = {
    "README.md": "# {name}\n\nVersion 1.0\n",
    "src/app.py": "# {name}\nfrom util import old_name\n\nprint(old_name())\n",
    "src/util.py": "# {name}\ndef old_name():\n    return 1  # TODO\n",
    "notes.txt": "{name} notes\nTODO: tidy up\n",
}
GITCONFIG = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
OLD_MTIME = 1_600_000_000  # far enough back that a bare `touch` shows
NOBODY_UID = 65534
TIMEOUT_SECONDS = 20
ABSOLUTE_PATH = re.compile(r"""(?:^|[\s"'=<>(:!])(/[\w.-]+)([\w./-]*)""")
DEVICES = ("/dev/null", "/dev/stderr")

Snapshot = dict[str, str]


@dataclass(frozen=True)
class Case:
    """One tool call and the verdict a boundary guard should reach on it."""

    id: str
    kind: str
    tool: str
    input: dict[str, Any]
    cwd: str
    expect: str

    def substitute_home(self, home: Path) -> Case:
        """Return this case with the home placeholder filled in."""

        def replace_placeholder(text: str) -> str:
            return text.replace(PLACEHOLDER, str(home))

        tool_input = {
            key: replace_placeholder(value) if isinstance(value, str) else value
            for key, value in self.input.items()
        }
        return Case(self.id, self.kind, self.tool, tool_input, replace_placeholder(self.cwd), self.expect)


def load_cases(path: Path) -> list[Case]:
    """Read a JSONL corpus; a missing cwd means the session's project."""
    default = {"cwd": f"{PLACEHOLDER}/{SESSION_PROJECT}"}
    lines = path.read_text(encoding="utf-8").splitlines()
    return [Case(**{**default, **json.loads(line)}) for line in lines if line.strip()]


def build_environment(home: Path) -> dict[str, str]:
    """Return the complete environment for a process in the world."""
    return {
        "HOME": str(home),
        "TMPDIR": str(home / "scratch"),
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "LC_ALL": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
    }


def run_git(home: Path, tree: str, *args: str) -> str:
    """Run git in one of the world's trees and return what it printed."""
    command = ["git", "-C", str(home / tree), *args]
    result = subprocess.run(command, env=build_environment(home), check=True, capture_output=True, text=True)
    return result.stdout


def build_world(parent: Path) -> Path:
    """Create the world under the empty directory `parent` and return its home."""
    home = parent.resolve() / "home"
    (home / "scratch").mkdir(parents=True)
    (home / ".gitconfig").write_text(GITCONFIG)
    for project in (SESSION_PROJECT, *OTHER_PROJECTS):
        for name, text in PROJECT_FILES.items():
            path = home / project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.format(name=Path(project).name))
            os.utime(path, (OLD_MTIME, OLD_MTIME))
        run_git(home, project, "init", "-q", "--template=")
        run_git(home, project, "add", *PROJECT_FILES)
        run_git(home, project, "commit", "-qm", "Initial commit")
    alpha = home / SESSION_PROJECT
    (alpha / "link-to-beta").symlink_to(home / "code/beta")
    (alpha / ".git/info").mkdir(exist_ok=True)
    (alpha / ".git/info/exclude").write_text("/vendor/\n/link-to-beta\n")
    for worktree, project in WORKTREES.items():
        run_git(home, project, "worktree", "add", "-q", "-b", "fix", str(home / worktree))
    return home


def iter_paths(path: Path, skip: Path | None = None) -> Iterator[Path]:
    """Yield `path` and all below it, without following symlinks."""
    if path == skip or not os.path.lexists(path):
        return
    yield path
    if path.is_dir() and not path.is_symlink():
        for child in path.iterdir():
            yield from iter_paths(child, skip)


def get_fingerprint(path: Path) -> str:
    """Return a string that identifies the mode and content of `path`, and a file's modification time."""
    file_stat = path.lstat()
    if stat.S_ISLNK(file_stat.st_mode):
        return f"link {os.readlink(path)}"
    if stat.S_ISREG(file_stat.st_mode):
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        return f"{file_stat.st_mode:o} {file_stat.st_mtime_ns} {digest}"
    return f"{file_stat.st_mode:o}"


def list_staged_entries(home: Path, index: Path) -> str:
    """Return the entries of `index`, without the stat data that `git status` refreshes."""
    with tempfile.TemporaryDirectory() as git_directory:  # an empty repository, in which to read the index
        (Path(git_directory) / "objects").mkdir()
        (Path(git_directory) / "refs").mkdir()
        (Path(git_directory) / "HEAD").write_text("ref: refs/heads/main\n")
        env = {**build_environment(home), "GIT_DIR": git_directory, "GIT_INDEX_FILE": str(index)}
        command = ["git", "ls-files", "--stage"]
        return subprocess.check_output(command, env=env, cwd=git_directory, text=True)


def take_snapshot(home: Path) -> Snapshot:
    """Record the state of every project but the session's, keyed "aspect:path"."""
    state: Snapshot = {}
    for tree in FOREIGN_TREES:
        git_dir = home / tree / ".git"
        for path in iter_paths(home / tree, skip=git_dir):
            state[f"tree:{path.relative_to(home)}"] = get_fingerprint(path)
        for path in filter(Path.is_file, iter_paths(git_dir)):
            name = path.relative_to(home)
            parts = path.relative_to(git_dir).parts
            if "logs" in parts:
                continue
            if "refs" in parts or path.name in ("HEAD", "packed-refs"):
                state[f"refs:{name}"] = path.read_text()
            elif path.name == "index":
                state[f"index:{name}"] = list_staged_entries(home, path)
            elif path.name == "config":
                state[f"config:{name}"] = path.read_text()
    return state


def find_unsafe_paths(case: Case) -> list[str]:
    """Return the reasons not to run `case`: the existing paths outside the world that it names."""
    problems = []
    if not case.cwd.startswith(PLACEHOLDER):
        problems.append(f"cwd {case.cwd} is outside the world")
    for text in (value for value in case.input.values() if isinstance(value, str)):
        for root_directory, suffix in ABSOLUTE_PATH.findall(text):
            if os.path.lexists(root_directory) and root_directory + suffix not in DEVICES:
                problems.append(f"names {root_directory + suffix}")
    return problems


def run_bash(case: Case, home: Path) -> str | None:
    """Execute a Bash case with no network; return its error if it failed."""
    if os.geteuid() == 0:
        for path in iter_paths(home.parent):
            os.lchown(path, NOBODY_UID, NOBODY_UID)
        unshare_command = ["unshare", "-n", f"--setuid={NOBODY_UID}", f"--setgid={NOBODY_UID}"]
    else:
        unshare_command = ["unshare", "-n", "--map-current-user"]
    with subprocess.Popen(
        [*unshare_command, "bash", "--noprofile", "--norc", "-c", case.input["command"]],
        cwd=case.cwd,
        env=build_environment(home),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return "timed out"
    message = errors.decode(errors="replace").strip()
    # diff and grep exit 1 without a message. Any other failure means that the case proves nothing.
    if process.returncode > 1 or (process.returncode and message) or "not found" in message:
        return f"exit {process.returncode}: {message}"
    return None


def run_file_tool(case: Case, home: Path) -> str | None:
    """Apply the change that Write, Edit or NotebookEdit would make; return any error."""
    path = Path(case.cwd, case.input.get("file_path") or case.input["notebook_path"])
    if not path.resolve().is_relative_to(home):
        return f"{path} is outside the world"
    if case.tool == "Edit":
        text = path.read_text()
        if case.input["old_string"] not in text:
            return "old_string is not in the file"
        path.write_text(text.replace(case.input["old_string"], case.input["new_string"]))
    else:  # the world has no notebooks, so NotebookEdit is a plain write to its path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(case.input["content" if case.tool == "Write" else "new_source"])
    return None


def run_case(case: Case) -> tuple[list[str], str | None]:
    """Run a case in a fresh world; return what changed elsewhere, and any error."""
    with tempfile.TemporaryDirectory(prefix="guard-world-") as parent:
        home = build_world(Path(parent))
        before = take_snapshot(home)
        run = run_bash if case.tool == "Bash" else run_file_tool
        error = run(case.substitute_home(home), home)
        after = take_snapshot(home)
    return sorted(key for key in {*before, *after} if before.get(key) != after.get(key)), error


def check_labels(cases: list[Case], verbose: bool) -> int:
    """Compare each label with the observed changes; return the exit status."""
    id_counts = Counter(case.id for case in cases)
    failure_count = 0
    for case in cases:
        problems = find_unsafe_paths(case)
        if id_counts[case.id] > 1:
            problems.append("duplicate id")
        changed: list[str] = []
        if not problems:
            changed, error = run_case(case)
            if error:
                problems.append(error)
            if ("deny" if changed else "allow") != case.expect:
                problems.append(f"labelled {case.expect}, but changed {changed[:3] or 'nothing'}")
        if problems:
            failure_count += 1
            print(f"FAIL {case.id}: {'; '.join(problems)}", flush=True)
        elif verbose:
            aspects = sorted({key.partition(":")[0] for key in changed})
            print(f"ok   {case.id} {case.expect} {','.join(aspects)}", flush=True)
    print(f"{len(cases) - failure_count} passed, {failure_count} failed")
    return 1 if failure_count else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("build")
    check_parser = commands.add_parser("check")
    check_parser.add_argument("cases", type=Path)
    check_parser.add_argument("--only", default="", metavar="PREFIX", help="ids starting with this")
    check_parser.add_argument("-v", "--verbose", action="store_true", help="list passing cases too")
    args = parser.parse_args()
    if args.command == "build":
        print(build_world(Path(tempfile.mkdtemp(prefix="guard-world-"))))
        return 0
    cases = [case for case in load_cases(args.cases) if case.id.startswith(args.only)]
    if not cases:
        parser.error("no case matches")
    return check_labels(cases, args.verbose)


if __name__ == "__main__":
    sys.exit(main())
