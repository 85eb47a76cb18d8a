"""Collect the errors and warnings of a fleet repo, so that all are reported at once."""

from collections.abc import Callable
from typing import Any

from afleet.pack.errors import AfleetError
from afleet.repo import source_cache
from afleet.repo.schema import KeyPath, Validator, WarningMessage
from afleet.repo.tree import SourceFile
lazy from afleet.repo import formats

MAX_REPORTED_ERRORS = 100

# Plain tuples, which the source cache can store. A problem has its message, whether it is only a warning, and
# its key path or line.
type Problem = tuple[str, bool, KeyPath, int | None]
type CheckedDocument = tuple[Any, list[Problem]]


class ValidationErrors:
    def __init__(self) -> None:
        # Ordered sets, because rendering several machines reports the same problem repeatedly.
        self.errors: dict[str, None] = {}
        self.warnings: dict[str, None] = {}
        self.sources: dict[str, SourceFile] = {}

    def add(self, origin: str, message: str, key_path: KeyPath = (), line: int | None = None) -> None:
        """Record an error, or a warning if `message` is a `WarningMessage`."""
        if line is None and origin in self.sources:
            line = formats.find_line_number(self.sources[origin].data, key_path)
        messages = self.warnings if isinstance(message, WarningMessage) else self.errors
        location = f"{origin}:{line}" if line else origin
        messages[f"{location}: {message}"] = None

    def warn(self, origin: str, message: str, key_path: KeyPath = (), line: int | None = None) -> None:
        self.add(origin, WarningMessage(message), key_path, line)

    def load_document(self, source: SourceFile, validator: Validator) -> Any:
        """Parse and validate `source`. Return it without its invalid values, so that checks can continue."""
        return self._record_problems(source, _check_document(source, validator))

    def load_cached_document(self, source: SourceFile, get_validator: Callable[[], Validator]) -> Any:
        """Like `load_document`, for a source whose origin determines its validator."""
        document = source_cache.get_or_compute(
            ("document", source.origin, source.data), lambda: _check_document(source, get_validator())
        )
        return self._record_problems(source, document)

    def _record_problems(self, source: SourceFile, document: CheckedDocument) -> Any:
        self.sources[source.origin] = source
        content, problems = document
        for message, is_warning, key_path, line in problems:
            self.add(source.origin, WarningMessage(message) if is_warning else message, key_path, line)
        return content

    def list_errors(self, *origins: str) -> list[str]:
        """Return the errors in the files `origins`."""
        return [error for error in self.errors if error.partition(":")[0] in origins]

    def discard_errors(self, origin: str) -> None:
        """Forget the errors in the file `origin`, for a caller that does not depend on it."""
        for error in self.list_errors(origin):
            del self.errors[error]

    def raise_if_errors(self) -> None:
        if self.errors:
            count = len(self.errors)
            noun = "problem" if count == 1 else "problems"
            summary = f"The fleet repo has {count} {noun}. Nothing was changed."
            raise AfleetError("\n".join([*list(self.errors)[:MAX_REPORTED_ERRORS], summary]))


def _check_document(source: SourceFile, validator: Validator) -> CheckedDocument:
    is_json = source.origin.removesuffix(".j2").endswith(".json")
    parse = formats.parse_json if is_json else formats.parse_yaml
    try:
        content = parse(source.data)
    except formats.ParseError as error:
        return {}, [(error.message, False, (), error.line)]
    problems: list[Problem] = [
        (str(message), isinstance(message, WarningMessage), key_path, None)
        for key_path, message in validator(content, ())
    ]
    if invalid_paths := {key_path for _, is_warning, key_path, _ in problems if not is_warning}:
        content = _remove_invalid_values(content, (), invalid_paths)
    return content or {}, problems


def _remove_invalid_values(value: object, key_path: KeyPath, invalid_paths: set[KeyPath]) -> object:
    if key_path in invalid_paths:
        return None
    if isinstance(value, dict):
        return {
            key: _remove_invalid_values(item, (*key_path, key), invalid_paths)
            for key, item in value.items()
            if (*key_path, key) not in invalid_paths
        }
    if isinstance(value, list):
        return [
            _remove_invalid_values(item, (*key_path, index), invalid_paths)
            for index, item in enumerate(value)
            if (*key_path, index) not in invalid_paths
        ]
    return value
