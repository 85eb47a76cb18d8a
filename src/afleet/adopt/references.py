"""Find the existing files that a command, a script or a Markdown page refers to.

Scripts come in any language, so this matches path-like words against the file system and parses none.
"""

import functools
import glob
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from afleet.adopt import runtime_state
from afleet.pack.paths import MachinePaths
from afleet.pack.projects import is_within

CONFIG_DIRECTORY = "$CLAUDE_CONFIG_DIR"
MAX_SCANNED_BYTES = 2**20
MAX_STATEMENT_LENGTH = 300
SYSTEM_DIRECTORIES = ("/bin/", "/dev/", "/etc/", "/lib", "/proc/", "/sbin/", "/sys/", "/usr/")

# A whole word that has a dot or a slash. The lookbehinds keep the search linear.
WORD = re.compile(r"(?<![\w~$*@+-])(?<!\\ )(?:\\ |[\w~$*@+-]++)*+[./](?:\\ |[\w.~$/*@+-]++)*+")
QUOTED = re.compile(r""""([^"]{1,300})"|'([^']{1,300})'|`([^`]{1,300})`""")
VARIABLE = re.compile(r"""\$\{(\w+)(?:[^{}]|\{\w+\})*\}|\$\((?:dirname|cd) (?:[^()]|\([^()]*\))*\)""")
QUOTED_VARIABLE = re.compile(r'"(\$\w+)"(?=/)')
PATH_JOIN = re.compile(r"""["']\s*[/,]\s*["']""")  # "a" / "b", or join("a", "b")
PYTHON_IMPORT = re.compile(r"\s*(?:from\s+(\.*)([\w.]*)\s+)?import\s+\(?([\w., ]+)")
MARKDOWN_IMPORT = re.compile(r"(?m)(?:^|[ \t])@((?:~/|/|\.\.?/)[^\s`]+|[\w./-]+\.md\b)")

REDIRECTION = r"""(?:(?<![=-])>|\btee(?: -a)?|\btouch|\bmv \S+)\s*["']?"""
ENDS_IN_REDIRECTION = re.compile(REDIRECTION + "$")
WRITE_CALL = re.compile(r"""open\(.*["'][wax]b?\+?["']|\.write_(?:text|bytes)\(|(?:write|append)File""")
ASSIGNMENT = re.compile(r"\s*(?:(?:export|local|readonly|const|let|var)\s+)?(\w+)\s*=")
WRITTEN_VARIABLE = re.compile(
    REDIRECTION
    + r"""\$\{?(\w++)(?!\}?"?/)|\b(\w+)\.(?:write_text|write_bytes|open\(["'][wax])"""
    + r"""|open\((\w+),\s*["'][wax]|(?:write|append)File(?:Sync)?\((\w+),"""
)


class Reference(NamedTuple):
    path: str
    is_output: bool = False  # the referrer writes to it
    is_import: bool = False  # an `@` line of a Markdown page


def scan_value(paths: MachinePaths, value: object) -> Iterator[Reference]:
    """Yield the references in each string of the JSON `value`."""
    if isinstance(value, dict):
        yield from scan_value(paths, list(value.values()))
    elif isinstance(value, list):
        for child in value:
            yield from scan_value(paths, child)
    elif isinstance(value, str):
        yield from _ReferenceScanner(paths, None).scan_text(value)


