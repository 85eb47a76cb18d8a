"""Edit the fleet repo: validate the result, preserve comments and commit only the changed files."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from afleet.pack.errors import AfleetError
from afleet.repo import formats, inventory, machine_config, tree
from afleet.repo.edit_commit import RepoValidator, commit_edit, find_new_problems
from afleet.repo.model import Fleet
from afleet.repo.transaction import lock_repo, open_transaction
from afleet.repo.validation import ValidationErrors
from afleet.repo.yaml_edit import DELETE, set_yaml_key

logger = logging.getLogger(__name__)


class RepoEdit:
    """Changes that are held in memory until the `open_edit` block ends."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.tree = tree.read_tree(root)
        self.original = dict(self.tree)
        self.changed: dict[str, tree.SourceFile | None] = {}  # None for a removed file
        # The `set_key` calls of each file that has no other change, to replay on its committed version.
        self.assignments: dict[str, list[tuple[Sequence[str], object]]] = {}
        self.moved_from: dict[str, str] = {}  # the former path of each moved file, by its new path
        self.external_files: dict[str, tree.SourceFile] = {}
        self.fleet = self.validate_inventory()

    def validate_inventory(self) -> Fleet:
        """Return the inventory with the changes so far, or raise `AfleetError` if it is invalid."""
        problems = ValidationErrors()
        fleet = inventory.load_inventory(self.tree, problems, machine_config.get_machine_name())
        problems.raise_if_errors()
        return fleet

    def write_file(self, path: str, data: bytes, mode: int = 0o644) -> None:
        self.tree[path] = self.changed[path] = tree.SourceFile(data, mode, path)
        self.assignments.pop(path, None)

    def write_external_file(self, path: str, data: bytes, mode: int = 0o600) -> None:
        """Write a file outside the repo, such as a private key, only if the edit is committed."""
        self.external_files[path] = tree.SourceFile(data, mode, path)

    def remove_file(self, path: str) -> None:
        self.tree.pop(path, None)
        self.changed[path] = None
        self.assignments.pop(path, None)

    def move_file(self, path: str, source: tree.SourceFile, destination: str) -> None:
        """Move `source` from `path` to `destination`. If git ignores `path`, the move is not committed."""
        self.remove_file(path)
        self.write_file(destination, source.data, source.mode)
        self.moved_from[destination] = path

    def set_key(self, path: str, key_path: Sequence[str], value: object) -> None:
        """Set one key of a YAML file."""
        source = self.tree.get(path) or tree.SourceFile(b"", 0o644, path)
        try:
            data = set_yaml_key(source.data, key_path, value)
        except formats.ParseError as error:
            raise AfleetError(f"{path}: {error.message}") from None
        if data != source.data:
            previous_assignments = self.assignments.get(path) if path in self.changed else []
            self.write_file(path, data, source.mode)
            if previous_assignments is not None and not source.origin.startswith(tree.BUILTIN_PREFIX):
                self.assignments[path] = [*previous_assignments, (key_path, value)]

    def delete_key(self, path: str, key_path: Sequence[str]) -> None:
        self.set_key(path, key_path, DELETE)


def list_inventory_problems(repo_tree: tree.Tree) -> list[str]:
    problems = ValidationErrors()
    inventory.load_inventory(repo_tree, problems, machine_config.get_machine_name())
    return list(problems.errors)


@contextlib.contextmanager
def open_edit(
    root: str, message: str, validate: RepoValidator | None = None, verify: bool = True
) -> Iterator[RepoEdit]:
    """Yield an edit whose changes are all written and committed, or none, even if the process is killed.

    The edit is rejected if `validate` reports a new problem. `verify=False` is git's `--no-verify`.
    """
    with lock_repo(root):
        edit = RepoEdit(root)
        yield edit
        if not edit.changed and not edit.external_files:
            return
        edit.validate_inventory()
        if validate and (problems := validate(edit.tree)):
            new_problems = find_new_problems(validate(edit.original), problems)
            if new_problems:
                summary = f'"{message}" would cause that, so nothing was changed.'
                raise AfleetError("\n".join([*new_problems, summary]))
        logger.debug("Editing %s in %s", sorted(edit.changed), root)
        with open_transaction(root, message) as transaction:
            commit_edit(transaction, edit, validate or list_inventory_problems, verify)
