"""Each kind of edit: what it changes in each tool's source, and what must then be on a machine."""

import itertools
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bench import workload
from bench.harness import BenchmarkError, Contender, Home

Files = dict[str, str | None]  # text by relative path; None is a file that does not exist
SETTINGS_PATH = ".claude/settings.json"
PULLED_COMMIT = "a pulled commit"
OVERLAY = "overlays/all/claude"


class Edit(NamedTuple):
    fleet: Files  # in the fleet repo
    chezmoi: Files  # in chezmoi's source directory
    deployed: Files  # in a machine's home directory; also the source of Ansible, which renders nothing
    project_directory: str = ""  # must exist on each machine before the deploy


def _edit_file(file: workload.File, line: str) -> Edit:
    path, text, template = file._replace(text=file.text + line)
    return Edit(
        {f"{OVERLAY}/{path}{'.j2' * template}": text + workload.JINJA * template},
        {f"dot_claude/{path}{'.tmpl' * template}": text + workload.GO * template},
        {f".claude/{path}": text + workload.RENDERED * template},
    )


def _edit_copy(files: list[workload.File], revision: int) -> Edit:
    return _edit_file(files[1], f"Revision {revision}.\n")


def _edit_template(files: list[workload.File], revision: int) -> Edit:
    return _edit_file(files[0], f"Revision {revision}.\n")


def _edit_pulled_copy(files: list[workload.File], revision: int) -> Edit:
    return _edit_file(files[2], f"Revision {revision}.\n")


def _edit_layer(files: list[workload.File], revision: int) -> Edit:
    text = f"{files[3].text}Revision {revision}.\n"
    return Edit(
        {"layers/global/team.md": text},
        {"dot_claude/rules/fleet/team.md": text},
        {".claude/rules/fleet/team.md": text},
    )


def _edit_settings_key(files: list[workload.File], revision: int) -> Edit:
    day_count = 30 + revision
    settings = json.dumps({"cleanupPeriodDays": day_count})
    # Like afleet, a modify template sets one key and preserves the others.
    template = (
        '{{- /* chezmoi:modify-template */ -}}\n{{ .chezmoi.stdin | default "{}" | fromJson'
        f' | setValueAtPath "cleanupPeriodDays" {day_count} | toPrettyJson }}}}'
    )
    return Edit(
        {"overlays/all/settings.json": settings},
        {"dot_claude/modify_settings.json": template},
        {SETTINGS_PATH: settings},
    )


def _add_project(files: list[workload.File], revision: int) -> Edit:
    projects = "".join(f"  p{index}:\n    path: ~/code/p{index}\n" for index in range(revision + 1))
    text = f"{files[4].text}Project {revision}.\n"
    return Edit(
        {"inventory/projects.yaml": f"projects:\n{projects}", f"layers/project/p{revision}/notes.md": text},
        {f"code/p{revision}/dot_claude/rules/fleet/notes.md": text},
        {f"code/p{revision}/.claude/rules/fleet/notes.md": text},
        f"code/p{revision}",
    )


def _delete_file(files: list[workload.File], revision: int) -> Edit:
    path = [file.path for file in files if not file.template][-1 - revision]
    directory, _, name = path.rpartition("/")
    return Edit(
        {f"{OVERLAY}/{path}": None},
        # chezmoi leaves the target of a deleted source in place, unless a `remove_` entry names it.
        {f"dot_claude/{path}": None, f"dot_claude/{directory}/remove_{name}": ""},
        {f".claude/{path}": None},
    )


# PULLED_COMMIT is last, because it gives the fleet a remote.
KINDS: dict[str, Callable[[list[workload.File], int], Edit]] = {
    "a copied file changed": _edit_copy,
    "a layer changed": _edit_layer,
    "a template changed": _edit_template,
    "a settings key changed": _edit_settings_key,
    "a new project": _add_project,
    "a deleted file": _delete_file,
    PULLED_COMMIT: _edit_pulled_copy,
}


def get_goal(kind: str, file_count: int) -> float:
    if file_count > workload.SIZES[0]:
        return 0.5
    return 2.2 if KINDS[kind] is _edit_template else 1.5


class Editor:
    """Edits one contender's source before each of its runs, and verifies the result of each run."""

    def __init__(
        self,
        contender: Contender,
        source: Path,
        select_files: Callable[[Edit], Files],
        targets: Sequence[Path],
        file_count: int,
    ) -> None:
        self.contender = contender
        self._source = source
        self._select_files = select_files
        self._targets = targets
        self._files = list(workload.generate_files(file_count))
        self._expected_notes = workload.get_expected_files(file_count)
        self._unverified: Files = {}
        self._has_remote = False

    def create_contender(self, kind: str) -> Contender:
        revisions = itertools.count()
        return self.contender._replace(
            before=lambda: self._apply_edit(KINDS[kind](self._files, next(revisions)))
        )

    def add_remote(self, remote: Path) -> None:
        """Push the source to the new repo `remote`. Later edits are pushed from another clone."""
        home = self.contender.home
        home.run("git", "init", "-q", "--bare", remote)
        home.run("git", "init", "-q", self._source)
        home.run("git", "-C", self._source, "remote", "add", "origin", remote)
        push_changes(home, self._source)
        self._source = remote.with_suffix(".clone")
        home.run("git", "clone", "-q", remote, self._source)
        self._has_remote = True

    def verify_targets(self) -> None:
        """Verify the last edit, and that no other file of the workload has changed."""
        self._verify_last_edit()
        for target in self._targets:
            workload.verify_files(self.contender.name, target / ".claude", self._expected_notes)

    def _apply_edit(self, edit: Edit) -> None:
        self._verify_last_edit()
        for target in self._targets:
            create_directory(target, edit.project_directory)
        if self._has_remote:  # a first sync pushes the fleet key
            self.contender.home.run("git", "-C", self._source, "pull", "-q", "--ff-only")
        for path, text in self._select_files(edit).items():
            if text is None:
                (self._source / path).unlink()
            else:
                self.contender.home.write(self._source / path, text)
        if self._has_remote:
            push_changes(self.contender.home, self._source)
        self._unverified = edit.deployed

    def _verify_last_edit(self) -> None:
        for path, expected in self._unverified.items():
            for target in self._targets:
                if not is_deployed(target, path, expected):
                    raise BenchmarkError(f"{self.contender.name} did not deploy the edit to {target / path}.")
            if (name := path.removeprefix(".claude/")) in self._expected_notes:
                if expected is None:
                    del self._expected_notes[name]
                else:
                    self._expected_notes[name] = expected
        self._unverified = {}


def create_directory(home_directory: Path, name: str) -> None:
    """Create the directory `name` and its parents for the owner of `home_directory`, an SSH host's user."""
    owner = home_directory.stat()
    (home_directory / name).mkdir(parents=True, exist_ok=True)
    for path in (Path(name), *Path(name).parents):
        os.chown(home_directory / path, owner.st_uid, owner.st_gid)


def is_deployed(home_directory: Path, path: str, expected: str | None) -> bool:
    if not (home_directory / path).exists():
        return expected is None
    actual = (home_directory / path).read_text()
    if path == SETTINGS_PATH and expected:
        return bool(json.loads(expected).items() <= json.loads(actual).items())
    return actual == expected


def push_changes(home: Home, clone: Path) -> None:
    home.run("git", "-C", clone, "add", "-A")
    home.run("git", "-C", clone, "commit", "-qm", "Edit the notes")
    home.run("git", "-C", clone, "push", "-qu", "origin", "main")