def scan_file(paths: MachinePaths, path: str) -> Iterator[Reference]:
    """Yield the references in a script or a Markdown page. Only an import may name a missing file."""
    is_markdown = path.endswith(".md") and os.path.isfile(path)
    if not is_markdown and not runtime_state.is_script(path):
        return
    try:
        with open(path, "rb") as stream:
            text = stream.read(MAX_SCANNED_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return  # Adopting the file reports the error.
    if not is_markdown:
        yield from _ReferenceScanner(paths, path).scan_text(text)
        return
    for name in MARKDOWN_IMPORT.findall(text):
        imported_path = name if name[0] in "~/" else f"{os.path.dirname(path)}/{name}"
        yield Reference(paths.expand_path(imported_path), is_import=True)
    for reference in _ReferenceScanner(paths, path).scan_text(text):
        yield Reference(reference.path)  # a page never writes to a file


class _ReferenceScanner:
    def __init__(self, paths: MachinePaths, source_path: str | None) -> None:
        self.paths = paths
        self.source_path = source_path or ""
        self.is_script = bool(source_path) and not self.source_path.endswith(".md")
        # A relative path is relative to the source's directory, or to one that the source mentioned earlier.
        self.base_directories = [os.path.dirname(source_path)] if source_path else []
        if os.path.islink(self.source_path):
            self.base_directories.append(os.path.dirname(os.path.realpath(self.source_path)))
        self.paths_by_word: dict[str, list[str]] = {}

    def scan_text(self, text: str) -> Iterator[Reference]:
        # Few lines name an existing file, so the costly searches for writes run only for those.
        @functools.cache
        def find_written_variables() -> set[str]:
            return {"".join(groups) for groups in WRITTEN_VARIABLE.findall(text)}

        def is_write_statement(line: str) -> bool:
            # In minified code, one line holds unrelated reads and writes.
            if len(line) >= MAX_STATEMENT_LENGTH:
                return False
            assignment = ASSIGNMENT.match(line)
            return bool(WRITE_CALL.search(line) or (assignment and assignment[1] in find_written_variables()))

        for line in self._normalize_text(text).splitlines():
            for spelling in dict.fromkeys((line, PATH_JOIN.sub("/", line))):
                for start, word in _find_words(spelling):
                    for path in self._resolve_word(word):
                        redirected = ENDS_IN_REDIRECTION.search(spelling, max(start - 100, 0), start)
                        yield Reference(path, is_output=bool(redirected) or is_write_statement(line))
            statement = PYTHON_IMPORT.match(line) if self.is_script else None
            if statement:
                yield from map(Reference, self._resolve_python_import(*statement.groups("")))

    def _normalize_text(self, text: str) -> str:
        """Give variables, the home directory and the Claude directory one spelling each."""
        text = VARIABLE.sub(lambda match: f"${match[1] or 'DIRECTORY'}", text)
        text = QUOTED_VARIABLE.sub(r"\1", text)
        text = text.replace(self.paths.claude + "/", CONFIG_DIRECTORY + "/").replace("$HOME/", "~/")
        return text.replace(self.paths.home + "/", "~/") if self.paths.home != "/" else text

    def _resolve_word(self, word: str) -> list[str]:
        """Return the existing files that `word` may name. A directory becomes a base for later words."""
        if word not in self.paths_by_word:
            paths = [os.path.normpath(path) for path in self._list_candidates(word)]
            self.paths_by_word[word] = [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
            for path in paths:
                is_new = is_within(path, self.paths.claude) and path not in self.base_directories
                if is_new and word[0] != "." and os.path.isdir(path):
                    self.base_directories.append(path)
        return self.paths_by_word[word]

    def _list_candidates(self, word: str) -> list[str]:
        prefix, _, suffix = word.partition("/")
        if prefix == CONFIG_DIRECTORY:
            paths = [f"{self.paths.claude}/{suffix}"]
        elif prefix == "~":
            paths = [f"{self.paths.home}/{suffix}"]
        elif prefix == "$CLAUDE_PROJECT_DIR":
            return []
        else:
            relative_path = (suffix if prefix.startswith("$") else word).lstrip("/")
            paths = [f"{directory}/{relative_path}" for directory in self.base_directories]
            if self.is_script and relative_path.partition("/")[0] == ".claude":
                paths.append(f"{self.paths.home}/{relative_path}")
            if not prefix and not word.startswith(SYSTEM_DIRECTORIES) and runtime_state.is_script(word):
                paths.append(word)
            if prefix in (".", "..") and self.is_script:  # a JavaScript module specifier
                endings = ("", ".js", ".mjs", ".cjs", ".ts", "/index.js", "/index.ts")
                paths = [path + ending for path in paths for ending in endings]
        if "*" not in word:
            return paths
        # A glob in Markdown, or one with no base directory, refers to the user's project.
        if not prefix.startswith(("~", "$")) or self.source_path.endswith(".md"):
            return []
        return [match for path in paths for match in self._expand_glob(path)]

    def _expand_glob(self, pattern: str) -> list[str]:
        name = os.path.relpath(pattern, self.paths.claude)
        if name.startswith("..") or "*" in os.path.dirname(name) or runtime_state.is_client_state(name):
            return []
        paths = [f"{self.paths.claude}/{match}" for match in glob.glob(name, root_dir=self.paths.claude)]
        return sorted(filter(runtime_state.is_script, paths))

    def _resolve_python_import(self, dots: str, package: str, names: str) -> Iterator[str]:
        parent = "../" * max(len(dots) - 1, 0)
        for name in names.split(","):
            parts = f"{package}.{name.strip().partition(' ')[0]}".strip(".").split(".")
            for count in range(1, len(parts) + 1):
                for directory in self.base_directories:
                    stem = os.path.normpath(f"{directory}/{parent}{'/'.join(parts[:count])}")
                    yield from filter(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py"))


def _find_words(line: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and text of each word or quoted string that may be a path."""
    for match in WORD.finditer(line):
        word = match[0].replace("\\ ", " ").lstrip("@*").rstrip(".")
        if "/" in word or "." in word:
            yield match.start(), word
    for match in QUOTED.finditer(line):
        if " " in match[0] and "/" in match[0]:
            yield match.start(), match[0][1:-1]
    if " " in line and line.startswith(("~/", CONFIG_DIRECTORY)):  # an element of `args` has no quotes
        yield 0, line
